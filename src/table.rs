//! The one table of conversations, local and remote: who runs, who waits, and whose end is unseen.
//!
//! Events keep it, and what is truly open corrects it. `status`, `jump`, the links and the
//! notifications all read it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::memory::{self, Change, Memory};
use crate::model::moment::between;
use crate::model::{ConversationId, End, Event, Kind, Reason, Snapshot, Stored};
use crate::store::visits::Visits;

/// `entry KEY` in the journal has a conversation, without its titles and commands.
const ENTRY: &str = "entry";
/// A closed conversation stays for a while, as its end may still be unseen.
const MAX_CLOSED: usize = 100;
const CLOSED_KEPT: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Waiting,
    Running,
    Idle,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The opening event of each open pair, outermost first.
    pub open: Vec<Event>,
    pub latest: Event,
    pub last_end: Option<End>,
    /// The `time` of the last `turn_end`, until the next turn starts.
    end_told: Option<Timestamp>,
    /// Since when, by this machine's clock, its last end has gone unseen.
    unseen: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredEntry {
    open: Vec<Stored>,
    latest: Stored,
    last_end: Option<End>,
    end_told: Option<Timestamp>,
    unseen: Option<Timestamp>,
}

#[derive(Default)]
pub struct Table {
    entries: BTreeMap<ConversationId, Entry>,
    changed: BTreeSet<ConversationId>,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Idle => "idle",
        }
    }
}

impl Entry {
    fn new(latest: Event) -> Self {
        Self {
            open: Vec::new(),
            latest,
            last_end: None,
            end_told: None,
            unseen: None,
        }
    }

    /// `None` once it is closed.
    pub fn state(&self) -> Option<State> {
        Some(match self.open.last()?.kind {
            Kind::Waiting => State::Waiting,
            Kind::TurnStart => State::Running,
            _ => State::Idle,
        })
    }

    /// The event that describes it best.
    pub fn about(&self) -> &Event {
        self.open.last().unwrap_or(&self.latest)
    }

    /// When it came to its state.
    pub fn since(&self) -> Option<Timestamp> {
        let began = self.open.last().and_then(|pair| pair.began);
        match self.state() {
            Some(State::Waiting | State::Running) => began,
            Some(State::Idle) | None => began.max(self.last_end.and_then(|end| end.time)),
        }
    }

    pub fn unseen_since(&self) -> Option<Timestamp> {
        self.unseen
            .filter(|_| matches!(self.state(), Some(State::Idle) | None))
    }

    /// The times of the events that are still true of it. A notification of any other must go.
    pub fn current_times(&self) -> Vec<Timestamp> {
        let dialog = self
            .open
            .last()
            .filter(|pair| pair.kind == Kind::Waiting)
            .map(|pair| pair.time);
        let latest = Some(self.latest.time).filter(|_| self.latest.kind != Kind::Waiting);
        [dialog, self.end_told, latest]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Late closing events for the pairs from this depth in, of which nothing more is known.
    pub fn closers(&self, depth: u8, now: Timestamp) -> Vec<Event> {
        let close = |pair: &Event| {
            let (kind, reason) = match pair.kind {
                Kind::Waiting => (Kind::Answered, Reason::Unknown),
                Kind::TurnStart => (Kind::TurnEnd, Reason::Unknown),
                _ => (Kind::ConversationClose, Reason::Exited),
            };
            let flag = (kind == Kind::TurnEnd).then_some(false);
            Event {
                kind,
                reason: Some(reason),
                time: now,
                late: true,
                began: None,
                duration: None,
                background: flag,
                needs_review: flag,
                ..pair.clone()
            }
        };
        self.open
            .iter()
            .rev()
            .filter(|pair| pair.kind.depth() >= depth)
            .map(close)
            .collect()
    }

    fn stored(&self, prepare: impl Fn(&Event) -> Event) -> StoredEntry {
        StoredEntry {
            open: self
                .open
                .iter()
                .map(|pair| Stored::from(&prepare(pair)))
                .collect(),
            latest: Stored::from(&prepare(&self.latest)),
            last_end: self.last_end,
            end_told: self.end_told,
            unseen: self.unseen,
        }
    }
}

impl Table {
    pub fn from_stored(entries: impl IntoIterator<Item = StoredEntry>) -> Self {
        let load = |StoredEntry {
                        open,
                        latest,
                        last_end,
                        end_told,
                        unseen,
                    }| {
            let entry = Entry {
                open: open.into_iter().map(Event::from).collect(),
                latest: latest.into(),
                last_end,
                end_told,
                unseen,
            };
            (entry.latest.conversation.clone(), entry)
        };
        Self {
            entries: entries.into_iter().map(load).collect(),
            changed: BTreeSet::new(),
        }
    }

    pub fn from_memory(memory: &Memory) -> Self {
        Self::from_stored(
            memory::under(memory, ENTRY).filter_map(|(_, value)| serde_json::from_str(value).ok()),
        )
    }

    pub fn stored(&self) -> Vec<StoredEntry> {
        self.entries
            .values()
            .map(|entry| entry.stored(Event::clone))
            .collect()
    }

