//! Adds the lock and the store to each row that is due, which makes it an observation.

use std::collections::BTreeMap;
use std::time::Instant;

use jiff::Timestamp;

use super::admission::{Admission, Candidate};
use super::agenda::{Agenda, Due, ReportWhen, SLICE};
use super::followed::Followed;
use super::leftovers::Leftovers;
use super::warnings::Warnings;
use crate::agy::presence::Presence;
use crate::agy::store_reader::{Attempt, Change};
use crate::observation::{FormerHolder, Lock, Observation, RowOrigin, RowRead, Status, Store};

/// An observation that can still be taken back.
pub struct Draft {
    pub id: String,
    pub observation: Observation,
    pub due: Due,
    /// The conversation whose lock counts.
    pub root: String,
    /// The row may show the start of a turn.
    pub may_begin: bool,
}

/// After this many commits in a row that change nothing for us, a reply is streaming.
const STREAMING: u32 = 3;

/// Counts the commits to stores that have changed nothing that we read.
#[derive(Default)]
pub struct DullCommits(u32);

impl DullCommits {
    pub fn note_one(&mut self) {
        self.0 = self.0.saturating_add(1);
    }

    pub fn note_news(&mut self) {
        self.0 = 0;
    }

    /// Whether a reply is streaming. It takes one more dull commit to say so again.
    pub fn take_streaming(&mut self) -> bool {
        let is_streaming = self.0 >= STREAMING;
        if is_streaming {
            self.0 = STREAMING - 1;
        }
        is_streaming
    }
}

/// The parts of a source that one look works with.
pub struct Observer<'a> {
    pub agenda: &'a mut Agenda,
    pub followed: &'a mut Followed,
    pub leftovers: &'a mut Leftovers,
    pub presence: &'a mut Presence,
    pub warnings: &'a mut Warnings,
    pub dull_commits: &'a mut DullCommits,
    /// Of a conversation that is not followed, what has happened after this is news.
    pub since: Option<Timestamp>,
    pub now: Instant,
}

/// Plans a read of every conversation that a lock's change of hands concerns.
pub fn note_lock_changed(id: &str, agenda: &mut Agenda, followed: &Followed, now: Instant) {
    for (other, conversation) in followed.iter() {
        let wanted = conversation.wanted();
        let is_its_subagent = conversation.root() == id && !wanted.at_rest;
        // A process that has let go of another lock may be the one that has taken this.
        if is_its_subagent || wanted.leaving {
            agenda.add(other, ReportWhen::Always);
        }
    }
    agenda.add(id, ReportWhen::Always);
    agenda.look_at(now);
}

