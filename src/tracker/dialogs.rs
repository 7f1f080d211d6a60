//! A turn's dialogs, from the statuses that its steps list: one at a time, each with its answer.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Decision::{self, End};
use super::timer::{APPROVAL, LAG};
use super::{Look, Mode, TurnSteps, steps::ran_on};
use crate::model::Reason::{self, *};
use crate::model::moment::{Moment, Steady, between};
use crate::model::{Event, Kind};
use crate::observation::{Call, Step, StepState};

#[derive(Default)]
pub struct Dialogs {
    pub open: Option<Dialog>,
    /// When we first saw it closed, while the answer is not yet certain.
    closed: Option<Steady>,
    /// How many of each step's asks have been announced or passed over, in any turn.
    pub told: BTreeMap<i64, usize>,
}

#[derive(Clone)]
pub struct Dialog {
    pub step: i64,
    pub is_question: bool,
    pub call: Call,
    pub since: Option<Moment>,
}

impl Dialogs {
    /// Tells of each dialog that has opened or closed. Returns when an answer will be certain.
    pub fn follow(&mut self, steps: &TurnSteps, turn: Decision, look: &mut Look) -> Option<Steady> {
        loop {
            let Some(open) = &mut self.open else {
                self.announce_next(steps, turn, look)?;
                continue;
            };
            let step = steps.steps.iter().find(|step| step.at == open.step);
            open.call = step.map_or(&open.call, |step| &step.call).clone();
            let nth = self.told.get(&open.step).unwrap_or(&0).saturating_sub(1);
            let ask = |nth| step.and_then(|step| step.asks.get(nth).copied());
            let has_closed = self.closed.is_some();
            let answer = match (step, turn) {
                _ if ask(nth + 1).is_some() => Some(Approved),
                (Some(step), _) if step.state == StepState::Waiting && has_closed => Some(Approved),
                (Some(step), _) => answer(step, steps, turn),
                (None, _) if steps.is_read => Some(Dismissed),
                (None, End(Interrupted | Exited)) => Some(Dismissed),
                (None, End(Denied)) => Some(Denied),
                (None, End(_)) => Some(Unknown),
                (None, _) => return None,
            };
            if answer.is_none() {
                // It counts as approved if nothing shows otherwise for a while.
                let timer = match (step?.state, turn) {
                    (StepState::Active, _) => APPROVAL,
                    (StepState::Failed, Decision::Runs) => LAG,
                    _ => return None,
                };
                let until = *self.closed.get_or_insert(look.now.steady) + timer;
                if !look.read.covers(until) {
                    return Some(until);
                }
            }
            let closed = self.closed.unwrap_or(look.last_alive(steps.time).steady);
            let recorded = ask(nth).and_then(|ask| between(ask.opened, ask.closed));
            let event = look.tell(Kind::Answered, answer.or(Some(Approved)));
            event.duration = recorded.or(open.since.map(|since| closed.since(since.steady)));
            event.record.steps = open.step..open.step + 1;
            event.record.nth_dialog = nth;
            (event.tool, event.detail) = (open.call.tool.take(), open.call.detail.take());
            (self.open, self.closed) = (None, None);
        }
    }

    /// Takes the oldest ask that is not told, if there is one. It is passed over if it closed
    /// before we came, or too long ago. One that still waits is no news in a turn that is over.
    fn announce_next(&mut self, steps: &TurnSteps, turn: Decision, look: &mut Look) -> Option<()> {
        self.told = self.told.split_off(&steps.steps.first()?.at);
        let untold = steps.steps.iter().filter_map(|step| {
            let told = self.told.get(&step.at).copied().unwrap_or(0);
            let last = step.asks.len().checked_sub(1)?;
            let waits = step.state == StepState::Waiting && told >= last;
            let nth = match turn {
                _ if !waits => told,
                End(Exited) => told,
                End(_) => return None,
                Decision::Wait(until) if until <= look.now.steady + LAG => return None,
                // A step that waits has a dialog, whatever its list says.
                _ => last,
            };
            let ask = step.asks.get(nth)?;
            let is_news = waits || !(look.mode == Mode::FirstLook || look.is_too_old(ask.closed));
            Some(((is_news, ask.opened.unwrap_or(Timestamp::MAX)), step, nth))
        });
        let ((is_news, _), step, nth) = untold.min_by_key(|&(order, ..)| order)?;
        self.told.insert(step.at, nth + 1);
        if is_news {
            let open = self.open.insert(Dialog {
                step: step.at,
                is_question: step.is_question,
                call: step.call.clone(),
                since: look.began(step.asks[nth].opened),
            });
            let event = look.tell(Kind::Waiting, None);
            open.describe(event);
            event.record.nth_dialog = nth;
        }
        Some(())
    }
}

impl Dialog {
    pub fn describe(&self, event: &mut Event) {
        event.reason = self.is_question.then_some(Question).or(Some(Permission));
        (event.tool, event.detail) = (self.call.tool.clone(), self.call.detail.clone());
        event.record.steps = self.step..self.step + 1;
        event.began = self.since.map(|since| since.wall);
    }
}

/// What became of a step's last dialog, if that is certain.
fn answer(step: &Step, steps: &TurnSteps, turn: Decision) -> Option<Reason> {
    let has_reply = !steps.tail.iter().any(|unanswered| unanswered.at == step.at);
    match (step.state, turn) {
        (StepState::Denied, _) | (StepState::Waiting, End(Denied)) => Some(Denied),
        (StepState::GivenUp, _) | (StepState::Waiting, End(_)) => Some(Dismissed),
        (StepState::Done, _) | (StepState::Active, End(_)) => Some(Approved),
        _ if ran_on(step) => Some(Approved),
        (StepState::Active | StepState::Failed, _) if has_reply => Some(Approved),
        (StepState::Canceled, _) => Some(Dismissed),
        // A failure at once may be a deny in words that we do not know. What follows tells.
        (StepState::Failed, End(Error | Limit | Interrupted)) => Some(Approved),
        (StepState::Failed, End(_)) => Some(Unknown),
        (StepState::Unreadable | StepState::Other, _) => Some(Unknown),
        (StepState::Waiting | StepState::Active | StepState::Failed, _) => None,
    }
}
