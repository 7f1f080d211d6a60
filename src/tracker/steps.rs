//! One turn as the store tells it: its steps, its executions, and the end that they show.

use std::ops::Range;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::observation::{Call, Execution, LoggedDeny, Process, Step, StepKind, StepState};
use super::timer::{APPROVAL, SELF_CANCEL};
use crate::model::moment::between;
use crate::model::{End, Reason};

/// Why the steps after a turn are another turn's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boundary {
    /// The turn has ended, and a prompt or a system message follows.
    End,
    /// The turn never ended, and a later process wrote the next prompt.
    Crash,
}

/// What we saw of a turn while it went on, and the store does not record.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct SeenSoFar {
    /// The steps below this were stored by the time that a dialog last waited.
    pub waited_until: i64,
    /// The highest count at which the row was IDLE, whether or not we believed it.
    pub rested_at: Option<i64>,
}

/// The default is a turn of which nothing could be read.
#[derive(Clone, Copy, Default)]
pub struct TurnSteps<'a> {
    is_read: bool,
    logged_deny: Option<&'a LoggedDeny>,
    steps: &'a [Step],
    end: i64,
    boundary: Option<Boundary>,
    last: Option<&'a Step>,
    tail: &'a [Step],
    refused: Option<&'a Step>,
    self_cancelled: Option<&'a Step>,
    executions: &'a [Execution],
    early_esc: Option<&'a Execution>,
}

impl<'a> TurnSteps<'a> {
    /// A turn with no readable store, with the transcript's last deny in its place.
    pub fn from_transcript(deny: Option<&'a LoggedDeny>) -> Self {
        Self {
            logged_deny: deny,
            ..Self::default()
        }
    }

    /// Takes `steps` as one turn. They are those of `span` that still matter. `executions` may
    /// include those of other turns.
    pub fn new(
        steps: &'a [Step],
        executions: &'a [Execution],
        span: Range<i64>,
        seen: &SeenSoFar,
    ) -> Self {
        let mut turn = Self {
            is_read: true,
            steps,
            end: span.end,
            ..Self::default()
        };
        turn.find_tail(seen);
        turn.refused = turn.tail_tools().find(|tool| is_refused(tool, seen));
        turn.self_cancelled = turn
            .tail_tools()
            .find(|tool| was_cancelled_at_once(tool) && tool.at >= seen.waited_until);
        turn.find_executions(executions, span);
        turn
    }

    fn find_tail(&mut self, seen: &SeenSoFar) {
        let mut tail_start = 0;
        for (index, step) in self.steps.iter().enumerate() {
            let tail_so_far = &self.steps[tail_start..index];
            if step.kind == StepKind::Aside || came_during_dialog(step, tail_so_far, seen) {
                continue;
            }
            self.last = Some(step);
            if matches!(step.kind, StepKind::Reply | StepKind::Prompt) {
                tail_start = index + 1;
            }
        }
        self.tail = &self.steps[tail_start..];
    }

    fn find_executions(&mut self, all: &'a [Execution], span: Range<i64>) {
        let ending_before = |step| all.partition_point(|execution| execution.last_step < step);
        if self.last.is_none() {
            let mut earlier = all[..ending_before(span.end.max(1))].iter();
            self.early_esc = earlier.rfind(|it| it.reason == Reason::Interrupted);
        }

        let end = ending_before(span.end);
        let own = &all[ending_before(span.start).min(end)..end];
        // One behind that which reaches the last step is a later turn's, which has no step.
        let reaching = own.iter().position(|it| self.is_reached_by(it));
        self.executions = reaching.map_or(own, |index| &own[..=index]);
    }

    fn is_reached_by(&self, execution: &Execution) -> bool {
        self.last.is_none_or(|last| execution.last_step >= last.at)
    }

    fn tail_tools(&self) -> impl Iterator<Item = &'a Step> + use<'a> {
        self.tail.iter().filter(|step| step.kind == StepKind::Tool)
    }

    pub fn ending_at(self, boundary: Boundary) -> Self {
        Self {
            boundary: Some(boundary),
            ..self
        }
    }

    /// Nobody can have pressed Esc, so it does not matter whether we saw the dialog wait.
    pub fn with_no_user(self) -> Self {
        Self {
            self_cancelled: self.tail_tools().find(|tool| was_cancelled_at_once(tool)),
            ..self
        }
    }

