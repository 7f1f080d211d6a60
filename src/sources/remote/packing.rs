//! Packs what one read of the box has found into batches of a bounded size.
//!
//! A conversation's events must go in one batch with its saved state, or a cut would double or lose
//! them. Where they are too large for that, they lose fields.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use log::warn;
use serde_json::Value;

use super::protocol::{MAX_BATCH, MAX_SAVED};
use crate::model::saved_state::{PAIRS, StateChange};
use crate::model::{ConversationId, Event, Stored, Update};
use crate::text::{MAX_CHARS, count, shorten};

/// A batch that has this many bytes ends as soon as it can.
const FULL: usize = 1 << 20;
/// An event keeps its `tool_input` if it and the newer ones take no more than this.
const ROOM_WITH_INPUT: usize = 32 << 20;
/// The same for its `files` and its whole `detail`, which filters need.
const ROOM: usize = MAX_BATCH - 2 * MAX_SAVED - FULL;
/// JSON is read to a depth of 128, and a batch takes a few levels of that.
const MAX_DEPTH: usize = 100;

#[derive(Default)]
pub struct Pack {
    pub updates: Vec<Update>,
    pub changes: Vec<StateChange>,
}

/// There is always at least one. The last has the changes that are no single conversation's.
pub fn pack(updates: Vec<Update>, mut changes: Vec<StateChange>) -> Vec<Pack> {
    let mut packs = Vec::new();
    let (mut packed, mut size) = (Vec::<Update>::new(), 0);
    for mut group in groups(updates, &changes) {
        if size >= FULL {
            let keys = BTreeSet::from_iter(packed.iter().map(|it| key(&it.conversation)));
            let is_theirs = |(key, value): &mut StateChange| value.is_some() && keys.contains(key);
            packs.push(Pack {
                changes: changes.extract_if(.., is_theirs).collect(),
                updates: mem::take(&mut packed),
            });
            size = 0;
        }
        size += fit(&mut group);
        packed.extend(group);
    }
    packs.push(Pack {
        updates: packed,
        changes,
    });
    packs
}

/// Splits the updates wherever a batch may end: where each conversation so far has no more of them,
/// and has a saved state of its own that covers its events.
fn groups(updates: Vec<Update>, changes: &[StateChange]) -> Vec<Vec<Update>> {
    let is_saved = BTreeMap::from_iter(changes.iter().map(|(key, value)| (key, value.is_some())));
    let keys = Vec::from_iter(updates.iter().map(|update| key(&update.conversation)));
    let last_place = BTreeMap::from_iter(keys.iter().zip(0..));

    let (mut groups, mut group) = (Vec::new(), Vec::new());
    let mut group_end = 0;
    for (place, (update, key)) in updates.into_iter().zip(&keys).enumerate() {
        let is_covered = update.events.is_empty() || is_saved.get(key) == Some(&true);
        let end = if is_covered {
            last_place[key]
        } else {
            keys.len() - 1
        };
        group_end = group_end.max(end);
        group.push(update);
        if place == group_end {
            groups.push(mem::take(&mut group));
        }
    }
    groups
}

fn key(conversation: &ConversationId) -> String {
    format!("{PAIRS} {} {}", conversation.data_dir, conversation.id)
}

/// Makes the updates fit one batch, and returns their size. The newest events keep the most.
pub fn fit(updates: &mut [Update]) -> usize {
    let events = updates
        .iter_mut()
        .flat_map(|update| update.events.iter_mut().chain(&mut update.snapshot.pairs));
    let (mut used, mut reduced) = (0, 0);
    for event in events.rev() {
        let mut size = size_of(event);
        let mut has_lost = false;
        let is_too_large = used + size > ROOM_WITH_INPUT;
        let must_go = |input: &mut Value| is_too_large || depth(input) > MAX_DEPTH;
        if event.tool_input.take_if(must_go).is_some() {
            (size, has_lost) = (size_of(event), true);
        }
        if used + size > ROOM {
            event.files = None;
            event.detail = event.detail.as_deref().map(|it| shorten(it, MAX_CHARS));
            (size, has_lost) = (size_of(event), true);
        }
        used += size;
        reduced += usize::from(has_lost);
    }
    if reduced > 0 {
        warn!(
            "too much for the link at once: {} must go without tool_input, files or the whole detail",
            count(reduced, "event")
        );
    }
    used
}

fn size_of(event: &Event) -> usize {
    serde_json::to_vec(&Stored::from(event)).map_or(0, |json| json.len())
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(members) => members.values().map(depth).max(),
        _ => None,
    };
    deepest.map_or(0, |depth| depth + 1)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::model::Kind;

    fn update(id: &str, detail_bytes: usize) -> Update {
        let mut event = Event::new(Kind::Answered, id, Timestamp::UNIX_EPOCH);
        event.detail = Some("x".repeat(detail_bytes));
        Update::closed(event.conversation.clone(), vec![event])
    }

    #[test]
    fn a_batch_ends_only_where_its_own_changes_cover_its_events() {
        for (ids, saved, expected) in [
            ("abc", "abc", "a:a b:b c:c/"),
            ("abac", "abc", "aba:ab c:c/"),
            ("abc", "ac", "a:a bc:c/"),
        ] {
            let updates = ids.chars().map(|id| update(&id.to_string(), FULL));
            let keys = saved.chars().map(|id| format!("{PAIRS}  {id}"));
            let changes = keys.chain(["folder /".to_owned()]);
            let changes = changes.map(|key| (key, Some(String::new())));
            let describe = |pack: Pack| {
                let ids = String::from_iter(pack.updates.into_iter().map(|it| it.conversation.id));
                let keys = pack.changes.iter().flat_map(|(key, _)| key.chars().last());
                format!("{ids}:{}", String::from_iter(keys))
            };
            let packs = pack(updates.collect(), changes.collect());
            assert_eq!(
                Vec::from_iter(packs.into_iter().map(describe)).join(" "),
                expected
            );
        }
    }

    #[test]
    fn a_detail_is_cut_only_where_there_is_no_room_for_it() {
        let mut updates = [update("c", ROOM / 2), update("c", ROOM / 2)];
        assert!(fit(&mut updates) < ROOM);
        let length = |update: &Update| update.events[0].detail.as_ref().unwrap().chars().count();
        assert_eq!(updates.each_ref().map(length), [MAX_CHARS, ROOM / 2]);
    }
}
