//! The event itself.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::id::ConversationId;
use super::moment::between;
use super::names::{Kind, Reason};
use super::process::Process;
use crate::text;

/// One thing that has happened in a conversation. `fields.rs` documents what hooks get of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub kind: Kind,
    pub reason: Option<Reason>,
    pub conversation: ConversationId,
    pub parent_id: Option<String>,
    pub title: Option<String>,
    pub step_count: Option<i64>,
    pub workspaces: Vec<PathBuf>,
    pub time: Timestamp,
    pub duration: Option<Duration>,
    pub background: Option<bool>,
    pub tool: Option<String>,
    /// Whole, with its line ends, as filters need it. It is shown through [`text::one_line`].
    pub detail: Option<String>,
    pub terminal: Terminal,
    pub nested: bool,
    pub headless: Option<bool>,
    pub host: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub transcript: Option<PathBuf>,
    pub late: bool,
    pub needs_review: Option<bool>,
    pub files: Option<Vec<PathBuf>>,
    pub quota: Option<bool>,
    pub resets_at: Option<Timestamp>,
    pub model: Option<String>,
    pub input_tokens: Option<i64>,
    pub output_tokens: Option<i64>,
    /// Private, with its line ends.
    pub message: Option<String>,
    /// Private.
    pub tool_input: Option<serde_json::Value>,
    pub branch: Option<String>,

    // Hooks get none of the rest.
    /// Its place among all events, from 1. The core gives it, and it never goes back.
    pub seq: u64,
    /// When the core took it, by this machine's clock. No two are equal, and the history is kept by it.
    pub received: Timestamp,
    /// On an opening event, when the pair truly began, if that is known.
    pub began: Option<Timestamp>,
    pub record: TurnRecord,
    pub catch_up: CatchUp,
}

/// Where the agy process runs. It means something on this machine only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    pub pid: Option<i32>,
    pub tty: Option<PathBuf>,
    pub tmux_pane: Option<String>,
    pub tmux_socket: Option<PathBuf>,
    /// When agy started. A shell or a tmux server that is younger is a stranger's.
    pub started: Option<Timestamp>,
    /// agy is in a container, and its folder is not the one of that path here.
    #[serde(default)]
    pub in_container: bool,
}

/// What agy's store has recorded of a dialog, or of a turn that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TurnRecord {
    /// agy's own code for the reason.
    pub code: Option<i32>,
    /// How often a Stop hook continued the turn.
    pub continuations: usize,
    /// The turn's steps, or the dialog's one step.
    pub steps: Range<i64>,
    /// Which of its step's dialogs this is, from 0.
    pub nth_dialog: usize,
}

/// More about an event that happened while nobody was watching.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CatchUp {
    /// When it happened, by agy's own times.
    pub happened: Option<Timestamp>,
    /// It came too late for some hook. Only its notification is told so.
    pub has_skipped_hooks: bool,
    /// Turns before it could not be read, and have no events.
    pub follows_lost_turns: bool,
}

/// The fields that are read, and passed on, only for someone who has asked for them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PrivateFields {
    pub message: bool,
    pub tool_input: bool,
}

impl Terminal {
    pub fn of(process: &Process) -> Self {
        Self {
            pid: Some(process.pid),
            tty: process.tty.as_ref().map(Into::into),
            started: process.started,
            in_container: process.in_container,
            tmux_pane: process.tmux_pane.clone(),
            tmux_socket: process.tmux_socket.as_ref().map(Into::into),
        }
    }

    /// Whether there is a place where the user can look at agy.
    pub fn is_known(&self) -> bool {
        self.tty.is_some() || self.tmux_pane.is_some()
    }
}

impl Event {
    /// An event with no detail.
    pub fn new(kind: Kind, conversation_id: &str, time: Timestamp) -> Self {
        Self {
            kind,
            conversation: ConversationId {
                id: text::clean(conversation_id),
                ..ConversationId::default()
            },
            time,
            ..Self::default()
        }
    }

    /// Such as `turn_end:denied`.
    pub fn name(&self) -> String {
        match self.reason {
            Some(reason) => format!("{}:{reason}", self.kind),
            None => self.kind.to_string(),
        }
    }

    /// By agy's own times if it is late, and else when it was read.
    pub fn happened(&self) -> Timestamp {
        self.catch_up.happened.unwrap_or(self.time)
    }

    /// How long ago it had happened when the core took it. An event that is on time has no age,
    /// whatever another machine's clock says.
    pub fn age(&self) -> Duration {
        let age = between(Some(self.happened()), Some(self.received));
        age.filter(|_| self.late).unwrap_or_default()
    }

    /// The name of its conversation's notification. `notify` makes the same from a line of JSON.
    pub fn topic(&self) -> String {
        let host = self.host.as_deref().unwrap_or_default();
        format!("{host} {}", self.conversation.id)
    }

    /// Makes it the event of another machine, whose pid, tty and pane are not this one's to use.
    pub fn into_remote(mut self, host: Option<String>) -> Self {
        let data_dir = self.data_dir.clone().unwrap_or_default();
        self.conversation.data_dir = data_dir.to_string_lossy().into_owned();
        self.conversation.remote = Some(host.clone().unwrap_or_default());
        self.terminal = Terminal::default();
        self.host = host;
        self
    }

    /// With no private field but these.
    pub fn with_only(&self, wanted: PrivateFields) -> Self {
        let mut event = self.clone();
        if !wanted.message {
            event.message = None;
        }
        if !wanted.tool_input {
            event.tool_input = None;
        }
        event
    }

    pub fn without_private_fields(&self) -> Self {
        self.with_only(PrivateFields::default())
    }

    /// With nothing that the user or the model wrote.
    pub fn without_text(&self) -> Self {
        Self {
            title: None,
            detail: None,
            files: None,
            ..self.without_private_fields()
        }
    }

    /// For a subagent, the conversation that started it.
    pub fn parent(&self) -> Option<ConversationId> {
        Some(ConversationId {
            id: self.parent_id.clone()?,
            ..self.conversation.clone()
        })
    }

    /// Makes the workspace with this index the first, which is the one that fields name.
    pub fn prefer_workspace(&mut self, index: usize) {
        if index > 0 && index < self.workspaces.len() {
            self.workspaces[..=index].rotate_right(1);
            // It was read in the workspace that came first.
            self.branch = None;
        }
    }

    pub fn workspace(&self) -> Option<&PathBuf> {
        self.workspaces.first()
    }

    /// The project's name, safe to show.
    pub fn project(&self) -> Option<String> {
        let name = self.workspace()?.file_name()?;
        Some(text::clean(&name.to_string_lossy()))
    }

    /// Such as `api (main)`, which tells one checkout of a project from another.
    pub fn checkout_name(&self, most: usize) -> Option<String> {
        let project = text::shorten(&self.project()?, most);
        Some(match &self.branch {
            Some(branch) => format!("{project} ({})", text::shorten(branch, most)),
            None => project,
        })
    }

    /// The detail as it is shown and passed on.
    pub fn detail_line(&self) -> Option<String> {
        self.detail.as_deref().map(text::one_line)
    }

    /// The tool and its detail as one phrase, such as `run_command: rm -rf build`.
    pub fn subject(&self) -> Option<String> {
        match (&self.tool, self.detail_line()) {
            (Some(tool), Some(detail)) => Some(format!("{tool}: {detail}")),
            (Some(tool), None) => Some(tool.clone()),
            (None, detail) => detail,
        }
    }
}
