//! One thing to tell the user.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::config::Notifications;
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
    pub is_lasting: bool,
    /// It passes Do Not Disturb.
    pub is_critical: bool,
    /// Asks the desktop to play its own sound.
    pub sound: bool,
    /// Shows it anew although it is up already, as a hook with `repeat` expects.
    pub may_repeat: bool,
    /// Where a click goes.
    pub terminal: Terminal,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NoteKind {
    Dialog,
    /// The end of a turn that nobody was watching. Many at once become one notification.
    LateEnd,
    /// A headless run that has completed. Those of one workspace become one notification.
    Run {
        workspace: String,
    },
    /// What `jump` shows where only a click can raise a window.
    Shortcut,
    Other,
}

/// What became of a note.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Delivery {
    /// It reached the user, now or before, or was taken down before it could.
    Shown,
    /// There is nothing to show it on.
    Nowhere,
    Failed(String),
}

impl Note {
    pub fn of(mut event: Event, settings: &Notifications) -> Self {
        let is_error = event.reason == Some(Reason::Error);
        if !settings.message {
            event.message = None;
            // An error's text is neither a reply nor a command.
            event.detail.take_if(|_| !is_error);
        }
        let is_done = event.reason == Some(Reason::Completed) && event.needs_review != Some(true);
        let kind = match event.kind {
            Kind::Waiting => NoteKind::Dialog,
            Kind::TurnEnd if event.late => NoteKind::LateEnd,
            Kind::TurnEnd if is_done && event.headless == Some(true) => NoteKind::Run {
                workspace: format!("{:?} {:?}", event.host, event.workspace()),
            },
            _ => NoteKind::Other,
        };
        let is_lasting = event.kind == Kind::Waiting || is_error;
        Self {
            topic: event.topic(),
            time: event.time,
            kind,
            place: wording::place(&event),
            summary: wording::summary(&event),
            body: wording::body(&event),
            is_lasting,
            is_critical: is_lasting && settings.urgent,
            sound: settings.sound,
            may_repeat: false,
            terminal: event.terminal,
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
            is_lasting: false,
            is_critical: false,
            sound: false,
            may_repeat: false,
            terminal: Terminal::default(),
        }
    }

    /// A fault of our own, of a link or of a hook.
    pub fn problem(topic: &str, summary: &str, body: &str) -> Self {
        Self {
            is_lasting: true,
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
