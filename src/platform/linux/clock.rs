//! The clocks, read for the parts that have none.

use std::time::{Duration, Instant, SystemTime};

use jiff::{SignedDuration, Timestamp};
use nix::time::{ClockId, clock_gettime};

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
