//! When it is too late for a run: its event is old, or it has waited too long for a slot.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::run::Run;
use crate::config::{Hook, Skip};
use crate::model::Event;
use crate::model::moment::Steady;
use crate::text;

/// No run may be overdue for longer, so an end before that excuses none.
const LONGEST_EXCUSE: Duration = Duration::from_secs(600);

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
        Standing::Open => !hook.is_workspace_hook(),
        Standing::LastEnd => hook.shows_notification() && !hook.is_workspace_hook(),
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

/// Why a run is dropped that is this far overdue, if it is.
pub fn overdue(run: &Run, by: Duration) -> Option<String> {
    let limit = run.max_overdue().filter(|&limit| by > limit)?;
    Some(format!("it was over {} overdue", text::duration(limit)))
}

/// When runs last ended. The time that a run waits behind its own hook, or behind another hook in
/// its checkout, does not count against it.
#[derive(Default)]
pub struct LastEnds {
    of_hook: BTreeMap<String, Steady>,
    in_checkout: BTreeMap<PathBuf, Steady>,
}

impl LastEnds {
    pub fn note(&mut self, run: &Run, now: Steady) {
        self.of_hook.insert(run.hook.key.clone(), now);
        if let Some(checkout) = run.checkout() {
            self.in_checkout
                .retain(|_, end| now.since(*end) <= LONGEST_EXCUSE);
            self.in_checkout.insert(checkout.to_owned(), now);
        }
    }

    /// The last end that a run may have been waiting for. A revert has no other hook as its excuse:
    /// it would erase what the user has edited meanwhile.
    pub fn before(&self, run: &Run) -> Option<Steady> {
        let checkout = run.checkout().filter(|_| !run.hook.may_be_a_revert());
        let in_checkout = checkout.and_then(|it| self.in_checkout.get(it));
        self.of_hook.get(&run.hook.key).max(in_checkout).copied()
    }
}
