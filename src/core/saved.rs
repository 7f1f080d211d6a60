//! What the core needs back after a restart.

use std::ffi::OsString;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::run_id::RunId;
use crate::config::Hook;
use crate::model::moment::Steady;
use crate::model::saved_state::StateChange;
use crate::model::{Conversation, ConversationId, Event, HookState};

/// One change to the journal. `None` forgets.
pub enum Change {
    Conversation(ConversationId, Option<Conversation>),
    Run(RunId, Option<SavedRun>),
    Kept(KeptId, Option<Kept>),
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

/// What the core remembers from one turn to a later one.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kept {
    /// For a hook's next run.
    LeftFiles {
        site: Site,
        since: Timestamp,
        files: Vec<OsString>,
    },
    /// For a conversation's next end.
    SubagentEdits {
        parent: ConversationId,
        edits: Vec<Edits>,
    },
    Failure(Box<Failure>),
}

/// A hook's last failure in one workspace.
#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    pub site: Site,
    /// Where the hook acted then. Once that has changed, it may never run here again.
    #[serde(rename = "places")]
    pub scope: String,
    pub conversation: ConversationId,
    pub state: HookState,
    #[serde(skip)]
    pub last_banner: Option<Steady>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KeptId {
    LeftFiles(Site),
    SubagentEdits(ConversationId),
    Failure(Site),
}

/// One hook in one workspace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    /// The hook's key.
    pub hook: String,
    pub remote: Option<String>,
    pub workspace: String,
}

/// The files that one turn of a subagent has changed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edits {
    pub began: Option<Timestamp>,
    pub ended: Timestamp,
    pub files: Vec<OsString>,
}

impl Site {
    /// `workspace` is an index among the event's.
    pub(super) fn of(hook: &Hook, event: &Event, workspace: usize) -> Self {
        let workspace = event
            .workspaces
            .get(workspace)
            .map(|it| it.to_string_lossy());
        Self {
            hook: hook.key.clone(),
            remote: event.conversation.remote.clone(),
            workspace: workspace.unwrap_or_default().into_owned(),
        }
    }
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
    pub(super) fn keep(kept: Kept) -> Self {
        let id = match &kept {
            Kept::LeftFiles { site, .. } => KeptId::LeftFiles(site.clone()),
            Kept::SubagentEdits { parent, .. } => KeptId::SubagentEdits(parent.clone()),
            Kept::Failure(failure) => KeptId::Failure(failure.site.clone()),
        };
        Self::Kept(id, Some(kept))
    }

    pub(super) fn replaces(&self, earlier: &Self) -> bool {
        match (self, earlier) {
            (Self::Run(this, _), Self::Run(that, _)) => this == that,
            (Self::Kept(this, _), Self::Kept(that, _)) => this == that,
            _ => false,
        }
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
