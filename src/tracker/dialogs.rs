//! A turn's dialogs, from the statuses that its steps list: one at a time, each with its answer.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::emitter::{Emitter, Mode};
use super::steps::{TurnSteps, ran_on};
use super::timer::{Timer, Wait};
use crate::event::{Kind, Reason};
use crate::moment::{Moment, Steady, between};
use crate::observation::{Ask, Call, Step, StepState};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialogs {
    pub open: Option<OpenDialog>,
    /// How many of each step's asks have been announced or passed over.
    pub told: BTreeMap<i64, usize>,
    /// The closed asks of steps below this one have been, too.
    pub told_below: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct OpenDialog {
    pub step: i64,
    /// Its place among the step's asks.
    pub nth: usize,
    pub reason: Reason,
    pub call: Call,
    pub since: Option<Moment>,
    /// When we first saw it closed, while the answer is not yet certain.
    pub closed: Option<Steady>,
}

/// How the turn stands, as far as its dialogs need to know.
#[derive(Clone, Copy, PartialEq)]
pub enum Outlook {
    Runs,
    /// The row has stopped, and we do not believe it.
    Doubted,
    /// It is over, and waits for its reason.
    Ending,
    Ended(Reason),
}

enum Answer {
    Given(Reason),
    /// An approval, unless something shows otherwise before this timer ends.
    Likely(Timer),
    None,
}

impl Dialogs {
    /// Tells of each dialog that has opened or closed. Returns when an answer will be certain.
    /// `steps` is `None` if the store cannot be read.
    pub fn follow(
        &mut self,
        steps: Option<&TurnSteps>,
        outlook: Outlook,
        out: &mut Emitter,
    ) -> Option<Wait> {
        if let Some(steps) = steps {
            self.pass_old(steps, out);
        }
        loop {
            let Some(open) = &mut self.open else {
                let (step, nth) = self.next(steps?, outlook)?;
                self.announce(step, nth, out);
                continue;
            };
            let step = steps.and_then(|steps| steps.steps.iter().find(|step| step.at == open.step));
            if let Some(step) = step {
                open.call = step.call.clone();
            }
            let ask = step
                .and_then(|step| step.asks.get(open.nth).copied())
                .unwrap_or_default();
            let reason = match answer(open, step, steps, outlook) {
                Answer::None => return None,
                Answer::Given(reason) => reason,
                Answer::Likely(timer) => {
                    let wait = timer.from(*open.closed.get_or_insert(out.read.ended.steady));
                    if !out.read.covers(wait.until) {
                        return Some(wait);
                    }
                    Reason::Approved
                }
            };
            let closed = open
                .closed
                .unwrap_or(out.last_alive(steps.and_then(TurnSteps::time)).steady);
            let duration = between(ask.opened, ask.closed)
                .or(open.since.map(|since| closed.since(since.steady)));
            out.add(Kind::Answered, Some(reason), &open.call).duration = duration;
            self.open = None;
        }
    }

    /// The step that the cursor must not pass, as it has a dialog that is open or not yet told.
    pub fn unfinished(&self, steps: &TurnSteps) -> Option<i64> {
        let untold = steps
            .steps
            .iter()
            .find(|step| self.count(step) < step.asks.len());
        let open = self.open.as_ref().map(|open| open.step);
        untold.map(|step| step.at).into_iter().chain(open).min()
    }

    fn count(&self, step: &Step) -> usize {
        self.told.get(&step.at).copied().unwrap_or(0)
    }

    /// Passes over the dialogs that closed before we came, or too long ago.
    fn pass_old(&mut self, steps: &TurnSteps, out: &Emitter) {
        let first = steps.steps.first().map_or(0, |step| step.at);
        self.told.retain(|&step, _| step >= first);
        for step in steps.steps {
            let closed = step.asks.len()
                - usize::from(step.state == StepState::Waiting).min(step.asks.len());
            let is_old = |ask: &&Ask| {
                out.mode == Mode::FirstLook
                    || step.at < self.told_below
                    || out.is_too_old(ask.closed)
            };
            let old = step.asks[..closed].iter().take_while(is_old).count();
            if old > self.count(step) {
                self.told.insert(step.at, old);
            }
        }
    }

    /// The oldest ask that is not told. One that still waits is no news in a turn that is over.
    fn next<'a>(&self, steps: &TurnSteps<'a>, outlook: Outlook) -> Option<(&'a Step, usize)> {
        let untold = |step: &'a Step| {
            let (told, last) = (self.count(step), step.asks.len().checked_sub(1)?);
            let waits = step.state == StepState::Waiting && told >= last;
            match outlook {
                // A step that waits has a dialog, whatever its list says.
                Outlook::Runs | Outlook::Doubted if waits => Some((step, last)),
                _ if waits && outlook != Outlook::Ended(Reason::Exited) => None,
                _ => (told <= last).then_some((step, told)),
            }
        };
        let opened =
            |&(step, nth): &(&Step, usize)| step.asks[nth].opened.unwrap_or(Timestamp::MAX);
        steps.steps.iter().filter_map(untold).min_by_key(opened)
    }

    fn announce(&mut self, step: &Step, nth: usize, out: &mut Emitter) {
        let reason = if step.is_question {
            Reason::Question
        } else {
            Reason::Permission
        };
        let since = out.began(step.asks[nth].opened);
        out.add(Kind::Waiting, Some(reason), &step.call).began = since.map(|since| since.wall);
        self.told.insert(step.at, nth + 1);
        self.open = Some(OpenDialog {
            step: step.at,
            nth,
            reason,
            call: step.call.clone(),
            since,
            closed: None,
        });
    }
}

