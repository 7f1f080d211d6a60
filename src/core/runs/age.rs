//! Which hooks an event is too old for.

use crate::config::{Hook, Skip};
use crate::model::Event;
use crate::text;

/// What has become of an event by the end of the update that brought it.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    /// It has opened a pair that is still open, as a dialog that still waits.
    Open,
    /// It is its conversation's last end.
    LastEnd,
    Past,
}

pub fn check(hook: &Hook, event: &Event, standing: Standing) -> Result<(), Skip> {
    let is_still_news = match standing {
        Standing::Open => true,
        Standing::LastEnd => hook.shows_notification(),
        Standing::Past => false,
    };
    match hook.max_age() {
        Some(limit) if event.age() > limit && !is_still_news => {
            let limit = text::duration(limit);
            let wanted =
                format!("an event of the last {limit} (set late = true to take older ones)");
            Err(Skip::new("late", wanted))
        }
        _ => Ok(()),
    }
}
