//! Observations in, events out. No I/O and no clock: time is an argument.
//!
//! To follow a deny, read `conversation.rs` from `observe`: `split.rs` finds the turn's steps,
//! `turn.rs` notes that the row has stopped, `end.rs` ends the turn, and `dialogs.rs` gives the answer.
//! The rule numbers in these files are those of `docs/architecture.md`.

mod activity;
mod context;
mod conversation;
mod cursor;
mod dialogs;
mod end;
mod outbox;
mod owner;
mod past;
mod saved;
mod seen;
mod split;
mod start;
mod steps;
#[cfg(test)]
mod test_reads;
mod timer;
mod turn;
mod turn_events;

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::Snapshot;
use crate::model::moment::{Moment, ReadTime, Steady};
use crate::observation::{NextRead, Observation, RowOrigin};
use context::{Context, Mode};
use conversation::Conversation;
pub use outbox::Conclusions;

/// The conversations of one data directory that are open, in a turn, or stale.
#[derive(Default)]
pub struct Tracker {
    conversations: BTreeMap<String, Conversation>,
    read_until: Option<Timestamp>,
}

impl Tracker {
    /// `read_until` is where an earlier daemon stopped. With none, the first read fires nothing.
    pub fn new(read_until: Option<Timestamp>) -> Self {
        Self {
            conversations: BTreeMap::new(),
            read_until,
        }
    }

    /// All that happened until then has had its events.
    pub fn read_until(&self) -> Option<Timestamp> {
        self.read_until
    }

    /// Takes up a conversation from [`Self::saved`], or from an earlier release. If that cannot be
    /// read, we do not know which of its events have fired, and its first read fires nothing.
    pub fn resume(&mut self, id: &str, saved: &str, now: Moment) -> serde_json::Result<()> {
        let since = self.read_until.unwrap_or(now.wall);
        let (conversation, result) = match Conversation::restored(saved, since, now) {
            Ok(restored) => (restored, Ok(())),
            Err(error) => (Conversation::new(Mode::Silent, since), Err(error)),
        };
        self.conversations.insert(id.to_owned(), conversation);
        result
    }

    /// `None` if it has no open pair.
    pub fn saved(&self, id: &str) -> Option<String> {
        let conversation = self.conversations.get(id)?;
        if !conversation.has_open_pairs() {
            return None;
        }
        conversation.saved()
    }

    pub fn observe(&mut self, id: &str, observation: &Observation, time: ReadTime) -> Conclusions {
        let read_until = self.read_until.unwrap_or(time.ended.wall);
        let mode_if_new = match (observation.row_origin, self.read_until) {
            (RowOrigin::FirstLook, None) => Mode::Silent,
            (RowOrigin::FirstLook, Some(_)) => Mode::CatchUp,
            _ => Mode::Live,
        };
        let conversation = self
            .conversations
            .entry(id.to_owned())
            .or_insert_with(|| Conversation::new(mode_if_new, read_until));
        let context = Context::new(observation, conversation.mode(), time, read_until);
        conversation.observe(id, context)
    }

    /// Every change until `time` has been observed. Returns the conversations that are forgotten:
    /// those at rest since before then, whose turns will not be taken for news.
    pub fn note_read_until(&mut self, time: Moment) -> Vec<String> {
        self.read_until = Some(time.wall);
        let forgotten = self.conversations.extract_if(.., |_, it| {
            !it.has_open_pairs()
                && !it.is_stale()
                && it.deadline().is_none()
                && it.observed_at() < time.steady
        });
        forgotten.map(|(id, _)| id).collect()
    }

    /// Whether more late events may follow.
    pub fn is_catching_up(&self) -> bool {
        self.conversations
            .values()
            .any(|conversation| conversation.mode() == Mode::CatchUp)
    }

    /// What the next read of a conversation must hold. `None` for one that we do not follow.
    pub fn next_read(&self, id: &str) -> Option<NextRead> {
        self.conversations.get(id).map(Conversation::next_read)
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.conversations.keys()
    }

    /// When a conversation must next be observed, even if no file changes.
    pub fn deadline(&self) -> Option<Steady> {
        self.conversations
            .values()
            .filter_map(Conversation::deadline)
            .min()
    }

    /// The conversations whose deadline has come. The caller now owes each an observation.
    pub fn take_due(&mut self, now: Steady) -> Vec<String> {
        let mut due = Vec::new();
        for (id, conversation) in &mut self.conversations {
            if conversation.take_due(now) {
                due.push(id.clone());
            }
        }
        due
    }

    /// What is open in a conversation. `now` dates a pair whose start we do not know.
    pub fn snapshot(&self, id: &str, now: Timestamp) -> Option<Snapshot> {
        let conversation = self.conversations.get(id)?;
        Some(conversation.snapshot(id, now))
    }
}