impl Observer<'_> {
    /// Drafts those that have something new. Those that must wait stay on the agenda.
    pub fn draft_all(&mut self, rows: BTreeMap<String, RowRead>) -> Vec<Draft> {
        let mut drafts = Vec::new();
        let mut newcomers = 0;
        for (id, row) in rows {
            let mut due = self.agenda.take(&id);
            let root = self.root(&id, &due);
            let lock = self.presence.lock_for(&id, &root);
            self.leftovers.note_row(&id, &row);
            let Some(origin) = self.row_origin(&id, &row, &lock, &due) else {
                self.presence.take_abandoned(&id);
                continue;
            };
            if self.is_newcomer(&id) {
                due.note_admitted(origin);
            }
            if self.can_wait(&id, &row, origin, &lock) && !due.has_waited() {
                newcomers += 1;
                if newcomers > SLICE {
                    self.agenda.postpone(&id, due);
                    continue;
                }
            }
            drafts.extend(self.draft(id, row, origin, lock, root, due));
        }
        drafts
    }

    fn root(&self, id: &str, due: &Due) -> String {
        if self.presence.holder(id).is_some() {
            return id.to_owned();
        }
        let known = self.followed.get(id).map(|known| known.root());
        due.root().or(known).unwrap_or(id).to_owned()
    }

    /// Nobody waits at a conversation whose agy has left, and a gap may leave thousands of those.
    fn can_wait(&self, id: &str, row: &RowRead, origin: RowOrigin, lock: &Lock) -> bool {
        // An agy whose lock we cannot see shows only by its row.
        let has_begun_to_run = row.found().is_some_and(|row| row.status == Status::Running)
            && matches!(origin, RowOrigin::Live | RowOrigin::NewRow)
            && !self.presence.is_abandoned(id);
        self.is_newcomer(id) && lock.holder().is_none() && !has_begun_to_run
    }

    /// Whether we have not been reading it.
    fn is_newcomer(&self, id: &str) -> bool {
        let known = self.followed.get(id);
        known.is_none_or(|known| known.is_unread_bookmark())
    }

    /// `None` if the conversation is not worth a read.
    fn row_origin(&mut self, id: &str, row: &RowRead, lock: &Lock, due: &Due) -> Option<RowOrigin> {
        let row = row.found();
        if !self.is_newcomer(id) {
            let is_known = self.followed.get(id)?.row().is_some();
            let by_arrival = || due.arrival().row_origin(row, is_known, lock);
            return Some(due.admitted_as().unwrap_or_else(by_arrival));
        }
        let candidate = Candidate {
            id,
            row,
            lock,
            is_abandoned: self.presence.is_abandoned(id),
            due,
            leftover_since: self.leftovers.since(id),
        };
        match candidate.admit(self.followed.layout(), self.since) {
            Admission::Read(origin) => Some(origin),
            Admission::Leftover => {
                let since = self.since.unwrap_or_else(Timestamp::now);
                self.leftovers.keep_if_running(id, row?, since);
                None
            }
            Admission::Ignore => None,
        }
    }

    /// `None` if there is nothing new, or the read must be made again.
    fn draft(
        &mut self,
        id: String,
        row: RowRead,
        row_origin: RowOrigin,
        lock: Lock,
        root: String,
        due: Due,
    ) -> Option<Draft> {
        let last_row = self.followed.get(&id).and_then(|known| known.row());
        let is_first_row = last_row.is_none();
        let has_row_changed = row != RowRead::Failed && last_row != row.found();
        if !has_row_changed && due.report_when() == ReportWhen::RowChanged {
            return None;
        }
        if has_row_changed && self.presence.check_released(&root, self.now) {
            // This row may be older than the release, so it is read again.
            self.agenda.retry(&id, due, self.now);
            note_lock_changed(&root, self.agenda, self.followed, self.now);
            return None;
        }

        if !self.followed.contains(&id) {
            let since = self.leftovers.since(&id).or(self.since);
            self.followed.follow_from(&id, since);
        }
        let must_report = has_row_changed || due.report_when() == ReportWhen::Always;
        let store = self.read_store(&id, &due, must_report)?;
        let is_in_turn = self.followed.get(&id)?.wanted().in_turn;
        let is_running = row.found().is_some_and(|row| row.status == Status::Running);
        Some(Draft {
            may_begin: has_row_changed && (is_first_row || (is_running && !is_in_turn)),
            observation: Observation {
                former_holder: self.former_holder(&id, &lock),
                row_origin,
                lock,
                row,
                store,
            },
            id,
            due,
            root,
        })
    }

    /// `None` if it must be read again, or has nothing new and need not be reported.
    fn read_store(&mut self, id: &str, due: &Due, must_report: bool) -> Option<Store> {
        let (store, fault, change) = match self.followed.read_store(id, self.now)? {
            Attempt::Read {
                store,
                fault,
                change,
            } => (store, fault, change),
            Attempt::Retry(pause) => {
                self.agenda.retry(id, due.clone(), self.now + pause);
                return None;
            }
        };
        if !must_report && change != Change::News {
            if change == Change::Dull {
                self.dull_commits.note_one();
            }
            return None;
        }
        self.dull_commits.note_news();
        if let Some(fault) = fault {
            let message = format!(
                "cannot read the store of conversation {id:?}: {fault}. Its dialogs go unseen and its reasons are unknown"
            );
            self.warnings.warn_once(&fault, &message);
        }
        Some(store)
    }

    fn former_holder(&self, id: &str, lock: &Lock) -> Option<FormerHolder> {
        let last_holder = self.followed.get(id)?.wanted().holder.as_ref()?;
        let still_holds = lock.holder().is_some_and(|holder| holder.is(last_holder));
        (!still_holds).then(|| self.presence.what_became_of(last_holder))
    }
}
