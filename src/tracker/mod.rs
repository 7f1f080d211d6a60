//! Observations in, events out, for one conversation. No I/O and no clock: time is an argument.
//!
//! To follow a deny, read `conversation.rs` from `observe`: `segment.rs` finds the turn's steps,
//! `turn.rs` notes that the row has stopped, `end.rs` ends the turn, and `dialogs.rs` gives the answer.
//! The rule numbers in these files are those of `docs/tracker.md`.

mod context;
mod conversation;
mod dialogs;
mod end;
mod migrate;
pub mod observation;
mod outbox;
mod owner;
mod segment;
mod start;
mod steps;
mod stored;
#[cfg(test)]
mod test_reads;
mod timer;
mod totals;
mod turn;
mod turn_events;
mod window;

pub use conversation::Conversation;
pub use outbox::Conclusions;
