//! The control socket, through which commands reach the daemon: one line of JSON each way.
//!
//! It is a file in the state folder, and also a name that outlasts that folder.

mod client;
mod protocol;
mod server;

pub use client::{about, ask, daemon_pid, snapshot};
pub use protocol::{About, Request, Response, Snapshot};
pub use server::{Call, Server, socket_file};
