//! The one place that cuts a store's steps into turns.

use std::ops::Range;

use super::timer::Timer;
use crate::event::Reason;
use crate::moment::between;
use crate::observation::{Opener, Process, Run, Step, StepKind, StepState};

/// One turn as the store tells it.
#[derive(Clone, Copy, Default)]
pub struct TurnSteps<'a> {
    pub steps: &'a [Step],
    /// The last step that counts.
    pub last: Option<&'a Step>,
    /// The steps that the model has not replied to.
    pub tail: &'a [Step],
    /// The runs that end on these steps. There are several if a Stop hook continued the turn.
    pub runs: &'a [Run],
    /// Runs after the one that reaches the last step: an Esc came before their prompt was stored.
    pub stepless_runs: &'a [Run],
    /// A step of the tail whose dialog closed and which then came to nothing, as after a deny.
    pub refused: Option<&'a Step>,
    /// One past the last step.
    pub end: i64,
    /// Why the steps from `end` on are another turn's, if any are.
    pub border: Option<Border>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Border {
    /// The row stopped at this count, and has run again since.
    Row,
    /// A prompt or a system message follows an end.
    End,
    /// A later process wrote this prompt, and the steps before it never ended.
    Crash,
}

/// What we saw of a turn while it went on, and the store does not record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Witness {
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
    /// Where the row says that the next turn begins.
    pub next_turn_at: Option<i64>,
    pub holder: Option<&'a Process>,
    /// The turn's process has let go, so a prompt that we have not seen is another's.
    pub released: bool,
    /// And `holder` began after the turn, so not even a first prompt of its own is this turn's.
    pub succeeded: bool,
}

/// The first turn in a span of steps. Earlier steps that are still open may lead them.
pub fn first_turn<'a>(
    steps: &'a [Step],
    runs: &'a [Run],
    span: Range<i64>,
    cut: Cut,
) -> TurnSteps<'a> {
    let gather = |steps, end| gather(steps, runs, span.start..end, cut.witness);
    for (count, step) in steps.iter().enumerate() {
        let border = if cut.next_turn_at.is_some_and(|at| step.at >= at) {
            Some(Border::Row)
        } else if step.opener().is_some() {
            border(&gather(&steps[..count], step.at), step, cut)
        } else {
            None
        };
        if border.is_some() {
            return TurnSteps {
                border,
                ..gather(&steps[..count], step.at)
            };
        }
    }
    gather(steps, span.end)
}

/// Whether a prompt or a system message begins another turn than the steps before it.
fn border(before: &TurnSteps, opener: &Step, cut: Cut) -> Option<Border> {
    let (witness, is_prompt) = (cut.witness, opener.kind == StepKind::Prompt);
    let is_holders = !opener.predates(cut.holder);
    let Some(last) = before.last.filter(|_| before.has_begun()) else {
        let is_successors = is_prompt && cut.succeeded && is_holders && opener.created.is_some();
        return is_successors.then_some(Border::Crash);
    };
    if before.is_halted() && !interrupts(before.tail, opener, witness) {
        // A system message either wakes agy, or comes from a Stop hook that keeps the turn going.
        let rested = witness
            .rested_at
            .is_some_and(|count| last.at < count && count <= before.end);
        let continued = before
            .run()
            .is_some_and(|run| Some(run.number) <= witness.continued_run);
        let paused = between(last.time(), opener.created) > Some(Timer::Lag.length());
        let denied = before.in_tail(StepState::Denied).is_some();
        return (is_prompt || denied || rested || (paused && !continued)).then_some(Border::End);
    }
    let is_unseen = cut.released && opener.at >= witness.end && !before.is_halted();
    (is_prompt && (is_unseen || (is_holders && last.predates(cut.holder)))).then_some(Border::Crash)
}

/// Whether a prompt or a system message was stored while a dialog of the tail waited.
fn interrupts(tail: &[Step], opener: &Step, witness: Witness) -> bool {
    let outlasts = |step: &Step| {
        let closed = step.asks.last().and_then(|ask| ask.closed);
        step.state == StepState::Waiting || (opener.created.is_some() && opener.created < closed)
    };
    !tail.is_empty() && (opener.at < witness.waited_until || tail.iter().any(outlasts))
}

