//! The pause: a file that is read before each run. So it is in force as soon as it is written,
//! needs no daemon, and outlives one.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::Instant;
use std::{fmt, fs};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::folder::StateDir;
use crate::model::moment::between;

#[derive(Clone, Copy, PartialEq)]
pub struct Pause {
    /// `None` for until `resume`.
    pub until: Option<Timestamp>,
}

impl StateDir {
    pub fn pause_file(&self) -> PathBuf {
        self.path().join("paused")
    }

    pub fn pause(&self) -> Option<Pause> {
        let until = fs::read_to_string(self.pause_file())
            .ok()?
            .trim()
            .parse()
            .ok();
        until
            .is_none_or(|until| Timestamp::now() < until)
            .then_some(Pause { until })
    }

    pub fn set_pause(&self, pause: &Pause) -> io::Result<()> {
        let until = pause.until.map(|until| format!("{until}\n"));
        self.replace(&self.pause_file(), until.unwrap_or_default().as_bytes())
    }

    pub fn end_pause(&self) -> io::Result<()> {
        match fs::remove_file(self.pause_file()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

impl Pause {
    pub fn end(&self) -> Option<Instant> {
        let left = between(Some(Timestamp::now()), Some(self.until?));
        Instant::now().checked_add(left.unwrap_or_default())
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.until {
            Some(until) => write!(
                f,
                "hooks are paused until {}",
                until
                    .to_zoned_datetime(TimeZone::system())
                    .strftime("%a %H:%M:%S")
            ),
            None => write!(f, "hooks are paused until `agy-hookd resume`"),
        }
    }
}
