//! The daemon's part: it reads the files as the lives write them, except while it is absent.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use agy_hookd::agy::{Source, store};
use agy_hookd::fake_agy::Write;
use agy_hookd::model::Event;
use agy_hookd::model::moment::{Moment, ReadTime, Steady};
use agy_hookd::observation::{
    FormerHolder, Lock, Observation, PAGE, Process, Progress, Row, RowOrigin, RowRead, Selection,
    Start, Status, Store, StoreView,
};
use agy_hookd::tracker::Tracker;
use jiff::Timestamp;
use rusqlite::OptionalExtension;

use super::database::Database;
use super::life::{Happening, Life, wall};
use super::plan::Setting;

/// The files of one conversation, as they are now.
struct Files {
    id: String,
    setting: Setting,
    sql: Database,
    holder: Option<Process>,
    has_lock_file: bool,
    store_born: Option<Timestamp>,
    switched: Vec<i32>,
    /// What the next read is told of how things came to be so.
    row_origin: RowOrigin,
    is_abandoned: bool,
    has_seen_holder: bool,
    /// The daemon has observed it since its start.
    is_observed: bool,
    /// The running row that the first look found with no process, and until when all was read then.
    leftover: Option<(Progress, Timestamp)>,
    store_written: Option<Timestamp>,
    /// Each read's page is this many times smaller than the tracker asks for.
    page_divisor: usize,
    /// The last reads, while no write has changed them.
    row: Option<RowRead>,
    view: Option<(Selection, StoreView)>,
}

impl Files {
    fn new((which, life): (usize, &Life)) -> Self {
        Self {
            id: which.to_string(),
            setting: life.setting,
            sql: Database::empty(),
            holder: None,
            has_lock_file: false,
            store_born: None,
            switched: Vec::new(),
            row_origin: RowOrigin::Live,
            is_abandoned: false,
            has_seen_holder: false,
            is_observed: false,
            leftover: None,
            store_written: None,
            page_divisor: if life.has_small_pages { PAGE / 4 } else { 1 },
            row: None,
            view: None,
        }
    }

    fn apply(&mut self, happening: &Happening, now: i64) {
        match happening {
            Happening::Write(write) | Happening::Erasing(write) | Happening::Refill(write) => {
                // The store's writes may lag, and its file is there before the row.
                self.store_born.get_or_insert(wall(now));
                match (write, happening) {
                    (Write::Store(..), _) => {}
                    (_, Happening::Refill(_)) => self.row_origin = RowOrigin::Refill,
                    _ if self.row() == RowRead::Missing => self.row_origin = RowOrigin::NewRow,
                    _ => {}
                }
                let sql = match write {
                    Write::Summaries(sql) => {
                        self.row = None;
                        sql
                    }
                    Write::Store(_, sql) => {
                        self.view = None;
                        self.store_written = Some(wall(now));
                        sql
                    }
                    _ => unreachable!(),
                };
                self.sql.execute_batch(sql).unwrap();
            }
            _ if self.setting == Setting::Lockless => {}
            Happening::Arrives(pid) => {
                self.holder = Some(Process {
                    pid: *pid,
                    started: Some(wall(now)),
                    ..Process::default()
                });
                (self.has_lock_file, self.has_seen_holder) = (true, false);
            }
            Happening::Dies | Happening::Switches => {
                let pid = self.holder.take().unwrap().pid;
                self.switched
                    .extend(matches!(happening, Happening::Switches).then_some(pid));
                self.is_abandoned = !self.has_seen_holder;
            }
        }
    }

    fn row(&mut self) -> RowRead {
        let row = self.row.take().unwrap_or_else(|| self.read_row());
        self.row.insert(row).clone()
    }

    fn read_row(&self) -> RowRead {
        let mut query = self
            .sql
            .prepare_cached(
                "SELECT status, step_count, last_modified_time FROM conversation_summaries",
            )
            .unwrap();
        let row = query
            .query_row([], |row| <(String, i64, String)>::try_from(row))
            .optional()
            .unwrap();
        row.map_or(RowRead::Missing, |(status, steps, time)| {
            let statuses = [("RUNNING", Status::Running), ("IDLE", Status::Idle)];
            RowRead::Found(Row {
                status: statuses
                    .into_iter()
                    .find(|(name, _)| status.ends_with(name))
                    .map_or(Status::Other, |(_, status)| status),
                progress: Progress {
                    steps: Some(steps),
                    modified: time
                        .parse()
                        .ok()
                        .filter(|&time| time > Timestamp::UNIX_EPOCH),
                },
                ..Row::default()
            })
        })
    }

