//! One data directory as a source of observations: hints come in, and fresh reads go out.
//!
//! A *look* is one round of reading: the locks, then the rows (`rows.rs`), then the stores of those
//! conversations that have changed (`observe.rs`).

mod admission;
mod agenda;
mod followed;
mod leftovers;
mod observe;
mod rows;
mod warnings;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use jiff::Timestamp;

use super::layout::{self, Layout};
use super::presence::{Presence, SearchNumber};
use crate::model::moment::{Moment, ReadTime, Steady};
use crate::model::{Event, PrivateFields};
use crate::observation::{Lock, NextRead, Observation, RowOrigin, Status};
use crate::platform::clock;
use agenda::{Agenda, ReportWhen, SLICE};
use followed::Followed;
use leftovers::Leftovers;
use observe::{Draft, DullCommits, Observer, note_lock_changed};
use rows::Rows;
use warnings::Warnings;

pub struct Source {
    agenda: Agenda,
    followed: Followed,
    leftovers: Leftovers,
    presence: Presence,
    rows: Rows,
    /// What has been read of these conversations waits for a search of the locks.
    held: BTreeMap<String, (SearchNumber, Observed)>,
    /// The last look was too slow to be used.
    is_retaking: bool,
    /// When the last look began that left nothing unread.
    complete_until: Option<Timestamp>,
    dull_commits: DullCommits,
    warnings: Warnings,
}

/// One conversation, as one look has read it.
pub struct Observed {
    pub id: String,
    pub observation: Observation,
    pub read: ReadTime,
}

/// What one look has read.
#[derive(Default)]
pub struct Observations {
    pub seen: Vec<Observed>,
    /// With these, every change until then has been given out.
    pub complete_until: Option<Moment>,
}

impl Source {
    /// A look that takes longer than this is taken again. A store that is read long after its row
    /// could tell of a later process than the row does.
    pub const MAX_SKEW: Duration = Duration::from_millis(100);

    /// `wakeup` is told when a look is due before [`Self::deadline`].
    pub fn new(layout: Layout, wakeup: Sender<()>, now: Instant) -> Self {
        let mut source = Self {
            agenda: Agenda::default(),
            leftovers: Leftovers::default(),
            presence: Presence::new(layout.clone(), wakeup),
            rows: Rows::new(layout.summaries()),
            followed: Followed::new(layout),
            held: BTreeMap::new(),
            is_retaking: false,
            complete_until: None,
            dull_commits: DullCommits::default(),
            warnings: Warnings::default(),
        };
        source.hint_everything(false, now);
        source
    }

    pub fn layout(&self) -> &Layout {
        self.followed.layout()
    }

    /// The same folder, by another path. The old one may cease to lead there.
    pub fn respell(&mut self, path: PathBuf) {
        let layout = Layout(path);
        self.rows.respell(layout.summaries());
        self.presence.respell(layout.clone());
        self.followed.respell(layout);
    }

    pub fn hint_summaries(&mut self, is_new_log: bool, now: Instant) {
        if is_new_log {
            self.rows.note_new_log();
        }
        self.agenda.look_at(now);
    }

    pub fn hint_store(&mut self, name: &OsStr, now: Instant) {
        let Some(id) = layout::id_of_store(name) else {
            return;
        };
        if !self.followed.contains(id) {
            self.dull_commits.note_one();
        }
        self.agenda.add(id, ReportWhen::AnythingChanged);
        self.agenda.look_at(now);
    }

    pub fn hint_lock(&mut self, name: &OsStr, opened: bool, now: Instant) {
        if let Some(id) = layout::id_of_lock(name)
            && self.presence.hint(id, opened, now)
        {
            note_lock_changed(id, &mut self.agenda, &self.followed, now);
        }
    }

    /// Anything may have changed. `new_watches` says that events may be missed a little longer.
    pub fn hint_everything(&mut self, new_watches: bool, now: Instant) {
        for (id, conversation) in self.followed.iter() {
            // A turn in one at rest changes its row, and the scan that follows shows that.
            if !conversation.wanted().at_rest {
                self.agenda.add(id, ReportWhen::AnythingChanged);
            }
        }
        self.rows.note_lost_events();
        self.presence.survey(new_watches, now);
        self.agenda.look_at(now);
    }

