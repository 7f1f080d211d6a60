//! Decides whether a turn has begun, and so whether a running row is only what a crash has left.

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::observation::{Lock, Mark, Progress, Row, Status, StepKind};
use super::owner::Owner;
use super::steps::TurnSteps;
use crate::model::Reason;

/// The row as it last stood with no turn in progress. If it runs, it is stale (rule 6).
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Rest {
    pub is_running: bool,
    pub progress: Progress,
}

impl Rest {
    /// After a row that has begun no turn.
    pub fn after(earlier: Option<Self>, row: &Row) -> Self {
        let earlier = earlier.unwrap_or_default().progress;
        // Fewer steps at a newer time are a rewind. Another agy's copy would be older.
        let is_newer = row.progress.modified > earlier.modified;
        Self {
            is_running: row.status == Status::Running,
            progress: match is_newer {
                true => row.progress,
                false => earlier.highest(row.progress),
            },
        }
    }
}

pub struct Evidence<'a> {
    pub row: &'a Row,
    /// `None` if we have not seen the row before.
    pub rest: Option<Rest>,
    /// The first steps that no earlier turn has used.
    pub steps: &'a TurnSteps<'a>,
    pub mark: Mark,
    pub owner: &'a Owner,
    pub context: &'a Context<'a>,
}

impl Evidence<'_> {
    /// Why a turn has begun, if one has.
    pub fn decide(&self) -> Option<&'static str> {
        let steps = self.steps;
        // The next holder's turn waits until the last holder has gone.
        if self.owner.is_leaving() || (self.owner.is_released() && self.may_be_holders()) {
            return None;
        }
        let is_running = self.row.status == Status::Running;
        if self.context.is_past(steps) {
            Some("a turn was under way before we came")
        } else if is_running && steps.opener().is_some() && steps.has_work() {
            Some("the row runs, and the store has a new turn")
        } else if is_running && !self.is_row_stale() {
            Some("the row has begun to run")
        } else if steps.waits() {
            Some("a dialog waits, and the row does not show it")
        } else if self.context.view().is_none() {
            self.has_count_risen()
                .then_some("the row's count has risen")
        } else {
            self.in_store_alone()
        }
    }

    /// Whether the steps may be those of the process that has the lock now.
    fn may_be_holders(&self) -> bool {
        let holder = self.context.holder();
        holder.is_some() && !self.steps.predates(holder)
    }

    /// A killed agy leaves its row running, and a refill copies such rows. If a turn does run under
    /// one that looks so, its prompt will tell.
    fn is_row_stale(&self) -> bool {
        let is_new = self.context.is_row_new();
        if let Some(rest) = self.rest {
            let is_old_copy = is_new && rest.progress.steps > self.row.progress.steps;
            return is_old_copy || (rest.is_running && !self.row.progress.passes(rest.progress));
        }
        match self.context.lock() {
            Lock::Free | Lock::Abandoned => true,
            Lock::NoFile => is_new && self.row.progress.steps > Some(0),
            Lock::Held(holder) | Lock::HeldForParent(holder) => {
                let has_steps = self.mark.step > Some(0);
                has_steps && holder.started > Some(self.mark.time)
            }
        }
    }

    fn has_count_risen(&self) -> bool {
        let has_risen = |rest: Rest| self.row.progress.steps > rest.progress.steps;
        let is_idle = self.row.status == Status::Idle;
        is_idle && self.rest.is_some_and(has_risen) && self.owner.has_open_pair()
    }

    /// The turns that the row does not show (rule 9).
    fn in_store_alone(&self) -> Option<&'static str> {
        let steps = self.steps;
        let reason = steps.final_execution().map(|execution| execution.reason);
        let is_answered = steps.opener().is_some() && steps.has_kind(&[StepKind::Reply]);
        if steps.has_begun() && (steps.is_halted() || steps.is_followed()) {
            Some("a turn has ended unseen")
        } else if steps.last().is_none() && reason == Some(Reason::Completed) {
            Some("an execution has only done bookkeeping, as for /compact")
        } else if steps.has_work() && self.owner.is_released() {
            Some("the last agy left a turn unfinished")
        } else if is_answered && self.may_be_holders() {
            Some("a turn runs, under another agy's IDLE")
        } else if steps.has_begun() && self.context.is_cut() {
            Some("a turn is longer than one read")
        } else {
            None
        }
    }

    /// For steps that are no news, at the first read of a store: whether their turn is still in progress.
    pub fn is_past_turn_open(&self) -> bool {
        let (steps, context) = (self.steps, self.context);
        let has_no_process = context.lock().is_free() && !context.is_live();
        if steps.is_followed() || has_no_process || steps.predates(context.holder()) {
            return false;
        }
        let is_uncounted = steps.is_ahead_of(self.row.progress.steps);
        if self.row.status == Status::Running {
            // Under a row that has only now begun to run, these steps can be the turn before.
            let was_found_so = self.rest.is_none() && !context.is_live();
            return is_uncounted || steps.waits() || (was_found_so && !steps.is_halted());
        }
        // Another agy may have written the row IDLE.
        context.holder().is_some() && !steps.is_halted() && (is_uncounted || steps.waits())
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::test_reads::play;

    #[test]
    fn turns_between_two_reads_are_told_in_order() {
        let events = "turn_start waiting:permission answered:denied turn_end:denied turn_start turn_end:limit";
        play(&[(
            100,
            "idle 5",
            "prompt reply Denied? prompt reply limit",
            events,
        )]);
    }

    #[test]
    fn a_whole_turn_between_the_read_of_the_row_and_that_of_the_store_is_told_once() {
        let words = "prompt reply Denied?";
        let events = "turn_start waiting:permission answered:denied";
        play(&[
            (100, "idle 0", words, events),
            (101, "running 3", words, ""),
            (102, "idle 3", words, "turn_end:denied"),
            (5000, "idle 3", words, ""),
        ]);
    }
}
