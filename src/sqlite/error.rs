//! Why a database could not be read.

use std::time::Duration;
use std::{fmt, io};

use crate::platform::files::is_shortage;

#[derive(Debug)]
pub enum Error {
    Missing,
    Io(io::Error),
    /// A writer was in the way, or we lack descriptors or memory. The same read can succeed after this long.
    Busy(Duration),
    /// A slice of a long log has been indexed. The next read goes on from there.
    Behind,
    /// The files held still and cannot be read.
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

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing => f.write_str("no such file"),
            Self::Io(error) => error.fmt(f),
            Self::Busy(_) => f.write_str(
                "it never holds still, or no file descriptors are left (see `ulimit -n`)",
            ),
            Self::Behind => {
                f.write_str("its write-ahead log is very long, and is still being read")
            }
            Self::Damaged(why) => f.write_str(why),
        }
    }
}

impl std::error::Error for Error {}
