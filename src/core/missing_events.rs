//! Makes up the events that a box did not send, so that every pair opens once and closes once.
//!
//! A box sends no events for what is open at our first connection, nor for what it has forgotten.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Event, Kind, Reason, Snapshot, Update, opening_event};

/// A pair that a box saw begin is dated by its read, a moment after agy dates it.
const SAME_START: SignedDuration = SignedDuration::from_secs(1);

/// `known` is the conversation as our hooks have last heard of it.
pub fn add(known: &Snapshot, update: Update, now: Timestamp) -> Update {
    let mut log = Log {
        open: known.clone(),
        events: Vec::new(),
        now,
    };
    for event in update.events {
        let inside = event.kind.depth() + u8::from(event.kind.closes());
        log.close_from(inside);
        log.push(event);
    }

    let truth = &update.snapshot.pairs;
    let is_gone = |pair: &&Event| !truth.iter().any(|other| is_same(pair, other));
    if let Some(gone) = log.open.pairs.iter().find(is_gone) {
        log.close_from(gone.kind.depth());
    }
    for pair in truth {
        let innermost = log.open.pairs.last();
        if innermost.is_none_or(|innermost| innermost.kind.depth() < pair.kind.depth()) {
            log.open_late(pair);
        }
    }
    Update {
        events: log.events,
        ..update
    }
}

struct Log {
    open: Snapshot,
    events: Vec<Event>,
    now: Timestamp,
}

impl Log {
    fn push(&mut self, event: Event) {
        self.open.infer_from(&event);
        self.events.push(event);
    }

    fn close_from(&mut self, depth: u8) {
        for mut event in self.open.closing_events(depth, self.now) {
            event.late = true;
            if event.kind == Kind::ConversationClose {
                event.reason = Some(Reason::Exited);
            }
            self.push(event);
        }
    }

    fn open_late(&mut self, pair: &Event) {
        let mut event = opening_event(pair);
        event.late = true;
        event.time = self.now;
        self.push(event);
    }
}

fn is_same(known: &Event, pair: &Event) -> bool {
    if known.kind != pair.kind {
        return false;
    }
    // The journal keeps no detail, and that of a turn is the call that it is in.
    let may_be_same =
        known.kind != Kind::Waiting || known.detail.is_none() || known.detail == pair.detail;
    match (known.began, pair.began) {
        (Some(was), Some(is)) if was == is => true,
        (Some(was), Some(is)) => may_be_same && was.duration_since(is).abs() < SAME_START,
        _ => may_be_same,
    }
}
