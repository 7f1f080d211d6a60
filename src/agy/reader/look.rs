//! One look: it reads each chosen conversation, and decides which of those reads count.

use std::cmp::Reverse;
use std::mem;

use jiff::Timestamp;

use super::Reader;
use super::agenda::When;
use super::record::{Outcome, Record, Surroundings};
use super::visits::Visit;
use crate::model::moment::{Moment, ReadTime};
use crate::model::{Kind, PrivateFields};
use crate::sqlite;
use crate::tracker::Conclusions;
use crate::tracker::observation::{Lock, Mark, Mode, Observation, Store};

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
        let has_row_changed = record.has_row_changed(row);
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
