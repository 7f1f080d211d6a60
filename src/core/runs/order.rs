//! Says which run starts next.
//!
//! A hook runs once at a time in each conversation, in the order of its events. On `turn_end`, a
//! workspace hook also runs once at a time in each workspace, where the hooks that take files go
//! first, one at a time. All else runs side by side, as far as there are slots.

use std::collections::BTreeSet;

use super::queues::{Group, Queues};
use super::run::{Run, Stage};
use crate::config::Config;
use crate::core::run_id::RunId;

/// The built-in notifications have slots of their own, so that no hook can hold them up.
const NOTIFICATION_SLOTS: usize = 16;

/// The run to start now, if there is one and a slot for it.
pub fn next(queues: &Queues, config: &Config) -> Option<RunId> {
    let (notifications, commands): (Vec<&Run>, Vec<&Run>) = queues
        .group(&Group::Active)
        .partition(|run| run.hook.shows_notification());
    let busy_hooks = BTreeSet::from_iter(commands.iter().map(|run| &run.hook.key));
    let free = config.max_parallel.saturating_sub(commands.len());
    // Slots are kept back for the hooks that have none, so that one that hangs cannot take all.
    let idle_hooks = config.hooks.len().saturating_sub(busy_hooks.len());
    let kept_back = idle_hooks.min(config.max_parallel / 2);

    let is_busy = |run: &Run| busy_hooks.contains(&run.hook.key);
    let has_slot = |run: &&Run| {
        if run.hook.shows_notification() {
            notifications.len() < NOTIFICATION_SLOTS
        } else if is_busy(run) {
            free > kept_back
        } else {
            free > 0
        }
    };
    let is_its_turn = |run: &&Run| {
        let mut siblings = queues.of_event(run.event.seq);
        run.checkout().is_none()
            || !(commands.iter().any(|other| keeps_out(other, run))
                || siblings.any(|other| goes_before(other, run)))
    };
    let ready = queues.heads().filter(has_slot).filter(is_its_turn);
    let next =
        ready.min_by_key(|run| (is_busy(run), run.event.late, run.event.seq, run.hook.place));
    next.map(Run::id)
}

/// Whether a run that has a slot keeps another out of their checkout.
fn keeps_out(active: &Run, run: &Run) -> bool {
    let is_rival = active.hook.key == run.hook.key || active.hook.takes_files();
    is_rival && active.checkout() == run.checkout()
}

/// For two runs of one event. One that `after`, a pause or a repeat has put off holds up no other.
fn goes_before(other: &Run, run: &Run) -> bool {
    let is_due = !matches!(other.stage, Stage::Delayed { .. } | Stage::Paused);
    let is_earlier = !run.hook.takes_files() || other.hook.place < run.hook.place;
    other.hook.takes_files() && is_due && is_earlier
}
