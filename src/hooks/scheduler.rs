//! Which run starts next. No I/O and no clock.
//!
//! A hook runs once at a time for each conversation, in event order. All else runs side by side.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::runner::Ticket;
use crate::config::Hook;
use crate::event::Event;

/// The most runs that one hook may have waiting.
pub const MAX_QUEUED: usize = 1024;

#[derive(Clone)]
pub struct Job {
    pub ticket: Ticket,
    pub hook: Arc<Hook>,
    pub event: Arc<Event>,
}

struct Queued {
    job: Job,
    /// Set while its `after` runs.
    held_until: Option<Instant>,
    arrival: u64,
}

#[derive(Default)]
struct Lane {
    queued: VecDeque<Queued>,
    running: Vec<Arc<Event>>,
}

/// The lanes are by hook name, so that order holds across a reload.
#[derive(Default)]
pub struct Scheduler {
    lanes: BTreeMap<String, Lane>,
    arrivals: u64,
}

fn same_conversation(a: &Event, b: &Event) -> bool {
    (&a.conversation_id, &a.host, &a.data_dir) == (&b.conversation_id, &b.host, &b.data_dir)
}

impl Scheduler {
    /// Queues a run. Returns the hook's oldest one if that had to make room.
    pub fn push(&mut self, job: Job, held_until: Option<Instant>) -> Option<Job> {
        self.arrivals += 1;
        let queued = &mut self.lanes.entry(job.hook.name.clone()).or_default().queued;
        queued.push_back(Queued {
            job,
            held_until,
            arrival: self.arrivals,
        });
        (queued.len() > MAX_QUEUED)
            .then(|| queued.pop_front())
            .flatten()
            .map(|oldest| oldest.job)
    }

    /// Takes out the runs whose `after` this newer event has cut short.
    pub fn supersede(&mut self, event: &Event, now: Instant) -> Vec<Job> {
        self.take(|queued| {
            queued.held_until.is_some_and(|until| now < until)
                && same_conversation(&queued.job.event, event)
        })
    }

    pub fn take_held(&mut self) -> Vec<Job> {
        self.take(|queued| queued.held_until.is_some())
    }

    pub fn take_all(&mut self) -> Vec<Job> {
        self.take(|_| true)
    }

    fn take(&mut self, chosen: impl Fn(&Queued) -> bool) -> Vec<Job> {
        let mut taken = Vec::new();
        for lane in self.lanes.values_mut() {
            lane.queued.retain(|queued| {
                taken.extend(chosen(queued).then(|| queued.job.clone()));
                !chosen(queued)
            });
        }
        taken
    }

    /// The run to start now, if there is one and a slot for it. `hooks` is how many the config has.
    pub fn next(&mut self, max_parallel: usize, hooks: usize, now: Instant) -> Option<Job> {
        self.lanes
            .retain(|_, lane| !(lane.queued.is_empty() && lane.running.is_empty()));
        for queued in self.lanes.values_mut().flat_map(|lane| &mut lane.queued) {
            queued.held_until.take_if(|until| *until <= now);
        }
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
                let is_ready = |queued: &Queued| {
                    queued.held_until.is_none()
                        && !lane
                            .running
                            .iter()
                            .any(|event| same_conversation(event, &queued.job.event))
                };
                Some((lane.queued.iter().position(is_ready)?, lane))
            });
        let (at, lane) = candidates
            .min_by_key(|(at, lane)| (!lane.running.is_empty(), lane.queued[*at].arrival))?;
        let job = lane.queued.remove(at)?.job;
        lane.running.push(Arc::clone(&job.event));
        Some(job)
    }

    /// Frees the slot of a run that [`Self::next`] gave out.
    pub fn finish(&mut self, job: &Job) {
        if let Some(lane) = self.lanes.get_mut(&job.hook.name) {
            lane.running.retain(|event| !Arc::ptr_eq(event, &job.event));
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.lanes
            .values()
            .flat_map(|lane| &lane.queued)
            .filter_map(|queued| queued.held_until)
            .min()
    }

    pub fn is_idle(&self) -> bool {
        self.lanes
            .values()
            .all(|lane| lane.queued.is_empty() && lane.running.is_empty())
    }
}
