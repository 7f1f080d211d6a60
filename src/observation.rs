//! What one fresh read shows of one conversation, free of agy's numbers and strings.
//!
//! This is all that passes between `agy`, which reads, and `tracker`, which decides.

use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::event::{Reason, RunId};
pub use crate::os::procfs::Process;

/// Read in this order: the lock, the row, the store. A later part is never older than an earlier.
#[derive(Clone, Debug)]
pub struct Observation {
    pub lock: Lock,
    pub row: RowRead,
    pub store: Store,
    /// What became of [`Wanted::holder`], if it no longer holds the lock.
    pub leaver: Option<Fate>,
    pub novelty: Novelty,
}

/// What the tracker needs of the next read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    /// Stretches from this step on. With `None`, from the row's step count.
    pub from_step: Option<i64>,
    pub after_run: Option<i64>,
    /// A step to give as [`Ledger::anchor`].
    pub anchor: Option<i64>,
    /// The step of the open dialog, for [`Ledger::answer`].
    pub dialog: Option<i64>,
    /// The process that holds the conversation, or held it last.
    pub holder: Option<Process>,
    /// It has let go, and its fate is not yet known.
    pub leaving: bool,
    pub in_turn: bool,
    /// A turn's end waits for the store, so no hint about it may be put off.
    pub urgent: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Novelty {
    /// What differs from the last read has just happened.
    #[default]
    Live,
    /// The row is a copy from the past, in a replaced or refilled database.
    Refill,
    /// The row and the lock were like this before we came.
    FirstLook,
}

/// A subagent has no lock of its own, and is shown the lock of the conversation that started it.
#[derive(Clone, Debug, PartialEq)]
pub enum Lock {
    NoFile,
    Free,
    Held(Process),
    HeldForParent(Process),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Gone,
    HoldsAnother,
    Alive,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RowRead {
    Found(Row),
    Missing,
    Failed,
}

impl RowRead {
    pub fn found(&self) -> Option<&Row> {
        match self {
            Self::Found(row) => Some(row),
            Self::Missing | Self::Failed => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub status: Status,
    pub progress: Progress,
    pub background: Option<bool>,
    pub title: Option<String>,
    pub parent: Option<String>,
    pub workspaces: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Status {
    Running,
    Idle,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub steps: Option<i64>,
    pub modified: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Store {
    Read(Ledger),
    /// For these two, the deny at the end of the transcript stands in, if there is one.
    Missing(Option<LoggedDeny>),
    Unreadable(Option<LoggedDeny>),
}

/// The part of a store that bears on turns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    /// The wanted stretches, oldest first. The store's last one is always among them.
    pub stretches: Vec<Stretch>,
    /// One past the store's last step.
    pub end: i64,
    /// The number of the store's last run, wanted or not.
    pub last_run: Option<i64>,
    /// The newest of the wanted runs.
    pub new_run: Option<Run>,
    pub anchor: Option<Opener>,
    /// The steps that wait for the user, oldest first.
    pub dialogs: Vec<Dialog>,
    /// What has become of the wanted dialog.
    pub answer: Option<Answer>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Awaited,
    /// The dialog has closed and its step runs, which does not yet say how it was closed.
    Resumed,
    Given(Reason),
}

/// The steps from one prompt or system message up to the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Stretch {
    pub opener: Opener,
    pub is_prompt: bool,
    /// Its last step that is not bookkeeping or an error note.
    pub last: i64,
    /// One past its last step of any kind.
    pub end: i64,
    /// A deny with no reply after it.
    pub deny: Option<Call>,
    /// A step with no reply after it failed, and we cannot read why. It may be a deny.
    pub doubtful: bool,
    /// A step with no reply after it still waits for the user.
    pub waits: bool,
    /// The newest wanted run, if it reaches `last`.
    pub run: Option<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opener {
    pub step: i64,
    pub created: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: RunId,
    pub reason: Reason,
    pub last_step: i64,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dialog {
    pub step: i64,
    pub reason: Reason,
    pub call: Call,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub tool: Option<String>,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LoggedDeny {
    pub step: Option<i64>,
    pub created: Timestamp,
    pub call: Call,
}

impl Lock {
    pub fn holder(&self) -> Option<&Process> {
        match self {
            Self::Held(process) | Self::HeldForParent(process) => Some(process),
            Self::NoFile | Self::Free => None,
        }
    }
}

impl Progress {
    /// Whether the count or the time is higher than `other`'s.
    pub fn passes(self, other: Self) -> bool {
        self.steps > other.steps || self.modified > other.modified
    }

    pub fn highest(self, other: Self) -> Self {
        Self {
            steps: self.steps.max(other.steps),
            modified: self.modified.max(other.modified),
        }
    }
}

impl Store {
    pub fn ledger(&self) -> Option<&Ledger> {
        match self {
            Self::Read(ledger) => Some(ledger),
            Self::Missing(_) | Self::Unreadable(_) => None,
        }
    }
}

impl Stretch {
    /// Whether agy has stopped here, as far as the store alone can tell. A run's row can come
    /// before the last word on a dialog, and that word tells a deny from an Esc.
    pub fn has_ended(&self) -> bool {
        self.deny.is_some() || (self.run.is_some() && !self.waits)
    }
}
