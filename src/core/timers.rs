//! Everything that the core waits for, in one table. With nothing pending the table is empty.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::run_id::RunId;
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
pub struct Timers(BTreeMap<Timer, Deadline>);

impl Now {
    pub fn after(self, delay: Duration) -> Deadline {
        Deadline::Awake(self.awake + delay)
    }
}

impl Timers {
    pub fn set(&mut self, timer: Timer, deadline: Deadline) {
        self.0.insert(timer, deadline);
    }

    /// `None` stops it.
    pub fn set_by_wall(&mut self, timer: Timer, time: Option<Timestamp>) {
        match time {
            Some(time) => self.set(timer, Deadline::Wall(time)),
            None => self.stop(&timer),
        }
    }

    pub fn stop(&mut self, timer: &Timer) {
        self.0.remove(timer);
    }

    pub fn is_set(&self, timer: &Timer) -> bool {
        self.0.contains_key(timer)
    }

    pub fn take_due(&mut self, now: Now) -> Vec<Timer> {
        let due = self.0.extract_if(.., |_, deadline| match *deadline {
            Deadline::Awake(at) => at <= now.awake,
            Deadline::Wall(at) => at <= now.wall,
        });
        due.map(|(timer, _)| timer).collect()
    }

    pub fn next_wake(&self) -> NextWake {
        let mut wake = NextWake::default();
        for deadline in self.0.values() {
            match *deadline {
                Deadline::Awake(at) => {
                    wake.awake = Some(wake.awake.map_or(at, |next| next.min(at)))
                }
                Deadline::Wall(at) => wake.wall = Some(wake.wall.map_or(at, |next| next.min(at))),
            }
        }
        wake
    }
}
