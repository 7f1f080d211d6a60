//! The clocks, read for the parts that have none.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use crossbeam_channel::Sender;
use jiff::Timestamp;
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
