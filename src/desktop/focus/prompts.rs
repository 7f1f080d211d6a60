//! `windows.json`: the window that was in front at each terminal's last prompt. `jump` needs it
//! long after the helper that saw it has ended.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use parking_lot::Mutex;

use crate::platform::procfs::Leader;
use crate::state::StateDir;

/// A window's id, by the pid of the first process on the terminal.
pub type PromptWindows = BTreeMap<i32, String>;

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// If the file is damaged, no window is known until the next prompt.
pub fn load() -> PromptWindows {
    let content = StateDir::locate()
        .ok()
        .and_then(|state| fs::read(file(&state)).ok());
    serde_json::from_slice(&content.unwrap_or_default()).unwrap_or_default()
}

/// It also forgets the terminals that are not among `open`.
pub fn remember(leader: i32, window: &str, open: &[Leader]) -> anyhow::Result<()> {
    let _turn = ONE_AT_A_TIME.lock();
    let mut windows = load();
    if windows.insert(leader, window.to_owned()).as_deref() == Some(window) {
        return Ok(());
    }
    windows.retain(|pid, _| open.iter().any(|leader| leader.pid == *pid));
    let state = StateDir::locate()?;
    Ok(state.replace(&file(&state), &serde_json::to_vec(&windows)?)?)
}

fn file(state: &StateDir) -> PathBuf {
    state.path().join("windows.json")
}
