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

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::Snapshot;
use crate::model::moment::{Moment, ReadTime, Steady};
use crate::observation::{NextRead, Observation, RowOrigin};
use context::{Context, Mode};
use conversation::Conversation;
pub use outbox::Conclusions;

/// How many conversations with no open pair are remembered. That spares us telling their next turn
/// from their past by agy's times, which a rewind or a change of the clock can defeat.
const REMEMBERED: usize = 32;

/// The conversations of one data directory that have an open pair, or have lately had one.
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
            Err(error) => (Conversation::silent(since), Err(error)),
        };
        self.conversations.insert(id.to_owned(), conversation);
        result
    }

    /// What to save with a conversation's events, and to keep until it is forgotten. With no open
    /// pair, it holds no path and no process.
    pub fn saved(&self, id: &str) -> Option<String> {
        self.conversations.get(id)?.saved()
    }

    pub fn observe(&mut self, id: &str, observation: &Observation, time: ReadTime) -> Conclusions {
        let read_until = self.read_until.unwrap_or(time.ended.wall);
        let mode_by_origin = match (observation.row_origin, self.read_until) {
            (RowOrigin::FirstLook, None) => Mode::Silent,
            (RowOrigin::FirstLook, Some(_)) => Mode::CatchUp,
            _ => Mode::Live,
        };
        let conversation = self
            .conversations
            .entry(id.to_owned())
            .or_insert_with(|| Conversation::new(read_until));
        let mode = conversation.mode().unwrap_or(mode_by_origin);
        let context = Context::new(observation, mode, time, read_until);
        conversation.observe(id, context)
    }

    /// Every change until `time` has been observed. Returns the conversations that are now forgotten.
    /// They were at rest before then, so [`Self::read_until`] keeps their turns from firing again.
    pub fn note_read_until(&mut self, time: Moment) -> Vec<String> {
        if self.conversations.values().any(Conversation::awaits_page) {
            return Vec::new();
        }
        self.read_until = Some(time.wall);

        let mut at_rest = Vec::from_iter(self.conversations.iter().filter(|(_, conversation)| {
            conversation.is_at_rest() && conversation.observed_at() < time.steady
        }));
        at_rest.sort_by_key(|(_, conversation)| Reverse(conversation.recency()));
        let forgotten = Vec::from_iter(
            at_rest
                .into_iter()
                .skip(REMEMBERED)
                .map(|(id, _)| id.clone()),
        );
        for id in &forgotten {
            self.conversations.remove(id);
        }
        forgotten
    }

    /// Whether more late events may follow.
    pub fn is_catching_up(&self) -> bool {
        self.conversations
            .values()
            .any(|conversation| conversation.mode() == Some(Mode::CatchUp))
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

#[cfg(test)]
mod tests {
    use super::test_reads::{moment, observation, store, time};
    use super::*;

    #[test]
    fn of_the_conversations_at_rest_only_the_latest_are_remembered() {
        let mut tracker = Tracker::new(Some(time(0)));
        let mut observe = |id: &str, row, ms| {
            let time = ReadTime {
                began: moment(ms).steady,
                ended: moment(ms),
            };
            tracker.observe(id, &observation(row, store("")), time);
        };
        observe("open", "running 0", 100);
        for ms in 100..140 {
            observe(&ms.to_string(), "free idle 0", ms);
        }
        let forgotten = tracker.note_read_until(moment(200));
        assert_eq!(forgotten.len(), 8);
        assert!(forgotten.iter().all(|id| id.as_str() < "108"));
        assert_eq!(tracker.ids().count(), REMEMBERED + 1);
    }
}
