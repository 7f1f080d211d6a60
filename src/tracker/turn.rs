//! One turn in progress: what its row and its steps have done so far.

use jiff::Timestamp;

use super::context::Context;
use super::owner::Owner;
use super::seen::SeenSoFar;
use super::steps::TurnSteps;
use crate::model::moment::{Moment, Steady};
use crate::observation::{
    Call, Progress, Row, RowOrigin, Status, StepKind, StepState, exceeds, higher,
};

#[derive(Default)]
pub struct Turn {
    phase: Phase,
    since: Option<Moment>,
    noticed_at: Steady,
    begun_by: Option<Timestamp>,
    steps_at_start: Option<i64>,
    highest: Progress,
    seen: SeenSoFar,
    halt: Option<Halt>,
    open_call: Call,
    /// The row has run again while this turn waits for its reason. That turn is not yet announced.
    next: Option<Box<Turn>>,
}

/// What the turn's row says.
#[derive(Clone, Copy, Default)]
pub enum Phase {
    #[default]
    Running,
    /// The row has left running, in a way that another agy could have written.
    StopDoubted(RowStop),
    /// The row is IDLE and has advanced, which only the turn's own agy can have written.
    Stopped(RowStop),
    RowGone(Steady),
}

/// A row that does not run, as we first saw it.
#[derive(Clone, Copy)]
pub struct RowStop {
    at: Moment,
    status: Status,
    progress: Progress,
    has_background_work: bool,
    /// It is older than a row that we have seen, or came in a refill.
    is_old_copy: bool,
}

/// The step on which the store shows the turn halted or failed, and when we first saw that.
#[derive(Clone, Copy)]
struct Halt {
    step: i64,
    since: Steady,
}

impl RowStop {
    pub fn at(&self) -> Moment {
        self.at
    }

    pub fn is_idle(&self) -> bool {
        self.status == Status::Idle
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub fn has_background_work(&self) -> bool {
        self.has_background_work
    }

    /// Whether a newer row that does not run leaves this stop as it is.
    fn outranks(&self, row: &Row) -> bool {
        let is_same = self.status == row.status && self.progress == row.progress;
        // An older copy does not take back an IDLE that awaits its reason.
        is_same || (self.is_idle() && !row.progress.passes(self.progress))
    }
}

impl Turn {
    /// The turn that begins where the last one left the row, at `rest`. The store may have its steps
    /// already, and the row may be behind them or past its end.
    pub fn begin(row: &Row, rest: Progress, steps: &TurnSteps, context: &Context) -> Self {
        let mut turn = Self {
            noticed_at: context.now().steady,
            begun_by: Some(context.now().wall),
            highest: row.progress,
            ..Self::default()
        };
        if row.status != Status::Running {
            turn.steps_at_start = steps.first().or(rest.steps);
            turn.highest.steps = turn.steps_at_start;
            turn.note_stop(row, steps, context);
            return turn;
        }

        let created = steps.opener().and_then(|opener| opener.created);
        turn.since = context.began(created);
        turn.steps_at_start = row.progress.steps;
        if let (Some(count), Some(first)) = (row.progress.steps, steps.first()) {
            let counted = rest.steps.map_or(count, |at_rest| at_rest.max(count));
            turn.steps_at_start = Some(first.min(counted));
            if count < first {
                // The row is still the last turn's, whose IDLE is yet to come.
                turn.highest.steps = Some(first);
                turn.highest.modified = higher(created, row.progress.modified);
            }
        }
        turn
    }