    fn store(&mut self, tracker: &Tracker) -> Store {
        let Some(born) = self.store_born.filter(|_| self.setting != Setting::NoStore) else {
            return Store::Missing(None);
        };
        let since = self
            .leftover
            .map(|(_, since)| since)
            .or(tracker.read_until());
        let mut selection = match tracker.next_read(&self.id) {
            Some(wanted) => wanted.steps,
            None => Selection {
                start: since.map_or(Start::LastTurn, Start::Time),
                page: Some(PAGE),
                ..Selection::default()
            },
        };
        selection.page = selection.page.map(|size| size / self.page_divisor);
        let view = match self.view.take() {
            Some((selected, view)) if selected == selection => view,
            _ => StoreView {
                born: Some(born),
                ..store::read(&self.sql, &selection).unwrap()
            },
        };
        self.view = Some((selection, view.clone()));
        Store::Read(view)
    }

    fn take_lock(&mut self, is_first_look: bool) -> Lock {
        let is_abandoned = mem::take(&mut self.is_abandoned) && !is_first_look;
        self.has_seen_holder = true;
        match self.holder.clone() {
            Some(process) if self.setting == Setting::Subagent => Lock::HeldForParent(process),
            Some(process) => Lock::Held(process),
            None if is_abandoned => Lock::Abandoned,
            None if self.has_lock_file => Lock::Free,
            None => Lock::NoFile,
        }
    }

    /// `None` for a conversation that the source would pass over.
    fn observe(&mut self, tracker: &Tracker, is_first_look: bool) -> Option<Observation> {
        let mut row_origin = mem::take(&mut self.row_origin);
        if is_first_look {
            row_origin = RowOrigin::FirstLook;
            self.is_observed = false;
            self.leftover = None;
        }
        let row = self.row();
        let lock = self.take_lock(is_first_look);
        let wanted = tracker.next_read(&self.id);
        let is_watched = self.is_observed || wanted.as_ref().is_some_and(|wanted| !wanted.at_rest);
        if !is_watched {
            row_origin = self.admit(row.found(), row_origin, &lock, tracker.read_until()?)?;
        }
        self.is_observed = true;

        let former_holder = match wanted.and_then(|wanted| wanted.holder) {
            Some(was) if self.holder.as_ref() == Some(&was) => None,
            Some(was) if self.switched.contains(&was.pid) => Some(FormerHolder::Alive),
            Some(_) => Some(FormerHolder::Gone),
            None => None,
        };
        Some(Observation {
            store: self.store(tracker),
            former_holder,
            row_origin,
            lock,
            row,
        })
    }

    /// The origin with which the source would begin to observe the conversation, if it would.
    fn admit(
        &mut self,
        row: Option<&Row>,
        origin: RowOrigin,
        lock: &Lock,
        since: Timestamp,
    ) -> Option<RowOrigin> {
        let is_held = matches!(lock, Lock::Held(_));
        let Some(row) = row else {
            return is_held.then_some(origin);
        };
        let is_after_since = |time: Option<Timestamp>| time.is_some_and(|time| time > since);
        let is_recent = is_after_since(row.progress.modified);
        if row.status != Status::Running {
            self.leftover = None;
            return (is_held || is_recent || origin == RowOrigin::NewRow).then_some(origin);
        }
        if let Some((progress, since)) = self.leftover
            && progress == row.progress
        {
            return Some(RowOrigin::Leftover(since));
        }
        let is_untouched = !is_recent && !is_after_since(self.store_written);
        if origin == RowOrigin::FirstLook && *lock == Lock::Free && is_untouched {
            self.leftover = Some((row.progress, since));
            return None;
        }
        Some(origin)
    }
}

/// A span in which the daemon reads nothing.
#[derive(Clone, Debug)]
pub struct Absence {
    pub from: i64,
    pub length: i64,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Restart,
    /// Between two reads.
    Stall,
    /// A read has begun, and reaches the files only afterwards.
    StallBeforeFiles,
    /// A read has the row and the lock, and reaches the store only afterwards. A long one starts again.
    StallBetweenFiles,
    /// A read has what the files held, and ends only afterwards.
    StallAfterFiles,
}

impl Absence {
    pub fn until(&self) -> i64 {
        self.from + self.length
    }

