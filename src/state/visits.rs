//! When the user last went to each conversation, by `jump` or a click. Like the pause it is a file,
//! so it needs no daemon.

use std::path::PathBuf;
use std::{fs, io};

use jiff::{SignedDuration, Timestamp};

use super::folder::StateDir;
use crate::model::Visits;

const KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);

impl StateDir {
    pub fn visits_file(&self) -> PathBuf {
        self.path().join("visits.json")
    }

    /// If the file is damaged, the worst result is an end that counts as unseen again.
    pub fn visits(&self) -> Visits {
        serde_json::from_slice(&fs::read(self.visits_file()).unwrap_or_default())
            .unwrap_or_default()
    }

    pub fn note_visit(&self, topic: &str) -> io::Result<()> {
        let (mut visits, now) = (self.visits(), Timestamp::now());
        visits.retain(|_, time| now.duration_since(*time) < KEPT);
        visits.insert(topic.to_owned(), now);
        self.replace(&self.visits_file(), &serde_json::to_vec(&visits)?)
    }
}
