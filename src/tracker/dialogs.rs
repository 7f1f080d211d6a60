//! A turn's dialogs, one at a time: `waiting`, and `answered` with its reason.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::context::Context;
use super::end::Decision;
use super::outbox::Outbox;
use super::steps::{TurnSteps, ran_after_dialog};
use super::timer::{APPROVAL, LAG};
use crate::model::moment::{Moment, Steady, between};
use crate::model::{Event, Kind, Reason};
use crate::observation::{Call, Step, StepState};

#[derive(Default)]
pub struct Dialogs {
    open: Option<Dialog>,
    /// For each step, how many of its asks have been announced or passed over, in any turn.
    told: BTreeMap<i64, usize>,
}

/// A dialog that has had its `waiting`, and not yet its `answered`.
pub struct Dialog {
    step: i64,
    is_question: bool,
    call: Call,
    since: Option<Moment>,
    /// When we first saw it closed, while the answer is not yet certain.
    closed_at: Option<Steady>,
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
    is_news: bool,
}

impl Dialogs {
    pub fn restored(open: Option<Dialog>, told: BTreeMap<i64, usize>) -> Self {
        Self { open, told }
    }

    pub fn open(&self) -> Option<&Dialog> {
        self.open.as_ref()
    }

    pub fn told(&self) -> &BTreeMap<i64, usize> {
        &self.told
    }

    /// The steps' numbers will be used again.
    pub fn note_rewind(&mut self) {
        self.told.clear();
    }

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
                self.forget_earlier_steps(steps);
                let untold = self.oldest_untold(steps, turn, context)?;
                self.announce(&untold, context, outbox);
                continue;
            };
            let told = self.told.get(&dialog.step).copied().unwrap_or(0);
            let nth = told.saturating_sub(1);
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

    fn forget_earlier_steps(&mut self, steps: &TurnSteps) {
        if let Some(first) = steps.all().first() {
            self.told = self.told.split_off(&first.at);
        }
    }

    /// Those that are no news come first, so that they hold up none that is.
    fn oldest_untold<'a>(
        &self,
        steps: &TurnSteps<'a>,
        turn: Decision,
        context: &Context,
    ) -> Option<Untold<'a>> {
        steps
            .all()
            .iter()
            .filter_map(|step| self.untold_in(step, turn, context))
            .min_by_key(|untold| (untold.is_news, untold.opened.unwrap_or(Timestamp::MAX)))
    }

    fn untold_in<'a>(
        &self,
        step: &'a Step,
        turn: Decision,
        context: &Context,
    ) -> Option<Untold<'a>> {
        let last = step.asks.len().checked_sub(1)?;
        let told = self.told.get(&step.at).copied().unwrap_or(0);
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
            is_news: waits || !context.is_silent(),
        })
    }

    fn announce(&mut self, untold: &Untold, context: &Context, outbox: &mut Outbox) {
        let step = untold.step;
        self.told.insert(step.at, untold.nth + 1);
        if !untold.is_news {
            return;
        }
        let since = context.began(untold.opened);
        let dialog = Dialog::new(step.at, step.is_question, step.call.clone(), since);
        let event = outbox.push(Kind::Waiting, None);
        event.catch_up.happened = untold.opened;
        dialog.describe(untold.nth, event);
        self.open = Some(dialog);
    }

    /// Makes this the `waiting` event of the open dialog, if there is one.
    pub fn describe_open(&self, event: &mut Event) {
        if let Some(dialog) = &self.open {
            let told = self.told.get(&dialog.step).copied().unwrap_or(0);
            dialog.describe(told.saturating_sub(1), event);
        }
    }
}

impl Dialog {
    pub fn new(step: i64, is_question: bool, call: Call, since: Option<Moment>) -> Self {
        Self {
            step,
            is_question,
            call,
            since,
            closed_at: None,
        }
    }

    pub fn step(&self) -> i64 {
        self.step
    }

    pub fn is_question(&self) -> bool {
        self.is_question
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    pub fn since(&self) -> Option<Moment> {
        self.since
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
        let last_alive = context.last_alive(steps.time()).steady;
        let closed_at = self.closed_at.unwrap_or(last_alive);
        let by_our_clock = self.since.map(|since| closed_at.since(since.steady));

        let event = outbox.push(Kind::Answered, Some(reason));
        event.duration = by_agys_times.or(by_our_clock);
        event.catch_up.happened = ask.and_then(|ask| ask.closed).or(steps.time());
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
        let mut tracker = opened();
        play_on(&mut tracker, &[ASKS]);
        let mut view = store("prompt reply Active?");
        view.steps[2].asks[0].answer = Some(Reason::Approved);
        let events = observe(&mut tracker, 200, observation("running 3", view)).events;
        assert_eq!(names(&events), "answered:approved");
        assert_eq!(events[0].record.steps, 2..3);
        assert_eq!(tracker.deadline(), None);
    }
}
