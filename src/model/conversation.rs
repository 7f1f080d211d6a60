//! A conversation as the user should know it: its snapshot, and what of it they have yet to see.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::{Event, PrivateFields};
use super::names::{Kind, Reason};
use super::snapshot::{Snapshot, State};

#[derive(Clone, Debug, PartialEq)]
pub struct Conversation {
    snapshot: Snapshot,
    /// Its newest event, or for one that has had none, a pair that was open when we came.
    latest: Arc<Event>,
    /// `None` again once the next turn starts.
    end: Option<LastEnd>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LastEnd {
    pub event: Arc<Event>,
    pub seen: Seen,
}

/// Whether the user knows of an end. The times are by this machine's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Seen {
    NotSince(Timestamp),
    At(Timestamp),
    /// They ended the turn themselves, or it is a subagent's.
    NoNeed,
}

impl Conversation {
    pub fn new(snapshot: Snapshot, latest: Arc<Event>, end: Option<LastEnd>) -> Self {
        Self {
            snapshot,
            latest,
            end,
        }
    }

    /// `None` for an update that has nothing to say of it.
    pub fn first_seen(events: &[Event], snapshot: &Snapshot) -> Option<Self> {
        let latest = events.first().or(snapshot.pairs.last())?;
        let latest = Event {
            time: Timestamp::UNIX_EPOCH,
            ..latest.without_private_fields()
        };
        Some(Self::new(Snapshot::default(), Arc::new(latest), None))
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn state(&self) -> State {
        self.snapshot.state()
    }

    pub fn latest(&self) -> &Event {
        &self.latest
    }

    pub fn end(&self) -> Option<&LastEnd> {
        self.end.as_ref()
    }

    /// The event that describes it best.
    pub fn about(&self) -> &Event {
        self.snapshot.pairs.last().unwrap_or(&self.latest)
    }

    pub fn unseen_since(&self) -> Option<Timestamp> {
        match self.end.as_ref()?.seen {
            Seen::NotSince(since) => Some(since),
            Seen::At(_) | Seen::NoNeed => None,
        }
    }

    /// Whether `status` shows it. A closed one stays if the user cannot know how it ended: agy died
    /// in mid-turn, or it ended while nobody was watching.
    pub fn is_listed(&self) -> bool {
        let is_surprise =
            |end: &LastEnd| end.event.late || end.event.reason == Some(Reason::Exited);
        let is_unseen = self.unseen_since().is_some();
        self.state() != State::Closed || (is_unseen && self.end.as_ref().is_some_and(is_surprise))
    }

    /// The events that a notification may still be about.
    pub fn current_events(&self) -> impl Iterator<Item = &Arc<Event>> {
        let latest = match self.latest.kind {
            Kind::TurnEnd => None,
            Kind::Waiting if self.state() != State::Waiting => None,
            _ => Some(&self.latest),
        };
        let end = self
            .end
            .as_ref()
            .filter(|end| !matches!(end.seen, Seen::At(_)));
        end.map(|end| &end.event).into_iter().chain(latest)
    }

    /// Whether a notification of this event would still be true.
    pub fn is_current(&self, event: &Event) -> bool {
        self.current_events()
            .any(|current| current.seq == event.seq)
    }

    pub fn note_event(&mut self, event: &Event, now: Timestamp) {
        // `status` can show the message. A tool's input can be a whole file, and is of no use here.
        let kept = PrivateFields {
            message: true,
            tool_input: false,
        };
        self.latest = Arc::new(event.with_only(kept));
        match event.kind {
            Kind::TurnStart | Kind::Waiting => self.end = None,
            Kind::TurnEnd => {
                self.end = Some(LastEnd {
                    event: Arc::clone(&self.latest),
                    seen: Seen::of_new(event, now),
                });
            }
            Kind::ConversationOpen | Kind::Answered | Kind::ConversationClose => {}
        }
    }

    pub fn set_snapshot(&mut self, snapshot: Snapshot) {
        // A source forgets a conversation that is closed, and with it how its last turn ended.
        let last_end = snapshot.last_end.or(self.snapshot.last_end);
        self.snapshot = Snapshot {
            last_end,
            ..snapshot
        };
        if self.state().is_in_turn() {
            self.end = None;
        }
    }

    /// A dialog that was open before we came has had no event from us, but an earlier daemon may
    /// have put up a notification of it with this time.
    pub fn adopt_dialog(&mut self, time: Timestamp) {
        if self.state() == State::Waiting && self.latest.seq == 0 {
            self.latest = Arc::new(Event {
                time,
                ..self.about().clone()
            });
        }
    }

    pub fn mark_seen(&mut self, now: Timestamp) {
        if let Some(end) = &mut self.end
            && matches!(end.seen, Seen::NotSince(_))
        {
            end.seen = Seen::At(now);
        }
    }

    /// The user was there at this time, which counts if the turn had ended by then.
    pub fn note_visit(&mut self, time: Timestamp) {
        if self.unseen_since().is_some_and(|since| since <= time) {
            self.mark_seen(time);
        }
    }
}

impl Seen {
    fn of_new(end: &Event, now: Timestamp) -> Self {
        let is_own_doing = matches!(end.reason, Some(Reason::Denied | Reason::Interrupted));
        if is_own_doing || end.parent_id.is_some() {
            return Self::NoNeed;
        }
        // Another machine's times cannot be compared with those of our visits.
        let happened = end
            .catch_up
            .happened
            .filter(|_| end.conversation.is_local());
        Self::NotSince(happened.map_or(now, |happened| happened.min(now)))
    }
}
