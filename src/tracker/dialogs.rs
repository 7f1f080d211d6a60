//! A turn's dialogs, one at a time: `waiting`, and `answered` with its reason.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::context::Context;
use super::end::Decision;
use super::observation::{Call, Step, StepKind, StepState};
use super::outbox::Outbox;
use super::steps::{TurnSteps, ran_after_dialog};
use super::timer::{APPROVAL, LAG};
use crate::model::moment::{Moment, Steady, between};
use crate::model::{Event, Kind, Reason};

#[derive(Clone, Default)]
pub struct Dialogs {
    pub open: Option<Dialog>,
    /// The steps that may yet open or close a dialog, each with how many of its asks have been
    /// announced. Any other step that is no news is done with.
    pub unsettled: BTreeMap<i64, usize>,
}

/// A dialog that has had its `waiting`, and not yet its `answered`.
#[derive(Clone)]
pub struct Dialog {
    pub step: i64,
    pub is_question: bool,
    pub call: Call,
    pub since: Option<Moment>,
    /// When we first saw it closed, while the answer is not yet certain.
    pub closed_at: Option<Steady>,
}

/// What the files say of an open dialog.
enum Answer {
    Certain(Reason),
    /// It has closed, and counts as approved if nothing shows otherwise for this long.
    ApprovedAfter(Duration),
    NotYet,
}

/// An ask that has had no `waiting`.
struct Untold<'a> {
    step: &'a Step,
    nth: usize,
    opened: Option<Timestamp>,
}

impl Dialogs {
    /// Fires the events of each dialog that has opened or closed. `turn` is the decision on their
    /// turn. Returns when an answer that is not yet certain will be.
    pub fn follow(
        &mut self,
        steps: &TurnSteps,
        turn: Decision,
        context: &Context,
        outbox: &mut Outbox,
    ) -> Option<Steady> {
        loop {
            let Some(dialog) = &mut self.open else {
                let untold = self.oldest_untold(steps, turn, context)?;
                self.announce(&untold, context, outbox);
                continue;
            };
            let nth = dialog.nth(&self.unsettled);
            dialog.note_steps(steps);
            let reason = match dialog.answer(nth, steps, turn) {
                Answer::Certain(reason) => reason,
                Answer::ApprovedAfter(wait) => {
                    let certain_at = dialog.note_closed(context.now().steady) + wait;
                    if !context.covers(certain_at) {
                        return Some(certain_at);
                    }
                    Reason::Approved
                }
                Answer::NotYet => return None,
            };
            dialog.announce_answer(reason, nth, steps, context, outbox);
            self.open = None;
        }
    }

    /// Notes which of these steps a later read must look at again.
    pub fn settle(&mut self, steps: &TurnSteps, context: &Context) {
        for step in steps.all() {
            let told = self.told(step, context);
            let has_open_dialog = self.open.as_ref().is_some_and(|it| it.step == step.at);
            if step.is_open() || told < step.asks.len() || has_open_dialog {
                self.unsettled.insert(step.at, told);
            } else {
                self.unsettled.remove(&step.at);
            }
        }
    }

    /// How many of a step's asks have been announced, or belong to the past.
    fn told(&self, step: &Step, context: &Context) -> usize {
        match self.unsettled.get(&step.at) {
            Some(&told) => told,
            None if context.is_told(step.at) => step.asks.len(),
            None => 0,
        }
    }

