//! One run that a hook is owed for one event.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::config::{Delay, Hook, Match};
use crate::core::run_id::RunId;
use crate::core::saved::{Round, SavedRun, SavedStage};
use crate::core::timers::Now;
use crate::model::moment::between;
use crate::model::outcome::{Outcome, PASSED, Record};
use crate::model::{Conversation, Event, Kind, Reason};

/// The terminal keeps the focus when its user walks away, so we think again after this long.
pub const AFTER_FOCUS: Duration = Duration::from_secs(20);
/// agy starts a queued prompt up to 0.5 s after a turn's end, so a workspace hook waits this long.
const BEFORE_NEXT_PROMPT: Duration = Duration::from_millis(600);

pub struct Run {
    pub hook: Arc<Hook>,
    /// The hook's name in the history. A hook with none of its own gets another when it is moved.
    pub name: String,
    pub event: Arc<Event>,
    /// `None` while its paths are being looked up.
    pub matched: Option<Match>,
    pub round: Round,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Until its timer fires.
    Delayed { due: Timestamp },
    /// It is due, unless its source has a newer event that we have not read yet.
    Checking { due: Timestamp },
    /// Until the pause ends.
    Paused,
    /// It has its place in line, and waits in case a queued prompt begins another turn.
    Settling { since: Now },
    /// It has its place in line, and starts unless its source has a newer turn that we have not read yet.
    Confirming { since: Now },
    /// Until it has a slot.
    Queued { since: Now },
    /// It has a slot, and starts unless the user is looking.
    AskingFocus { since: Now },
    Started {
        at: Now,
        /// We have asked it to stop, as a turn has begun.
        is_superseded: bool,
    },
}

impl Stage {
    pub fn has_slot(self) -> bool {
        matches!(self, Self::AskingFocus { .. } | Self::Started { .. })
    }

    pub fn is_in_line(self) -> bool {
        matches!(
            self,
            Self::Settling { .. } | Self::Confirming { .. } | Self::Queued { .. }
        )
    }

    pub fn has_started(self) -> bool {
        matches!(self, Self::Started { .. })
    }
}

impl Run {
    pub fn id(&self) -> RunId {
        RunId {
            seq: self.event.seq,
            hook: self.hook.key.clone(),
            conversation: self.event.conversation.clone(),
        }
    }

    pub fn saved(&self) -> SavedRun {
        SavedRun {
            hook_key: self.hook.key.clone(),
            hook_name: self.name.clone(),
            event: Arc::clone(&self.event),
            round: self.round,
            stage: match self.stage {
                Stage::Delayed { due } | Stage::Checking { due } => SavedStage::Delayed { due },
                Stage::Paused => SavedStage::Paused,
                Stage::Settling { since }
                | Stage::Confirming { since }
                | Stage::Queued { since }
                | Stage::AskingFocus { since } => SavedStage::Queued { since: since.wall },
                Stage::Started { .. } => SavedStage::Started,
            },
        }
    }

    /// The index of the event's workspace that it is about.
    pub fn workspace(&self) -> usize {
        self.matched.as_ref().map_or(0, |it| it.workspace)
    }

    /// The workspace that it needs to itself, if any.
    pub fn checkout(&self) -> Option<&Path> {
        self.matched.as_ref()?.checkout.as_deref()
    }

    /// How long it must leave the checkout alone after its event.
    pub fn time_to_settle(&self) -> Duration {
        if self.hook.can_be_superseded() && self.event.kind == Kind::TurnEnd {
            BEFORE_NEXT_PROMPT
        } else {
            Duration::ZERO
        }
    }

    /// Whether it will start whatever its conversation does next.
    pub fn is_certain(&self) -> bool {
        let has_condition = self.hook.shows_notification()
            || self.hook.unless_seen
            || self.hook.can_be_superseded();
        self.round == Round::First && matches!(self.stage, Stage::Queued { .. }) && !has_condition
    }

    pub fn repeat(&self) -> Option<Duration> {
        self.hook.repeat_for(&self.event)
    }

    /// The longest that it waits in this round, unless it waits for a quota.
    pub fn longest_wait(&self) -> Duration {
        match (self.round, self.hook.delay) {
            (Round::First, Delay::For(delay)) => delay.max(self.time_to_settle()),
            (Round::First | Round::AfterPause, _) => Duration::ZERO,
            (Round::AfterFocus, _) => AFTER_FOCUS,
            (Round::Repeat, _) => self.repeat().unwrap_or_default(),
        }
    }

    /// How far overdue it may be. A notification is of use for as long as it is true.
    pub fn max_overdue(&self) -> Option<Duration> {
        self.hook
            .max_age()
            .filter(|_| !self.hook.shows_notification())
    }

    pub fn record(&self, outcome: Outcome, why: &str) -> Record {
        Record::new(&self.name, outcome, Some(why))
    }

    /// Why it must not start any more, as the key of the config that says so.
    pub fn reason_to_skip(&self, conversation: Option<&Conversation>) -> Option<&'static str> {
        let is_current = conversation.is_some_and(|it| it.is_current(&self.event));
        let is_due =
            self.round == Round::First && (self.stage.is_in_line() || self.stage.has_slot());
        if self.hook.shows_notification() && !is_current {
            Some(PASSED)
        } else if is_due && !self.hook.unless_seen {
            None
        } else {
            self.reason_not_to_wait(self.round, conversation)
        }
    }

    /// Why it cannot wait for this round: its conversation has moved on, or the user has seen it.
    pub fn reason_not_to_wait(
        &self,
        round: Round,
        conversation: Option<&Conversation>,
    ) -> Option<&'static str> {
        let Some(conversation) = conversation else {
            return Some("after");
        };
        let latest = conversation.latest();
        let is_latest = latest.seq == self.event.seq;
        if self.event.kind != Kind::TurnEnd {
            return (!is_latest).then_some("after");
        }
        let is_last_end = conversation
            .end()
            .is_some_and(|end| end.event.seq == self.event.seq);
        if self.hook.unless_seen || round == Round::AfterFocus {
            let is_unseen = is_last_end && conversation.unseen_since().is_some();
            return (!is_unseen).then_some("unless_seen");
        }
        // A close always follows an exit, and a quota comes back whether or not agy is open.
        let follows_exit =
            self.event.reason == Some(Reason::Exited) && latest.kind == Kind::ConversationClose;
        let outlasts_close =
            round == Round::First && (follows_exit || self.hook.delay == Delay::QuotaReset);
        let may_wait = is_latest || (is_last_end && outlasts_close);
        (!may_wait).then_some("after")
    }

    /// The event as this run gets it: a dialog's run that was put off says how long it has waited.
    pub fn event_at(&self, now: Timestamp) -> Event {
        let mut event = Event::clone(&self.event);
        let delay = match self.hook.delay {
            Delay::For(delay) => Some(delay),
            Delay::None | Delay::QuotaReset => None,
        };
        if event.kind == Kind::Waiting && (delay.is_some() || self.round != Round::First) {
            // The event's own times may be by another machine's clock.
            let before_us = between(event.began, Some(event.time)).unwrap_or_default();
            let since = between(Some(event.received), Some(now)).unwrap_or_default();
            event.duration = Some(before_us + since.max(delay.unwrap_or_default()));
        }
        event
    }
}
