//! What the core wants done.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::run_id::RunId;
use super::saved::{Change, Site};
use crate::config::{Hook, Remote};
use crate::model::outcome::Record;
use crate::model::{ConversationId, Event, HookState, LinkState, PrivateFields, Terminal};

/// How far back we look for a change that a new one makes needless.
const RECENT_CHANGES: usize = 16;

/// The result of one step. The actions can be had only by saving the transaction, so no command
/// starts before the journal says that it has, and a kill at any point cannot make it start twice.
#[derive(Default)]
#[must_use]
pub struct Effects {
    transaction: Transaction,
    actions: Vec<Action>,
}

/// To be saved whole or not at all.
#[derive(Default)]
pub struct Transaction {
    pub changes: Vec<Change>,
    /// For the history: each new event, with the hooks that a filter skipped.
    pub events: Vec<(Arc<Event>, Vec<Record>)>,
    /// For the history: what has become of runs, oldest first.
    pub outcomes: Vec<(Arc<Event>, Record)>,
    /// The runs whose commands start once this is saved.
    pub starting: Vec<RunId>,
}

pub enum Action {
    Start(Box<Start>),
    /// Stop this run's command now.
    StopRun(RunId),
    /// Each command that is running gets this much longer.
    StopRuns(Duration),
    /// Try a hook's `workspace` and `files` on the real paths.
    FollowSymlinks {
        run: RunId,
        hook: Arc<Hook>,
        event: Arc<Event>,
    },
    /// Read a conversation of this machine now, whether or not a file event has come.
    ReadAgain(ConversationId),

    AskFocus(ConversationId, Terminal),
    /// Look out for a sign of the user after this time.
    WatchUser(ConversationId, Terminal, Timestamp),
    UnwatchUser(ConversationId),

    Show(Notice),
    /// Put this dialog's notification up again, unless the helper that showed it still runs.
    KeepUp(Arc<Event>),
    /// Take a topic's notification down if it is about the event at this time, or with `None` any.
    TakeDown(String, Option<Timestamp>),
    /// Whether a notification may soon be due: a turn runs, or one waits to hear of the focus.
    ExpectNotifications(bool),

    Connect {
        connection: u64,
        remote: Remote,
        private: PrivateFields,
    },
    Disconnect(u64),
    /// For the log.
    LinkChanged(LinkState),
}

/// Start a hook's command, or show a built-in notification.
pub struct Start {
    pub run: RunId,
    pub hook: Arc<Hook>,
    /// The hook's name in the history.
    pub name: String,
    pub event: Event,
    /// Which of the event's workspaces the hook's filter matched.
    pub workspace: usize,
    /// How long it has at most, if the daemon is stopping.
    pub grace: Option<Duration>,
}

/// A notification that is about no one event.
#[derive(Clone, Debug)]
pub enum Notice {
    BadConfig {
        why: String,
    },
    HookFailed {
        site: Site,
        state: Box<HookState>,
    },
    LinkDown {
        link: LinkState,
        /// How many conversations were running or waiting there.
        busy: usize,
    },
    QuotaBack,
}

impl Effects {
    pub fn save(self, save: impl FnOnce(Transaction)) -> Vec<Action> {
        save(self.transaction);
        self.actions
    }

    pub(super) fn act(&mut self, action: Action) {
        self.actions.push(action);
    }

    pub(super) fn start(&mut self, start: Start) {
        if !start.hook.shows_notification() {
            self.transaction.starting.push(start.run.clone());
        }
        self.act(Action::Start(Box::new(start)));
    }

    pub(super) fn change(&mut self, change: Change) {
        // A run can pass through several stages in one step, and only the last is worth saving.
        let mut recent = self
            .transaction
            .changes
            .iter_mut()
            .rev()
            .take(RECENT_CHANGES);
        match recent.find(|earlier| change.replaces(earlier)) {
            Some(earlier) => *earlier = change,
            None => self.transaction.changes.push(change),
        }
    }

    pub(super) fn record_event(&mut self, event: Arc<Event>, skips: Vec<Record>) {
        self.transaction.events.push((event, skips));
    }

    pub(super) fn record_outcome(&mut self, event: &Arc<Event>, record: Record) {
        self.transaction.outcomes.push((Arc::clone(event), record));
    }
}
