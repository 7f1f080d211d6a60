//! Adds the lock and the store to a row.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::{Due, Observed, ReportWhen, Source};
use crate::agy::refill::Arrival;
use crate::agy::store_reader::{Change, Outcome};
use crate::model::moment::{ReadTime, Steady};
use crate::observation::{Lock, Observation, RowRead, Start, Status, Step};
use crate::platform::clock;

/// Each takes some 100 KB, and connecting again a fraction of a millisecond.
const MAX_CONNECTED: usize = 12;

/// An observation that can still be taken back.
struct Draft {
    id: String,
    observation: Observation,
    due: Due,
    /// The conversation whose lock counts.
    root: String,
    /// A turn may begin, which must not happen without a lock that was taken before it.
    may_begin: bool,
}

impl Source {
    /// A look that takes longer than this is taken again. A store that is read long after its row
    /// could tell of a later process than the row does.
    pub const MAX_SKEW: Duration = Duration::from_millis(100);

    /// `began` and `now` are from before the rows were read.
    pub(super) fn observe(
        &mut self,
        rows: BTreeMap<String, RowRead>,
        since: Option<Timestamp>,
        began: Steady,
        now: Instant,
    ) -> Vec<Observed> {
        let drafts: Vec<Draft> = rows
            .into_iter()
            .filter_map(|(id, row)| self.draft(id, row, since, now))
            .collect();
        let read = ReadTime {
            began,
            ended: clock::moment(),
        };
        // All of it, to keep the order, and never twice running, so that a slow machine gets its events.
        self.is_retaking =
            !self.is_retaking && !drafts.is_empty() && now.elapsed() > Self::MAX_SKEW;
        let mut kept = Vec::new();
        for Draft {
            id,
            mut observation,
            due,
            root,
            may_begin,
        } in drafts
        {
            if self.is_retaking {
                self.retry(&id, due, now);
                continue;
            }
            let followed = self.entry(&id);
            let opener = observation
                .store
                .view()
                .and_then(|view| view.steps.iter().rev().find_map(Step::opener));
            let may_begin = may_begin || (opener.is_some() && opener != followed.last_opener);
            followed.last_opener = opener.or(followed.last_opener);
            if observation.row != RowRead::Failed {
                (followed.row, followed.root) = (observation.row.found().cloned(), root.clone());
            }
            if may_begin && observation.lock == Lock::Free {
                let ticket = self.presence.ask(&root);
                self.held.insert(
                    id.clone(),
                    (
                        ticket,
                        Observed {
                            id,
                            observation,
                            read,
                        },
                    ),
                );
                continue;
            }
            if self.presence.take_abandoned(&id) && observation.lock == Lock::Free {
                observation.lock = Lock::Abandoned;
            }
            kept.push(Observed {
                id,
                observation,
                read,
            });
        }
        kept
    }

    /// The observations whose search of the locks has finished. Each is then read afresh.
    pub(super) fn release_held(&mut self, now: Instant) -> Vec<Observed> {
        let answered = self
            .held
            .extract_if(.., |_, (ticket, _)| self.presence.has_answered(*ticket));
        let mut released: Vec<Observed> = answered.map(|(_, (_, seen))| seen).collect();
        for seen in &mut released {
            let root = self.entry(&seen.id).root.clone();
            seen.observation.lock = self.lock(&seen.id, &root);
            self.revisit(&seen.id, now);
        }
        released
    }

    fn retry(&mut self, id: &str, due: Due, at: Instant) {
        self.due.insert(id.to_owned(), due);
        self.revisit(id, at);
    }

    fn lock(&self, id: &str, root: &str) -> Lock {
        match self.presence.lock(root) {
            Lock::Held(process) if root != id => Lock::HeldForParent(process),
            lock => lock,
        }
    }

    /// `None` if there is nothing new, or a read must wait.
    fn draft(
        &mut self,
        id: String,
        row: RowRead,
        since: Option<Timestamp>,
        now: Instant,
    ) -> Option<Draft> {
        if self.held.contains_key(&id) {
            return None;
        }
        let (due, found, known) = (
            self.due.remove(&id).unwrap_or_default(),
            row.found(),
            self.followed.get(&id),
        );
        let running = found.is_some_and(|row| row.status == Status::Running);
        let is_known = known.is_some_and(|known| known.row.is_some());
        let row_changed =
            row != RowRead::Failed && known.and_then(|known| known.row.as_ref()) != found;
        let has_holder = self.presence.holder(&id).is_some();
        let ancestor = due.root.as_ref().or(known.map(|known| &known.root));
        let root = ancestor.filter(|_| !has_holder).unwrap_or(&id).clone();
        if known.is_none() && !running && !has_holder {
            let is_recent =
                since.is_some() && found.is_some_and(|row| row.progress.modified > since);
            if !is_recent
                || due.arrival > Arrival::Inserted
                || self.presence.lock(&root) == Lock::NoFile
            {
                self.presence.take_abandoned(&id);
                return None;
            }
        }
        if !row_changed && due.tell == ReportWhen::IfRowChanged {
            return None;
        }
        if row_changed && self.presence.check_released(&root, now) {
            // This row may be older than the release, so it is read again.
            self.due.insert(id, due);
            self.lock_changed(&root, now);
            return None;
        }
        let (lock, is_new) = (self.lock(&id, &root), !self.followed.contains_key(&id));

        self.make_room_for(&id);
        let followed = self.entry(&id);
        if is_new {
            followed.wanted.steps.start = since.map_or(Start::LastTurn, Start::Time);
        }
        let may_begin = row_changed && (!is_known || (running && !followed.wanted.in_turn));
        let former_holder = followed
            .wanted
            .holder
            .clone()
            .filter(|was| !lock.holder().is_some_and(|is| is.is(was)));
        let (store, fault, change) = match followed.store.read(&followed.wanted.steps, now) {
            Outcome::Read {
                store,
                fault,
                change,
            } => (store, fault, change),
            Outcome::Retry(pause) => {
                self.retry(&id, due, now + pause);
                return None;
            }
        };
        if !(due.tell == ReportWhen::Always || row_changed || change == Change::News) {
            self.dull_commits += u32::from(change == Change::Dull);
            return None;
        }
        self.dull_commits = 0;
        if let Some(fault) = fault {
            let message = format!(
                "cannot read the store of conversation {id:?}: {fault}. Its dialogs go unseen and its reasons are unknown"
            );
            self.warn_once(&fault, &message);
        }
        let observation = Observation {
            row_origin: due.arrival.row_origin(found, is_known, &lock),
            former_holder: former_holder.map(|process| self.presence.fate(&process)),
            lock,
            row,
            store,
        };
        Some(Draft {
            id,
            observation,
            due,
            root,
            may_begin,
        })
    }

    fn make_room_for(&mut self, id: &str) {
        self.connected.retain(|other| other != id);
        self.connected.push_back(id.to_owned());
        if self.connected.len() > MAX_CONNECTED
            && let Some(oldest) = self.connected.pop_front()
            && let Some(followed) = self.followed.get_mut(&oldest)
        {
            followed.store.rest();
        }
    }
}
