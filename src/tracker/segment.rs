//! Finds where one turn's steps end and the next turn's begin. Nothing else decides that, whether
//! we read live, after a restart or in `doctor`.

use std::ops::Range;

use jiff::Timestamp;

use super::observation::{Execution, Process, Step, StepKind, StepState};
use super::steps::{Boundary, SeenSoFar, TurnSteps, came_during_dialog};
use super::timer::LAG;
use crate::model::Reason;
use crate::model::moment::between;

/// What the steps themselves do not show.
#[derive(Clone, Copy, Default)]
pub struct Circumstances<'a> {
    /// The process that has the lock now.
    pub holder: Option<&'a Process>,
    /// Set once the turn's process has let go. A prompt from this step on is another's.
    pub released_before: Option<i64>,
    /// When the turn began, if we have announced it.
    pub began: Option<Timestamp>,
    /// The steps below this are known to be one turn's, but for these, which were still queued or open.
    pub settled: (i64, &'a [i64]),
    /// Where the past ends, if the steps begin in it.
    pub first_news: Option<i64>,
    /// The row's count, if it runs.
    pub running_count: Option<i64>,
    pub seen: SeenSoFar,
}

/// The first turn among these steps, which are those of `span` that still matter.
pub fn segment<'a>(
    steps: &'a [Step],
    executions: &'a [Execution],
    span: Range<i64>,
    circumstances: &Circumstances,
) -> TurnSteps<'a> {
    let (settled, unsettled) = circumstances.settled;
    let seen = &circumstances.seen;
    for (index, step) in steps.iter().enumerate() {
        if !step.is_opener() || (step.at < settled && !unsettled.contains(&step.at)) {
            continue;
        }
        let before = TurnSteps::new(&steps[..index], executions, span.start..step.at, seen);
        if let Some(boundary) = circumstances.boundary(&before, step) {
            return before.ending_at(boundary);
        }
    }
    TurnSteps::new(steps, executions, span, seen)
}

impl Circumstances<'_> {
    /// Whether a prompt or a system message begins another turn than the steps before it.
    fn boundary(&self, before: &TurnSteps, opener: &Step) -> Option<Boundary> {
        // A lone system message is a turn only if we have announced one, whose process has left since.
        let was_left = self.began.is_some() && self.released_before.is_some();
        let is_turn = before.has_work() || (before.has_begun() && was_left);
        let Some(last) = before.last().filter(|_| is_turn) else {
            let is_anothers = self.is_from_later_process(opener);
            return is_anothers.then_some(Boundary::Crash);
        };
        let is_prompt = opener.kind == StepKind::Prompt;
        let is_holders_first = last.predates(self.holder) && !opener.predates(self.holder);
        let has_stopped = before.is_halted() || self.has_rested_without_execution(last, opener);
        if has_stopped && !came_during_dialog(opener, before.tail(), &self.seen) {
            let begins_turn = is_prompt || is_holders_first || self.wakes_agy(before, last, opener);
            return begins_turn.then_some(Boundary::End);
        }
        let follows_release = self.released_before.is_some_and(|at| opener.at >= at);
        let is_anothers = is_holders_first || (follows_release && !before.is_halted());
        let follows_past = self.first_news == Some(opener.at);
        ((is_prompt && is_anothers) || follows_past).then_some(Boundary::Crash)
    }

    /// Not even a first prompt is the turn's own, if its process started after the turn began.
    fn is_from_later_process(&self, opener: &Step) -> bool {
        let started = self.holder.and_then(|holder| holder.started);
        let (Some(started), Some(began)) = (started, self.began) else {
            return false;
        };
        let is_holders_prompt = opener.kind == StepKind::Prompt
            && opener.created.is_some()
            && !opener.predates(self.holder);
        self.released_before.is_some() && started > began && is_holders_prompt
    }

    /// Whether the row was IDLE between these two steps.
    fn has_rested(&self, last: &Step, opener: &Step) -> bool {
        let is_between = |count| last.at < count && count <= opener.at;
        self.seen.rested_at.is_some_and(is_between)
    }

    /// Another agy can copy the row as it stood at a working tool, but never as it stood after a reply.
    fn has_rested_without_execution(&self, last: &Step, opener: &Step) -> bool {
        let can_be_end = last.kind == StepKind::Reply || last.state == StepState::Failed;
        can_be_end && self.has_rested(last, opener)
    }

    /// A system message after an end either wakes agy for a new turn, or comes from a Stop hook that
    /// keeps the turn going. No such hook runs after a deny or an Esc.
    fn wakes_agy(&self, before: &TurnSteps, last: &Step, message: &Step) -> bool {
        let reason = before.final_execution().map(|execution| execution.reason);
        if before.denied().is_some()
            || reason == Some(Reason::Interrupted)
            || self.has_rested(last, message)
        {
            return true;
        }
        // A row that had stopped would have counted the last step.
        let has_run_on = before.is_ahead_of(self.running_count);
        let has_paused = between(before.time(), message.created).is_some_and(|pause| pause > LAG);
        has_paused && !has_run_on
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
            let turn = segment(
                &view.steps,
                &view.executions,
                0..view.end,
                &Circumstances::default(),
            );
            assert_eq!((turn.end(), turn.boundary()), (end, boundary), "{words}");
        }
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
