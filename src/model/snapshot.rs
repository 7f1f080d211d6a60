//! A conversation as it is now, and the form in which every source reports a change.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::id::ConversationId;
use super::names::Reason;

/// What is open in a conversation.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    /// The opening event of each open pair, outermost first. That of a running turn has the
    /// `tool` and `detail` of the call that the turn is in.
    pub pairs: Vec<Event>,
    pub last_end: Option<End>,
}

/// How and when a conversation's last turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub reason: Reason,
    pub time: Option<Timestamp>,
}

/// What has happened in one conversation, and how that has left it.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub conversation: ConversationId,
    pub events: Vec<Event>,
    pub snapshot: Snapshot,
}