    /// agy's times order the calls of one reply. They do not order replies, as the clock can be set back.
    fn oldest_untold<'a>(
        &self,
        steps: &TurnSteps<'a>,
        turn: Decision,
        context: &Context,
    ) -> Option<Untold<'a>> {
        let mut by_reply = steps.all().split(|step| step.kind == StepKind::Reply);
        by_reply.find_map(|calls| {
            let untold = calls
                .iter()
                .filter_map(|step| self.untold_in(step, turn, context));
            untold.min_by_key(|untold| untold.opened.unwrap_or(Timestamp::MAX))
        })
    }

    fn untold_in<'a>(
        &self,
        step: &'a Step,
        turn: Decision,
        context: &Context,
    ) -> Option<Untold<'a>> {
        let last = step.asks.len().checked_sub(1)?;
        let told = self.told(step, context);
        let waits = step.state == StepState::Waiting && told >= last;
        let nth = match turn {
            _ if !waits => told,
            Decision::End(Reason::Exited) => told,
            // Nobody can answer a dialog in a turn that is over, or about to be.
            Decision::End(_) => return None,
            Decision::Wait(until) if until <= context.now().steady + LAG => return None,
            // A step that waits has a dialog, even if its list shows no new one.
            _ => last,
        };
        let ask = step.asks.get(nth)?;
        Some(Untold {
            step,
            nth,
            opened: ask.opened,
        })
    }

    fn announce(&mut self, untold: &Untold, context: &Context, outbox: &mut Outbox) {
        let step = untold.step;
        self.unsettled.insert(step.at, untold.nth + 1);
        let dialog = self.open.insert(Dialog {
            step: step.at,
            is_question: step.is_question,
            call: step.call.clone(),
            since: context.began(untold.opened),
            closed_at: None,
        });
        if !(context.is_first_start() && context.is_told(step.at)) {
            let event = outbox.push(Kind::Waiting, None, context.date(untold.opened));
            dialog.describe(untold.nth, event);
        }
    }

    /// Makes this the `waiting` event of the open dialog, if there is one.
    pub fn describe_open(&self, event: &mut Event) {
        if let Some(dialog) = &self.open {
            dialog.describe(dialog.nth(&self.unsettled), event);
        }
    }
}

impl Dialog {
    /// Which of its step's dialogs it is, from 0.
    fn nth(&self, told: &BTreeMap<i64, usize>) -> usize {
        told.get(&self.step)
            .map_or(0, |told| told.saturating_sub(1))
    }

    /// A call's detail is not saved, so after a restart it comes from the store again.
    fn note_steps(&mut self, steps: &TurnSteps) {
        if let Some(step) = steps.step(self.step) {
            self.call.clone_from(&step.call);
        }
    }

    /// Returns when we first saw it closed.
    fn note_closed(&mut self, now: Steady) -> Steady {
        *self.closed_at.get_or_insert(now)
    }

    /// It is the `nth` dialog of its step.
    fn answer(&self, nth: usize, steps: &TurnSteps, turn: Decision) -> Answer {
        let Some(step) = steps.step(self.step) else {
            return answer_without_step(steps, turn);
        };
        if let Some(recorded) = step.asks.get(nth).and_then(|ask| ask.answer) {
            return Answer::Certain(recorded);
        }
        let lists_another = step.asks.len() > nth + 1;
        let waits_again = step.state == StepState::Waiting && self.closed_at.is_some();
        if lists_another || waits_again {
            return Answer::Certain(Reason::Approved);
        }
        answer_by_state(step, steps, turn)
    }

    fn describe(&self, nth: usize, event: &mut Event) {
        event.reason = Some(if self.is_question {
            Reason::Question
        } else {
            Reason::Permission
        });
        event.began = self.since.map(|since| since.wall);
        self.name_call(nth, event);
    }

    fn name_call(&self, nth: usize, event: &mut Event) {
        event.tool.clone_from(&self.call.tool);
        event.detail.clone_from(&self.call.detail);
        event.record.steps = self.step..self.step.saturating_add(1);
        event.record.nth_dialog = nth;
    }

    fn announce_answer(
        &self,
        reason: Reason,
        nth: usize,
        steps: &TurnSteps,
        context: &Context,
        outbox: &mut Outbox,
    ) {
        let ask = steps.step(self.step).and_then(|step| step.asks.get(nth));
        let by_agys_times = ask.and_then(|ask| between(ask.opened, ask.closed));
        let closed = match ask.and_then(|ask| ask.closed) {
            Some(time) => context.date(Some(time)),
            None => context.date_after(steps.time()),
        };
        let closed_at = self.closed_at.unwrap_or(closed.steady);
        let by_our_clock = self.since.map(|since| closed_at.since(since.steady));

        let event = outbox.push(Kind::Answered, Some(reason), closed);
        event.duration = by_agys_times.or(by_our_clock);
        self.name_call(nth, event);
    }
}

