//! What one fresh read shows of one conversation, free of agy's numbers and strings.
//!
//! This is all that passes between `agy`, which reads, and `tracker`, which decides. It is
//! serialised only for a trace, which leaves out every field that could hold private text.

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use crate::model::Process;
use crate::model::Reason;

/// The most new steps, and the most executions, that one read takes.
pub const PAGE: usize = 512;

/// The lock is read first, then the row, then the store. So each is at least as new as the one before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Observation {
    pub mode: Mode,
    pub lock: Lock,
    pub row: RowRead,
    /// The row has just been inserted, or came with a new file. It may be a copy from the past.
    pub is_row_new: bool,
    pub store: Store,
    /// What became of the last holder, if it no longer holds the lock.
    pub former_holder: Option<FormerHolder>,
}

/// When the changes that an observation shows have happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Mode {
    /// While we were watching.
    #[default]
    Live,
    /// Before our first start ever. What is open gets its closing event, and no opening one.
    FirstStart,
    /// After this time, when the last daemon stopped reading. Their events are late.
    CatchUp(Timestamp),
}

/// How far a conversation has been told, in agy's terms. `agy/news.rs` holds a store against it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// One past the last step that has been told. `None` until the store has been read.
    pub step: Option<i64>,
    /// No step that has been told was made after this.
    pub time: Timestamp,
    /// The last execution that an ended turn has used.
    pub execution: Option<i64>,
}

/// The part of a store to read.
#[derive(Clone, Debug)]
pub struct Selection {
    pub mark: Mark,
    /// We have seen a turn of the conversation's own, so no more copied steps can follow.
    pub has_own_steps: bool,
    /// Where the last read left off in a turn. With `None` the read starts at the news.
    pub from: Option<i64>,
    /// Earlier steps to give as well.
    pub also: Vec<i64>,
    pub after_execution: Option<i64>,
}

/// A subagent has no lock of its own, and is shown the lock of the conversation that started it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lock {
    NoFile,
    Free,
    /// Free, and just closed by a process that came and went unseen.
    Abandoned,
    Held(Process),
    HeldForParent(Process),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum FormerHolder {
    Gone,
    HoldsAnother,
    Alive,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RowRead {
    Found(Row),
    Missing,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub status: Status,
    pub progress: Progress,
    pub background: Option<bool>,
    #[serde(skip)]
    pub title: Option<String>,
    pub parent: Option<String>,
    #[serde(skip)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Store {
    Read(StoreView),
    /// For these two, the deny at the end of the transcript is used instead, if there is one.
    Missing(Option<LoggedDeny>),
    Unreadable(Option<LoggedDeny>),
}

/// The selected part of a store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoreView {
    /// Oldest first.
    pub steps: Vec<Step>,
    /// Oldest first, without those that a later one shows to have lost their steps to a rewind.
    pub executions: Vec<Execution>,
    /// Where the page of steps begins, and one past its end. The selected earlier steps lead it.
    pub page: Range<i64>,
    /// One past the store's last step.
    pub end: i64,
    /// The number of the store's last execution, selected or not.
    pub last_execution: Option<i64>,
    /// The first step that is news, or `end`.
    pub news: i64,
    /// When the step before that one was made.
    pub told_until: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub at: i64,
    pub kind: StepKind,
    pub state: StepState,
    pub created: Option<Timestamp>,
    /// When it came to its state, if agy lists that.
    pub changed: Option<Timestamp>,
    /// Each time that it has waited for the user. Where agy lists none, only a wait in progress.
    pub asks: Vec<Ask>,
    pub is_question: bool,
    /// It wrote a plan, and asked for the user's opinion of it.
    pub needs_review: bool,
    pub call: Call,
    #[serde(skip)]
    pub share: Share,
}

/// What one step adds to the totals of its turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    pub edit: Edit,
    pub model: Option<String>,
    pub input_tokens: Option<i64>,
    pub output_tokens: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Edit {
    /// The step changes no file, or only one of agy's own.
    #[default]
    None,
    File(Arc<Path>),
    /// It may have changed a file, and the store does not say which.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum StepKind {
    Prompt,
    /// From the system: background work has ended, or a Stop hook continues the turn.
    Message,
    Reply,
    #[default]
    Tool,
    /// Bookkeeping, an error note, or a prompt that is only queued. No turn begins or ends on it.
    Aside,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum StepState {
    Active,
    Waiting,
    #[default]
    Done,
    Canceled,
    Denied,
    /// Nobody answered its dialog, and agy has stopped asking.
    GivenUp,
    Failed,
    /// It has failed and we cannot read why. It may be a deny.
    Unreadable,
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    pub opened: Option<Timestamp>,
    pub closed: Option<Timestamp>,
    /// Approved, denied or dismissed, where agy has recorded the response itself.
    pub answer: Option<Reason>,
}

/// One round of agy's work, from a prompt or a system message until the model stops.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Execution {
    pub number: i64,
    /// agy's own code for `reason`, which only its Stop payload shows.
    pub code: i32,
    pub reason: Reason,
    pub last_step: i64,
    #[serde(skip)]
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub tool: Option<String>,
    /// Never written. Dialogs that version 0.1 saved have it.
    #[serde(skip_serializing)]
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LoggedDeny {
    pub step: Option<i64>,
    pub created: Timestamp,
    pub call: Call,
}

impl Mark {
    /// For a store that has not been read: the steps that were made after this time are news.
    pub fn at(time: Timestamp) -> Self {
        Self {
            step: None,
            time,
            execution: None,
        }
    }
}

impl RowRead {
    pub fn found(&self) -> Option<&Row> {
        match self {
            Self::Found(row) => Some(row),
            Self::Missing | Self::Failed => None,
        }
    }
}

impl Lock {
    pub fn holder(&self) -> Option<&Process> {
        match self {
            Self::Held(process) | Self::HeldForParent(process) => Some(process),
            Self::NoFile | Self::Free | Self::Abandoned => None,
        }
    }

    /// Whether some agy has had the conversation, and none has it now.
    pub fn is_free(&self) -> bool {
        matches!(self, Self::Free | Self::Abandoned)
    }
}

impl Progress {
    /// Whether the count or the time is higher than `other`'s. An unknown one is the lowest.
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
    pub fn view(&self) -> Option<&StoreView> {
        match self {
            Self::Read(view) => Some(view),
            Self::Missing(_) | Self::Unreadable(_) => None,
        }
    }

    pub fn logged_deny(&self) -> Option<&LoggedDeny> {
        match self {
            Self::Read(_) => None,
            Self::Missing(deny) | Self::Unreadable(deny) => deny.as_ref(),
        }
    }
}

impl Step {
    /// Whether it is a prompt or a system message, with which a turn can begin.
    pub fn is_opener(&self) -> bool {
        matches!(self.kind, StepKind::Prompt | StepKind::Message)
    }

    /// Whether agy has yet to finish it.
    pub fn is_open(&self) -> bool {
        matches!(self.state, StepState::Active | StepState::Waiting)
    }

    pub fn time(&self) -> Option<Timestamp> {
        self.changed.or(self.created)
    }

    pub fn dialog_closed(&self) -> Option<Timestamp> {
        self.asks.last()?.closed
    }

    /// Whether it was written before this process began.
    pub fn predates(&self, process: Option<&Process>) -> bool {
        match (self.created, process.and_then(|process| process.started)) {
            // A time in whole seconds may have been cut.
            (Some(created), Some(started)) if created.subsec_nanosecond() == 0 => {
                created.as_second() < started.as_second()
            }
            (Some(created), Some(started)) => created < started,
            _ => false,
        }
    }
}
