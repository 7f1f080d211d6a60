//! What the core needs back after a restart.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run_id::RunId;
use crate::model::saved_state::StateChange;
use crate::model::{Conversation, ConversationId, Event};

/// One change to the journal. `None` forgets.
pub enum Change {
    Conversation(ConversationId, Option<Conversation>),
    Run(RunId, Option<SavedRun>),
    Totals(Totals),
    Source(StateChange),
}

/// What belongs to no one conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub last_seq: u64,
    /// How many runs the pause that began at this time has skipped.
    pub skipped_by_pause: Option<(Timestamp, usize)>,
    /// When used-up quotas come back, earliest first.
    pub quota_resets: Vec<Timestamp>,
    /// The last of those that has been announced.
    pub last_quota_back: Option<Timestamp>,
}

#[derive(Clone)]
pub struct SavedRun {
    pub hook_key: String,
    pub hook_name: String,
    pub event: Arc<Event>,
    pub round: Round,
    pub stage: SavedStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SavedStage {
    Delayed { due: Timestamp },
    Paused,
    Queued { since: Timestamp },
    Started,
}

/// Why a run is owed. After the first round the history has an outcome for it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Round {
    First,
    /// A pause skipped it, and it may still be wanted when that ends.
    AfterPause,
    /// It was skipped as the user seemed to be looking, and they may not have been.
    AfterFocus,
    Repeat,
}

impl Change {
    pub(super) fn replaces(&self, earlier: &Self) -> bool {
        matches!((self, earlier), (Self::Run(this, _), Self::Run(that, _)) if this == that)
    }
}

impl SavedRun {
    pub fn id(&self) -> RunId {
        RunId {
            seq: self.event.seq,
            hook: self.hook_key.clone(),
            conversation: self.event.conversation.clone(),
        }
    }
}
