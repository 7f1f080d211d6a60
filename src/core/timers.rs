//! Everything that the core waits for, in one table. With nothing pending the table is empty.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use super::run_id::RunId;
use super::saved::Site;
use crate::model::moment::Steady;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Now {
    /// It can jump either way.
    pub wall: Timestamp,
    /// It never jumps, and stands still during a suspend.
    pub awake: Steady,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// A delayed run becomes due.
    RunDue(RunId),
    /// We give up on following the symlinks of a run's workspace.
    LookupTimeout(RunId),
    /// A hook that has failed again soon after its last banner gets the next.
    NextBanner(Site),
    PauseEnd,
    /// The earliest used-up quota comes back.
    QuotaBack,
    /// The rest are each for the remote of this name. We connect again.
    LinkRetry(String),
    /// The box has said nothing for too long.
    LinkSilence(String),
    /// Delayed runs stop waiting for the box to say whether they are still wanted.
    LinkFirstContact(String),
    /// The link has been down for long enough to tell the user.
    LinkOutage(String),
    /// After a signal to stop, queued runs start no more.
    LastStart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deadline {
    Awake(Steady),
    Wall(Timestamp),
}

/// The first deadline by each clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NextWake {
    pub awake: Option<Steady>,
    pub wall: Option<Timestamp>,
}

#[derive(Default)]
pub struct Timers {
    deadlines: BTreeMap<Timer, Deadline>,
    /// The same by each clock, earliest first.
    by_awake: BTreeSet<(Steady, Timer)>,
    by_wall: BTreeSet<(Timestamp, Timer)>,
}

impl Now {
    pub fn after(self, delay: Duration) -> Deadline {
        Deadline::Awake(self.awake + delay)
    }
}

impl Timers {
    pub fn set(&mut self, timer: Timer, deadline: Deadline) {
        self.stop(&timer);
        match deadline {
            Deadline::Awake(at) => self.by_awake.insert((at, timer.clone())),
            Deadline::Wall(at) => self.by_wall.insert((at, timer.clone())),
        };
        self.deadlines.insert(timer, deadline);
    }

    /// `None` stops it.
    pub fn set_by_wall(&mut self, timer: Timer, time: Option<Timestamp>) {
        match time {
            Some(time) => self.set(timer, Deadline::Wall(time)),
            None => self.stop(&timer),
        }
    }

    pub fn stop(&mut self, timer: &Timer) {
        match self.deadlines.remove_entry(timer) {
            Some((timer, Deadline::Awake(at))) => self.by_awake.remove(&(at, timer)),
            Some((timer, Deadline::Wall(at))) => self.by_wall.remove(&(at, timer)),
            None => false,
        };
    }

    pub fn is_set(&self, timer: &Timer) -> bool {
        self.deadlines.contains_key(timer)
    }

    pub fn take_due(&mut self, now: Now) -> Vec<Timer> {
        let mut due = due_by(&self.by_awake, now.awake);
        due.extend(due_by(&self.by_wall, now.wall));
        due.sort();
        for timer in &due {
            self.stop(timer);
        }
        due
    }

    pub fn next_wake(&self) -> NextWake {
        NextWake {
            awake: self.by_awake.first().map(|&(at, _)| at),
            wall: self.by_wall.first().map(|&(at, _)| at),
        }
    }
}

fn due_by<T: Ord>(timers: &BTreeSet<(T, Timer)>, now: T) -> Vec<Timer> {
    let due = timers.iter().take_while(|(at, _)| *at <= now);
    due.map(|(_, timer)| timer.clone()).collect()
}