    /// Whether the reader misses the files just before a rewind or a write by another agy. Then they
    /// may no longer show what happened: `docs/agy.md` lists this among the limits.
    pub fn hides_an_erasure(&self, life: &Life) -> bool {
        let hidden = self.from..self.until() + 20;
        life.timeline.iter().any(|(at, happening)| {
            matches!(happening, Happening::Erasing(_) | Happening::Refill(_)) && hidden.contains(at)
        })
    }
}

/// A new tracker, from what this one would have saved.
fn restarted(tracker: &Tracker, now: Moment) -> Tracker {
    let mut next = Tracker::new(tracker.read_until());
    for id in tracker.ids() {
        if let Some(saved) = tracker.saved(id) {
            next.resume(id, &saved, now).unwrap();
        }
    }
    next
}

/// What the daemon made of one life.
#[derive(Clone, Default)]
pub struct Report {
    pub events: Vec<(i64, Event)>,
    /// Each observation and its decisions, for the message of a failure.
    pub reads: Vec<(i64, Observation, Vec<&'static str>)>,
}

pub fn run(lives: &[Life], absences: &[Absence], clock_jump_at: i64) -> Vec<Report> {
    let mut files = Vec::from_iter(lives.iter().enumerate().map(Files::new));
    let mut tracker = Tracker::new(Some(wall(0)));
    let mut reports = vec![Report::default(); lives.len()];
    let mut half_read = BTreeMap::new();
    let mut agenda: BTreeMap<i64, Vec<(usize, &Happening)>> = absences
        .iter()
        .flat_map(|absence| [absence.from, absence.until()])
        .map(|at| (at, Vec::new()))
        .collect();
    for (which, life) in lives.iter().enumerate() {
        for (at, happening) in &life.timeline {
            agenda.entry(*at).or_default().push((which, happening));
        }
    }
    let moment = |ms: i64| Moment {
        wall: wall(ms - if ms < clock_jump_at { 0 } else { 86_400_000 }),
        steady: Steady(ms * 1000),
    };

    while let Some((now, happenings)) = agenda.pop_first() {
        assert!(now < 1_000_000, "the tracker never comes to rest");
        for (which, happening) in &happenings {
            files[*which].apply(happening, now);
        }
        let absence = absences
            .iter()
            .find(|absence| (absence.from..=absence.until()).contains(&now));
        let (began, ended) = match absence.map(|absence| (absence.cause, absence)) {
            Some((Cause::StallAfterFiles, absence)) if now == absence.from => {
                (now, absence.until())
            }
            Some((Cause::StallBetweenFiles, absence))
                if now == absence.from && absence.length <= Source::MAX_SKEW.as_millis() as i64 =>
            {
                half_read = files
                    .iter_mut()
                    .enumerate()
                    .filter_map(|(which, files)| Some((which, files.observe(&tracker, false)?)))
                    .collect();
                continue;
            }
            Some((_, absence)) if now < absence.until() => continue,
            Some((Cause::StallBeforeFiles | Cause::StallBetweenFiles, absence)) => {
                (absence.from, now)
            }
            _ => (now, now),
        };
        let read = ReadTime {
            began: moment(began).steady,
            ended: moment(ended),
        };
        let is_restart = absence.is_some_and(|absence| absence.cause == Cause::Restart);
        if is_restart {
            tracker = restarted(&tracker, read.ended);
        }
        let due = tracker.take_due(read.began);
        for (which, files) in files.iter_mut().enumerate() {
            if absence.is_none()
                && !due.contains(&files.id)
                && !happenings.iter().any(|(changed, _)| *changed == which)
            {
                continue;
            }
            for half in half_read.remove(&which).map(Some).into_iter().chain([None]) {
                let whole = half.map(|half| Observation {
                    store: files.store(&tracker),
                    ..half
                });
                let Some(seen) = whole.or_else(|| files.observe(&tracker, is_restart)) else {
                    continue;
                };
                let outcome = tracker.observe(&files.id, &seen, read);

                let report = &mut reports[which];
                report
                    .events
                    .extend(outcome.events.into_iter().map(|event| (ended, event)));
                report.reads.push((now, seen, outcome.whys));
            }
        }
        tracker.note_read_until(moment(began));
        if let Some(deadline) = tracker.deadline() {
            let at = (deadline.since(Steady(0)) + Duration::from_micros(999)).as_millis() as i64;
            agenda.entry(at.max(now + 1)).or_default();
        }
    }
    assert_eq!(tracker.deadline(), None);
    assert!(
        tracker
            .ids()
            .all(|id| tracker.next_read(id).unwrap().at_rest),
        "a pair is still open"
    );
    reports
}
