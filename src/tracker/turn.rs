//! One turn in progress: what its row has done, and the events at its two ends.

use std::time::Duration;

use super::{Border, Hold, Look, Mode, Owner, TurnSteps, Witness};
use crate::model::moment::{Moment, Steady, between};
use crate::model::{Kind, Reason};
use crate::observation::Status::{self, Idle, Running};
use crate::observation::{Progress, Row, RowOrigin, RowRead, StepKind, StepState};

#[derive(Default)]
pub enum Activity {
    /// We have seen no row yet.
    #[default]
    Unseen,
    /// With where the last turn left the row.
    Idle(Progress),
    /// The row says running, and no turn is (rule 6).
    Stale(Progress),
    Busy(Box<Turn>),
}

#[derive(Default)]
pub struct Turn {
    pub phase: Phase,
    /// `None` if it began unseen.
    pub since: Option<Moment>,
    /// When we learnt of it.
    pub announced: Steady,
    /// The row's count when it began.
    pub steps_at_start: Option<i64>,
    /// The highest count and time that its running row has shown.
    pub high: Progress,
    pub witness: Witness,
    /// The step on which the store shows it halted or failed, and when we first saw that.
    pub halt: Option<(i64, Steady)>,
    /// The row has run again while this one waits for its reason. That turn is not yet announced.
    pub next: Option<Box<Turn>>,
}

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

#[derive(Clone, Copy)]
pub struct RowStop {
    pub at: Moment,
    pub status: Status,
    pub progress: Progress,
    pub background: bool,
    /// It is older than a row that we have seen, or came in a refill.
    pub is_old_copy: bool,
}

impl Turn {
    /// The turn that follows `rest`. The store may have its steps already, and the row may be late or early.
    pub fn begin(row: &Row, rest: Progress, steps: &TurnSteps, look: &Look) -> Box<Self> {
        let (mut turn, first) = (Box::<Self>::default(), steps.first());
        let (count, created) = (row.progress.steps, steps.opener.and_then(|it| it.created));
        (turn.announced, turn.high) = (look.now.steady, row.progress);
        if row.status == Running {
            turn.since = look.began(created);
            turn.steps_at_start = count.and(first.min(count.max(rest.steps))).or(count);
            if count.is_some() && count < first {
                // The row is still the last turn's, whose IDLE is yet to come.
                (turn.high.steps, turn.high.modified) = (first, created.max(turn.high.modified));
            }
        } else {
            (turn.steps_at_start, turn.high.steps) = (first.or(rest.steps), first.or(rest.steps));
            turn.note_stop(row, steps, look);
        }
        turn
    }

    pub fn stop(&self) -> Option<RowStop> {
        match self.phase {
            Phase::StopDoubted(stop) | Phase::Stopped(stop) => Some(stop),
            Phase::Running | Phase::RowGone(_) => None,
        }
    }

    /// Whether there is evidence that the row's stop, if any, is not this turn's end (rules 5 and 7).
    pub fn outlives_stop(&self, steps: &TurnSteps, owner: &Owner) -> bool {
        match self.phase {
            Phase::Running | Phase::RowGone(_) => true,
            Phase::StopDoubted(stop) if stop.status == Status::Other => true,
            Phase::StopDoubted(_) if owner.hold == Hold::None => false,
            Phase::StopDoubted(stop) => steps.last.is_some() || stop.is_old_copy,
            Phase::Stopped(_) => false,
        }
    }

    /// Where the row says that the next turn begins.
    pub fn next_turn_at(&self) -> Option<i64> {
        let (count, next) = (self.stop()?.progress.steps, self.next.as_ref()?);
        // A turn first seen at its very end has added no step. The next one starts at its count.
        count.filter(|&at| count > self.steps_at_start || (at > 0 && count == next.steps_at_start))
    }

    /// Applies the row to the newest turn that it has shown.
    pub fn note_row(&mut self, steps: &TurnSteps, owner: &Owner, look: &Look) {
        if let Some(next) = &mut self.next {
            return next.note_row(&TurnSteps::default(), owner, look);
        }
        match (&look.seen.row, self.phase) {
            (RowRead::Missing, Phase::Running) => self.phase = Phase::RowGone(look.now.steady),
            (RowRead::Found(row), _) if row.status != Running => self.note_stop(row, steps, look),
            (RowRead::Found(row), _) if self.outlives_stop(steps, owner) => {
                (self.phase, self.high) = (Phase::Running, self.high.highest(row.progress));
            }
            (RowRead::Found(row), _) if !owner.is_released() => {
                let next = Self::begin(row, self.high, &TurnSteps::default(), look);
                self.next.insert(next).since = Some(look.now);
            }
            _ => {}
        }
    }

