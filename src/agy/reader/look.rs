//! One look: which conversations it reads, in what order, and which of those reads count.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem;
use std::time::Instant;

use jiff::Timestamp;

use super::Reader;
use super::agenda::When;
use super::record::{Outcome, Record, Surroundings};
use crate::agy::news::FILE_TIME_TICK;
use crate::agy::summaries::{Found, Interest, Reading};
use crate::model::moment::{Moment, ReadTime};
use crate::model::{Kind, PrivateFields};
use crate::sqlite;
use crate::tracker::Conclusions;
use crate::tracker::observation::{
    Lock, Mark, Mode, Observation, Row, RowRead, Status, Store, exceeds,
};

/// How many conversations at rest keep a mark of their own. The floor covers the others.
const REMEMBERED: usize = 256;
/// Each connection to a store takes some 100 KB, and connecting again a fraction of a millisecond.
const MAX_CONNECTED: usize = 12;

#[derive(Default)]
pub struct Look {
    /// In the order in which their events must fire.
    pub reports: Vec<Report>,
    /// What was saved of these can go, together with a new [`Reader::saved`].
    pub forgotten: Vec<String>,
}

/// One read of one conversation.
pub struct Report {
    pub id: String,
    pub conclusions: Conclusions,
    /// What to save with the events. `None` if nothing has changed.
    pub saved: Option<String>,
    /// What the tracker had and was shown, for a trace.
    pub mark: Mark,
    pub observation: Observation,
    pub read: ReadTime,
}

/// A conversation whose lock and row have been read.
struct Visit {
    id: String,
    lock: Lock,
    row: RowRead,
}

/// The order of one look's visits.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// A subagent ends before its parent.
    EndingSubagent,
    /// A process leaves one conversation before it arrives in another.
    NotHeld,
    Held,
    RunningSubagent,
}

impl Reader {
    /// Reads what is due. Locks come first, so that a release is never newer than the row.
    pub fn look(&mut self, private: PrivateFields) -> Look {
        let began = self.machine.now();
        for id in self.presence.take_changes(self.machine.instant()) {
            self.note_lock_changed(&id);
        }
        let mut look = Look::default();
        if self.presence.is_ready() {
            self.note_clock(began.wall);
            for visit in self.plan_visits() {
                look.reports.extend(self.visit(visit, began, private));
            }
            if self.rows.is_complete() && !self.agenda.has_unread() {
                self.floor.read_until = began.wall;
                if !look.reports.is_empty() {
                    look.forgotten = self.forget_oldest(began.wall);
                }
            }
        }
        self.presence.start_search();
        look
    }

    fn note_clock(&mut self, now: Timestamp) {
        let old = self.floor.time();
        self.floor.note_clock(now);
        let new = self.floor.time();
        if new != old {
            for record in self.records.values_mut() {
                record
                    .conversation
                    .replace_mark(Mark::at(old), Mark::at(new));
            }
        }
        if new > now {
            let message = format!(
                "the clock has been set back. A turn that ends before {new} can be missed, if it is the first that we see of its conversation"
            );
            self.warnings.warn_once("clock", &message);
        }
    }

    /// Reads the rows that are due or have changed.
    fn plan_visits(&mut self) -> Vec<Visit> {
        let now = self.machine.instant();
        let due = self.agenda.take(now, self.presence.answered());
        if due.is_empty() && self.rows.deadline().is_none_or(|at| at > now) {
            return Vec::new();
        }
        let is_first_look = self.rows.is_starting();
        let reading = match self.read_rows(&due, now) {
            Ok(reading) => reading,
            Err(retry_at) => {
                for id in &due {
                    self.agenda.plan(id, When::Unread(retry_at));
                }
                return Vec::new();
            }
        };
        if let (true, Mode::FirstStart, Some(time)) =
            (is_first_look, self.start_mode, reading.newest)
        {
            self.floor.note_old_row(time);
        }
        let mut visits = Vec::new();
        for (id, found) in reading.rows {
            let is_due = due.contains(&id);
            visits.extend(self.plan_visit(id, found, is_due, is_first_look));
        }
        visits.sort_by_key(Visit::place);
        visits
    }

    fn read_rows(&mut self, due: &BTreeSet<String>, now: Instant) -> Result<Reading, Instant> {
        let mut asked = Vec::from_iter(due.iter().map(String::as_str));
        let mut open = Vec::new();
        for (id, Record { conversation, .. }) in &self.records {
            // With no lock, a turn ends when its row is deleted, and that leaves no rowid behind.
            if conversation.is_in_turn() && conversation.process().is_none() {
                asked.push(id);
            } else if !conversation.is_at_rest() {
                open.push(id.as_str());
            }
        }
        let floor = self.floor.time();
        let matters = |id: &str, status, time| match self.records.get(id) {
            Some(record) => {
                !record.conversation.is_at_rest() || !record.conversation.knows_row(status, time)
            }
            None => may_have_news(status, time, floor),
        };
        let interest = Interest {
            asked: &asked,
            open: &open,
            matters: &matters,
        };
        self.rows.read(&interest, now)
    }

