//! A link to another machine: what comes over it, and how it is doing.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::moment::between;
use super::saved_state::StateChange;
use super::snapshot::Update;
use crate::text;

/// What a box has committed. It counts whole or not at all.
#[derive(Clone, Debug, Default)]
pub struct LinkBatch {
    pub updates: Vec<Update>,
    pub changes: Vec<StateChange>,
    /// The box has caught up, and the updates name every conversation that is open there.
    pub is_complete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkState {
    pub name: String,
    pub is_up: bool,
    pub since: Timestamp,
    pub last_error: Option<String>,
}

impl LinkState {
    pub fn describe(&self, now: Timestamp) -> String {
        let name = &self.name;
        let age = match between(Some(self.since), Some(now)) {
            Some(age) if age.as_secs() > 0 => format!(" (for {})", text::duration(age)),
            _ => String::new(),
        };
        match (self.is_up, &self.last_error) {
            (true, _) => format!("the link to {name} is up{age}"),
            (false, Some(why)) => format!("the link to {name} is down{age}: {why}"),
            (false, None) => format!("the link to {name} is connecting{age}"),
        }
    }
}