/// The step is gone, or the store cannot be read.
fn answer_without_step(steps: &TurnSteps, turn: Decision) -> Answer {
    let reason = match turn {
        _ if steps.is_read() => Reason::Dismissed,
        Decision::End(Reason::Interrupted | Reason::Exited) => Reason::Dismissed,
        Decision::End(Reason::Denied) => Reason::Denied,
        Decision::End(_) => Reason::Unknown,
        _ => return Answer::NotYet,
    };
    Answer::Certain(reason)
}

/// What became of a step's last dialog, by the step's state and by what follows it.
fn answer_by_state(step: &Step, steps: &TurnSteps, turn: Decision) -> Answer {
    use Decision::End;
    use StepState::{Active, Canceled, Denied, Done, Failed, GivenUp, Other, Unreadable, Waiting};

    let has_reply = !steps.tail().iter().any(|other| other.at == step.at);
    let reason = match (step.state, turn) {
        (Denied, _) | (Waiting, End(Reason::Denied)) => Reason::Denied,
        (GivenUp, _) | (Waiting, End(_)) => Reason::Dismissed,
        (Done, _) | (Active, End(_)) => Reason::Approved,
        _ if ran_after_dialog(step) => Reason::Approved,
        (Active | Failed, _) if has_reply => Reason::Approved,
        (Canceled, _) => Reason::Dismissed,
        (Unreadable | Other, _) => Reason::Unknown,
        (Active, _) => return Answer::ApprovedAfter(APPROVAL),
        // A failure at once may be a deny in words that we do not know. What follows tells.
        (Failed, End(Reason::Error | Reason::Limit | Reason::Interrupted)) => Reason::Approved,
        (Failed, End(_)) => Reason::Unknown,
        (Failed, Decision::Running) => return Answer::ApprovedAfter(LAG),
        (Failed | Waiting, _) => return Answer::NotYet,
    };
    Answer::Certain(reason)
}

#[cfg(test)]
mod tests {
    use crate::model::Reason;
    use crate::tracker::test_reads::*;

    #[test]
    fn a_second_ask_approves_the_first() {
        play(&[
            ASKS,
            (
                200,
                "running 3",
                "prompt reply Waiting??",
                "answered:approved waiting:permission",
            ),
        ]);
    }

    #[test]
    fn a_step_must_run_on_for_a_while_to_count_as_approved() {
        let runs: Read = (200, "running 3", "prompt reply Active?", "");
        play(&[ASKS, runs, (450, runs.1, runs.2, "answered:approved")]);
        play(&[
            ASKS,
            runs,
            (
                205,
                "idle 3",
                "prompt reply Canceled? interrupted",
                "answered:dismissed turn_end:interrupted",
            ),
        ]);
    }

    #[test]
    fn a_failure_at_once_is_told_by_what_follows() {
        let fails: Read = (200, "idle 3", "prompt reply Failed?", "");
        play(&[
            ASKS,
            fails,
            (1200, fails.1, fails.2, "answered:unknown turn_end:unknown"),
        ]);
        play(&[
            ASKS,
            fails,
            (
                900,
                "idle 3",
                "prompt reply Failed? reply",
                "answered:approved",
            ),
        ]);
    }

    #[test]
    fn a_recorded_answer_needs_no_wait() {
        let mut conversation = opened();
        play_on(&mut conversation, &[ASKS]);
        let mut view = store("prompt reply Active?");
        view.steps[2].asks[0].answer = Some(Reason::Approved);
        let events = observe(&mut conversation, 200, observation("running 3", view)).events;
        assert_eq!(names(&events), "answered:approved");
        assert_eq!(events[0].record.steps, 2..3);
        assert_eq!(conversation.deadline(), None);
    }
}
