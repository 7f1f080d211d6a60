//! The process that has a conversation open, and `conversation_open` and `conversation_close`.

use super::context::Context;
use super::observation::{FormerHolder, Lock, Process};
use super::outbox::Outbox;
use super::timer::{EXIT, LONGEST_POLL, SHORTEST_POLL};
use crate::model::moment::{Moment, Steady};
use crate::model::{Kind, Reason};

#[derive(Clone, Default)]
pub struct Owner {
    state: State,
    /// `None` also for a process that came and went unseen.
    process: Option<Process>,
    pair: Pair,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Absent,
    Holding,
    /// It has let go at this time, and its last turns are being ended.
    Released(Steady),
    /// Only its `conversation_close` remains, which waits for its reason.
    Leaving(Steady),
}

/// The pair of `conversation_open` and `conversation_close`.
#[derive(Clone, Copy, Default)]
pub enum Pair {
    /// It stays so for a subagent, and during a turn that began with no lock, as the pairs would cross.
    #[default]
    Closed,
    /// `since` is `None` if it opened while we were not watching.
    Open { since: Option<Moment> },
}

impl Owner {
    pub fn restored(process: Process, pair: Pair) -> Self {
        Self {
            state: State::Holding,
            process: Some(process),
            pair,
        }
    }

    pub fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    pub fn pair(&self) -> Pair {
        self.pair
    }

    pub fn has_open_pair(&self) -> bool {
        matches!(self.pair, Pair::Open { .. })
    }

    /// Whether we know of no process that holds the lock or has just held it.
    pub fn is_absent(&self) -> bool {
        self.state == State::Absent
    }

    /// Whether it holds the lock, and has had no `conversation_open`.
    pub fn is_unannounced(&self) -> bool {
        self.state == State::Holding && !self.has_open_pair()
    }

    pub fn is_released(&self) -> bool {
        self.released_at().is_some()
    }

    pub fn is_leaving(&self) -> bool {
        matches!(self.state, State::Leaving(_))
    }

    fn released_at(&self) -> Option<Steady> {
        match self.state {
            State::Released(at) | State::Leaving(at) => Some(at),
            State::Absent | State::Holding => None,
        }
    }

    fn holds_lock(&self, context: &Context) -> bool {
        match (&self.process, context.holder()) {
            (Some(known), Some(holder)) => known.is(holder),
            _ => false,
        }
    }

    /// Notes a new holder, or that the known one has let go.
    pub fn note_lock(&mut self, context: &Context) {
        match (self.state, context.holder()) {
            (State::Absent, Some(holder)) => {
                self.state = State::Holding;
                self.process = Some(holder.clone());
            }
            (State::Holding, _) if !self.holds_lock(context) => {
                self.state = State::Released(context.now().steady);
            }
            _ => {}
        }
    }

    /// A process that we never saw has held the lock and let go. Its turns come before those of any
    /// present holder, who is noted again afterwards.
    pub fn note_unseen_holder(&mut self, context: &Context) {
        self.state = State::Released(context.now().steady);
        self.process = None;
    }

    /// Fires `conversation_open` for a new holder of the conversation's own lock.
    pub fn announce_open(&mut self, context: &Context, outbox: &mut Outbox) {
        if self.is_unannounced() && matches!(context.lock(), Lock::Held(_)) {
            let since = context.began(None);
            if !context.is_first_start() {
                let started = self.process.as_ref().and_then(|process| process.started);
                let opened = since.unwrap_or_else(|| context.date_after(started));
                let event = outbox.push(Kind::ConversationOpen, None, opened);
                event.began = since.map(|since| since.wall);
            }
            self.pair = Pair::Open { since };
        }
    }

    /// After a release, fires `conversation_close` and makes way for the next holder. If the reason
    /// is not yet known, it returns when to read again instead.
    pub fn close(&mut self, context: &Context, outbox: &mut Outbox) -> Option<Steady> {
        if let (Pair::Open { since }, Some(released_at)) = (self.pair, self.released_at()) {
            let Some(reason) = self.close_reason(released_at, context) else {
                self.state = State::Leaving(released_at);
                let now = context.now().steady;
                let pause = now.since(released_at) / 2;
                return Some(now + pause.clamp(SHORTEST_POLL, LONGEST_POLL));
            };
            // With a new holder, the row's time may be that one's.
            let own_row = context.row().filter(|_| context.holder().is_none());
            let last_alive = context.date_after(own_row.and_then(|row| row.progress.modified));
            let closed = last_alive.steady.min(released_at);
            let event = outbox.push(Kind::ConversationClose, Some(reason), last_alive);
            event.duration = since.map(|since| closed.since(since.steady));
        }
        *self = Self::default();
        self.note_lock(context);
        None
    }

    fn close_reason(&self, released_at: Steady, context: &Context) -> Option<Reason> {
        if self.holds_lock(context) {
            return Some(Reason::Switched);
        }
        match context.former_holder()? {
            FormerHolder::Gone => Some(Reason::Exited),
            FormerHolder::HoldsAnother => Some(Reason::Switched),
            FormerHolder::Alive => {
                let can_wait = context.holder().is_none() && context.is_live();
                let may_yet_exit = can_wait && !context.covers(released_at + EXIT);
                (!may_yet_exit).then_some(Reason::Switched)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::test_reads::{ASKS, play};

    #[test]
    fn a_release_closes_all_pairs_from_the_inside_and_leaves_the_row_stale() {
        play(&[
            ASKS,
            (
                200,
                "free running 3",
                ASKS.2,
                "answered:dismissed turn_end:exited conversation_close:exited",
            ),
            (300, "running 3", ASKS.2, "conversation_open"),
        ]);
    }
}
