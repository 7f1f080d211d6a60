//! What the two ends of a link say to each other.
//!
//! The daemon sends one line, the box's memory. The box sends events as `watch --json` does, and
//! between them the lines below. All counts only at a `commit`, so a cut loses or keeps a whole batch.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{End, Event};
use crate::text::shorten;

/// A box commits at least this often, so that silence means a dead link.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
/// The most that a box may have the daemon remember, in bytes.
pub const MAX_MEMORY: usize = 4 << 20;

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
    /// When the pair that the last event opened truly began.
    Began {
        time: Timestamp,
    },
    /// A pair that is open. A conversation's come outermost first.
    Open {
        event: Box<Event>,
        began: Option<Timestamp>,
        last_end: Option<End>,
    },
    /// `is_whole` says that the batch has an `open` line for every open pair.
    Commit {
        time: Timestamp,
        is_whole: bool,
    },
    /// From a newer release.
    #[serde(other)]
    Other,
}

impl Line {
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(line)
            .map(Self::Event)
            .or_else(|error| {
                // The parser may quote the line, and that may be private.
                let why = error
                    .to_string()
                    .split(['"', '`'])
                    .step_by(2)
                    .collect::<Vec<_>>()
                    .join("…");
                serde_json::from_slice(line)
                    .map(Self::Link)
                    .map_err(|_| shorten(&why, 200))
            })
    }
}
