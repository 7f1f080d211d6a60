//! The core's time: reads the clocks for it, and turns its deadlines into ours.

use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use jiff::Timestamp;

use crate::core::{NextWake, Now};
use crate::model::moment::{Steady, between};
use crate::platform::clock::Alarm;

pub struct Wakeups {
    started: Instant,
    waker: Sender<()>,
    /// It costs a thread, so it is made when it is first needed.
    alarm: Option<Alarm>,
}

impl Wakeups {
    pub fn new(waker: Sender<()>) -> Self {
        Self {
            started: Instant::now(),
            waker,
            alarm: None,
        }
    }

    pub fn now(&self) -> Now {
        Now {
            wall: Timestamp::now(),
            awake: Steady::default() + self.started.elapsed(),
        }
    }

    /// Returns how long the loop may sleep.
    pub fn plan(&mut self, wake: NextWake) -> Option<Instant> {
        if self.alarm.is_none() && wake.wall.is_some() {
            self.alarm = Alarm::start(self.waker.clone()).ok();
        }
        if let Some(alarm) = &mut self.alarm {
            alarm.set(wake.wall);
        }
        let by_awake = wake
            .awake
            .and_then(|at| self.started.checked_add(at.since(Steady::default())));
        let by_wall = wake.wall.and_then(|at| {
            let left = between(Some(Timestamp::now()), Some(at)).unwrap_or(Duration::ZERO);
            Instant::now().checked_add(left)
        });
        by_awake.into_iter().chain(by_wall).min()
    }
}
