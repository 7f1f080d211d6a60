//! The one place that cuts a store's steps into turns.

use std::ops::Range;

use jiff::Timestamp;

use super::timer::{APPROVAL, LAG};
use crate::model::moment::{Moment, between};
use crate::model::{End, Reason};
use crate::observation::{Call, Execution, LoggedDeny, Opener, Process, Step, StepKind, StepState};

/// One turn as the store tells it.
#[derive(Clone, Copy, Default)]
pub struct TurnSteps<'a> {
    /// Without this all else is empty, and only a deny in the transcript may stand in.
    pub is_read: bool,
    pub logged_deny: Option<&'a LoggedDeny>,
    pub steps: &'a [Step],
    /// One past the last step.
    pub end: i64,
    /// Why what follows is another turn's, if anything is.
    pub border: Option<Border>,
    pub opener: Option<Opener>,
    /// It has an opener or a reply. Tools alone are what the last turn left behind.
    pub has_begun: bool,
    /// The last step that counts, and when agy last changed it.
    pub last: Option<&'a Step>,
    pub time: Option<Timestamp>,
    /// The steps that the model has not replied to. The next three are about these.
    pub tail: &'a [Step],
    pub waits: bool,
    pub denied: Option<&'a Call>,
    /// A step whose dialog closed and which then came to nothing, as after a deny in any words.
    pub refused: Option<&'a Step>,
    /// The runs that end on these steps. There are several if a Stop hook continued the turn.
    pub runs: &'a [Execution],
    /// The one that reaches the last step. It can be written before the last word on a dialog,
    /// and that word tells a deny from an Esc, so none counts while a dialog waits.
    pub run: Option<&'a Execution>,
    /// The last run that it uses up.
    pub last_execution: Option<i64>,
    /// Esc can come before the prompt is stored. Then the turn has a cancelled run and no step.
    pub early_esc: Option<&'a Execution>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Border {
    /// The row stopped at this count, and has run again since.
    Row,
    /// A prompt, a system message or an early Esc follows an end.
    End,
    /// A later process wrote this prompt, and the steps before it never ended.
    Crash,
}

/// What we saw of a turn while it went on, and the store does not record.
#[derive(Clone, Copy, Default)]
pub struct Witness {
    pub opener: Option<Opener>,
    /// One past the last step that we have seen in it.
    pub end: i64,
    /// The steps below this were stored by the time that a dialog last waited.
    pub waited_until: i64,
    /// The count at which the row last stopped, believed or not.
    pub rested_at: Option<i64>,
    /// A run that the row went on running after.
    pub continued_run: Option<i64>,
}

/// All that bears on a border besides the steps themselves.
#[derive(Clone, Copy, Default)]
pub struct Cut<'a> {
    pub witness: Witness,
    pub began: Option<Moment>,
    /// Where the row says that the next turn begins.
    pub next_turn_at: Option<i64>,
    pub holder: Option<&'a Process>,
    /// The turn's process has let go, so a prompt that we have not seen is another's.
    pub released: bool,
}

