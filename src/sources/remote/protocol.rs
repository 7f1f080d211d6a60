//! What the two ends of a link say to each other.
//!
//! The daemon sends one line, the box's saved state. The box sends events as `watch --json` does,
//! and between them the lines below. All counts only at a `commit`, so a cut loses or keeps a whole
//! batch. Either end ignores what it does not know, so the two may be of different releases.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{End, Event, Rest, Stored};
use crate::sources::lines;

/// A box commits at least this often, so that silence means a dead link.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
/// The most that a box may have the daemon remember, in bytes.
pub const MAX_SAVED: usize = 4 << 20;
/// How the box's first line starts. A login script may have printed something before it.
pub const HELLO: &[u8] = br#"{"link":"hello""#;
/// Among the saved state, this key asks for the field `tool_input`. Version 0.2 would refuse a flag.
pub const WANTS_TOOL_INPUT: &str = "wants tool_input";

pub enum Line {
    Event(Box<Event>),
    Link(Control),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "link", rename_all = "snake_case")]
pub enum Control {
    /// The first line, with the box's clock.
    Hello {
        time: Timestamp,
    },
    Remember {
        key: String,
        value: Option<String>,
    },
    /// What the last event's line lacks.
    Rest {
        rest: Box<Rest>,
    },
    /// The part of that which version 0.2 sends: when the pair that the event opened truly began.
    Began {
        time: Timestamp,
    },
    /// A conversation as its events so far have left it. Version 0.2 sends none.
    Snapshot {
        data_dir: String,
        conversation_id: String,
        pairs: Vec<Stored>,
        last_end: Option<End>,
    },
    /// In a whole batch, a pair that is open. A conversation's come outermost first.
    Open {
        event: Box<Event>,
        began: Option<Timestamp>,
        last_end: Option<End>,
        rest: Option<Box<Rest>>,
    },
    /// `is_whole` says that the box has caught up, and the batch has an `open` line for every open pair.
    Commit {
        time: Timestamp,
        is_whole: bool,
    },
    #[serde(other)]
    Other,
}

impl Line {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        let parsed = if line.starts_with(br#"{"link""#) {
            serde_json::from_slice(line).map(Self::Link)
        } else {
            serde_json::from_slice(line).map(Self::Event)
        };
        parsed.map_err(|error| lines::explain(&error))
    }
}
