//! One thing to tell the user.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::desktop::wording;
use crate::model::{Event, Kind, Reason, Terminal};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// A topic has one note at a time, and a newer one takes the older one's place.
    pub topic: String,
    /// Of the event that it is about. With the topic, it identifies the note.
    pub time: Timestamp,
    pub kind: NoteKind,
    /// Such as `shop on box`, for a notification that lists several notes.
    pub place: String,
    /// Plain text, like the body.
    pub summary: String,
    pub body: String,
    /// It stays up until it is taken down, and is shown again if the desktop restarts.
    pub urgent: bool,
    /// Asks the desktop to play its own sound.
    pub sound: bool,
    /// Shows it anew although it is up already, as a hook with `repeat` expects.
    pub may_repeat: bool,
    /// Where a click goes.
    pub terminal: Terminal,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    Dialog,
    /// The end of a turn that nobody was watching. Many at once become one notification.
    LateEnd,
    /// What `jump` shows where only a click can raise a window.
    Shortcut,
    Other,
}

impl Note {
    pub fn of(event: &Event) -> Self {
        let kind = match event.kind {
            Kind::Waiting => NoteKind::Dialog,
            Kind::TurnEnd if event.late => NoteKind::LateEnd,
            _ => NoteKind::Other,
        };
        Self {
            topic: event.topic(),
            time: event.time,
            kind,
            place: wording::place(event),
            summary: wording::summary(event),
            body: wording::body(event),
            urgent: event.kind == Kind::Waiting || event.reason == Some(Reason::Error),
            sound: false,
            may_repeat: false,
            terminal: event.terminal.clone(),
        }
    }

    /// Something to know that is no event and no fault, such as a quota that is back.
    pub fn news(topic: &str, summary: &str, body: &str) -> Self {
        Self {
            topic: topic.to_owned(),
            time: Timestamp::now(),
            kind: NoteKind::Other,
            place: String::new(),
            summary: summary.to_owned(),
            body: body.to_owned(),
            urgent: false,
            sound: false,
            may_repeat: false,
            terminal: Terminal::default(),
        }
    }

    /// A fault of our own, of a link or of a hook.
    pub fn problem(topic: &str, summary: &str, body: &str) -> Self {
        Self {
            urgent: true,
            ..Self::news(topic, summary, body)
        }
    }

    pub fn is_dialog(&self) -> bool {
        self.kind == NoteKind::Dialog
    }
}

/// A hook is given its event's time in whole microseconds, so anything finer is ignored.
pub fn is_same_time(one: Timestamp, other: Timestamp) -> bool {
    one.as_microsecond() == other.as_microsecond()
}
