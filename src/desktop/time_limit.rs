//! A time limit for a talk over a socket, for libraries that have none.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::platform::threads;

/// How long a desktop or a terminal program may take to answer.
pub const TIMEOUT: Duration = Duration::from_secs(2);

/// Unless this is dropped within [`TIMEOUT`], the socket is shut down, and all calls on it fail.
pub struct TimeLimit {
    _cancel: Sender<()>,
}

impl TimeLimit {
    pub fn on(socket: impl AsFd) -> io::Result<Self> {
        let socket = UnixStream::from(socket.as_fd().try_clone_to_owned()?);
        let (cancel, cancelled) = crossbeam_channel::bounded(0);
        threads::run(move || {
            if cancelled.recv_timeout(TIMEOUT) == Err(RecvTimeoutError::Timeout) {
                let _ = socket.shutdown(Shutdown::Both);
            }
        })?;
        Ok(Self { _cancel: cancel })
    }
}
