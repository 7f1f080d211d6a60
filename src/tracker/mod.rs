//! Observations in, events out. No I/O and no clock: time is an argument.
//!
//! To follow a deny, read `conversation.rs` from `observe`: `turn.rs` notes that the row has
//! stopped, `steps.rs` finds the turn's steps, `decide.rs` ends it, and `dialogs.rs` gives the answer.
//! The rule numbers in these files are those of `docs/architecture.md`.

#[cfg(test)]
mod cases;
mod conversation;
mod conversations;
mod cursor;
mod decide;
mod dialogs;
mod emitter;
mod owner;
mod placement;
mod saved;
mod steps;
mod timer;
mod turn;

pub use conversations::{Open, Tracker};
pub use emitter::Outcome;
