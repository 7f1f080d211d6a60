//! The pauses: a file that the daemon reads before each step. So a pause is in force as soon as it
//! is written, needs no daemon, and outlives one.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use jiff::Timestamp;

use super::folder::StateDir;
use crate::model::{Pause, Pauses};

impl StateDir {
    pub fn pause_file(&self) -> PathBuf {
        self.path().join("paused")
    }

    /// Those that are in force. A file that has been emptied or garbled means none.
    pub fn pauses(&self) -> Pauses {
        let Ok(text) = fs::read_to_string(self.pause_file()) else {
            return Pauses::default();
        };
        let pauses = serde_json::from_str(&text).ok();
        let pauses = pauses.or_else(|| self.pause_of_version_0_2(&text));
        pauses.unwrap_or_default().at(Timestamp::now())
    }

    pub fn set_pauses(&self, pauses: Pauses) -> io::Result<()> {
        if pauses != Pauses::default() {
            self.replace(&self.pause_file(), &serde_json::to_vec(&pauses)?)?;
        } else if let Err(error) = fs::remove_file(self.pause_file())
            && error.kind() != ErrorKind::NotFound
        {
            return Err(error);
        }
        // Without the mark, the worst result is that an emptied file counts as a pause.
        let _ = self.replace(&self.pause_mark(), b"");
        Ok(())
    }

    /// Writes an earlier release's pause in today's form.
    pub fn migrate_pause(&self) {
        if !self.pause_mark().exists() {
            // A folder that cannot be written is read in the old form again.
            let _ = self.set_pauses(self.pauses());
        }
    }

    /// It exists once `paused` is never written in the old form again.
    fn pause_mark(&self) -> PathBuf {
        self.path().join("paused.format-2")
    }

    /// Up to version 0.2 the file held the pause's end, or was empty for a pause with no end.
    fn pause_of_version_0_2(&self, text: &str) -> Option<Pauses> {
        let until = match text.trim().parse() {
            Ok(until) => Some(until),
            Err(_) if text.is_empty() && !self.pause_mark().exists() => None,
            Err(_) => return None,
        };
        let since = Timestamp::UNIX_EPOCH;
        Some(Pauses {
            all: Some(Pause { since, until }),
            notifications: None,
        })
    }
}