    pub fn get(&self, key: &ConversationId) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&ConversationId, &Entry)> {
        self.entries.iter()
    }

    pub fn apply(&mut self, event: &Event, now: Timestamp) {
        let event = Event {
            message: None,
            ..event.clone()
        };
        let entry = self
            .entries
            .entry(event.conversation.clone())
            .or_insert_with(|| Entry::new(event.clone()));
        entry
            .open
            .retain(|pair| pair.kind.depth() < event.kind.depth());
        for pair in &mut entry.open {
            (pair.title, pair.step_count) = (event.title.clone(), event.step_count);
        }
        match (event.kind, event.reason) {
            (Kind::TurnEnd, reason) => {
                let reason = reason.unwrap_or(Reason::Unknown);
                // Whoever denies or presses Esc is looking, and a subagent's end is its parent's business.
                let is_news = !matches!(reason, Reason::Denied | Reason::Interrupted)
                    && event.parent_id.is_none()
                    && !event.nested;
                entry.last_end = Some(End {
                    reason,
                    time: Some(event.time),
                });
                (entry.end_told, entry.unseen) = (Some(event.time), is_news.then_some(now));
            }
            (Kind::TurnStart | Kind::Waiting, _) => (entry.end_told, entry.unseen) = (None, None),
            _ => {}
        }
        if !event.kind.closes() {
            entry.open.push(event.clone());
        }
        self.changed.insert(event.conversation.clone());
        entry.latest = event;
        if entry.open.is_empty() {
            self.forget_old(now);
        }
    }

    /// Takes what is truly open in a conversation. A pair that an event has told of keeps its time.
    pub fn set_open(
        &mut self,
        key: &ConversationId,
        Snapshot {
            mut pairs,
            last_end,
        }: Snapshot,
    ) {
        if let Some(innermost) = pairs.last() {
            self.entries
                .entry(key.clone())
                .or_insert_with(|| Entry::new(innermost.clone()));
        }
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        let before = entry.clone();
        for pair in &mut pairs {
            if let Some(told) = entry.open.iter().find(|told| told.kind == pair.kind) {
                (pair.time, pair.began) = (told.time, pair.began.or(told.began));
            }
        }
        (entry.open, entry.last_end) = (pairs, last_end.or(entry.last_end));
        if let (Some(unseen), Some(ended), None) = (
            &mut entry.unseen,
            last_end.and_then(|end| end.time),
            &key.remote,
        ) {
            *unseen = ended.min(*unseen);
        }
        if *entry != before {
            self.changed.insert(key.clone());
        }
    }

    /// Takes all that is open on this machine.
    pub fn set_all_local(&mut self, open: Vec<(ConversationId, Snapshot)>) {
        let keys: BTreeSet<&ConversationId> = open.iter().map(|(key, _)| key).collect();
        for (key, entry) in &mut self.entries {
            if key.remote.is_none() && !keys.contains(key) && !mem::take(&mut entry.open).is_empty()
            {
                self.changed.insert(key.clone());
            }
        }
        for (key, open) in open {
            self.set_open(&key, open);
        }
    }

    pub fn mark_seen(&mut self, key: &ConversationId) {
        if self
            .entries
            .get_mut(key)
            .and_then(|entry| entry.unseen.take())
            .is_some()
        {
            self.changed.insert(key.clone());
        }
    }

    pub fn apply_visits(&mut self, visits: &Visits) {
        for (key, entry) in &mut self.entries {
            let is_visited = |since: &mut Timestamp| {
                between(Some(*since), visits.get(&entry.latest.topic()).copied()).is_some()
            };
            if entry.unseen.take_if(is_visited).is_some() {
                self.changed.insert(key.clone());
            }
        }
    }

    pub fn remove(&mut self, is_gone: impl Fn(&ConversationId) -> bool) -> Vec<Entry> {
        let gone: Vec<_> = self.entries.extract_if(.., |key, _| is_gone(key)).collect();
        self.changed.extend(gone.iter().map(|(key, _)| key.clone()));
        gone.into_iter().map(|(_, entry)| entry).collect()
    }

    /// What has changed since the last call, for the journal.
    pub fn take_changes(&mut self) -> Vec<Change> {
        let change = |key: ConversationId| {
            let value = self
                .entries
                .get(&key)
                .and_then(|entry| serde_json::to_string(&entry.stored(Event::without_text)).ok());
            (
                format!(
                    "{ENTRY} {}",
                    serde_json::to_string(&key).unwrap_or_default()
                ),
                value,
            )
        };
        mem::take(&mut self.changed)
            .into_iter()
            .map(change)
            .collect()
    }

    fn forget_old(&mut self, now: Timestamp) {
        let closed = self
            .entries
            .iter()
            .filter(|(_, entry)| entry.open.is_empty());
        let mut closed: Vec<_> = closed
            .map(|(key, entry)| (entry.latest.time, key.clone()))
            .collect();
        closed.sort();
        let excess = closed.len().saturating_sub(MAX_CLOSED);
        for (at, (time, key)) in closed.into_iter().enumerate() {
            if at < excess || now.duration_since(time) > CLOSED_KEPT {
                self.entries.remove(&key);
                self.changed.insert(key);
            }
        }
    }
}
