//! One turn in progress, and what its row has done.

use std::time::Duration;

use super::dialogs::Dialogs;
use super::emitter::{Emitter, Mode};
use super::steps::{Border, TurnSteps, Witness};
use crate::event::Reason;
use crate::moment::{Moment, Steady, between};
use crate::observation::{Opener, Progress, Row, Status, StepKind, StepState};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Turn {
    pub phase: Phase,
    /// `None` if it began unseen.
    pub since: Option<Moment>,
    /// When we learnt of it.
    pub announced: Steady,
    /// The row's count when it began.
    pub steps_at_start: Option<i64>,
    pub opener: Option<Opener>,
    /// The highest count and time that its running row has shown.
    pub high: Progress,
    pub witness: Witness,
    /// The step on which the store shows it halted, and when we first saw that.
    pub halt: Option<(i64, Steady)>,
    pub dialogs: Dialogs,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Running,
    /// The row has left running, in a way that another agy could have written.
    StopDoubted(RowStop),
    /// The row is IDLE and has advanced, which only the turn's own agy can have written.
    Stopped(RowStop),
    RowGone(Steady),
}

#[derive(Clone, Debug, PartialEq)]
pub struct RowStop {
    pub at: Moment,
    pub row: Row,
    /// It is older than a row that we have seen, or came in a refill.
    pub is_old_copy: bool,
}

impl Turn {
    pub fn new(since: Option<Moment>, progress: Progress, now: Steady) -> Self {
        Self {
            since,
            announced: now,
            steps_at_start: progress.steps,
            high: progress,
            ..Self::default()
        }
    }

    /// The turn that follows `rest`. The store may have its steps already, and the row may be late or early.
    pub fn begin(row: &Row, rest: Progress, steps: &TurnSteps, out: &Emitter) -> Self {
        let (now, first) = (out.read.ended, steps.first());
        let created = steps.opener().and_then(|opener| opener.created);
        let mut turn = Self::new(out.began(created), row.progress, now.steady);
        if row.status != Status::Running {
            (turn.since, turn.steps_at_start) = (None, first.or(rest.steps));
            turn.high.steps = turn.steps_at_start;
            turn.allow_for_gap(row, steps, out.mode != Mode::Live);
            turn.note_stopped(row, false, now);
        } else if row.progress.steps.is_some() && first.is_some() {
            turn.steps_at_start = first.min(row.progress.steps.max(rest.steps));
            if row.progress.steps < first {
                // The row is still the last turn's, whose IDLE is yet to come.
                turn.high = turn.high.highest(Progress {
                    steps: first,
                    modified: created,
                });
            }
        }
        turn
    }

    pub fn stop(&self) -> Option<&RowStop> {
        match &self.phase {
            Phase::StopDoubted(stop) | Phase::Stopped(stop) => Some(stop),
            Phase::Running | Phase::RowGone(_) => None,
        }
    }

    pub fn stop_count(&self) -> Option<i64> {
        self.stop()?.row.progress.steps
    }

    /// Whether there is evidence that the row's stop, if any, is not this turn's end (rules 5 and 7).
    pub fn outlives_stop(&self, steps: &TurnSteps, has_owner: bool) -> bool {
        match &self.phase {
            Phase::Running | Phase::RowGone(_) => true,
            Phase::StopDoubted(stop) if stop.row.status == Status::Other => true,
            Phase::StopDoubted(stop) => has_owner && (steps.last.is_some() || stop.is_old_copy),
            Phase::Stopped(_) => false,
        }
    }

    /// The row's stop, unless the store shows that to be a later turn's.
    pub fn own_stop(&self, steps: &TurnSteps) -> Option<&RowStop> {
        self.stop().filter(|stop| {
            !steps.is_followed()
                || steps.border == Some(Border::Row)
                || stop.row.progress.steps == Some(steps.end)
        })
    }

    /// Where this turn left the row, or would have if we had seen it.
    pub fn last_progress(&self, steps: &TurnSteps) -> Progress {
        match self.own_stop(steps) {
            Some(stop) => self.high.highest(stop.row.progress),
            None if steps.is_followed() => Progress {
                steps: self.high.steps.and(Some(steps.end)),
                ..self.high
            },
            None => self.high,
        }
    }