    /// Its phase is found again from the row.
    pub fn restored(
        since: Option<Moment>,
        steps_at_start: Option<i64>,
        highest: Progress,
        seen: SeenSoFar,
    ) -> Self {
        Self {
            since,
            steps_at_start,
            highest,
            seen,
            ..Self::default()
        }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn is_row_running(&self) -> bool {
        matches!(self.phase, Phase::Running)
    }

    pub fn stop(&self) -> Option<RowStop> {
        match self.phase {
            Phase::StopDoubted(stop) | Phase::Stopped(stop) => Some(stop),
            Phase::Running | Phase::RowGone(_) => None,
        }
    }

    /// When it began. `None` if we never saw its row run, and so do not know.
    pub fn since(&self) -> Option<Moment> {
        self.since
    }

    /// When we learnt of it.
    pub fn noticed_at(&self) -> Steady {
        self.noticed_at
    }

    /// The latest time at which it can have begun.
    pub fn begun_by(&self) -> Option<Timestamp> {
        self.since.map(|since| since.wall).or(self.begun_by)
    }

    /// The row's count when it began.
    pub fn steps_at_start(&self) -> Option<i64> {
        self.steps_at_start
    }

    /// The highest count and time that its running row has shown.
    pub fn highest(&self) -> Progress {
        self.highest
    }

    pub fn seen(&self) -> SeenSoFar {
        self.seen
    }

    /// When we first saw the store halted or failed on the step that it is on now.
    pub fn halted_since(&self) -> Option<Steady> {
        self.halt.map(|halt| halt.since)
    }

    /// The call that the turn is in. It is empty while the model thinks.
    pub fn open_call(&self) -> &Call {
        &self.open_call
    }

    pub fn has_next(&self) -> bool {
        self.next.is_some()
    }

    pub fn take_next(&mut self) -> Option<Box<Self>> {
        self.next.take()
    }

    /// Where the row says that the next turn begins.
    pub fn next_turn_at(&self) -> Option<i64> {
        if !self.has_next() {
            return None;
        }
        let count = self.stop()?.progress.steps?;
        let has_grown = exceeds(Some(count), self.steps_at_start);
        // An early Esc adds no step, and nor does a turn that was first seen at its very end.
        let has_no_step = self.steps_at_start == Some(count) && self.seen.opener().is_none();
        (has_grown || has_no_step).then_some(count)
    }

    /// Whether there is evidence that the row's stop, if any, is not this turn's end (rules 5 and 7).
    pub fn outlives_stop(&self, steps: &TurnSteps, owner: &Owner) -> bool {
        match self.phase {
            Phase::Running | Phase::RowGone(_) => true,
            Phase::StopDoubted(stop) if stop.status == Status::Other => true,
            Phase::StopDoubted(_) if owner.is_absent() => false,
            Phase::StopDoubted(stop) => steps.last().is_some() || stop.is_old_copy,
            Phase::Stopped(_) => false,
        }
    }

    /// Whether the row has gone back, and the store has none of the steps that it had counted. If
    /// that lasts, the turn was rewound before we saw a step of it.
    pub fn lacks_counted_steps(&self, steps: &TurnSteps) -> bool {
        let has_gone_back = self
            .stop()
            .is_some_and(|stop| stop.is_idle() && stop.is_old_copy);
        let has_no_step = steps.is_read() && steps.last().is_none();
        has_gone_back && has_no_step && exceeds(self.highest.steps, Some(steps.end()))
    }

    /// Applies the row to the newest turn that it has shown.
    pub fn note_row(&mut self, steps: &TurnSteps, owner: &Owner, context: &Context) {
        if let Some(next) = &mut self.next {
            next.note_row(&TurnSteps::default(), owner, context);
            return;
        }
        let Some(row) = context.row() else {
            if context.is_row_missing() && self.is_row_running() {
                self.phase = Phase::RowGone(context.now().steady);
            }
            return;
        };
        if row.status != Status::Running {
            self.note_stop(row, steps, context);
        } else if self.outlives_stop(steps, owner) || self.stop_precedes_turn(steps) {
            self.phase = Phase::Running;
            self.highest = self.highest.highest(row.progress);
        } else if !owner.is_released() {
            let mut next = Self::begin(row, self.highest, &TurnSteps::default(), context);
            next.since = Some(context.now());
            self.next = Some(Box::new(next));
        }
    }

    /// The row is read before the store, so a turn can show in the store under the last turn's IDLE.
    fn stop_precedes_turn(&self, steps: &TurnSteps) -> bool {
        let Phase::StopDoubted(stop) = self.phase else {
            return false;
        };
        let counts_no_step = !exceeds(stop.progress.steps, self.steps_at_start);
        let is_in_store = steps.last().is_some() || steps.early_esc().is_some();
        self.since.is_none() && counts_no_step && is_in_store && !steps.is_followed()
    }

    fn note_stop(&mut self, row: &Row, steps: &TurnSteps, context: &Context) {
        if self.could_copy_a_missed_write(row, steps, context) {
            self.highest = self.highest.highest(row.progress);
        }
        match self.phase {
            Phase::Stopped(_) => return,
            Phase::StopDoubted(earlier) if earlier.outranks(row) => return,
            _ => {}
        }
        let is_refilled = context.row_origin() == RowOrigin::Refill && row.progress.steps.is_some();
        let stop = RowStop {
            at: context.now(),
            status: row.status,
            progress: row.progress,
            has_background_work: row.background == Some(true),
            is_old_copy: is_refilled || self.highest.passes(row.progress),
        };
        if stop.is_idle() {
            self.seen.note_row_idle(row.progress.steps);
        }
        self.phase = if stop.is_idle() && row.progress.passes(self.highest) {
            Phase::Stopped(stop)
        } else {
            Phase::StopDoubted(stop)
        };
    }

    /// We may have missed the running row's last writes, and then another agy's IDLE copy of one
    /// looks like progress. The store tells: agy writes a running row when a tool waits or starts.
    fn could_copy_a_missed_write(&self, row: &Row, steps: &TurnSteps, context: &Context) -> bool {
        let (Some(last), Some(count)) = (steps.last(), row.progress.steps) else {
            return false;
        };
        let was_away = !context.is_live();
        let could_have_missed = was_away || last.at >= self.seen.end();
        if steps.is_followed() || !could_have_missed {
            return false;
        }
        let is_at_work = last.is_open() || (was_away && last.state == StepState::Done);
        let counts_working_tool = last.kind == StepKind::Tool && is_at_work && count <= steps.end();
        counts_working_tool || count <= last.at
    }

    /// Notes what a later read could no longer tell.
    pub fn note_steps(&mut self, steps: &TurnSteps, now: Steady) {
        self.seen.note_opener(steps.opener());
        let has_seen_steps = self.seen.end() > 0;
        if self.is_row_running() && has_seen_steps && !steps.is_followed() {
            let last_execution = steps.executions().last();
            self.seen
                .note_running_after(last_execution.map(|execution| execution.number));
        }
        self.seen.note_steps_until(steps.end());
        if steps.waits() {
            self.seen.note_dialog_waiting(steps.end());
        }
        self.note_halt(steps, now);
        self.open_call = steps.open_call().cloned().unwrap_or_default();
    }

    fn note_halt(&mut self, steps: &TurnSteps, now: Steady) {
        let last = steps.refused().or(steps.last());
        // A tool that failed may be a deny in words that we do not know, even if no dialog shows.
        let has_failed =
            last.is_some_and(|step| step.kind == StepKind::Tool && step.state == StepState::Failed);
        if !steps.is_halted() && !has_failed {
            self.halt = None;
            return;
        }
        let step = last.map_or(steps.end(), |step| step.at);
        if self.halt.is_none_or(|halt| halt.step != step) {
            self.halt = Some(Halt { step, since: now });
        }
    }
}
