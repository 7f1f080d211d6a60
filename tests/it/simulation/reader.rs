//! The daemon's part: it reads the files as the lives write them, except while it is absent.

use std::collections::BTreeMap;
use std::time::Duration;

use agy_hookd::agy::{Source, store};
use agy_hookd::event::Event;
use agy_hookd::observation::{
    Fate, Lock, Novelty, Observation, Process, Progress, Row, RowRead, Status, Store,
};
use agy_hookd::standin::{STORE_SCHEMA, SUMMARIES_SCHEMA, Write};
use agy_hookd::tracker::{Moment, ReadTime, Steady, Tracker};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension};

use super::life::{Happening, Life, wall};

/// The files of one conversation, as they are now.
struct Files {
    sql: Connection,
    holder: Option<Process>,
    has_lock_file: bool,
}

impl Files {
    fn apply(&mut self, happening: &Happening, now: i64) {
        match happening {
            Happening::Write(write) | Happening::Delicate(write) => {
                let (Write::Summaries(sql) | Write::Store(_, sql)) = write else {
                    unreachable!()
                };
                self.sql.execute_batch(sql).unwrap();
            }
            Happening::Arrives(pid) => {
                (self.holder, self.has_lock_file) = (
                    Some(Process {
                        pid: *pid,
                        started: Some(wall(now)),
                        ..Process::default()
                    }),
                    true,
                )
            }
            Happening::Dies => self.holder = None,
        }
    }

    fn store(&self, tracker: &Tracker, id: &str, row: &RowRead) -> Store {
        let wanted = tracker.wanted(id).unwrap_or_default();
        let steps = row.found().and_then(|row| row.progress.steps);
        let from = wanted.from_step.or(steps).unwrap_or(i64::MAX);
        Store::Read(store::read(&self.sql, &wanted, from).unwrap())
    }

    fn observe(&self, tracker: &Tracker, id: &str, novelty: Novelty) -> Observation {
        let row = self
            .sql
            .prepare_cached(
                "SELECT status, step_count, last_modified_time FROM conversation_summaries",
            )
            .unwrap()
            .query_row([], |row| <(String, i64, String)>::try_from(row));
        let row = row.optional().unwrap().map(|(status, steps, time)| Row {
            status: [("RUNNING", Status::Running), ("IDLE", Status::Idle)]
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
        });
        let row = row.map_or(RowRead::Missing, RowRead::Found);
        Observation {
            lock: self.holder.clone().map_or(
                if self.has_lock_file {
                    Lock::Free
                } else {
                    Lock::NoFile
                },
                Lock::Held,
            ),
            store: self.store(tracker, id, &row),
            row,
            leaver: tracker
                .wanted(id)
                .and_then(|wanted| wanted.holder)
                .filter(|was| self.holder.as_ref() != Some(was))
                .map(|_| Fate::Gone),
            novelty,
        }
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

    /// Whether the reader sees the files just before each rewind and each write by another agy. If
    /// not, they no longer show what happened: `docs/agy.md` lists this among the limits.
    pub fn hides_nothing_delicate(&self, life: &Life) -> bool {
        let hidden = self.from..self.until() + 20;
        !life.timeline.iter().any(|(at, happening)| {
            matches!(happening, Happening::Delicate(_)) && hidden.contains(at)
        })
    }
}

/// A new tracker, from what this one would have saved.
fn restarted(tracker: &Tracker, now: Moment) -> Tracker {
    let mut next = Tracker::default();
    for (id, conversation) in tracker.conversations() {
        if conversation.has_open_pairs() {
            let saved = serde_json::to_string(conversation).unwrap();
            next.resume(id, serde_json::from_str(&saved).unwrap(), now);
        }
    }
    next
}

/// What the daemon reported for each life, with the times.
pub fn run(lives: &[Life], absences: &[Absence], clock_jump_at: i64) -> Vec<Vec<(i64, Event)>> {
    let new_files = |_| {
        let sql = Connection::open_in_memory().unwrap();
        sql.execute_batch(&format!(
            "{SUMMARIES_SCHEMA} {}",
            STORE_SCHEMA.replace("32768", "4096")
        ))
        .unwrap();
        Files {
            sql,
            holder: None,
            has_lock_file: false,
        }
    };
    let (mut files, mut tracker) = (
        lives.iter().map(new_files).collect::<Vec<_>>(),
        Tracker::default(),
    );
    let mut reports = vec![Vec::new(); lives.len()];
    let mut agenda: BTreeMap<i64, Vec<(usize, &Happening)>> = absences
        .iter()
        .flat_map(|absence| [absence.from, absence.until()])
        .map(|at| (at, Vec::new()))
        .collect();
    for (which, life) in lives.iter().enumerate() {
        life.timeline
            .iter()
            .for_each(|(at, happening)| agenda.entry(*at).or_default().push((which, happening)));
    }

    let mut half_read = BTreeMap::new();
    let read_time = |began: i64, ended: i64| ReadTime {
        began: Steady(began * 1000),
        ended: Moment {
            wall: wall(ended - if ended < clock_jump_at { 0 } else { 86_400_000 }),
            steady: Steady(ended * 1000),
        },
    };
    while let Some((now, happenings)) = agenda.pop_first() {
        assert!(now < 1_000_000, "the tracker never comes to rest");
        happenings
            .iter()
            .for_each(|(which, happening)| files[*which].apply(happening, now));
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
                for (which, files) in files.iter().enumerate() {
                    half_read.insert(
                        which,
                        files.observe(&tracker, &which.to_string(), Novelty::Live),
                    );
                }
                continue;
            }
            Some((_, absence)) if now < absence.until() => continue,
            Some((Cause::StallBeforeFiles | Cause::StallBetweenFiles, absence)) => {
                (absence.from, now)
            }
            _ => (now, now),
        };
        let read = read_time(began, ended);
        let mut novelty = Novelty::Live;
        if absence.is_some_and(|absence| absence.cause == Cause::Restart) {
            (tracker, novelty) = (restarted(&tracker, read.ended), Novelty::FirstLook);
        }
        let due = tracker.take_due(read.began);
        for (which, files) in files.iter().enumerate() {
            let id = which.to_string();
            if absence.is_some()
                || due.contains(&id)
                || happenings.iter().any(|(changed, _)| *changed == which)
            {
                let mut events = Vec::new();
                if let Some(half) = half_read.remove(&which) {
                    let store = files.store(&tracker, &id, &half.row);
                    events = tracker.observe(&id, &Observation { store, ..half }, read);
                }
                let seen = files.observe(&tracker, &id, novelty);
                events.extend(tracker.observe(&id, &seen, read));
                reports[which].extend(events.into_iter().map(|event| (ended, event)));
            }
        }
        if let Some(deadline) = tracker.deadline() {
            let at = (deadline.since(Steady(0)) + Duration::from_micros(999)).as_millis() as i64;
            agenda.entry(at.max(now + 1)).or_default();
        }
    }
    assert_eq!(
        (
            tracker.deadline(),
            tracker
                .open_pairs(Moment {
                    wall: wall(0),
                    steady: Steady(0)
                })
                .count()
        ),
        (None, 0)
    );
    reports
}
