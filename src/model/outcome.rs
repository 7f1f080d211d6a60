//! What became of one hook for one event.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Event, Field};
use crate::text::{self, shorten};

/// Why a notification is skipped, where no key of the config is the cause.
pub const PASSED: &str = "passed";
pub const NO_DESKTOP: &str = "no_desktop";
/// Why a workspace hook is skipped or stopped when a newer turn has begun.
pub const SUPERSEDED: &str = "superseded";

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
    pub hook: String,
    pub outcome: Outcome,
    /// The key that skipped it, or why it failed or was dropped.
    pub why: Option<String>,
    pub duration_ms: Option<u64>,
    /// For a filter's skip, the hook's value of that key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wanted: Option<String>,
    /// And the event's. It is not stored, so that events can share a list of skips.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub found: Option<String>,
    /// What the command printed: all of it for `test`, and the last lines of a run that failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub output: String,
}

impl Record {
    pub fn new(hook: &str, outcome: Outcome, why: Option<&str>) -> Self {
        Self {
            hook: hook.to_owned(),
            outcome,
            why: why.map(str::to_owned),
            duration_ms: None,
            wanted: None,
            found: None,
            output: String::new(),
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(
            self.outcome,
            Outcome::Failed | Outcome::TimedOut | Outcome::Dropped
        )
    }

    /// With the value of the event that a filter compared.
    pub fn compared_with(self, event: &Event) -> Self {
        let field =
            |name| Field::named(name).map(|field| field.text(event).to_string_lossy().into_owned());
        let found = match self.why.as_deref().filter(|_| self.wanted.is_some()) {
            None => None,
            Some("on") => Some(event.name()),
            Some("min_duration") => field("duration"),
            Some("subagents") => Some("a subagent".to_owned()),
            Some("after") => Some(String::new()),
            Some("late") => Some("a late one".to_owned()),
            Some("files") => match event.files.as_ref().map_or(0, Vec::len) {
                0 => Some(String::new()),
                files => Some(text::count(files, "other file")),
            },
            Some(key) => field(key),
        };
        Self { found, ..self }
    }
}

/// What follows the hook's name in a sentence.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = self.why.as_deref().unwrap_or_default();
        let took = text::duration(Duration::from_millis(self.duration_ms.unwrap_or(0)));
        match (self.outcome, &self.wanted, self.found.as_deref()) {
            (Outcome::Pending, ..) => write!(f, "pending"),
            (Outcome::Ok, ..) => write!(f, "ok in {took}"),
            (Outcome::Failed, ..) => write!(f, "failed: {why}"),
            (Outcome::TimedOut, ..) => write!(f, "timed out: {why}"),
            (Outcome::Skipped, Some(wanted), Some(found)) => {
                let found = if found.is_empty() { "none" } else { found };
                write!(
                    f,
                    "skipped by `{why}`: wants {}, got {}",
                    shorten(wanted, 120),
                    shorten(found, 120)
                )
            }
            (Outcome::Skipped, ..) if why == PASSED => {
                write!(f, "skipped, as it was no longer true")
            }
            (Outcome::Skipped, ..) if why == SUPERSEDED => {
                write!(f, "superseded by a newer turn")
            }
            (Outcome::Skipped, ..) if why == NO_DESKTOP => {
                write!(f, "skipped, as there is no desktop and no terminal")
            }
            (Outcome::Skipped, ..) => write!(f, "skipped by `{why}`"),
            (Outcome::Dropped, ..) => write!(f, "dropped: {why}"),
        }
    }
}