    fn note_stop(&mut self, row: &Row, steps: &TurnSteps, look: &Look) {
        let (status, progress, was_down) = (row.status, row.progress, look.mode != Mode::Live);
        // We may have missed the running row's last writes, and then another agy's copy of one looks
        // like progress. The store tells: agy writes a running row when a tool waits or starts.
        if let (Some(last), Some(count), None) = (steps.last, progress.steps, steps.border) {
            let is_at_work = last.is_open() || (was_down && last.state == StepState::Done);
            let is_counted = last.kind == StepKind::Tool && is_at_work && count <= steps.end;
            let could_be_copy = is_counted || count <= last.at;
            if could_be_copy && (was_down || last.at >= self.witness.end) {
                self.high = self.high.highest(progress);
            }
        }
        match self.phase {
            Phase::Stopped(_) => return,
            Phase::StopDoubted(it) if (it.status, it.progress) == (status, progress) => return,
            // An older copy does not take back an IDLE that awaits its reason.
            Phase::StopDoubted(it) if it.status == Idle && !progress.passes(it.progress) => return,
            _ => {}
        }
        let in_refill = look.seen.row_origin == RowOrigin::Refill && progress.steps.is_some();
        let stop = RowStop {
            at: look.now,
            status,
            progress,
            background: row.background == Some(true),
            is_old_copy: in_refill || self.high.passes(progress),
        };
        self.phase = Phase::StopDoubted(stop);
        if status == Idle {
            self.witness.rested_at = self.witness.rested_at.max(progress.steps);
            if progress.passes(self.high) {
                self.phase = Phase::Stopped(stop);
            }
        }
    }

    /// Notes what a later read could no longer tell.
    pub fn note_steps(&mut self, steps: &TurnSteps, now: Steady) {
        self.witness.opener = self.witness.opener.or(steps.opener);
        if matches!(self.phase, Phase::Running) && self.witness.end > 0 && !steps.is_followed() {
            self.witness.continued_run = steps.runs.last().map(|run| run.number);
        }
        self.witness.end = steps.end.max(self.witness.end);
        if steps.waits {
            self.witness.waited_until = steps.end;
        }
        // A tool that failed may be a deny in words that we do not know, even if no dialog shows.
        let last = steps.refused.or(steps.last);
        let tool = last.filter(|step| step.kind == StepKind::Tool);
        let failed = tool.is_some_and(|tool| tool.state == StepState::Failed);
        let at = last.map_or(steps.end, |step| step.at);
        let known = self.halt.filter(|&(step, _)| step == at);
        self.halt = (steps.is_halted() || failed).then_some(known.unwrap_or((at, now)));
    }

    pub fn tell_start(self: Box<Self>, look: &mut Look) -> Activity {
        let event = look.tell(Kind::TurnStart, None);
        (event.step_count, event.began) = (self.steps_at_start, self.since.map(|it| it.wall));
        Activity::Busy(self)
    }

    /// Returns where this turn left the row, or would have if we had seen it.
    pub fn tell_end(&self, steps: &TurnSteps, reason: Reason, look: &mut Look) -> Progress {
        let stop = self.stop().filter(|stop| is_own(stop, steps));
        let mut left = stop.map_or(self.high, |stop| self.high.highest(stop.progress));
        if stop.is_none() && steps.is_followed() {
            left.steps = left.steps.and(Some(steps.end));
        }
        let duration = self.duration(steps, reason, look);
        let denied = steps.denied.or(steps.logged_deny.map(|deny| &deny.call));
        let last_execution = steps.run.or(steps.early_esc);
        let run = last_execution.filter(|run| run.reason == reason);
        let last_tool = steps.steps.iter().rfind(|step| step.call.tool.is_some());
        let plan = last_tool.filter(|step| step.needs_review && reason == Reason::Completed);

        let event = look.tell(Kind::TurnEnd, Some(reason));
        (event.step_count, event.duration) = (left.steps, duration);
        event.background = Some(stop.is_some_and(|it| it.background) && reason != Reason::Exited);
        event.needs_review = Some(plan.is_some());
        (event.tool, event.detail) = match (reason, denied, run) {
            (Reason::Denied, Some(call), _) => (call.tool.clone(), call.detail.clone()),
            (Reason::Error, _, Some(run)) => (None, run.error.clone()),
            _ => (None, plan.and_then(|plan| plan.call.detail.clone())),
        };
        let first = self.witness.opener.map(|it| it.step).or(steps.first());
        event.record.code = run.map(|run| run.code);
        event.record.steps = first.unwrap_or(steps.end)..steps.end;
        event.record.continuations = steps.runs.len() - usize::from(steps.run.is_some());
        left
    }

    /// By our own clock if we saw both its ends, and otherwise by agy's times.
    fn duration(&self, steps: &TurnSteps, reason: Reason, look: &Look) -> Option<Duration> {
        let is_sure = matches!(self.phase, Phase::Stopped(_));
        let stop = self.stop().filter(|stop| is_sure && is_own(stop, steps));
        let is_seen = look.mode == Mode::Live && (stop.is_some() || !steps.is_followed());
        let seen_stop = stop.filter(|_| is_seen).map(|stop| stop.at);
        let seen_end = seen_stop.unwrap_or(look.last_alive(steps.time));
        let by_clock = self.since.map(|since| seen_end.steady.since(since.steady));
        let start = self.witness.opener.and_then(|opener| opener.created);
        let end = match steps.last {
            _ if is_seen && by_clock.is_some() => return by_clock,
            _ if reason == Reason::Exited => Some(seen_end.wall),
            Some(last) if last.kind == StepKind::Reply => last.time(),
            Some(last) if last.kind == StepKind::Tool && last.changed.is_some() => last.changed,
            _ => stop.and_then(|it| it.progress.modified).or(steps.time),
        };
        between(start.or(self.since.map(|it| it.wall)), end).or(by_clock)
    }
}

/// The store may show that the row's stop is a later turn's.
fn is_own(stop: &RowStop, steps: &TurnSteps) -> bool {
    matches!(steps.border, None | Some(Border::Row)) || stop.progress.steps == Some(steps.end)
}
