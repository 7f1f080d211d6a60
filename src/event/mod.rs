//! What happened, as hooks and people are told it. Imports nothing of ours.

mod fields;
mod line;
mod names;

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use crate::os::procfs::Process;
use crate::text;
pub use fields::{FIELDS, Field};
pub use line::MAX_LINE;
pub use names::{Kind, Reason};

/// One edge in the life of a conversation. [`FIELDS`] documents each public field.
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
    /// The run that ended the turn. Only agy's own Stop payload shows it.
    pub run: Option<RunId>,
}

/// Where the agy process runs. It means something on this machine only.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terminal {
    pub pid: Option<i32>,
    pub tty: Option<PathBuf>,
    pub tmux_pane: Option<String>,
    pub tmux_socket: Option<PathBuf>,
}

/// A run's number in its conversation, and agy's code for why it ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunId {
    pub number: i64,
    pub code: i32,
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
            run: None,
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

    /// The tool and its detail as one phrase, such as `run_command: rm -rf build`.
    pub fn subject(&self) -> Option<String> {
        match (&self.tool, &self.detail) {
            (Some(tool), Some(detail)) => Some(format!("{tool}: {detail}")),
            (tool, detail) => detail.clone().or_else(|| tool.clone()),
        }
    }
}
