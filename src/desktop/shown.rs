//! Which notification each topic has on screen. It is kept in a file, without any text, so that a
//! sender can take down what an earlier one put up.

use std::collections::BTreeMap;
use std::fs;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::note::Note;
use crate::store::StateDir;

pub type Shown = BTreeMap<String, Posted>;

#[derive(Serialize, Deserialize)]
pub struct Posted {
    /// The server that gave out `id`. Another may have given that id to another program.
    pub server: String,
    /// `None` while no server has taken it.
    pub id: Option<u32>,
    pub is_dialog: bool,
    pub event_time: Timestamp,
    pub written: Timestamp,
    /// Release 0.1 left a process for each notification: its pid and start ticks.
    #[serde(default, skip_serializing)]
    pub listener: Option<(i32, u64)>,
    /// `None` for one that an earlier sender put up.
    #[serde(skip)]
    pub note: Option<Note>,
}

/// If the file is damaged, the worst result is a notification that the user must close.
pub fn load(state: &StateDir) -> Shown {
    let mut shown: Shown =
        serde_json::from_slice(&fs::read(state.notifications()).unwrap_or_default())
            .unwrap_or_default();
    shown.retain(|_, posted| posted.id.is_some());
    shown
}

/// The file exists only while something is up. Without it, notifications still come and go.
pub fn save(state: &StateDir, shown: &Shown) {
    if shown.is_empty() {
        let _ = fs::remove_file(state.notifications());
    } else if let Ok(content) = serde_json::to_vec(shown) {
        let _ = state.replace(&state.notifications(), &content);
    }
}

/// A notification that was up when a sender last wrote them down.
pub struct OnScreen {
    pub topic: String,
    /// Of the event that it is about.
    pub time: Timestamp,
    pub is_dialog: bool,
}

pub fn on_screen(state: &StateDir) -> Vec<OnScreen> {
    let describe = |(topic, posted): (String, Posted)| OnScreen {
        topic,
        time: posted.event_time,
        is_dialog: posted.is_dialog,
    };
    load(state).into_iter().map(describe).collect()
}
