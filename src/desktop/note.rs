//! What the sender of notifications is asked for, as one line of JSON.

use std::env;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::wording;
use crate::model::{Event, Kind, Reason, Terminal};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Each topic has one notification, and this one takes its place.
    Show(Box<Note>),
    /// Takes a topic's notification down, unless it tells of an event at one of these times.
    KeepOnly {
        topic: String,
        times: Vec<Timestamp>,
    },
    /// Takes a dialog's down. For a `notify` that no daemon runs.
    Answered {
        topic: String,
        time: Timestamp,
    },
    /// Takes any but a dialog's down, as the user has gone there.
    Visited {
        topic: String,
    },
    Clear,
    /// Takes a topic's notification down if it is about the event at this time, or with `None` in any case.
    TakeDown {
        topic: String,
        time: Option<Timestamp>,
    },
}

/// What became of a note.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// It reached the desktop or the terminal, or was taken down before it could.
    Shown,
    /// There is no desktop and no terminal.
    Nowhere,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub topic: String,
    /// Plain text, both.
    pub summary: String,
    pub body: String,
    /// It stays up until it is taken down, and a new desktop is shown it again.
    pub urgent: bool,
    pub is_dialog: bool,
    /// Asks the desktop to play its own sound.
    pub sound: bool,
    pub time: Timestamp,
    /// Where a click goes.
    pub terminal: Terminal,
    /// The session bus of whoever asks, if its environment names one.
    pub bus: Option<String>,
}

pub const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";

impl Note {
    pub fn of(event: &Event) -> Self {
        Self {
            topic: event.topic(),
            summary: wording::summary(event),
            body: wording::body(event),
            urgent: event.kind == Kind::Waiting || event.reason == Some(Reason::Error),
            is_dialog: event.kind == Kind::Waiting,
            sound: false,
            time: event.time,
            terminal: event.terminal.clone(),
            bus: env::var(BUS_VARIABLE).ok(),
        }
    }

    /// Something to know that is no event and no fault, such as a quota that is back.
    pub fn news(topic: &str, summary: &str, body: &str) -> Self {
        Self {
            urgent: false,
            ..Self::problem(topic, summary, body)
        }
    }

    /// A fault of our own, or of a hook.
    pub fn problem(topic: &str, summary: &str, body: &str) -> Self {
        Self {
            topic: topic.to_owned(),
            summary: summary.to_owned(),
            body: body.to_owned(),
            urgent: true,
            is_dialog: false,
            sound: false,
            time: Timestamp::now(),
            terminal: Terminal::default(),
            bus: env::var(BUS_VARIABLE).ok(),
        }
    }
}
