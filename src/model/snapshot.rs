//! A conversation as it is now, and the form in which every source reports a change.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::{CatchUp, Event, TurnRecord};
use super::id::ConversationId;
use super::names::{Kind, Reason};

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

/// In the order in which they need the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Waiting,
    Running,
    Idle,
    Closed,
}

impl State {
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_in_turn(self) -> bool {
        matches!(self, Self::Waiting | Self::Running)
    }
}

impl Snapshot {
    pub fn state(&self) -> State {
        match self.pairs.last().map(|pair| pair.kind) {
            Some(Kind::Waiting) => State::Waiting,
            Some(Kind::TurnStart) => State::Running,
            Some(_) => State::Idle,
            None => State::Closed,
        }
    }

    /// When it came to its state.
    pub fn since(&self) -> Option<Timestamp> {
        let began = self.pairs.last().and_then(|pair| pair.began);
        if self.state().is_in_turn() {
            return began;
        }
        let ended = self.last_end.and_then(|end| end.time);
        began.into_iter().chain(ended).max()
    }

    /// Closing events for the pairs from this depth in, innermost first, when nothing more is known
    /// of them.
    pub fn closing_events(&self, depth: u8, now: Timestamp) -> Vec<Event> {
        let pairs = self.pairs.iter().rev();
        let inner = pairs.filter(|pair| pair.kind.depth() >= depth);
        inner.map(|pair| closing_event(pair, now)).collect()
    }

    /// For a source that has only events to go by, such as standard input.
    pub fn infer_from(&mut self, event: &Event) {
        self.pairs
            .retain(|pair| pair.kind.depth() < event.kind.depth());
        for pair in &mut self.pairs {
            pair.title = event.title.clone();
            pair.step_count = event.step_count;
        }
        if !event.kind.closes() {
            self.pairs.push(event.without_private_fields());
        }
        if event.kind == Kind::TurnEnd {
            self.last_end = Some(End {
                reason: event.reason.unwrap_or(Reason::Unknown),
                time: Some(event.time),
            });
        }
    }
}

/// A snapshot's pair without what only `status` is meant to show of it.
pub fn opening_event(pair: &Event) -> Event {
    let mut event = pair.clone();
    if event.kind != Kind::Waiting {
        event.tool = None;
        event.detail = None;
        event.record = TurnRecord::default();
    }
    event
}

fn closing_event(pair: &Event, now: Timestamp) -> Event {
    let mut event = Event {
        reason: Some(Reason::Unknown),
        time: now,
        began: None,
        duration: None,
        late: false,
        catch_up: CatchUp::default(),
        ..opening_event(pair)
    };
    match pair.kind {
        Kind::Waiting => event.kind = Kind::Answered,
        Kind::TurnStart => {
            event.kind = Kind::TurnEnd;
            event.background = Some(false);
            event.needs_review = Some(false);
        }
        _ => event.kind = Kind::ConversationClose,
    }
    event
}

impl Update {
    /// For a conversation in which nothing is open any more.
    pub fn closed(conversation: ConversationId, events: Vec<Event>) -> Self {
        Self {
            conversation,
            events,
            snapshot: Snapshot::default(),
        }
    }
}
