//! Holds the runs, and says which starts next.
//!
//! A hook runs once at a time for each conversation, in the order of its events. All else runs side
//! by side, as far as there are slots.

use std::collections::BTreeMap;

use super::run::{Run, Stage};
use crate::core::run_id::RunId;
use crate::model::ConversationId;

/// The most runs that one hook may have waiting.
pub const MAX_WAITING: usize = 1024;
/// The same for late events, which come all at once after a gap.
pub const MAX_WAITING_LATE: usize = 16_384;
/// The built-in notifications have slots of their own, so that no hook can hold them up.
const NOTIFICATION_SLOTS: usize = 16;

/// By the hook's key, so that the order holds across a reload.
#[derive(Default)]
pub struct Queues(BTreeMap<String, Queue>);

/// One hook's runs.
#[derive(Default)]
struct Queue {
    /// For each conversation, by the event's number.
    waiting: BTreeMap<ConversationId, BTreeMap<u64, Run>>,
    live_count: usize,
    late_count: usize,
    /// Those that have a slot.
    active: BTreeMap<ConversationId, Run>,
}

impl Queue {
    fn count_of(&mut self, run: &Run) -> &mut usize {
        if run.event.late {
            &mut self.late_count
        } else {
            &mut self.live_count
        }
    }

    fn waiting(&self) -> impl Iterator<Item = &Run> {
        self.waiting.values().flat_map(BTreeMap::values)
    }

    /// The run that should have this hook's next slot. A live event goes before late ones.
    fn next(&self) -> Option<&Run> {
        let free = self
            .waiting
            .iter()
            .filter(|(id, _)| !self.active.contains_key(id));
        let is_queued = |run: &&Run| matches!(run.stage, Stage::Queued { .. });
        let heads = free.filter_map(|(_, runs)| runs.values().find(is_queued));
        let ready = heads.filter(|run| run.workspace.is_some());
        ready.min_by_key(|run| (run.event.late, run.event.seq))
    }

    fn hook_slots_taken(&self) -> usize {
        self.active
            .values()
            .filter(|run| !run.hook.is_built_in())
            .count()
    }
}

impl Queues {
    pub fn insert(&mut self, run: Run) {
        let queue = self.0.entry(run.hook.key.clone()).or_default();
        let conversation = run.event.conversation.clone();
        if run.stage.has_slot() {
            queue.active.insert(conversation, run);
        } else {
            *queue.count_of(&run) += 1;
            queue
                .waiting
                .entry(conversation)
                .or_default()
                .insert(run.event.seq, run);
        }
    }

    pub fn remove(&mut self, id: &RunId) -> Option<Run> {
        let queue = self.0.get_mut(&id.hook)?;
        let is_active = queue
            .active
            .get(&id.conversation)
            .is_some_and(|run| run.event.seq == id.seq);
        let run = if is_active {
            queue.active.remove(&id.conversation)?
        } else {
            let runs = queue.waiting.get_mut(&id.conversation)?;
            let run = runs.remove(&id.seq)?;
            if runs.is_empty() {
                queue.waiting.remove(&id.conversation);
            }
            *queue.count_of(&run) -= 1;
            run
        };
        if queue.active.is_empty() && queue.waiting.is_empty() {
            self.0.remove(&id.hook);
        }
        Some(run)
    }

    /// Takes out the runs that are chosen, oldest first.
    pub fn remove_where(&mut self, is_chosen: impl Fn(&Run) -> bool) -> Vec<Run> {
        let ids = self
            .all()
            .filter(|run| is_chosen(run))
            .map(Run::id)
            .collect();
        self.remove_all(ids)
    }

    /// The same among one conversation's.
    pub fn remove_of(
        &mut self,
        conversation: &ConversationId,
        is_chosen: impl Fn(&Run) -> bool,
    ) -> Vec<Run> {
        let ids = self
            .of(conversation)
            .filter(|run| is_chosen(run))
            .map(Run::id)
            .collect();
        self.remove_all(ids)
    }

    fn remove_all(&mut self, mut ids: Vec<RunId>) -> Vec<Run> {
        ids.sort();
        ids.iter().filter_map(|id| self.remove(id)).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Run> {
        self.0
            .values()
            .flat_map(|queue| queue.active.values().chain(queue.waiting()))
    }

    pub fn of(&self, conversation: &ConversationId) -> impl Iterator<Item = &Run> {
        self.0.values().flat_map(move |queue| {
            let waiting = queue
                .waiting
                .get(conversation)
                .into_iter()
                .flat_map(BTreeMap::values);
            queue.active.get(conversation).into_iter().chain(waiting)
        })
    }

    /// Whether some hook has as many runs waiting as it may.
    pub fn is_full(&self) -> bool {
        self.0
            .values()
            .any(|queue| queue.live_count + queue.late_count >= MAX_WAITING)
    }

    /// Takes out a hook's oldest run if it has too many, and gives the limit with it.
    pub fn remove_excess(&mut self, hook: &str) -> Option<(Run, usize)> {
        let queue = self.0.get(hook)?;
        let (late, limit) = if queue.live_count > MAX_WAITING {
            (false, MAX_WAITING)
        } else if queue.late_count > MAX_WAITING_LATE {
            (true, MAX_WAITING_LATE)
        } else {
            return None;
        };
        let alike = queue.waiting().filter(|run| run.event.late == late);
        let oldest = alike.min_by_key(|run| run.event.seq)?.id();
        Some((self.remove(&oldest)?, limit))
    }

    /// Takes out the run to start now, if there is one and a slot for it. `hooks` is how many the
    /// config has.
    pub fn remove_next(&mut self, max_parallel: usize, hooks: usize) -> Option<Run> {
        let taken = || self.0.values().map(Queue::hook_slots_taken);
        let free = max_parallel.saturating_sub(taken().sum());
        // Slots are kept back for the hooks that have none, so that one that hangs cannot take all.
        let idle_hooks = hooks.saturating_sub(taken().filter(|&count| count > 0).count());
        let kept_back = idle_hooks.min(max_parallel / 2);

        let candidates = self.0.values().filter_map(|queue| {
            let run = queue.next()?;
            let is_busy = !queue.active.is_empty();
            let has_slot = if run.hook.is_built_in() {
                queue.active.len() < NOTIFICATION_SLOTS
            } else if is_busy {
                free > kept_back
            } else {
                free > 0
            };
            has_slot.then_some((is_busy, run))
        });
        let order = |&(is_busy, run): &(bool, &Run)| {
            (is_busy, run.event.late, run.event.seq, run.hook.place)
        };
        let (_, next) = candidates.min_by_key(order)?;
        self.remove(&next.id())
    }
}
