//! Everything that the tracker waits for, and for how long.

use std::time::Duration;

use crate::moment::Steady;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timer {
    /// The next read, at once: this one lacks something.
    Reread,
    /// A step must run on this long after its dialog to count as approved. One that is denied or
    /// dismissed runs too, for a few milliseconds.
    Approval,
    /// The row and the store disagree on the last step. A Stop hook that continues the turn looks
    /// like an end until the slower of the two catches up.
    Settling,
    /// The most that the store and the row are taken to lag each other.
    Lag,
    /// A process that still lives this long after it let go has switched conversations.
    Exit,
    /// A row that is gone may come back in a refill.
    Refill,
    /// The model has not replied to a dialog that came to nothing, and the row has stopped.
    Silence,
}

/// When to look again, even if no file changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wait {
    pub timer: Timer,
    pub until: Steady,
}

impl Timer {
    pub const fn length(self) -> Duration {
        Duration::from_millis(match self {
            Self::Reread => 0,
            Self::Approval => 250,
            Self::Settling => 400,
            Self::Lag | Self::Exit => 1000,
            Self::Refill => 5000,
            Self::Silence => 10_000,
        })
    }

    pub fn from(self, start: Steady) -> Wait {
        Wait {
            timer: self,
            until: start + self.length(),
        }
    }

    /// The long ones wait for agy to do something new, and not for its files to settle.
    pub fn is_short(self) -> bool {
        !matches!(self, Self::Refill | Self::Silence)
    }
}