fn answer(
    open: &OpenDialog,
    step: Option<&Step>,
    steps: Option<&TurnSteps>,
    outlook: Outlook,
) -> Answer {
    use Reason::{Approved, Denied, Dismissed, Error, Exited, Interrupted, Limit, Unknown};
    let (Some(step), Some(steps)) = (step, steps) else {
        return match outlook {
            _ if steps.is_some() => Answer::Given(Dismissed),
            Outlook::Ended(Denied) => Answer::Given(Denied),
            Outlook::Ended(Interrupted | Exited) => Answer::Given(Dismissed),
            Outlook::Ended(_) => Answer::Given(Unknown),
            _ => Answer::None,
        };
    };
    let has_asked_again = open.nth + 1 < step.asks.len()
        || (step.state == StepState::Waiting && open.closed.is_some());
    let has_reply = !steps.tail.iter().any(|unanswered| unanswered.at == step.at);
    Answer::Given(match (step.state, outlook) {
        _ if has_asked_again => Approved,
        (StepState::Denied, _) | (StepState::Waiting, Outlook::Ended(Denied)) => Denied,
        (StepState::GivenUp, _) | (StepState::Waiting, Outlook::Ended(_)) => Dismissed,
        (StepState::Waiting, _) => return Answer::None,
        (StepState::Done, _) | (StepState::Active, Outlook::Ended(_)) => Approved,
        _ if ran_on(step) => Approved,
        (StepState::Active | StepState::Failed, _) if has_reply => Approved,
        (StepState::Active, _) => return Answer::Likely(Timer::Approval),
        (StepState::Canceled, _) => Dismissed,
        (StepState::Unreadable | StepState::Other, _) => Unknown,
        // A failure at once may be a deny in words that we do not know. What follows tells.
        (StepState::Failed, Outlook::Runs) => return Answer::Likely(Timer::Lag),
        (StepState::Failed, Outlook::Ended(Error | Limit | Interrupted)) => Approved,
        (StepState::Failed, Outlook::Ended(_)) => Unknown,
        (StepState::Failed, Outlook::Doubted | Outlook::Ending) => return Answer::None,
    })
}
