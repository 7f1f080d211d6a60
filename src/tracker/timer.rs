//! Everything that the tracker waits for, and for how long.

use std::time::Duration;

/// A step must run on this long after its dialog to count as approved. One that is denied or
/// dismissed runs too, for a few milliseconds.
pub const APPROVAL: Duration = Duration::from_millis(250);
/// No user answers a dialog this soon. The quickest answer seen took half a second.
pub const SELF_CANCEL: Duration = Duration::from_millis(100);
/// The row and the store disagree on the last step. A Stop hook that continues the turn looks
/// like an end until the slower of the two catches up.
pub const SETTLING: Duration = Duration::from_millis(400);
/// The most that the store and the row are taken to lag each other.
pub const LAG: Duration = Duration::from_secs(1);
/// A process that still lives this long after it let go has switched conversations.
pub const EXIT: Duration = Duration::from_secs(1);
/// A row that is gone may come back in a refill.
pub const REFILL: Duration = Duration::from_secs(5);
/// The row has stopped, and the model has not replied to a tool that failed or did not run.
pub const SILENCE: Duration = Duration::from_secs(10);
/// An exit raises no file event, so we look for it: often at first, when it is likeliest.
pub const SHORTEST_POLL: Duration = Duration::from_millis(1);
pub const LONGEST_POLL: Duration = Duration::from_millis(16);
/// An event that we learn of more than this after it happened is late.
pub const LATE: Duration = Duration::from_secs(60);