impl Cut<'_> {
    /// The first turn in a span of steps. Earlier steps that are still open may lead them.
    pub fn turn<'a>(
        &self,
        steps: &'a [Step],
        runs: &'a [Execution],
        span: Range<i64>,
    ) -> TurnSteps<'a> {
        for (count, step) in steps.iter().enumerate() {
            let is_next = self.next_turn_at.is_some_and(|at| step.at >= at);
            if is_next || step.opener().is_some() {
                let mut before = self.gather(&steps[..count], runs, span.start..step.at);
                let by_row = is_next.then_some(Border::Row);
                before.border = by_row.or(self.border(&before, step));
                if before.is_followed() {
                    return before;
                }
            }
        }
        self.gather(steps, runs, span)
    }

    /// Whether a prompt or a system message begins another turn than the steps before it.
    fn border(&self, before: &TurnSteps, opener: &Step) -> Option<Border> {
        let (seen, is_prompt) = (self.witness, opener.kind == StepKind::Prompt);
        let is_holders = is_prompt && !opener.predates(self.holder);
        let Some(last) = before.last.filter(|_| before.has_begun) else {
            // Not even a first prompt is this turn's, if its process began after the turn.
            let started = self.holder.and_then(|holder| holder.started);
            let is_later = self.began.is_some_and(|began| started > Some(began.wall));
            return (self.released && is_later && is_holders && opener.created.is_some())
                .then_some(Border::Crash);
        };
        if before.is_halted() && !self.interjects(before.tail, opener) {
            // A system message either wakes agy, or comes from a Stop hook that keeps the turn going.
            let rested = seen.rested_at > Some(last.at) && seen.rested_at <= Some(before.end);
            let continued = before.run.map(|run| run.number) <= seen.continued_run;
            let paused = between(before.time, opener.created) > Some(LAG)
                && !(continued && before.run.is_some());
            let wakes = before.denied.is_some() || rested || paused;
            return (is_prompt || wakes).then_some(Border::End);
        }
        let is_unseen = is_prompt && self.released && opener.at >= seen.end && !before.is_halted();
        (is_unseen || (is_holders && last.predates(self.holder))).then_some(Border::Crash)
    }

    /// Whether a prompt or a system message was stored while a dialog of the tail waited.
    fn interjects(&self, tail: &[Step], opener: &Step) -> bool {
        tail.iter().any(|step| {
            let outlasts = opener.created.is_some() && opener.created < step.dialog_closed();
            outlasts || step.state == StepState::Waiting || opener.at < self.witness.waited_until
        })
    }

    fn gather<'a>(
        &self,
        steps: &'a [Step],
        runs: &'a [Execution],
        span: Range<i64>,
    ) -> TurnSteps<'a> {
        let (mut turn, mut tail) = (TurnSteps::default(), 0);
        for (at, step) in steps.iter().enumerate() {
            turn.opener = turn.opener.or(step.opener());
            turn.has_begun |= step.opener().is_some() || step.kind == StepKind::Reply;
            let interjects = step.opener().is_some() && self.interjects(&steps[tail..at], step);
            if step.kind != StepKind::Aside && !interjects {
                (turn.last, turn.time) = (Some(step), step.time());
                if matches!(step.kind, StepKind::Reply | StepKind::Prompt) {
                    tail = at + 1;
                }
            }
        }
        (turn.steps, turn.tail, turn.end) = (steps, &steps[tail..], span.end);
        for tool in turn.tail.iter().filter(|step| step.kind == StepKind::Tool) {
            let asked = !tool.asks.is_empty() || tool.at < self.witness.waited_until;
            match tool.state {
                StepState::Waiting => turn.waits = true,
                StepState::Denied => turn.denied = turn.denied.or(Some(&tool.call)),
                StepState::Active | StepState::Done => {}
                _ if asked && !ran_on(tool) => turn.refused = turn.refused.or(Some(tool)),
                _ => {}
            }
        }

        let is_esc = |run: &&Execution| run.reason == Reason::Interrupted;
        let reaches = |run: &Execution| turn.last.is_none_or(|last| run.last_step >= last.at);
        let newest = runs.iter().rfind(|run| run.last_step <= span.end);
        turn.early_esc = newest.filter(|run| is_esc(run) && turn.last.is_none());
        let runs = &runs[..runs.partition_point(|run| run.last_step < span.end)];
        turn.runs = &runs[runs.partition_point(|run| run.last_step < span.start)..];
        // A cancelled run behind the one that reaches the last step is the next turn's early Esc.
        if let Some(own) = turn.runs.iter().position(reaches)
            && turn.runs[own + 1..].last().filter(is_esc).is_some()
        {
            (turn.runs, turn.border) = (&turn.runs[..=own], Some(Border::End));
        }
        turn.run = turn.runs.last().filter(|run| reaches(run) && !turn.waits);
        turn
    }
}

/// Whether agy's own times show that a step ran after its dialog, as only an approved one does.
pub fn ran_on(step: &Step) -> bool {
    between(step.dialog_closed(), step.changed) >= Some(APPROVAL)
}

impl TurnSteps<'_> {
    /// Its opener, or else its first step that counts.
    pub fn first(&self) -> Option<i64> {
        let first = self.steps.iter().find(|step| step.kind != StepKind::Aside);
        self.opener.map(|it| it.step).or(first.map(|it| it.at))
    }

    /// Whether it has a prompt, a reply or a run. agy keeps a lone system message for the next turn.
    pub fn has_work(&self) -> bool {
        let is_work = |step: &Step| matches!(step.kind, StepKind::Prompt | StepKind::Reply);
        self.steps.iter().any(is_work) || (self.has_begun && !self.runs.is_empty())
    }

    pub fn predate(&self, process: Option<&Process>) -> bool {
        self.last.is_some_and(|last| last.predates(process))
    }

    /// Whether a row with this count has yet to count the last step.
    pub fn is_ahead_of(&self, count: Option<i64>) -> bool {
        count.is_some() && count <= self.last.map(|last| last.at)
    }

    /// The end that it shows. A deny outranks the run's reason, so a failure that may be a deny
    /// makes that unknown. `is_sudden` says that the row stopped when the steps did.
    pub fn shown_end(&self, is_sudden: bool) -> Option<End> {
        let has_failed = is_sudden && self.refused.is_some_and(|it| it.state == StepState::Failed);
        let is_unreadable = self.tail.iter().any(|it| it.state == StepState::Unreadable);
        let reason = match self.run.map(|run| run.reason) {
            _ if self.denied.is_some() => Reason::Denied,
            Some(Reason::Completed | Reason::Interrupted) if has_failed => Reason::Unknown,
            Some(_) if is_unreadable => Reason::Unknown,
            reason => reason?,
        };
        let time = self.time;
        Some(End { reason, time })
    }

    /// Whether agy has stopped here, or may have.
    pub fn is_halted(&self) -> bool {
        self.run.is_some() || self.denied.is_some() || self.refused.is_some()
    }

    /// Whether the store shows for certain that the turn is over.
    pub fn is_over(&self) -> bool {
        self.run.is_some() || self.denied.is_some() || self.is_followed()
    }

    pub fn is_followed(&self) -> bool {
        self.border.is_some()
    }
}