    /// `None` if the conversation has nothing new, or can wait.
    fn plan_visit(
        &mut self,
        id: String,
        found: Found,
        is_due: bool,
        is_first_look: bool,
    ) -> Option<Visit> {
        let row = found.row.found();
        let known = self.records.get(&id);
        let root = match found.root {
            _ if self.presence.is_held(&id) => id.clone(),
            Some(root) => root,
            None => known.map_or(&id, |record| &record.root).clone(),
        };
        let lock = self.presence.lock_for(&id, &root);
        let has_changed =
            |record: &Record| found.row != RowRead::Failed && record.row.as_ref() != row;
        let is_wanted = match (known, row) {
            (Some(record), _) => is_due || has_changed(record),
            (None, _) if matches!(lock, Lock::Held(_)) => !found.is_mirrored,
            (None, Some(row)) if lock == Lock::Free && !is_due => self.has_left_news(&id, row),
            (None, Some(row)) => {
                may_have_news(row.status, row.progress.modified, self.floor.time())
            }
            (None, None) => false,
        };
        if !is_wanted {
            if is_due {
                self.presence.note_read(&id);
                self.dull_reads = self.dull_reads.saturating_add(1);
            }
            return None;
        }

        let mut record = self
            .records
            .remove(&id)
            .unwrap_or_else(|| self.new_record(&id));
        record.root = root;
        record.is_row_new |= found.is_new;
        if is_first_look && !record.is_observed {
            self.starting.insert(id.clone());
        }
        // An agy whose lock we cannot see shows only by its row.
        let has_begun_to_run = !is_first_look && row.is_some_and(|it| it.status == Status::Running);
        let can_wait = !record.is_observed && lock.holder().is_none() && !has_begun_to_run;
        self.records.insert(id.clone(), record);
        if can_wait && !is_due {
            self.agenda.postpone(&id);
            return None;
        }
        let row = found.row;
        self.agenda
            .take_early(&id)
            .then_some(Visit { id, lock, row })
    }

    /// For a conversation with no record and no agy. A kill leaves its row running, with the time of the
    /// turn before, so then only its store's time tells whether that happened after the floor.
    fn has_left_news(&self, id: &str, row: &Row) -> bool {
        let floor = self.floor.time();
        let is_after_floor = |time: Timestamp| floor.duration_since(time) < FILE_TIME_TICK;
        let was_written = || {
            self.machine
                .last_write(&self.layout, id)
                .is_some_and(is_after_floor)
        };
        exceeds(row.progress.modified, Some(floor))
            || (row.status == Status::Running && was_written())
    }

    fn visit(&mut self, visit: Visit, began: Moment, private: PrivateFields) -> Option<Report> {
        let id = visit.id.clone();
        let mut record = self.records.remove(&id)?;
        let observation = self.observation(visit, &record);
        let around = Surroundings {
            layout: &self.layout,
            machine: &*self.machine,
            private,
            began: began.steady,
            read_until: self.floor.read_until,
            birth: &|file| self.machine.birth(&id, file),
            begins_another: &|time| self.records.values().any(|it| it.began == Some(time)),
        };
        let outcome = record.read(&id, &observation, &around);
        let outcome = outcome.map_err(|pause| When::Unread(self.machine.instant() + pause));
        let report = match outcome.and_then(|outcome| self.confirm(&id, &mut record, outcome)) {
            Ok(outcome) => Some(self.accept(&id, &mut record, outcome)),
            Err(when) => {
                self.agenda.plan(&id, when);
                None
            }
        };
        self.records.insert(id.clone(), record);
        self.note_connected(id);
        report
    }

    /// All but the store.
    fn observation(&self, mut visit: Visit, record: &Record) -> Observation {
        let last_holder = record.conversation.process();
        // One that is found again after the clock was set forward would seem younger than its steps.
        if let (Lock::Held(holder) | Lock::HeldForParent(holder), Some(last)) =
            (&mut visit.lock, last_holder)
            && holder.is(last)
        {
            holder.started = holder.started.min(last.started);
        }
        let holder = visit.lock.holder();
        let former_holder = last_holder.filter(|last| holder.is_none_or(|it| !it.is(last)));
        Observation {
            mode: match self.starting.contains(&visit.id) {
                true if record.is_lost => Mode::FirstStart,
                true => self.start_mode,
                false => Mode::Live,
            },
            former_holder: former_holder.map(|it| self.presence.what_became_of(it)),
            is_row_new: record.is_row_new,
            store: Store::Missing(None),
            lock: visit.lock,
            row: visit.row,
        }
    }

