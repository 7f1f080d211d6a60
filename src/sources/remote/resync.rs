//! The events that make up the difference between what we have told of a box and what is so there.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::{ConversationId, Event, Snapshot};
use crate::table::Table;

/// Closing events for the pairs that an event shows to have closed unseen.
pub fn implied_by(event: &Event, table: &Table, now: Timestamp) -> Vec<Event> {
    let depth = event.kind.depth() + u8::from(event.kind.closes());
    table
        .get(&event.conversation.clone())
        .map(|entry| entry.closers(depth, now))
        .unwrap_or_default()
}

/// `truth` is all that is open on `host`.
pub fn difference(
    host: &str,
    truth: &BTreeMap<ConversationId, Snapshot>,
    table: &Table,
    now: Timestamp,
) -> Vec<Event> {
    let mut events = Vec::new();
    for (key, entry) in table
        .entries()
        .filter(|(key, _)| key.remote.as_deref() == Some(host))
    {
        if !truth.contains_key(key) {
            events.extend(entry.closers(0, now));
        }
    }
    for (key, open) in truth {
        let (entry, pairs) = (table.get(key), &open.pairs);
        let told = entry.map_or(&[][..], |entry| &entry.open);
        // An outer pair that we never told of, as with an older box, is no reason to reopen an inner one.
        let differs = |told: &&Event| !pairs.iter().any(|pair| is_same(told, pair));
        let gone = told.iter().find(differs).map(|told| told.kind.depth());
        if let (Some(entry), Some(depth)) = (entry, gone) {
            events.extend(entry.closers(depth, now));
        }
        let kept = told
            .iter()
            .map(|told| told.kind.depth())
            .filter(|&depth| gone.is_none_or(|gone| depth < gone))
            .max();
        let new = pairs.iter().filter(|pair| Some(pair.kind.depth()) > kept);
        events.extend(new.map(|pair| Event {
            late: true,
            time: now,
            ..pair.clone()
        }));
    }
    events
}

fn is_same(told: &Event, pair: &Event) -> bool {
    let is_like = match (told.began, pair.began) {
        (Some(was), Some(is)) if was == is => true,
        // One that we saw begin is dated by our look, a moment after agy dates it.
        (Some(was), Some(is)) => {
            was.duration_since(is).abs().as_secs() < 1
                && (told.detail.is_none() || told.detail == pair.detail)
        }
        _ => told.detail.is_none() || told.detail == pair.detail,
    };
    told.kind == pair.kind && is_like
}
