//! The event itself.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::{Kind, Reason};
use crate::os::procfs::Process;
use crate::text;

/// One edge in the life of a conversation. `FIELDS` documents each public field.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub kind: Kind,
    pub reason: Option<Reason>,
    pub conversation_id: String,
    pub parent_id: Option<String>,
    pub title: Option<String>,
    pub step_count: Option<i64>,
    pub workspaces: Vec<PathBuf>,
    pub time: Timestamp,
    pub duration: Option<Duration>,
    pub background: Option<bool>,
    pub tool: Option<String>,
    pub detail: Option<String>,
    pub terminal: Terminal,
    pub nested: bool,
    pub host: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub transcript: Option<PathBuf>,
    pub late: bool,
    pub needs_review: Option<bool>,
    /// Private: it is set only on the way to someone who has asked for it.
    pub message: Option<String>,
    /// On an opening event, when the pair truly began, if that is known. It is no field.
    pub began: Option<Timestamp>,
    pub record: TurnRecord,
    pub origin: Origin,
}

/// Where the agy process runs. It means something on this machine only.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    pub pid: Option<i32>,
    pub tty: Option<PathBuf>,
    pub tmux_pane: Option<String>,
    pub tmux_socket: Option<PathBuf>,
}

/// The data directory that an event comes from, however its path is spelled. It is no field.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    /// The host of an event that another machine has sent.
    pub remote: Option<String>,
    pub folder: String,
}

/// Tells one conversation from all others.
pub type Key = (Origin, String);

/// What agy recorded of a turn that has ended. It is no field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnRecord {
    /// agy's own code for the reason.
    pub code: Option<i32>,
    /// How often a Stop hook continued the turn.
    pub continuations: usize,
    /// Its steps in the store, where its message is.
    pub steps: Range<i64>,
}

/// How and when a conversation's last turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub reason: Reason,
    pub time: Option<Timestamp>,
}

/// What is open in a conversation.
pub struct Open {
    /// The opening event of each pair, outermost first.
    pub pairs: Vec<Event>,
    pub last_end: Option<End>,
}

impl Terminal {
    pub fn of(process: &Process) -> Self {
        Self {
            pid: Some(process.pid),
            tty: process.tty.as_ref().map(Into::into),
            tmux_pane: process.tmux_pane.clone(),
            tmux_socket: process.tmux_socket.as_ref().map(Into::into),
        }
    }
}

impl Event {
    /// An event with no detail.
    pub fn new(kind: Kind, conversation_id: &str, time: Timestamp) -> Self {
        Self {
            kind,
            reason: None,
            conversation_id: text::clean(conversation_id),
            parent_id: None,
            title: None,
            step_count: None,
            workspaces: Vec::new(),
            time,
            duration: None,
            background: None,
            tool: None,
            detail: None,
            terminal: Terminal::default(),
            nested: false,
            host: None,
            data_dir: None,
            transcript: None,
            late: false,
            needs_review: None,
            message: None,
            began: None,
            record: TurnRecord::default(),
            origin: Origin::default(),
        }
    }

    /// Such as `turn_end:denied`.
    pub fn name(&self) -> String {
        self.reason.map_or(self.kind.to_string(), |reason| {
            format!("{}:{reason}", self.kind)
        })
    }

    /// Its conversation, as far as a line of JSON can tell it from others.
    pub fn topic(&self) -> String {
        format!(
            "{} {}",
            self.host.as_deref().unwrap_or_default(),
            self.conversation_id
        )
    }

    pub fn key(&self) -> Key {
        (self.origin.clone(), self.conversation_id.clone())
    }

    /// Makes it the event of another machine, whose pid, tty and pane are not this one's to use.
    pub fn into_remote(self, host: Option<String>) -> Self {
        Self {
            terminal: Terminal::default(),
            origin: Origin {
                remote: Some(host.clone().unwrap_or_default()),
                folder: self
                    .data_dir
                    .as_deref()
                    .unwrap_or("".as_ref())
                    .to_string_lossy()
                    .into_owned(),
            },
            host,
            ..self
        }
    }

    /// With nothing that the user or the model wrote.
    pub fn without_text(&self) -> Self {
        Self {
            title: None,
            detail: None,
            message: None,
            ..self.clone()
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

    /// The start of the conversation's id: enough for a person to tell two apart.
    pub fn short_id(&self) -> String {
        self.conversation_id.chars().take(8).collect()
    }

    /// Whether this is its conversation's id, whole or short.
    pub fn is_called(&self, id: &str) -> bool {
        id == self.conversation_id || id == self.short_id()
    }

    /// The tool and its detail as one phrase, such as `run_command: rm -rf build`.
    pub fn subject(&self) -> Option<String> {
        match (&self.tool, &self.detail) {
            (Some(tool), Some(detail)) => Some(format!("{tool}: {detail}")),
            (tool, detail) => detail.clone().or_else(|| tool.clone()),
        }
    }
}
