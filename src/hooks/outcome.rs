//! What became of one hook for one event.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::runner::Ticket;
use crate::text;

/// The names are stored in the history, and shown by `history --json`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Queued or running.
    Pending,
    Ok,
    Failed,
    TimedOut,
    Skipped,
    /// It was due and never ran, or the daemon died before it ended.
    Dropped,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(skip)]
    pub ticket: Ticket,
    pub hook: String,
    pub outcome: Outcome,
    /// The key that skipped it, or why it failed or was dropped.
    pub why: Option<String>,
    pub duration_ms: Option<u64>,
    /// Kept only for `test`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl Record {
    pub fn new(ticket: Ticket, hook: &str, outcome: Outcome, why: Option<&str>) -> Self {
        Self {
            ticket,
            hook: hook.to_owned(),
            outcome,
            why: why.map(str::to_owned),
            duration_ms: None,
            output: String::new(),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::Failed | Outcome::TimedOut | Outcome::Dropped
        )
    }
}

/// What follows the hook's name in a sentence.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = self.why.as_deref().unwrap_or_default();
        let took = text::duration(Duration::from_millis(self.duration_ms.unwrap_or(0)));
        match self.outcome {
            Outcome::Pending => write!(f, "pending"),
            Outcome::Ok => write!(f, "ok in {took}"),
            Outcome::Failed => write!(f, "failed: {why}"),
            Outcome::TimedOut => write!(f, "timed out: {why}"),
            Outcome::Skipped => write!(f, "skipped by `{why}`"),
            Outcome::Dropped => write!(f, "dropped: {why}"),
        }
    }
}