    /// Whether the store was read. If not, there is at most a [`Self::logged_deny`].
    pub fn is_read(&self) -> bool {
        self.is_read
    }

    pub fn logged_deny(&self) -> Option<&'a LoggedDeny> {
        self.logged_deny
    }

    pub fn all(&self) -> &'a [Step] {
        self.steps
    }

    /// Without what the last turn has left before this one's opener.
    pub fn own(&self) -> impl Iterator<Item = &'a Step> + use<'a> {
        let first = self.opener().map_or(0, |opener| opener.at);
        self.steps.iter().filter(move |step| step.at >= first)
    }

    pub fn step(&self, at: i64) -> Option<&'a Step> {
        self.steps.iter().find(|step| step.at == at)
    }

    /// One past the last step.
    pub fn end(&self) -> i64 {
        self.end
    }

    /// `None` if no other turn follows.
    pub fn boundary(&self) -> Option<Boundary> {
        self.boundary
    }

    pub fn is_followed(&self) -> bool {
        self.boundary.is_some()
    }

    /// Its prompt or system message. agy keeps a message that starts no turn for the next prompt.
    pub fn opener(&self) -> Option<&'a Step> {
        let mut before_reply = self
            .steps
            .iter()
            .take_while(|it| it.kind != StepKind::Reply);
        let prompt = before_reply.find(|step| step.kind == StepKind::Prompt);
        prompt.or_else(|| self.steps.iter().find(|step| step.is_opener()))
    }

    /// Its opener, or else its first step that is no aside.
    pub fn first(&self) -> Option<&'a Step> {
        let first = || self.steps.iter().find(|step| step.kind != StepKind::Aside);
        self.opener().or_else(first)
    }

    /// The steps on which a later decision about the turn can rest, besides those that are open.
    pub fn landmarks(&self) -> impl Iterator<Item = &'a Step> + use<'a> {
        let in_state = |state| self.tail_tools().find(|tool| tool.state == state);
        let before_tail = &self.steps[..self.steps.len() - self.tail.len()];
        let landmarks = [
            self.opener(),
            before_tail
                .iter()
                .rfind(|step| step.kind == StepKind::Reply),
            before_tail.last(),
            self.last,
            self.refused,
            self.self_cancelled,
            in_state(StepState::Denied),
            in_state(StepState::Unreadable),
        ];
        landmarks.into_iter().flatten()
    }

    /// The last step that is no aside, and was not stored during a dialog.
    pub fn last(&self) -> Option<&'a Step> {
        self.last
    }

    /// When agy last changed [`Self::last`].
    pub fn time(&self) -> Option<Timestamp> {
        self.last?.time()
    }

    /// The steps that the model has not replied to.
    pub fn tail(&self) -> &'a [Step] {
        self.tail
    }

    /// Whether a dialog of the tail is open.
    pub fn waits(&self) -> bool {
        self.tail_tools()
            .any(|tool| tool.state == StepState::Waiting)
    }

    /// The first call of the tail that was denied.
    pub fn denied(&self) -> Option<&'a Call> {
        let tool = self
            .tail_tools()
            .find(|tool| tool.state == StepState::Denied)?;
        Some(&tool.call)
    }

    /// A step of the tail whose dialog closed and which then did not run, as after a deny in any words.
    pub fn refused(&self) -> Option<&'a Step> {
        self.refused
    }

    /// A step of the tail whose dialog agy itself cancelled, as it does when it has no user to ask.
    pub fn self_cancelled(&self) -> Option<&'a Step> {
        self.self_cancelled
    }

    /// The call that agy is working on, or asking about.
    pub fn open_call(&self) -> Option<&'a Call> {
        let tool = self.tail_tools().find(|tool| tool.is_open())?;
        Some(&tool.call)
    }

    /// The executions that further steps of the turn follow, as after a Stop hook has continued it.
    pub fn continued_executions(&self) -> &'a [Execution] {
        let count = self
            .executions
            .partition_point(|it| !self.is_reached_by(it));
        &self.executions[..count]
    }

    /// The execution that reaches the last step. agy can write it before the outcome of a dialog,
    /// which tells a deny from an Esc, so none counts while a dialog waits.
    pub fn final_execution(&self) -> Option<&'a Execution> {
        let execution = self.executions.last()?;
        (self.is_reached_by(execution) && !self.waits()).then_some(execution)
    }

    /// Esc can come before the prompt is stored. Then the turn has a cancelled execution and no step.
    pub fn early_esc(&self) -> Option<&'a Execution> {
        self.early_esc
    }

    /// Whether it has an opener or a reply. Tools alone are what the last turn left behind.
    pub fn has_begun(&self) -> bool {
        self.has_kind(&[StepKind::Prompt, StepKind::Message, StepKind::Reply])
    }

    /// Whether agy has worked on it. agy keeps a lone system message for the next turn.
    pub fn has_work(&self) -> bool {
        let has_executed = self.has_begun() && !self.executions.is_empty();
        has_executed || self.has_kind(&[StepKind::Prompt, StepKind::Reply])
    }

    pub fn has_kind(&self, kinds: &[StepKind]) -> bool {
        self.steps.iter().any(|step| kinds.contains(&step.kind))
    }

    /// Whether all of it was written before this process began.
    pub fn predates(&self, process: Option<&Process>) -> bool {
        self.last.is_some_and(|last| last.predates(process))
    }

    /// Whether a row with this count has yet to count the last step.
    pub fn is_ahead_of(&self, count: Option<i64>) -> bool {
        match (count, self.last) {
            (Some(count), Some(last)) => count <= last.at,
            _ => false,
        }
    }

    /// Whether agy has stopped here, or may have.
    pub fn is_halted(&self) -> bool {
        self.final_execution().is_some() || self.denied().is_some() || self.refused.is_some()
    }

    /// The end that the store shows. `stopped_together` says that the row stopped when the steps did.
    pub fn shown_end(&self, stopped_together: bool) -> Option<End> {
        Some(End {
            reason: self.shown_reason(stopped_together)?,
            time: self.time(),
        })
    }

    /// A deny outranks the execution's reason, so a failure that may be a deny makes that unknown.
    fn shown_reason(&self, stopped_together: bool) -> Option<Reason> {
        if self.denied().is_some() {
            return Some(Reason::Denied);
        }
        let reason = self.final_execution()?.reason;
        let has_failed = self
            .refused
            .is_some_and(|step| step.state == StepState::Failed);
        let could_follow_deny = matches!(reason, Reason::Completed | Reason::Interrupted);
        if could_follow_deny && has_failed && stopped_together {
            return Some(Reason::Unknown);
        }
        if could_follow_deny && self.self_cancelled.is_some() {
            return Some(Reason::Unknown);
        }
        let is_unreadable = |step: &Step| step.state == StepState::Unreadable;
        if self.tail.iter().any(is_unreadable) {
            return Some(Reason::Unknown);
        }
        Some(reason)
    }
}

