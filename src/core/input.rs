//! All that can happen to the core, besides the passing of time.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;

use super::run_id::RunId;
use super::saved::{Kept, SavedRun};
use crate::config::{Config, Match, Skip};
use crate::model::outcome::Record;
use crate::model::saved_state::StateChange;
use crate::model::{ConversationId, Focus, LinkBatch, Pauses, Update, Visits};

pub enum Input {
    /// From agy's files on this machine, or from standard input.
    Update(Update),
    /// What a source must remember. It is saved with the events of the same step.
    SourceState(Vec<StateChange>),
    /// Every data directory has been read, after a start or a new config.
    CaughtUp {
        data_dirs: BTreeSet<String>,
        open: BTreeSet<ConversationId>,
    },
    /// Answers `Action::ReadAgain`: all events until then have been given.
    UpToDate(ConversationId),
    /// From the connection that `Action::Connect` made with this number.
    LinkBatch {
        connection: u64,
        batch: LinkBatch,
    },
    /// A part of a long batch has come.
    LinkProgress {
        connection: u64,
    },
    LinkEnded {
        connection: u64,
        why: String,
    },

    /// What an earlier daemon remembered. It comes before the first config.
    Kept(Vec<Kept>),
    Config(Arc<Config>),
    /// Why the config cannot be loaded as it is now. `None` once it can.
    ConfigFault(Option<String>),
    /// What an earlier daemon owed. It follows the first config.
    OwedRuns(Vec<SavedRun>),
    /// What an earlier daemon left on the screen.
    StillShown(Vec<Shown>),
    Pauses(Pauses),

    /// Answers `Action::FollowSymlinks`.
    Matched {
        run: RunId,
        workspace: Result<Match, Skip>,
    },
    /// Answers `Action::Start`.
    RunEnded {
        run: RunId,
        record: Record,
    },

    /// Answers `Action::AskFocus`.
    Focus(ConversationId, Focus),
    /// Answers `Action::WatchUser`.
    Seen(ConversationId),
    Visits(Visits),

    /// No more events will come. What is owed once still runs.
    EndOfEvents,
    /// A signal to stop. A second one is less patient.
    Stop,
}

/// A notification that is up.
pub struct Shown {
    pub topic: String,
    /// Of its event.
    pub time: Timestamp,
    /// It is about a dialog on this machine.
    pub is_local_dialog: bool,
}
