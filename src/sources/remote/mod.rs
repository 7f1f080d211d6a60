//! Events from other machines. All that comes from there is untrusted text.
//!
//! The box runs `watch --json --link`, which is an ordinary tracker whose memory the daemon keeps
//! for it. So a new connection catches up just as a restarted daemon does.

mod connection;
mod delay;
mod lines;
mod link;
mod protocol;
mod resync;
pub mod serve;

pub use connection::Delivery;
pub use lines::from_stdin;
pub use link::{Arrivals, LINK, Link, LinkState};
