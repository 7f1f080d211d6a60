//! Updates from other machines. All that comes from there is untrusted text.
//!
//! The box runs `watch --json --link`, which is an ordinary tracker whose saved state the daemon
//! keeps for it. So a new connection catches up just as a restarted daemon does.

mod batches;
mod command;
mod connection;
mod delay;
mod failure;
mod packing;
mod protocol;
pub mod serve;

pub use command::works_from_here;
pub use connection::{Connection, Dial, LinkNews};
