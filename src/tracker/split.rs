//! Finds where one turn's steps end and the next turn's begin.

use std::ops::Range;

use jiff::Timestamp;

use super::seen::SeenSoFar;
use super::steps::{Boundary, TurnSteps, came_during_dialog};
use super::timer::LAG;
use crate::model::moment::between;
use crate::observation::{Execution, Process, Step, StepKind};

/// All that bears on a boundary besides the steps themselves.
#[derive(Clone, Copy, Default)]
pub struct Splitter<'a> {
    holder: Option<&'a Process>,
    is_released: bool,
    is_headless: bool,
    seen: SeenSoFar,
    turn_began: Option<Timestamp>,
    next_turn_at: Option<i64>,
}

impl<'a> Splitter<'a> {
    /// `holder` has the lock now.
    pub fn new(holder: Option<&'a Process>) -> Self {
        Self {
            holder,
            ..Self::default()
        }
    }

    /// The turn's process has let go, so a prompt that we have not seen is another's.
    pub fn after_release(self) -> Self {
        Self {
            is_released: true,
            ..self
        }
    }

    /// The turn's process has no user interface.
    pub fn headless(self) -> Self {
        Self {
            is_headless: true,
            ..self
        }
    }

    /// The first turn is one that we have been following.
    pub fn in_turn(self, seen: SeenSoFar, turn_began: Option<Timestamp>) -> Self {
        Self {
            seen,
            turn_began,
            ..self
        }
    }

    /// The row says that a turn begins at this step.
    pub fn with_next_turn_at(self, next_turn_at: Option<i64>) -> Self {
        Self {
            next_turn_at,
            ..self
        }
    }

    /// The first turn in a span of steps. Earlier steps that are still open may lead them.
    pub fn first_turn<'s>(
        &self,
        steps: &'s [Step],
        executions: &'s [Execution],
        span: Range<i64>,
    ) -> TurnSteps<'s> {
        let turn = self.split(steps, executions, span);
        if self.is_headless {
            turn.with_no_user()
        } else {
            turn
        }
    }

    fn split<'s>(
        &self,
        steps: &'s [Step],
        executions: &'s [Execution],
        span: Range<i64>,
    ) -> TurnSteps<'s> {
        for (index, step) in steps.iter().enumerate() {
            let is_next_by_row = self.next_turn_at.is_some_and(|at| step.at >= at);
            if !is_next_by_row && step.opener().is_none() {
                continue;
            }
            let before =
                TurnSteps::new(&steps[..index], executions, span.start..step.at, &self.seen);
            if is_next_by_row {
                return before.ending_at(Boundary::Row);
            }
            if let Some(boundary) = self.boundary(&before, step) {
                return before.ending_at(boundary);
            }
        }
        TurnSteps::new(steps, executions, span, &self.seen)
    }

    /// Whether a prompt or a system message begins another turn than the steps before it.
    fn boundary(&self, before: &TurnSteps, opener: &Step) -> Option<Boundary> {
        let Some(last) = before.last().filter(|_| before.has_begun()) else {
            return self
                .is_from_later_process(opener)
                .then_some(Boundary::Crash);
        };
        let is_prompt = opener.kind == StepKind::Prompt;
        let is_holders_first = last.predates(self.holder) && !opener.predates(self.holder);
        if before.is_halted() && !came_during_dialog(opener, before.tail(), &self.seen) {
            let begins_turn = is_prompt || is_holders_first || self.wakes_agy(before, last, opener);
            return begins_turn.then_some(Boundary::End);
        }
        if !is_prompt {
            return None;
        }
        let came_after_release =
            self.is_released && opener.at >= self.seen.end() && !before.is_halted();
        (came_after_release || is_holders_first).then_some(Boundary::Crash)
    }

    /// Not even a first prompt is the turn's own, if its process started after the turn began.
    fn is_from_later_process(&self, opener: &Step) -> bool {
        let started = self.holder.and_then(|holder| holder.started);
        let (Some(started), Some(began)) = (started, self.turn_began) else {
            return false;
        };
        let is_holders_prompt = opener.kind == StepKind::Prompt
            && opener.created.is_some()
            && !opener.predates(self.holder);
        self.is_released && started > began && is_holders_prompt
    }

    /// A system message after an end either wakes agy for a new turn, or comes from a Stop hook that
    /// keeps the turn going.
    fn wakes_agy(&self, before: &TurnSteps, last: &Step, message: &Step) -> bool {
        let counts_at_end = last.at.saturating_add(1)..=before.end();
        if before.denied().is_some()
            || before.is_followed()
            || self.seen.has_rested_within(counts_at_end)
        {
            return true;
        }
        let kept_running = before
            .final_execution()
            .is_some_and(|execution| self.seen.has_run_on_after(execution));
        let has_paused = between(before.time(), message.created).is_some_and(|pause| pause > LAG);
        has_paused && !kept_running
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tracker::test_reads::{play, store};

    #[test]
    fn where_the_first_turn_ends() {
        const END: Option<Boundary> = Some(Boundary::End);
        for (words, end, boundary) in [
            ("prompt reply completed prompt", 2, END),
            ("prompt reply completed aside prompt", 3, END),
            ("prompt reply Denied? prompt", 3, END),
            ("prompt reply Denied? message", 3, END),
            ("prompt reply Failed? prompt", 3, END),
            ("prompt reply completed ... message reply", 2, END),
            // A Stop hook continues the turn.
            ("prompt reply completed message reply", 4, None),
            ("prompt reply Waiting? prompt", 4, None),
            ("prompt reply Done prompt reply", 5, None),
            ("prompt reply Failed prompt", 4, None),
        ] {
            let view = store(words);
            let turn = Splitter::default().first_turn(&view.steps, &view.executions, 0..view.end);
            assert_eq!((turn.end(), turn.boundary()), (end, boundary), "{words}");
        }
    }

    #[test]
    fn a_second_execution_on_one_step_is_a_turn_of_its_own() {
        let store = "prompt reply completed interrupted";
        play(&[
            (50, "running 0", "prompt", "turn_start"),
            (100, "idle 2", store, "turn_end:completed turn_start"),
            // The row may yet run for the second turn.
            (499, "idle 2", store, ""),
            (500, "idle 2", store, "turn_end:interrupted"),
        ]);
    }

    #[test]
    fn a_row_that_runs_after_the_store_has_its_early_esc_starts_no_other_turn() {
        let store = "prompt reply completed interrupted";
        play(&[
            (50, "running 0", "prompt", "turn_start"),
            (100, "idle 2", store, "turn_end:completed turn_start"),
            (110, "running 2", store, ""),
            (120, "idle 2", store, ""),
            (520, "idle 2", store, "turn_end:interrupted"),
            (5000, "idle 2", store, ""),
        ]);
    }

    #[test]
    fn an_execution_under_a_running_row_ends_nothing() {
        play(&[
            (50, "running 0", "prompt", "turn_start"),
            (100, "running 0", "prompt reply completed", ""),
            (5100, "running 0", "prompt reply completed ... message", ""),
            (
                6000,
                "idle 4",
                "prompt reply completed ... message reply error",
                "turn_end:error",
            ),
        ]);
    }
}
