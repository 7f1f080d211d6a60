//! One turn as the store tells it: its steps, its executions, and the end that they show.

use std::ops::Range;

use jiff::Timestamp;

use super::seen::SeenSoFar;
use super::timer::{APPROVAL, SELF_CANCEL};
use crate::model::moment::between;
use crate::model::{End, Reason};
use crate::observation::{Call, Execution, LoggedDeny, Opener, Process, Step, StepKind, StepState};

/// Why the steps after a turn are another turn's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boundary {
    /// The row stopped at this count, and has run again since.
    Row,
    /// The turn has ended, and a prompt, a system message or an early Esc follows.
    End,
    /// The turn never ended, and a later process wrote the next prompt.
    Crash,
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

    /// Takes `steps` as one turn. They are those of `span`, after any earlier ones that are still
    /// open. `executions` may include those of other turns.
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
            .find(|tool| was_cancelled_at_once(tool) && tool.at >= seen.waited_until());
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
            self.early_esc = find_early_esc(all, span.end);
        }

        let end = ending_before(span.end);
        let own = &all[ending_before(span.start).min(end)..end];
        self.executions = own;
        // A cancelled execution behind the one that reaches the last step is the next turn's early Esc.
        if let Some(index) = own
            .iter()
            .position(|execution| self.is_reached_by(execution))
            && own[index + 1..].last().is_some_and(is_esc)
        {
            self.executions = &own[..=index];
            self.boundary = Some(Boundary::End);
        }
    }

    fn is_reached_by(&self, execution: &Execution) -> bool {
        self.last.is_none_or(|last| execution.last_step >= last.at)
    }

    fn tail_tools(&self) -> impl Iterator<Item = &'a Step> + use<'a> {
        self.tail.iter().filter(|step| step.kind == StepKind::Tool)
    }

    pub fn ending_at(self, boundary: Boundary) -> Self {
        // An execution that names the next turn's step is that turn's. But 0 also stands for no step.
        let is_own = |esc: &&Execution| esc.last_step < self.end || esc.last_step == 0;
        Self {
            boundary: Some(boundary),
            early_esc: self.early_esc.filter(is_own),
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

    pub fn without_early_esc(self) -> Self {
        Self {
            early_esc: None,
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

    pub fn opener(&self) -> Option<Opener> {
        self.steps.iter().find_map(Step::opener)
    }

    /// Its opener, or else its first step that is no aside.
    pub fn first(&self) -> Option<i64> {
        if let Some(opener) = self.opener() {
            return Some(opener.step);
        }
        let first = self.steps.iter().find(|step| step.kind != StepKind::Aside);
        first.map(|step| step.at)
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

    /// The executions that end on these steps. There are several if a Stop hook continued the turn.
    pub fn executions(&self) -> &'a [Execution] {
        self.executions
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

    fn has_kind(&self, kinds: &[StepKind]) -> bool {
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

    /// Whether the store shows for certain that the turn is over.
    pub fn is_over(&self) -> bool {
        self.final_execution().is_some() || self.denied().is_some() || self.is_followed()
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
    if opener.opener().is_none() || tail.is_empty() {
        return false;
    }
    let was_open = |step: &Step| match (opener.created, step.dialog_closed()) {
        _ if step.state == StepState::Waiting => true,
        (Some(created), Some(closed)) => created < closed,
        _ => false,
    };
    opener.at < seen.waited_until() || tail.iter().any(was_open)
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
            let has_asked = !tool.asks.is_empty() || tool.at < seen.waited_until();
            has_asked && !ran_after_dialog(tool)
        }
    }
}

/// The Esc of a turn whose prompt would have been this step. It names an earlier step, or that one.
fn find_early_esc(executions: &[Execution], prompt: i64) -> Option<&Execution> {
    let earlier = executions.iter().rfind(|it| it.last_step < prompt);
    let at_prompt = executions.iter().find(|it| it.last_step == prompt);
    earlier.into_iter().chain(at_prompt).find(|it| is_esc(it))
}

fn is_esc(execution: &Execution) -> bool {
    execution.reason == Reason::Interrupted
}
