//! Why a database could not be read.

use std::io;
use std::time::Duration;

use crate::platform::files::is_shortage;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no such file")]
    Missing,
    #[error("{0}")]
    Io(io::Error),
    /// The same read can succeed after this long.
    #[error("it never holds still, or no file descriptors are left (see `ulimit -n`)")]
    Busy(Duration),
    /// A slice of the log has been indexed. The next read goes on from there.
    #[error("its write-ahead log is very long, and is still being read")]
    Behind,
    /// The files held still and cannot be read.
    #[error("{0}")]
    Damaged(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        if is_shortage(&error) {
            Self::Busy(Duration::from_millis(50))
        } else {
            Self::Io(error)
        }
    }
}
