//! What the user tells the daemon through files: to pause, and where they have been.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// When the user last went to each conversation, by `jump` or a click. The keys are topics.
pub type Visits = BTreeMap<String, Timestamp>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub since: Timestamp,
    /// `None` for until `resume`. It must be written, so that no other JSON is an endless pause.
    #[serde(deserialize_with = "Option::deserialize")]
    pub until: Option<Timestamp>,
}

/// Each begins and ends by itself, so that quiet hours do not cut a pause of all hooks short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pauses {
    pub all: Option<Pause>,
    pub notifications: Option<Pause>,
}

impl Pauses {
    /// Without those that are over.
    pub fn at(self, now: Timestamp) -> Self {
        let lasts = |pause: &Pause| pause.until.is_none_or(|until| now < until);
        Self {
            all: self.all.filter(lasts),
            notifications: self.notifications.filter(lasts),
        }
    }

    pub fn silence_notifications(self) -> bool {
        self.all.is_some() || self.notifications.is_some()
    }

    pub fn next_end(self) -> Option<Timestamp> {
        let pauses = self.all.into_iter().chain(self.notifications);
        pauses.filter_map(|pause| pause.until).min()
    }
}