    /// Has the next look report on a conversation, whether or not it has changed.
    pub fn revisit(&mut self, id: &str, now: Instant) {
        self.agenda.add(id, ReportWhen::Always);
        self.agenda.look_at(now);
    }

    /// Says what the tracker needs of a conversation from now on: `None` for nothing.
    pub fn follow(&mut self, id: &str, wanted: Option<NextRead>) {
        if let Some(wanted) = wanted {
            self.followed.follow(id, wanted);
        } else if let Some(row) = self.followed.forget(id) {
            let since = self.complete_until.unwrap_or_else(Timestamp::now);
            self.leftovers.keep_if_running(id, &row, since);
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let deadlines = [
            self.agenda.next_look(),
            self.rows.deadline(),
            self.presence.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Whether some of what was there before we came, or the rest of a long store, is yet to be read.
    pub fn is_starting(&self) -> bool {
        let mut held = self
            .held
            .values()
            .map(|(_, observed)| &observed.observation);
        self.rows.is_starting()
            || self.agenda.has_first_look()
            || self.followed.iter().any(|(_, it)| it.wanted().awaits_page)
            || held.any(|observation| observation.row_origin == RowOrigin::FirstLook)
    }

    /// Whether a turn's end waits for its store, so that no hint may be put off.
    pub fn is_urgent(&self) -> bool {
        self.followed.iter().any(|(_, it)| it.wanted().urgent)
    }

    /// Whether a conversation's read, or an event that waits for its reason, is just to come.
    pub fn is_settling(&self, id: &str) -> bool {
        let is_urgent = self.followed.get(id).is_some_and(|it| it.wanted().urgent);
        is_urgent || self.agenda.contains(id) || self.held.contains_key(id)
    }

    /// Whether the stores are being written to no purpose of ours, so that their hints can wait.
    pub fn take_streaming(&mut self) -> bool {
        self.dull_commits.take_streaming()
    }

    pub fn stray_locks(&self) -> Vec<PathBuf> {
        self.presence.strays()
    }

    /// Gives an event the fields that no decision needed, from the steps that it names.
    pub fn fill_in(&mut self, event: &mut Event, private: PrivateFields) {
        self.followed.fill_in(event, private);
    }

    /// Reads what is due. Locks come first, so that a release is never newer than the row.
    /// Of a conversation that is not followed, what has happened after `since` is of interest.
    pub fn look(&mut self, now: Instant, since: Option<Timestamp>) -> Observations {
        let began = clock::moment();
        self.followed.close_stores_at_rest(&self.agenda);
        for id in self.presence.take_changes(now) {
            note_lock_changed(&id, &mut self.agenda, &self.followed, now);
        }
        let mut observations = Observations::default();
        if self.take_due(now)
            && let Some(drafts) = self.draft(since, now)
        {
            observations.seen = self.confirm(drafts, began.steady, now);
            if self.agenda.is_empty() && self.held.is_empty() && self.rows.is_complete() {
                self.complete_until = Some(began.wall);
                observations.complete_until = Some(began);
            }
        }
        observations.seen.extend(self.release_held(now));
        observations.seen.sort_by_key(place_in_look);
        if self.held.len() < SLICE {
            self.agenda.plan_slice(now);
        }
        self.presence.start_search();
        observations
    }

    /// Returns whether to read now. The first read waits for the first survey of the locks.
    fn take_due(&mut self, now: Instant) -> bool {
        if !self.presence.is_ready() {
            self.agenda.cancel_look();
            return false;
        }
        let are_rows_due = self.rows.take_due(now);
        let is_look_due = self.agenda.take_look(now);
        let is_first_read = self.rows.is_unread() && self.agenda.next_look().is_none();
        are_rows_due || is_look_due || is_first_read
    }

    /// `None` if a writer keeps us from the rows.
    fn draft(&mut self, since: Option<Timestamp>, now: Instant) -> Option<Vec<Draft>> {
        let agenda = &mut self.agenda;
        let mut rows = self
            .rows
            .read(agenda, &self.followed, &self.leftovers, since, now)?;
        rows.retain(|id, _| !self.held.contains_key(id));
        let mut observer = Observer {
            agenda,
            followed: &mut self.followed,
            leftovers: &mut self.leftovers,
            presence: &mut self.presence,
            warnings: &mut self.warnings,
            dull_commits: &mut self.dull_commits,
            since,
            now,
        };
        Some(observer.draft_all(rows))
    }

    /// The drafts that can be given out now. `began` and `now` are from before the rows were read.
    fn confirm(&mut self, mut drafts: Vec<Draft>, began: Steady, now: Instant) -> Vec<Observed> {
        // A slow look is taken again whole, to keep the order. The second is used however slow it is.
        let was_slow = !drafts.is_empty() && now.elapsed() > Self::MAX_SKEW;
        self.is_retaking = was_slow && !self.is_retaking;
        if self.is_retaking {
            for draft in drafts {
                self.agenda.retry(&draft.id, draft.due, now);
            }
            return Vec::new();
        }
        let read = ReadTime {
            began,
            ended: clock::moment(),
        };
        // Subagents come first, as a parent is held with them.
        drafts.sort_by_key(|draft| draft.root == draft.id);
        let confirm = |draft| self.confirm_or_hold(draft, read);
        drafts.into_iter().filter_map(confirm).collect()
    }

    /// A turn must not begin without a lock that was taken before it. So one that may begin under a
    /// free lock is held until the locks have been searched again.
    fn confirm_or_hold(&mut self, draft: Draft, read: ReadTime) -> Option<Observed> {
        let mut observed = Observed {
            id: draft.id,
            observation: draft.observation,
            read,
        };
        let id = &observed.id;
        let observation = &mut observed.observation;
        self.leftovers.forget(id);
        let has_new_opener = self.followed.note_observed(id, &draft.root, observation);
        if observation.lock != Lock::Free {
            self.presence.take_abandoned(id);
            return Some(observed);
        }
        // The first look began with a search of all locks.
        let is_surveyed = observation.row_origin == RowOrigin::FirstLook
            && !self.presence.expects_change(&draft.root);
        let may_begin = (draft.may_begin || has_new_opener) && !is_surveyed;
        if may_begin || self.has_held_subagent(id) {
            let search = self.presence.ask(&draft.root);
            self.held.insert(id.clone(), (search, observed));
            return None;
        }
        if self.presence.take_abandoned(id) {
            observation.lock = Lock::Abandoned;
        }
        Some(observed)
    }

    /// Its close must not come before the end of such a subagent's turn.
    fn has_held_subagent(&self, id: &str) -> bool {
        let mut held = self.held.keys().filter_map(|held| self.followed.get(held));
        held.any(|conversation| conversation.root() == id)
    }

    /// The observations whose search of the locks has finished. Each is then read afresh.
    fn release_held(&mut self, now: Instant) -> Vec<Observed> {
        let answered = self
            .held
            .extract_if(.., |_, (search, _)| self.presence.has_answered(*search));
        let mut released = Vec::from_iter(answered.map(|(_, (_, observed))| observed));
        for observed in &mut released {
            let id = &observed.id;
            let root = self.followed.get(id).map_or(id.as_str(), |it| it.root());
            observed.observation.lock = self.presence.lock_for(id, root);
            self.revisit(id, now);
        }
        released
    }
}

/// The order of one look's observations.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// A subagent ends before its parent.
    EndingSubagent,
    /// A process leaves one conversation before it arrives in another.
    NotHeld,
    Held,
    RunningSubagent,
}

fn place_in_look(observed: &Observed) -> Place {
    let is_held = observed.observation.lock.holder().is_some();
    let row = observed.observation.row.found();
    match row.filter(|row| row.parent.is_some()) {
        Some(row) if is_held && row.status == Status::Running => Place::RunningSubagent,
        Some(_) => Place::EndingSubagent,
        None if is_held => Place::Held,
        None => Place::NotHeld,
    }
}
