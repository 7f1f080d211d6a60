//! Time as it is told to the parts that have no clock.

use std::ops::Add;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// Deadlines and durations use `steady`, which counts through a suspend and never jumps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub wall: Timestamp,
    pub steady: Steady,
}

/// When the files were read. A stall or a suspend can fall anywhere between the two times.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ReadTime {
    pub began: Steady,
    /// The date of all that the read shows, since none of it can have happened later.
    pub ended: Moment,
}

impl ReadTime {
    /// Whether the read shows all that was written until `limit`. Only then is a wait over.
    pub fn covers(self, limit: Steady) -> bool {
        self.began >= limit
    }
}

/// Microseconds since any fixed point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Steady(pub i64);

impl Steady {
    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Steady {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(
            self.0
                .saturating_add(later.as_micros().try_into().unwrap_or(i64::MAX)),
        )
    }
}

impl Moment {
    /// The earlier moment at which the wall clock showed `time`, or this one if that is not earlier.
    pub fn back_to(self, time: Timestamp) -> Self {
        let age = (self.wall.as_microsecond() - time.as_microsecond()).max(0);
        Self {
            wall: time.min(self.wall),
            steady: Steady(self.steady.0.saturating_sub(age)),
        }
    }
}

/// `None` if either time is unknown, or the clock was set back between them.
pub fn between(start: Option<Timestamp>, end: Option<Timestamp>) -> Option<Duration> {
    end?.duration_since(start?).try_into().ok()
}

/// `time`, or a little more so that it follows `last`. Notifications and the history tell events
/// apart by their times, in microseconds. If it is over a second before, the clock has been set back.
pub fn just_after(last: Timestamp, time: Timestamp) -> Timestamp {
    match last.checked_add(SignedDuration::from_micros(1)) {
        Ok(next) if next.duration_since(time) <= SignedDuration::from_secs(1) => time.max(next),
        _ => time,
    }
}
