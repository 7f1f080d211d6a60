//! Which conversations are to be read, and when the next look is due.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::agy::refill::Arrival;
use crate::observation::RowOrigin;

/// The most conversations of a backlog that one look reads, so that a live event waits for no more.
pub const SLICE: usize = 8;

#[derive(Default)]
pub struct Agenda {
    /// These are read at the next look.
    due: BTreeMap<String, Due>,
    /// These have news from a gap, and are read a slice at a time.
    backlog: BTreeMap<String, Due>,
    next_look: Option<Instant>,
}

/// Why and how a conversation is to be read.
#[derive(Clone, Default)]
pub struct Due {
    arrival: Arrival,
    report_when: ReportWhen,
    root: Option<String>,
    /// It has had its wait in the backlog.
    has_waited: bool,
    /// Why a conversation that we had not been reading is read. It holds if that read is made again.
    admitted_as: Option<RowOrigin>,
}

/// When the tracker hears of a conversation that is due.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReportWhen {
    /// Its row only lies near one that was written.
    #[default]
    RowChanged,
    AnythingChanged,
    Always,
}

impl Due {
    pub fn arrival(&self) -> Arrival {
        self.arrival
    }

    pub fn report_when(&self) -> ReportWhen {
        self.report_when
    }

    /// A subagent's first ancestor.
    pub fn root(&self) -> Option<&str> {
        self.root.as_deref()
    }

    pub fn has_waited(&self) -> bool {
        self.has_waited
    }

    pub fn admitted_as(&self) -> Option<RowOrigin> {
        self.admitted_as
    }

    pub fn note_admitted(&mut self, origin: RowOrigin) {
        self.admitted_as = Some(origin);
    }
}

impl Agenda {
    /// Plans a read at the next look.
    pub fn add(&mut self, id: &str, report_when: ReportWhen) {
        let due = self.entry(id);
        due.report_when = due.report_when.max(report_when);
    }

    /// Plans a read of a conversation whose row has come this way.
    pub fn note_row(&mut self, id: &str, arrival: Arrival, root: Option<String>) {
        let due = self.entry(id);
        due.arrival = due.arrival.max(arrival);
        due.root = root;
    }

    /// One that waits in the backlog is brought forward, with what we know of it.
    fn entry(&mut self, id: &str) -> &mut Due {
        let waiting = || self.backlog.remove(id).unwrap_or_default();
        self.due.entry(id.to_owned()).or_insert_with(waiting)
    }

    pub fn take(&mut self, id: &str) -> Due {
        self.due.remove(id).unwrap_or_default()
    }

    /// Puts back a read that could not be made, and has it reported whatever it then shows.
    pub fn retry(&mut self, id: &str, due: Due, at: Instant) {
        self.due.insert(id.to_owned(), due);
        self.add(id, ReportWhen::Always);
        self.look_at(at);
    }

    pub fn postpone(&mut self, id: &str, due: Due) {
        self.backlog.insert(id.to_owned(), due);
    }

    /// Has the next look read one more slice of the backlog.
    pub fn plan_slice(&mut self, now: Instant) {
        let planned = self.due.values().filter(|due| due.has_waited).count();
        for _ in planned..SLICE {
            let Some((id, mut due)) = self.backlog.pop_first() else {
                return;
            };
            due.has_waited = true;
            self.due.insert(id, due);
            self.look_at(now);
        }
    }

    pub fn due_ids(&self) -> impl Iterator<Item = &str> {
        self.due.keys().map(String::as_str)
    }

    pub fn contains(&self, id: &str) -> bool {
        self.due.contains_key(id) || self.backlog.contains_key(id)
    }

    pub fn is_empty(&self) -> bool {
        self.due.is_empty() && self.backlog.is_empty()
    }

    /// Whether a conversation that the first look has found is yet to be read.
    pub fn has_first_look(&self) -> bool {
        let mut all = self.due.values().chain(self.backlog.values());
        all.any(|due| due.arrival == Arrival::FirstLook)
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.next_look
    }

    pub fn look_at(&mut self, at: Instant) {
        self.next_look = Some(self.next_look.map_or(at, |next| next.min(at)));
    }

    /// Returns whether a look is due, and then clears its time.
    pub fn take_look(&mut self, now: Instant) -> bool {
        self.next_look.take_if(|at| *at <= now).is_some()
    }

    pub fn cancel_look(&mut self) {
        self.next_look = None;
    }
}