fn gather<'a>(
    steps: &'a [Step],
    runs: &'a [Run],
    span: Range<i64>,
    witness: Witness,
) -> TurnSteps<'a> {
    let (mut last, mut tail) = (None, 0);
    for (at, step) in steps.iter().enumerate() {
        let is_interjection =
            step.opener().is_some() && interrupts(&steps[tail..at], step, witness);
        if step.kind == StepKind::Aside || is_interjection {
            continue;
        }
        last = Some(step);
        if matches!(step.kind, StepKind::Reply | StepKind::Prompt) {
            tail = at + 1;
        }
    }
    let is_refused = |step: &&Step| {
        let asked = !step.asks.is_empty() || step.at < witness.waited_until;
        asked
            && step.kind == StepKind::Tool
            && !step.is_open()
            && step.state != StepState::Done
            && !ran_on(step)
    };
    let within = |run: &Run| span.contains(&run.last_step);
    let runs = &runs[runs.iter().position(within).unwrap_or(runs.len())..];
    let runs = &runs[..runs.iter().take_while(|run| within(run)).count()];
    let reaches = |run: &Run| last.is_some_and(|last| run.last_step >= last.at);
    let is_esc = runs
        .last()
        .is_some_and(|run| run.reason == Reason::Interrupted);
    let own = runs.iter().position(reaches).filter(|_| is_esc);
    let (runs, stepless_runs) = runs.split_at(own.map_or(runs.len(), |own| own + 1));
    TurnSteps {
        steps,
        last,
        tail: &steps[tail..],
        runs,
        stepless_runs,
        refused: steps[tail..].iter().find(is_refused),
        end: span.end,
        border: None,
    }
}

/// Whether agy's own times show that a step ran after its dialog, as only an approved one does.
pub fn ran_on(step: &Step) -> bool {
    let closed = step.asks.last().and_then(|ask| ask.closed);
    between(closed, step.changed) >= Some(Timer::Approval.length())
}

impl<'a> TurnSteps<'a> {
    /// Its opener, or else its first step that counts.
    pub fn first(&self) -> Option<i64> {
        let counts = |step: &&Step| step.kind != StepKind::Aside;
        self.opener().map(|opener| opener.step).or(self
            .steps
            .iter()
            .find(counts)
            .map(|step| step.at))
    }

    /// agy keeps a system message that comes at rest for the next turn.
    pub fn is_lone_message(&self) -> bool {
        !self.has(StepKind::Prompt) && !self.has(StepKind::Reply) && self.runs.is_empty()
    }

    /// The step that wrote a plan for review, if it is the last that called a tool.
    pub fn plan(&self) -> Option<&'a Step> {
        self.steps
            .iter()
            .rfind(|step| step.call.tool.is_some())
            .filter(|step| step.needs_review)
    }

    fn has(&self, kind: StepKind) -> bool {
        self.steps.iter().any(|step| step.kind == kind)
    }

    /// Tools alone are what the last turn left behind.
    pub fn has_begun(&self) -> bool {
        self.opener().is_some() || self.has(StepKind::Reply)
    }

    pub fn opener(&self) -> Option<Opener> {
        self.steps.iter().find_map(Step::opener)
    }

    pub fn in_tail(&self, state: StepState) -> Option<&'a Step> {
        self.tail
            .iter()
            .find(|step| step.state == state && step.kind == StepKind::Tool)
    }

    pub fn waits(&self) -> bool {
        self.in_tail(StepState::Waiting).is_some()
    }

    /// The run that reaches the last step. One can be written before the last word on a dialog,
    /// and that word tells a deny from an Esc, so none counts while a dialog waits.
    pub fn run(&self) -> Option<&'a Run> {
        let reaches = |run: &&Run| self.last.is_none_or(|last| run.last_step >= last.at);
        self.runs.last().filter(reaches).filter(|_| !self.waits())
    }

    /// Whether the store shows that agy has stopped here, and why.
    pub fn has_ended(&self) -> bool {
        self.run().is_some() || self.in_tail(StepState::Denied).is_some()
    }

    /// Whether agy has stopped here, or may have.
    pub fn is_halted(&self) -> bool {
        self.has_ended() || self.refused.is_some()
    }

    /// Its last step is a tool that failed, which may be a deny in words that we do not know.
    pub fn has_just_failed(&self) -> bool {
        self.last
            .is_some_and(|last| last.kind == StepKind::Tool && last.state == StepState::Failed)
    }

    pub fn is_followed(&self) -> bool {
        self.border.is_some()
    }

    /// When agy last did something in it.
    pub fn time(&self) -> Option<jiff::Timestamp> {
        self.last?.time()
    }
}
