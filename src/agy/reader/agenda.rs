//! Which conversations are to be read, and when. Nothing else puts off a read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::agy::presence::SearchNumber;

/// A look fills up with the backlog to this many conversations, so that a live event waits for no more.
const SLICE: usize = 8;

#[derive(Default)]
pub struct Agenda {
    planned: BTreeMap<String, When>,
    /// Nobody waits at these, and a gap may leave thousands of them.
    backlog: BTreeSet<String>,
}

/// Of two plans for one conversation, the one that comes first in this order counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    /// Once this search of the locks has finished.
    AfterSearch(SearchNumber),
    /// Its files have changed, or the last read has left some of them unread.
    Unread(Instant),
    /// All has been read, and the tracker waits for this time.
    Timer(Instant),
}

impl Agenda {
    pub fn plan(&mut self, id: &str, when: When) {
        self.backlog.remove(id);
        let planned = self.planned.entry(id.to_owned()).or_insert(when);
        *planned = when.min(*planned);
    }

    pub fn postpone(&mut self, id: &str) {
        if !self.planned.contains_key(id) {
            self.backlog.insert(id.to_owned());
        }
    }

    /// Takes those that are due, and some of the backlog.
    pub fn take(&mut self, now: Instant, answered: SearchNumber) -> BTreeSet<String> {
        let is_due = |_: &String, when: &mut When| match *when {
            When::AfterSearch(search) => search <= answered,
            When::Unread(at) | When::Timer(at) => at <= now,
        };
        let mut due = BTreeSet::from_iter(self.planned.extract_if(.., is_due).map(|(id, _)| id));
        for _ in 0..SLICE.saturating_sub(due.len()).max(1) {
            due.extend(self.backlog.pop_first());
        }
        due
    }

    /// Takes one out of its turn. Returns false if it must wait for a search.
    pub fn take_early(&mut self, id: &str) -> bool {
        if matches!(self.planned.get(id), Some(When::AfterSearch(_))) {
            return false;
        }
        self.planned.remove(id);
        self.backlog.remove(id);
        true
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let times = self.planned.values().filter_map(|when| match *when {
            When::AfterSearch(_) => None,
            When::Unread(at) | When::Timer(at) => Some(at),
        });
        times.chain(self.backlog.first().map(|_| now)).min()
    }

    /// Whether a conversation's files may hold news that has not been given out.
    pub fn is_unread(&self, id: &str) -> bool {
        let is_unread = |when: &When| !matches!(when, When::Timer(_));
        self.backlog.contains(id) || self.planned.get(id).is_some_and(is_unread)
    }

    pub fn has_unread(&self) -> bool {
        !self.backlog.is_empty() || self.planned.keys().any(|id| self.is_unread(id))
    }

    /// All but the backlog.
    pub fn planned(&self) -> impl Iterator<Item = &String> {
        self.planned.keys()
    }
}
