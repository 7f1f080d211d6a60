//! One run that a hook is owed for one event.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::config::{Delay, Hook};
use crate::core::run_id::RunId;
use crate::core::saved::{Round, SavedRun, SavedStage};
use crate::core::timers::Now;
use crate::model::moment::between;
use crate::model::outcome::{Outcome, PASSED, Record};
use crate::model::{Conversation, Event, Kind, Reason};

/// The terminal keeps the focus when its user walks away, so we think again after this long.
pub const AFTER_FOCUS: Duration = Duration::from_secs(20);

pub struct Run {
    pub hook: Arc<Hook>,
    /// The hook's name in the history. A hook with none of its own gets another when it is moved.
    pub name: String,
    pub event: Arc<Event>,
    /// Which of the event's workspaces the filter matched. `None` while symlinks are being followed.
    pub workspace: Option<usize>,
    pub round: Round,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Until its timer fires.
    Delayed {
        due: Timestamp,
    },
    /// It is due, unless its source has a newer event that we have not read yet.
    Checking {
        due: Timestamp,
    },
    /// Until the pause ends.
    Paused,
    /// Until it has a slot.
    Queued {
        since: Now,
    },
    /// It has a slot, and starts unless the user is looking.
    AskingFocus {
        since: Now,
    },
    Started {
        at: Now,
    },
}

impl Stage {
    pub fn has_slot(self) -> bool {
        matches!(self, Self::AskingFocus { .. } | Self::Started { .. })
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
                Stage::Queued { since } | Stage::AskingFocus { since } => {
                    SavedStage::Queued { since: since.wall }
                }
                Stage::Started { .. } => SavedStage::Started,
            },
        }
    }

    pub fn repeat(&self) -> Option<Duration> {
        self.hook.repeat_for(&self.event)
    }

    /// The longest that it waits in this round, unless it waits for a quota.
    pub fn longest_wait(&self) -> Duration {
        match (self.round, self.hook.delay) {
            (Round::First, Delay::For(delay)) => delay,
            (Round::First | Round::AfterPause, _) => Duration::ZERO,
            (Round::AfterFocus, _) => AFTER_FOCUS,
            (Round::Repeat, _) => self.repeat().unwrap_or_default(),
        }
    }

    /// Whether it is no use once it is long overdue. A notification is of use for as long as it is true.
    pub fn can_expire(&self) -> bool {
        !self.hook.is_built_in() && self.hook.delay != Delay::QuotaReset
    }

    pub fn record(&self, outcome: Outcome, why: &str) -> Record {
        Record::new(&self.name, outcome, Some(why))
    }

    /// Why it must not start any more, as the key of the config that says so.
    pub fn reason_to_skip(&self, conversation: Option<&Conversation>) -> Option<&'static str> {
        let is_current = conversation.is_some_and(|it| it.is_current(&self.event));
        let is_due = self.round == Round::First
            && matches!(self.stage, Stage::Queued { .. } | Stage::AskingFocus { .. });
        let has_passed = if self.hook.is_built_in() {
            !is_current
        } else {
            conversation.is_none()
        };
        if self.hook.only_notifies() && has_passed {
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