    /// A read counts only if the lock was as we took it to be. The error says when to read again.
    fn confirm(
        &mut self,
        id: &str,
        record: &mut Record,
        outcome: Outcome,
    ) -> Result<Outcome, When> {
        let now = self.machine.instant();
        let lock = &outcome.observation.lock;
        if lock.holder().is_some() {
            if self.presence.check_released(&record.root, now) {
                self.note_lock_changed(&record.root);
            }
            // What was read after a release may be the next holder's.
            if !self.presence.is_held(&record.root) {
                return Err(When::Unread(now));
            }
        }
        // A turn must not begin without a lock that was taken before it, and locking raises no file
        // event. The first look began with a search of all locks.
        let is_surveyed = self.starting.contains(id) && !self.presence.expects_change(&record.root);
        let mut events = outcome.conclusions.events.iter();
        let begins_turn = events.any(|event| event.kind == Kind::TurnStart);
        if begins_turn && lock.is_free() && !is_surveyed && !record.is_searched {
            record.is_searched = true;
            return Err(When::AfterSearch(self.presence.ask(&record.root)));
        }
        Ok(outcome)
    }

    fn accept(&mut self, id: &str, record: &mut Record, outcome: Outcome) -> Report {
        let row = &outcome.observation.row;
        let has_row_changed = *row != RowRead::Failed && record.row.as_ref() != row.found();
        if has_row_changed {
            record.row = row.found().cloned();
        }
        let saved = outcome.conversation.saved();
        let has_changed =
            saved != record.saved || has_row_changed || !outcome.conclusions.events.is_empty();
        self.dull_reads = if has_changed {
            0
        } else {
            self.dull_reads.saturating_add(1)
        };
        record.saved.clone_from(&saved);
        let mark = mem::replace(&mut record.conversation, outcome.conversation).mark();
        record.began = record.began.or(outcome.began);
        record.is_observed = true;
        record.is_searched = false;
        record.is_row_new = false;
        self.presence.note_read(id);

        let now = outcome.read.ended.steady;
        if !record.conversation.is_settling(now) {
            self.starting.remove(id);
        }
        let instant = self.machine.instant();
        match record.conversation.deadline() {
            Some(at) if at <= now => self.agenda.plan(id, When::Unread(instant)),
            Some(at) => self.agenda.plan(id, When::Timer(instant + at.since(now))),
            None if record.conversation.is_at_rest() => record.disconnect(),
            None => {}
        }
        if let Some(fault) = outcome.fault {
            self.note_fault(id, &fault);
        }
        Report {
            id: id.to_owned(),
            conclusions: outcome.conclusions,
            saved: saved.filter(|_| has_changed),
            mark,
            observation: outcome.observation,
            read: outcome.read,
        }
    }

    fn note_fault(&mut self, id: &str, fault: &sqlite::Error) {
        if matches!(fault, sqlite::Error::Behind) {
            self.revisit(id);
        }
        let message = format!(
            "cannot read the store of conversation {id:?}: {fault}. Its starts and ends still fire, with the reason unknown, and its dialogs go unseen"
        );
        self.warnings.warn_once(&fault.to_string(), &message);
    }

    fn note_connected(&mut self, id: String) {
        self.connected.retain(|other| *other != id);
        self.connected.push_back(id);
        if self.connected.len() > MAX_CONNECTED
            && let Some(oldest) = self.connected.pop_front()
            && let Some(record) = self.records.get_mut(&oldest)
        {
            record.disconnect();
        }
    }

    /// With nothing left to read, the floor can take the place of the oldest marks. It must stay
    /// behind the clock, and it would not keep a stale row from looking like a start.
    fn forget_oldest(&mut self, now: Timestamp) -> Vec<String> {
        if self.records.len() <= REMEMBERED {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        for (id, Record { conversation, .. }) in &self.records {
            let told_until = conversation.told_until();
            if conversation.is_at_rest() && !conversation.has_stale_row() && told_until <= now {
                candidates.push((told_until, id));
            }
        }
        if candidates.len() <= REMEMBERED {
            return Vec::new();
        }
        candidates.sort_unstable_by_key(|&candidate| Reverse(candidate));
        let oldest = candidates.split_off(REMEMBERED);
        oldest
            .iter()
            .for_each(|&(time, _)| self.floor.note_forgotten(time));
        let forgotten = Vec::from_iter(oldest.into_iter().map(|(_, id)| id.clone()));
        for id in &forgotten {
            self.records.remove(id);
        }
        forgotten
    }
}

/// Whether the store of a conversation with no record is worth a read. A running row keeps the time
/// of the last turn.
fn may_have_news(status: Status, time: Option<Timestamp>, floor: Timestamp) -> bool {
    status == Status::Running || time.is_some_and(|time| time > floor)
}

impl Visit {
    fn place(&self) -> Place {
        let is_held = self.lock.holder().is_some();
        match self.row.found().filter(|row| row.parent.is_some()) {
            Some(row) if is_held && row.status == Status::Running => Place::RunningSubagent,
            Some(_) => Place::EndingSubagent,
            None if is_held => Place::Held,
            None => Place::NotHeld,
        }
    }
}