    /// By our own clock if we saw both its ends, and otherwise by agy's times.
    pub fn duration(&self, steps: &TurnSteps, reason: Reason, out: &Emitter) -> Option<Duration> {
        let stop = self
            .own_stop(steps)
            .filter(|_| matches!(self.phase, Phase::Stopped(_)));
        let seen_end = match (out.mode, stop) {
            (Mode::Live, Some(stop)) => stop.at,
            _ => out.last_alive(steps.time()),
        };
        let by_clock = self.since.map(|since| seen_end.steady.since(since.steady));
        if by_clock.is_some() && out.mode == Mode::Live && (stop.is_some() || !steps.is_followed())
        {
            return by_clock;
        }
        let start = self
            .opener
            .and_then(|opener| opener.created)
            .or(self.since.map(|since| since.wall));
        let end = match steps.last {
            _ if reason == Reason::Exited => Some(seen_end.wall),
            Some(last)
                if last.opener().is_none()
                    && (last.changed.is_some() || last.kind == StepKind::Reply) =>
            {
                last.time()
            }
            _ => None,
        };
        between(
            start,
            end.or(stop.and_then(|stop| stop.row.progress.modified))
                .or(steps.time()),
        )
        .or(by_clock)
    }

    pub fn note_running(&mut self, row: &Row) {
        self.high = self.high.highest(row.progress);
        self.phase = Phase::Running;
    }

    /// We may have missed the running row's last writes, and then another agy's copy of one looks
    /// like progress. The store tells: agy writes a running row when a tool waits or starts.
    pub fn allow_for_gap(&mut self, row: &Row, steps: &TurnSteps, was_down: bool) {
        let (Some(last), Some(count)) = (steps.last, row.progress.steps) else {
            return;
        };
        let is_at_work = last.kind == StepKind::Tool
            && (last.is_open() || (was_down && last.state == StepState::Done));
        let could_be_copy = count <= steps.end && (count <= last.at || is_at_work);
        let is_gap = was_down || last.at >= self.witness.end;
        if is_gap && could_be_copy && !steps.is_followed() {
            self.high = self.high.highest(row.progress);
        }
    }

    pub fn note_stopped(&mut self, row: &Row, in_refill: bool, now: Moment) {
        let is_news = match &self.phase {
            Phase::Running | Phase::RowGone(_) => true,
            // An older copy does not take back an IDLE that awaits its reason.
            Phase::StopDoubted(stop)
                if stop.row.status == Status::Idle && !row.progress.passes(stop.row.progress) =>
            {
                false
            }
            Phase::StopDoubted(stop) => stop.row != *row,
            Phase::Stopped(_) => false,
        };
        if !is_news {
            return;
        }
        let stop = RowStop {
            at: now,
            row: row.clone(),
            is_old_copy: self.high.passes(row.progress)
                || (in_refill && row.progress.steps.is_some()),
        };
        if row.status == Status::Idle {
            self.witness.rested_at = self.witness.rested_at.max(row.progress.steps);
        }
        self.phase = if row.status == Status::Idle && row.progress.passes(self.high) {
            Phase::Stopped(stop)
        } else {
            Phase::StopDoubted(stop)
        };
    }

    pub fn note_missing(&mut self, now: Steady) {
        if matches!(self.phase, Phase::Running) {
            self.phase = Phase::RowGone(now);
        }
    }

    /// Notes what a later read could no longer tell.
    pub fn note_steps(&mut self, steps: &TurnSteps, now: Steady) {
        self.opener = self.opener.or(steps.opener());
        if self.phase == Phase::Running && self.witness.end > 0 && !steps.is_followed() {
            self.witness.continued_run = steps.runs.last().map(|run| run.number);
        }
        self.witness.end = steps.end.max(self.witness.end);
        if steps.waits() {
            self.witness.waited_until = steps.end;
        }
        let step = steps
            .refused
            .or(steps.last)
            .map_or(steps.end, |step| step.at);
        self.halt = match self.halt {
            _ if !(steps.is_halted() || steps.has_just_failed()) => None,
            Some((at, since)) if at == step => Some((at, since)),
            _ => Some((step, now)),
        };
    }
}
