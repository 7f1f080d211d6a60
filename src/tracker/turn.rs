//! One announced turn: what its row has said, and what we saw of its steps.

use super::context::Context;
use super::observation::{Call, Progress, Row, Status, StepKind, StepState};
use super::owner::Owner;
use super::steps::{SeenSoFar, TurnSteps};
use crate::model::moment::{Moment, Steady};

#[derive(Clone, Default)]
pub struct Turn {
    /// When it began, if we know.
    pub since: Option<Moment>,
    /// When we learnt of it.
    pub noticed_at: Steady,
    /// Its first step, or the row's count when it began.
    pub steps_at_start: Option<i64>,
    /// Whether the store has shown a step of it.
    pub has_steps: bool,
    /// Whether we have seen its row run. If not, that may be yet to come.
    pub has_run: bool,
    /// The highest count and time that its running row has shown.
    pub highest: Progress,
    pub phase: Phase,
    pub seen: SeenSoFar,
    /// The step on which the store shows it halted or failed, and when we first saw that.
    pub halt: Option<(i64, Steady)>,
    /// The call that it is in. It is empty while the model thinks.
    pub open_call: Call,
}

/// What the turn's row says.
#[derive(Clone, Copy, Default)]
pub enum Phase {
    #[default]
    Running,
    /// It has stopped. If it is running again, that is the next turn.
    Stopped(Stop),
    RowGone(Steady),
}

/// A row that does not run, as we first saw it.
#[derive(Clone, Copy)]
pub struct Stop {
    pub at: Moment,
    pub is_idle: bool,
    pub progress: Progress,
    pub has_background_work: bool,
    /// It counts fewer steps than a row that we have seen.
    is_old_copy: bool,
    /// The row has run again since, so a later stop is a later turn's.
    has_run_again: bool,
}

impl Turn {
    /// The turn that begins where the last one left the row, at `rest`. The store may have its steps
    /// already, and the row may be behind them or past their end.
    pub fn begin(row: &Row, rest: Progress, steps: &TurnSteps, context: &Context) -> Self {
        let before = match row.status {
            Status::Running => row.progress,
            Status::Idle | Status::Other => rest,
        };
        // A lone system message may have been kept for hours.
        let first = steps.first().filter(|_| steps.has_work());
        let steps_at_start = first.map(|first| first.at).or(before.steps);
        Self {
            since: context.began(first.and_then(|first| first.created)),
            noticed_at: context.now().steady,
            steps_at_start,
            highest: Progress {
                steps: steps_at_start.filter(|_| row.progress.steps.is_some()),
                ..before
            },
            ..Self::default()
        }
    }

    pub fn stop(&self) -> Option<Stop> {
        match self.phase {
            Phase::Stopped(stop) => Some(stop),
            Phase::Running | Phase::RowGone(_) => None,
        }
    }

    /// Whether the row has stopped in a way that only the turn's own agy can have written: IDLE,
    /// advanced, and not as agy leaves a running row when a tool waits or starts.
    pub fn has_surely_stopped(&self, steps: &TurnSteps) -> bool {
        let Some(stop) = self.stop() else {
            return false;
        };
        let count = stop.progress.steps;
        let is_at_tool = steps.last().is_some_and(|last| {
            last.kind == StepKind::Tool && (last.is_open() || last.state == StepState::Done)
        });
        let counts_working_tool = is_at_tool && count.is_some_and(|count| count <= steps.end());
        let may_be_copy = !steps.is_followed() && (counts_working_tool || steps.is_ahead_of(count));
        stop.is_idle && stop.progress.passes(self.highest) && !may_be_copy
    }

    /// Whether the row has stopped, and there is no evidence that the turn goes on (rules 5 and 7).
    pub fn believes_stop(&self, steps: &TurnSteps, owner: &Owner) -> bool {
        let Some(stop) = self.stop().filter(|stop| stop.is_idle) else {
            return false;
        };
        let seems_to_go_on = match steps.is_read() {
            true => steps.last().is_some(),
            false => stop.is_old_copy,
        };
        owner.is_absent() || !seems_to_go_on || self.has_surely_stopped(steps)
    }

    pub fn note_row(&mut self, steps: &TurnSteps, owner: &Owner, context: &Context) {
        let is_over = self.has_stopped_for_good(steps, owner);
        match context.row() {
            _ if is_over && self.stop().is_some_and(|stop| stop.has_run_again) => {}
            Some(row) if row.status != Status::Running => self.note_stop(row, steps, context),
            Some(_) if is_over => {
                if let Phase::Stopped(stop) = &mut self.phase {
                    stop.has_run_again = true;
                }
            }
            Some(row) => {
                self.phase = Phase::Running;
                self.has_run = true;
                self.highest = self.highest.highest(row.progress);
            }
            None if context.is_row_missing() && matches!(self.phase, Phase::Running) => {
                self.phase = Phase::RowGone(context.now().steady);
            }
            None => {}
        }
    }

    /// Whether a row that runs again is the next turn's. The row is read before the store, so a turn
    /// can show in the store under the last turn's IDLE, which counts none of its steps.
    fn has_stopped_for_good(&self, steps: &TurnSteps, owner: &Owner) -> bool {
        let count = self.stop().and_then(|stop| stop.progress.steps);
        let is_last_turns = steps.first().is_some_and(|it| count <= Some(it.at));
        self.believes_stop(steps, owner) && !is_last_turns
    }

    fn note_stop(&mut self, row: &Row, steps: &TurnSteps, context: &Context) {
        let is_idle = row.status == Status::Idle;
        if let Some(earlier) = self.stop() {
            let is_newer = row.progress.passes(earlier.progress) || (is_idle && !earlier.is_idle);
            if !is_newer || self.has_surely_stopped(steps) {
                return;
            }
        }
        if is_idle {
            self.seen.rested_at = self.seen.rested_at.max(row.progress.steps);
        }
        self.phase = Phase::Stopped(Stop {
            at: context.now(),
            is_idle,
            progress: row.progress,
            has_background_work: row.background == Some(true),
            is_old_copy: self.highest.steps > row.progress.steps,
            has_run_again: false,
        });
    }

    /// Notes what a later read could no longer tell.
    pub fn note_steps(&mut self, steps: &TurnSteps, now: Steady) {
        self.has_steps |= steps.has_begun();
        if steps.waits() {
            self.seen.waited_until = steps.end();
        }
        self.open_call = steps.open_call().cloned().unwrap_or_default();

        let last = steps.refused().or(steps.last());
        // A tool that failed may be a deny in words that we do not know, even if no dialog shows.
        let has_failed =
            last.is_some_and(|step| step.kind == StepKind::Tool && step.state == StepState::Failed);
        let step = last.map_or(steps.end(), |step| step.at);
        if !steps.is_halted() && !has_failed {
            self.halt = None;
        } else if self.halt.is_none_or(|(halted_on, _)| halted_on != step) {
            self.halt = Some((step, now));
        }
    }
}
