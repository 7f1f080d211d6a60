//! Which run starts next. No I/O and no clock.
//!
//! A hook runs once at a time for each conversation, in event order. All else runs side by side.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use super::job::{Job, Stage};
use crate::model::ConversationId;

/// The most runs that one hook may have waiting.
pub const MAX_QUEUED: usize = 1024;

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Job>,
    running: Vec<ConversationId>,
}

/// The lanes are by the hook's key, so that order holds across a reload.
#[derive(Default)]
pub struct Scheduler {
    lanes: BTreeMap<String, Lane>,
}

impl Scheduler {
    /// Queues a run. Returns the hook's oldest one if that had to make room.
    pub fn push(&mut self, job: Job) -> Option<Job> {
        let waiting = &mut self.lanes.entry(job.hook.key.clone()).or_default().waiting;
        waiting.push_back(job);
        if waiting.len() > MAX_QUEUED {
            waiting.pop_front()
        } else {
            None
        }
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Job> {
        self.lanes.values().flat_map(|lane| &lane.waiting)
    }

    pub fn waiting_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        self.lanes.values_mut().flat_map(|lane| &mut lane.waiting)
    }

    /// Whether some hook has as many runs waiting as it may.
    pub fn is_full(&self) -> bool {
        self.lanes
            .values()
            .any(|lane| lane.waiting.len() >= MAX_QUEUED)
    }

    /// Takes out the waiting runs that are chosen.
    pub fn take(&mut self, chosen: impl Fn(&Job) -> bool) -> Vec<Job> {
        let mut taken = Vec::new();
        for lane in self
            .lanes
            .values_mut()
            .filter(|lane| lane.waiting.iter().any(&chosen))
        {
            let gone: VecDeque<Job>;
            (gone, lane.waiting) = mem::take(&mut lane.waiting).into_iter().partition(&chosen);
            taken.extend(gone);
        }
        taken
    }

    /// The run to start now, if there is one and a slot for it. `hooks` is how many the config has.
    pub fn next(&mut self, max_parallel: usize, hooks: usize) -> Option<Job> {
        self.lanes
            .retain(|_, lane| !(lane.waiting.is_empty() && lane.running.is_empty()));
        let running = || self.lanes.values().map(|lane| lane.running.len());
        let free = max_parallel.saturating_sub(running().sum());
        // Slots are kept back for the hooks that have none, so that one that hangs cannot take all.
        let reserved = hooks
            .saturating_sub(running().filter(|&count| count > 0).count())
            .min(max_parallel / 2);
        let may_start =
            |lane: &&mut Lane| free > if lane.running.is_empty() { 0 } else { reserved };
        let candidates = self
            .lanes
            .values_mut()
            .filter(may_start)
            .filter_map(|lane| {
                let is_running = |job: &Job| lane.running.contains(&job.event.conversation);
                Some((
                    lane.waiting
                        .iter()
                        .position(|job| job.stage == Stage::Queued && !is_running(job))?,
                    lane,
                ))
            });
        let order = |(at, lane): &(usize, &mut Lane)| {
            (
                !lane.running.is_empty(),
                lane.waiting[*at].ticket,
                lane.waiting[*at].hook.place,
            )
        };
        let (at, lane) = candidates.min_by_key(order)?;
        let job = lane.waiting.remove(at)?;
        lane.running.push(job.event.conversation.clone());
        Some(job)
    }

    /// Frees the slot of a run that [`Self::next`] gave out.
    pub fn finish(&mut self, job: &Job) {
        if let Some(lane) = self.lanes.get_mut(&job.hook.key) {
            let key = job.event.conversation.clone();
            lane.running.retain(|running| *running != key);
        }
    }
}
