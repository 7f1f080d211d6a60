//! What is said on the helper's socket: one line of JSON for each call, and one for each reply.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::notifications::note::{Delivery, Note, is_same_time};
use crate::model::{Focus, Terminal};

/// A helper of another release may still run, so any change in this file or in [`Note`] needs a new name.
pub const SOCKET: &str = "desktop-1";
/// The other end reads on a thread of its own, so a write waits only if that process is stopped.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    /// The address of the caller's session bus, if something listens there.
    pub bus: Option<String>,
    pub request: Request,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Show(Box<Note>),
    /// Takes a topic's note down if it is about the event at this time, or with `None` in any case.
    TakeDown {
        topic: String,
        time: Option<Timestamp>,
    },
    Clear,
    /// Connects to the desktop and stays, until `Rest` or until there is no desktop.
    Stay,
    Rest,
    /// The user has just typed a prompt there, so the window in front is that terminal's.
    NotePrompt(Terminal),
    AskFocus(Terminal),
    /// Waits for the first sign of the user after `since`, or until the terminal is gone.
    Watch {
        name: String,
        terminal: Terminal,
        since: Timestamp,
    },
    Unwatch {
        name: String,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub id: u64,
    pub answer: Answer,
}

/// Each ends its call, except that `Done` follows a `Delivery` when the note is gone.
#[derive(Serialize, Deserialize)]
pub enum Answer {
    Delivery(Delivery),
    Focus(Focus),
    Seen,
    Done,
}

impl Request {
    /// Whether an earlier request no longer holds after this one.
    pub fn ends(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (_, Self::Show(note)) => self.ends_note(&note.topic, note.time),
            (Self::Stay | Self::Rest, Self::Stay) => true,
            (Self::Watch { name, .. } | Self::Unwatch { name }, Self::Watch { name: its, .. }) => {
                name == its
            }
            _ => false,
        }
    }

    pub fn ends_note(&self, its_topic: &str, its_time: Timestamp) -> bool {
        match self {
            Self::Show(note) => note.topic == its_topic,
            Self::TakeDown { topic, time } => {
                topic == its_topic && time.is_none_or(|time| is_same_time(time, its_time))
            }
            Self::Clear => true,
            _ => false,
        }
    }
}
