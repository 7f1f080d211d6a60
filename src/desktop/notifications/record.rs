//! `notifications.json`: what each topic has on screen, without any text. With it a new helper can
//! take down what an earlier one put up, and a new daemon can tell what has passed.

use std::collections::BTreeMap;
use std::fs;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::state::StateDir;

/// By topic. The topics of one grouped notification have the same id.
pub type Records = BTreeMap<String, Record>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The server that gave out `id`. Another server may have given that id to another program.
    pub server: String,
    /// `None` while no server has taken it.
    pub id: Option<u32>,
    pub is_dialog: bool,
    pub event_time: Timestamp,
    pub written: Timestamp,
}

/// The notes that were up, or waited for a desktop, when a helper last wrote the file.
/// If the file is damaged, the worst result is a notification that the user must close.
pub fn load(state: &StateDir) -> Records {
    let content = fs::read(state.notifications()).unwrap_or_default();
    serde_json::from_slice(&content).unwrap_or_default()
}

/// The file exists only while something is up. If it cannot be written, notifications still work.
pub fn save(state: &StateDir, records: &Records) {
    if records.is_empty() {
        let _ = fs::remove_file(state.notifications());
    } else if let Ok(content) = serde_json::to_vec(records) {
        let _ = state.replace(&state.notifications(), &content);
    }
}
