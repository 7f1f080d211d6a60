//! The control socket, through which commands reach the daemon: one line of JSON each way.
//!
//! It is a file in the state folder, and also a name that outlasts that folder.

mod client;
mod protocol;
mod server;

pub use client::{about, daemon_pid, overview, try_sample};
pub use protocol::{About, Hooks, Overview, PROTOCOL, Request, Response, Sample};
pub use server::{Call, Server, socket_file};
