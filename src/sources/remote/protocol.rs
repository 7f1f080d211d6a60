//! What the two ends of a link say to each other, in lines of JSON.
//!
//! The box sends a [`Hello`], and the daemon answers with a [`Greeting`]. From then on each line of
//! the box is a [`Batch`], so a cut loses or keeps a whole batch.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::saved_state::{SavedState, StateChange};
use crate::model::{End, Stored, Update};

/// Raise it at any change that the other end could not read, such as a new kind of event.
pub const PROTOCOL: u32 = 1;
pub const OTHER_PROTOCOL: &str = "the two ends of the link speak different protocols. Install the same release of agy-hookd on both machines, and restart the daemon";
/// A box sends a batch at least this often, so that silence means a dead link.
pub const HEARTBEAT: Duration = Duration::from_secs(10);
/// The most that a box may have the daemon remember, in bytes.
pub const MAX_SAVED: usize = 4 << 20;
/// The longest line of a batch, in bytes.
pub const MAX_BATCH: usize = 48 << 20;
/// How the box's lines start. A login script may print something before any of them.
pub const HELLO: &str = r#"{"link":"hello""#;
pub const BATCH: &str = r#"{"batch":"#;

/// The part of each end's first line that every protocol has.
#[derive(Deserialize)]
struct Numbered {
    protocol: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "link", rename = "hello")]
pub struct Hello {
    pub protocol: u32,
    /// By the box's clock.
    pub time: Timestamp,
}

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub protocol: u32,
    /// What the box has had the daemon remember.
    pub saved: SavedState,
}

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub batch: Batch,
}

#[derive(Serialize, Deserialize)]
pub struct Batch {
    /// When the box had read it, by its own clock.
    pub time: Timestamp,
    pub updates: Vec<SentUpdate>,
    pub changes: Vec<StateChange>,
    /// The box has caught up, and the updates name every conversation that is open there.
    pub is_whole: bool,
}

/// The events and the pairs name their conversation.
#[derive(Serialize, Deserialize)]
pub struct SentUpdate {
    pub events: Vec<Stored>,
    pub pairs: Vec<Stored>,
    pub last_end: Option<End>,
}

impl From<Update> for SentUpdate {
    fn from(update: Update) -> Self {
        Self {
            events: update.events.iter().map(Stored::from).collect(),
            pairs: update.snapshot.pairs.iter().map(Stored::from).collect(),
            last_end: update.snapshot.last_end,
        }
    }
}

/// Whether the other end's first line is of a protocol that is not ours.
pub fn is_of_another_protocol(line: &[u8]) -> bool {
    serde_json::from_slice(line).is_ok_and(|it: Numbered| it.protocol != Some(PROTOCOL))
}
