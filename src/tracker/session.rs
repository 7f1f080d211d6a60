//! The span in which one process holds a conversation's lock.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::event::Reason;
use crate::moment::{Moment, ReadTime, Steady};
use crate::observation::{Fate, Process};

/// A process that still lives this long after it let go has switched conversations.
const LINGER: Duration = Duration::from_secs(1);
/// An exit raises no file event, so we look: often at first, when it is likeliest.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub process: Process,
    /// `None` if it was open at the first look.
    pub since: Option<Moment>,
    #[serde(skip)]
    pub released: Option<Moment>,
}

impl Session {
    /// Why a released session closed, or when to look again. `reopened` leaves no time to wait.
    pub fn close_reason(
        released: Moment,
        fate: Option<Fate>,
        reopened: bool,
        read: ReadTime,
    ) -> Result<Reason, Steady> {
        let now = read.ended.steady;
        let waited = now.since(released.steady);
        match fate {
            Some(Fate::Gone) => Ok(Reason::Exited),
            Some(Fate::HoldsAnother) => Ok(Reason::Switched),
            Some(Fate::Alive) if reopened || read.covers(released.steady + LINGER) => {
                Ok(Reason::Switched)
            }
            Some(Fate::Alive) => Err(now + (waited / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)),
            None => Err(now),
        }
    }
}
