//! A hook that is running or has failed, as `status` and a failure's notification show it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::Event;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HookState {
    /// The hook's name.
    pub hook: String,
    /// What it ran for, without any text, and with the workspace that it is about.
    pub event: Event,
    /// When it started or failed.
    pub since: Timestamp,
    /// Why it failed. `None` while it runs.
    pub failure: Option<String>,
}

impl HookState {
    /// For a hook that is running. `workspace` is the index of the event's workspace that it matched.
    pub fn new(hook: &str, event: &Event, workspace: usize, since: Timestamp) -> Self {
        let mut event = event.without_text();
        event.prefer_workspace(workspace);
        Self {
            hook: hook.to_owned(),
            event,
            since,
            failure: None,
        }
    }

    pub fn state_name(&self) -> &'static str {
        match self.failure {
            Some(_) => "failed",
            None => "running",
        }
    }
}