/// Whether this is a prompt or a system message that was stored while a dialog of `tail` waited.
pub fn came_during_dialog(opener: &Step, tail: &[Step], seen: &SeenSoFar) -> bool {
    if !opener.is_opener() || tail.is_empty() {
        return false;
    }
    let was_open = |step: &Step| match (opener.created, step.asks.last()) {
        _ if step.state == StepState::Waiting => true,
        (Some(created), Some(ask)) => {
            Some(created) < ask.closed && step.created.is_none_or(|made| made <= created)
        }
        _ => false,
    };
    opener.at < seen.waited_until || tail.iter().any(was_open)
}

/// Whether agy's own times show that a step ran after its dialog, as only an approved one does.
pub fn ran_after_dialog(step: &Step) -> bool {
    between(step.dialog_closed(), step.changed).is_some_and(|ran| ran >= APPROVAL)
}

fn was_cancelled_at_once(tool: &Step) -> bool {
    let Some(ask) = tool.asks.last() else {
        return false;
    };
    let was_brief = between(ask.opened, ask.closed).is_some_and(|waited| waited < SELF_CANCEL);
    tool.state == StepState::Canceled
        && was_brief
        && ask.answer.is_none()
        && !ran_after_dialog(tool)
}

fn is_refused(tool: &Step, seen: &SeenSoFar) -> bool {
    match tool.state {
        StepState::Waiting | StepState::Denied | StepState::Active | StepState::Done => false,
        _ => {
            let has_asked = !tool.asks.is_empty() || tool.at < seen.waited_until;
            has_asked && !ran_after_dialog(tool)
        }
    }
}
