//! The clocks, read for the parts that have none.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use crossbeam_channel::Sender;
use jiff::{SignedDuration, Timestamp};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{self, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use nix::time::{ClockId, clock_gettime};

use super::threads;
use crate::model::moment::{Moment, Steady};

/// `Instant` stops during a suspend, which suits timeouts. Durations need a clock that goes on.
pub fn moment() -> Moment {
    let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME)
        .map(Duration::from)
        .unwrap_or_default();
    Moment {
        wall: Timestamp::now(),
        steady: Steady::default() + uptime,
    }
}

pub fn boot() -> Option<SystemTime> {
    SystemTime::now().checked_sub(moment().steady.since(Steady::default()))
}

pub fn instant(of: Steady) -> Instant {
    Instant::now() + of.since(moment().steady)
}

/// Gives out times that differ, so that they order events that fire in the same microsecond.
#[derive(Default)]
pub struct Stamper(Timestamp);

impl Stamper {
    pub fn stamp(&mut self, time: Timestamp) -> Timestamp {
        let next = self
            .0
            .checked_add(SignedDuration::from_micros(1))
            .unwrap_or(time);
        let clock_went_back = next.duration_since(time) > SignedDuration::from_secs(1);
        self.0 = if clock_went_back {
            time
        } else {
            time.max(next)
        };
        self.0
    }
}

/// Wakes the loop when the wall clock shows a time, however it gets there. A plain timeout stands
/// still during a suspend, and does not notice the clock being set.
pub struct Alarm {
    timer: Arc<TimerFd>,
    set_for: Option<Timestamp>,
}

impl Alarm {
    pub fn start(wake: Sender<()>) -> io::Result<Self> {
        let timer = Arc::new(TimerFd::new(
            timerfd::ClockId::CLOCK_REALTIME,
            TimerFlags::TFD_CLOEXEC,
        )?);
        let awaited = Arc::clone(&timer);
        let ring = move || {
            while awaited.wait().is_ok() {
                let _ = wake.try_send(());
            }
        };
        threads::start("alarm", ring)?;
        Ok(Self {
            timer,
            set_for: None,
        })
    }

    pub fn set(&mut self, time: Option<Timestamp>) {
        if mem::replace(&mut self.set_for, time) == time {
            return;
        }
        // If this fails, the loop's own timeout still holds while the machine is awake.
        let _ = match time {
            Some(time) => {
                let at = TimeSpec::from_duration(time.as_duration().unsigned_abs());
                self.timer.set(
                    Expiration::OneShot(at),
                    TimerSetTimeFlags::TFD_TIMER_ABSTIME,
                )
            }
            None => self.timer.unset(),
        };
    }
}
