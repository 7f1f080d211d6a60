//! Observations in, events out. No I/O and no clock: time is an argument.
//!
//! To follow a deny, read `conversation.rs` from `observe`: `steps.rs` finds the turn's steps,
//! `turn.rs` notes that the row has stopped, `decide.rs` ends it, and `dialogs.rs` gives the answer.
//! The rule numbers in these files are those of `docs/architecture.md`.

#[cfg(test)]
mod cases;
mod conversation;
mod cursor;
mod decide;
mod dialogs;
mod history;
mod look;
mod owner;
mod saved;
mod steps;
mod timer;
mod turn;

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::model::moment::{Moment, ReadTime, Steady};
use crate::model::{Event, Kind, Snapshot};
use crate::observation::{NextRead, Observation, RowOrigin, Selection, Start};
use conversation::Conversation;
use cursor::Cursor;
use decide::Decision;
use dialogs::{Dialog, Dialogs};
pub use look::Conclusions;
use look::{Look, Mode};
use owner::{Hold, Owner, Session};
use steps::{Border, Cut, TurnSteps, Witness};
use turn::{Activity, Phase, Turn};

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
    /// read, we do not know what has been told of it, and its first look fires nothing.
    pub fn resume(&mut self, id: &str, saved: &str, now: Moment) -> serde_json::Result<()> {
        let it = self.conversations.entry(id.to_owned()).or_default();
        it.cursor.since = self.read_until.unwrap_or(now.wall);
        saved::load(it, saved, now)
    }

    /// `None` if it has no open pair.
    pub fn saved(&self, id: &str) -> Option<String> {
        saved::store(self.conversations.get(id).filter(|it| it.has_pairs())?)
    }

    pub fn observe(&mut self, id: &str, seen: &Observation, read: ReadTime) -> Conclusions {
        let read_until = self.read_until.unwrap_or(read.ended.wall);
        let it = self.conversations.entry(id.to_owned()).or_insert_with(|| {
            let mut new = Conversation::default();
            new.cursor.since = read_until;
            new.mode = match (seen.row_origin, self.read_until) {
                (RowOrigin::FirstLook, None) => Mode::FirstLook,
                (RowOrigin::FirstLook, Some(_)) => Mode::CatchUp,
                _ => Mode::Live,
            };
            new
        });
        let mut look = Look {
            seen,
            row: seen.row.found(),
            holder: seen.lock.holder(),
            mode: it.mode,
            read,
            now: read.ended,
            read_until,
            about: Event::new(Kind::TurnStart, id, read.ended.wall),
            outcome: Conclusions::default(),
        };
        it.observe(&mut look);
        if look.mode == Mode::FirstLook {
            look.outcome.events.clear();
        }
        if !(it.mode == Mode::CatchUp && it.is_settling()) {
            it.mode = Mode::Live;
        }
        look.outcome
    }

    /// Every change until `time` has been observed. Returns the conversations that are forgotten:
    /// those at rest since before then, whose turns will not be taken for news.
    pub fn note_read_until(&mut self, time: Moment) -> Vec<String> {
        self.read_until = Some(time.wall);
        let forgotten = self.conversations.extract_if(.., |_, it| {
            let is_stale = matches!(it.activity, Activity::Stale(_));
            !it.has_pairs() && !is_stale && it.deadline.is_none() && it.observed < time.steady
        });
        forgotten.map(|(id, _)| id).collect()
    }

    pub fn is_catching_up(&self) -> bool {
        let mut modes = self.conversations.values().map(|it| it.mode);
        modes.any(|mode| mode == Mode::CatchUp)
    }

    /// What the next read of a conversation must hold. `None` for one that we do not follow.
    pub fn next_read(&self, id: &str) -> Option<NextRead> {
        let it = self.conversations.get(id)?;
        let (cursor, in_turn) = (&it.cursor, it.turn().is_some());
        Some(NextRead {
            steps: Selection {
                start: cursor.next.map_or(Start::Time(cursor.since), Start::Step),
                page: None,
                also: cursor.lingering.clone(),
                after_execution: cursor.after_execution,
                anchor: cursor.anchor.map(|(opener, _)| opener.step),
            },
            holder: it.owner.process.clone(),
            leaving: it.owner.is_released() && !in_turn,
            in_turn,
            urgent: in_turn && it.is_settling(),
        })
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.conversations.keys()
    }

    /// When a conversation must next be observed, even if no file changes.
    pub fn deadline(&self) -> Option<Steady> {
        let waits = self.conversations.values().filter_map(|it| it.deadline);
        waits.min()
    }

    /// The conversations whose deadline has come. The caller now owes each an observation.
    pub fn take_due(&mut self, now: Steady) -> Vec<String> {
        let all = self.conversations.iter_mut();
        let due = all.filter_map(|(id, it)| it.deadline.take_if(|at| *at <= now).and(Some(id)));
        due.cloned().collect()
    }

    pub fn snapshot(&self, id: &str, now: Timestamp) -> Option<Snapshot> {
        let it = self.conversations.get(id)?;
        let opening = |kind, since: Option<Moment>| {
            let mut event = Event::new(kind, id, since.map_or(now, |since| since.wall));
            event.began = since.map(|since| since.wall);
            it.describe(&mut event);
            event
        };
        let (session, turn, last_end) = (it.owner.session, it.turn(), it.last_end);
        let mut pairs = Vec::from_iter(session.map(|it| opening(Kind::ConversationOpen, it.since)));
        pairs.extend(turn.map(|turn| opening(Kind::TurnStart, turn.since)));
        if let Some(dialog) = &it.dialogs.open {
            dialog.describe(pairs.push_mut(opening(Kind::Waiting, dialog.since)));
        }
        Some(Snapshot { pairs, last_end })
    }
}
