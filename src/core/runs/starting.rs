//! Starts runs, unless the user is looking, and takes their outcomes.

use std::sync::Arc;
use std::time::Duration;

use super::queues::Group;
use super::run::{AFTER_FOCUS, Run, Stage};
use super::superseding::{is_in_the_way, shares_workspace};
use super::{Conditions, Runs, age, order, record};
use crate::core::effects::{Action, Start};
use crate::core::run_id::RunId;
use crate::core::saved::Round;
use crate::core::step::Step;
use crate::model::moment::Steady;
use crate::model::outcome::{Outcome, Record, SUPERSEDED};
use crate::model::{Conversation, ConversationId, Event, Focus, Kind, Reason, State};

/// An `unless_seen` run that waits for a subagent looks again no more often than this.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

impl Runs {
    /// Starts each queued run that can have a slot.
    pub fn start_queued(&mut self, at: &Conditions, step: &mut Step) {
        while let Some(mut run) =
            order::next(&self.queues, at.config).and_then(|id| self.queues.remove(&id))
        {
            let Stage::Queued { since } = run.stage else {
                continue;
            };
            let overdue = self.overdue(&run, since.awake, step.now.awake);
            if let Some(why) = overdue.filter(|_| !at.source_waits) {
                self.end_round(run, Outcome::Dropped, &why, at, step);
            } else if is_too_early_to_call(&run, at) {
                let wait = run.longest_wait().max(BETWEEN_LOOKS);
                self.delay(run, wait, step);
            } else if is_half_written(&run, at) {
                self.line_up(run, true, step);
            } else if focus_to_skip(&run).is_some() {
                step.effects.act(Action::AskFocus(
                    run.event.conversation.clone(),
                    run.event.terminal.clone(),
                ));
                run.stage = Stage::AskingFocus { since };
                self.queues.insert(run);
            } else {
                self.start(run, at, step);
            }
        }
    }

    /// Why a run that has been in line since then is dropped, if it is.
    fn overdue(&self, run: &Run, since: Steady, now: Steady) -> Option<String> {
        let mut active = self.queues.group(&Group::Active);
        if active.any(|other| other.hook.key == run.hook.key) {
            return None;
        }
        let since = self
            .last_ends
            .before(run)
            .map_or(since, |end| end.max(since));
        age::overdue(run, now.since(since))
    }

    pub fn note_focus(
        &mut self,
        conversation: &ConversationId,
        focus: Focus,
        at: &Conditions,
        step: &mut Step,
    ) {
        let changeable = Group::Changeable(conversation.clone());
        for mut run in self.queues.remove_from(&changeable, |run| {
            matches!(run.stage, Stage::AskingFocus { .. })
        }) {
            let is_looking = focus_to_skip(&run).is_some_and(|least| focus >= least);
            let needs_user = matches!(run.event.kind, Kind::Waiting | Kind::TurnEnd);
            if !is_looking {
                self.start(run, at, step);
            } else if needs_user && run.repeat().is_none() && at.may_wait(&run, Round::AfterFocus) {
                record(&run, run.record(Outcome::Skipped, "unless_focused"), step);
                run.round = Round::AfterFocus;
                self.delay(run, AFTER_FOCUS, step);
            } else {
                self.end_round(run, Outcome::Skipped, "unless_focused", at, step);
            }
        }
    }

    /// Returns the run's event.
    pub fn note_ended(
        &mut self,
        id: &RunId,
        mut outcome: Record,
        at: &Conditions,
        step: &mut Step,
    ) -> Option<Arc<Event>> {
        let run = self.queues.remove(id)?;
        let event = Arc::clone(&run.event);
        if matches!(
            run.stage,
            Stage::Started {
                is_superseded: true,
                ..
            }
        ) && outcome.has_failed()
        {
            outcome = Record {
                duration_ms: outcome.duration_ms,
                ..run.record(Outcome::Skipped, SUPERSEDED)
            };
        }
        self.last_ends.note(&run, step.now.awake);
        record(&run, outcome, step);
        self.repeat_or_forget(run, at, step);
        Some(event)
    }

    fn start(&mut self, mut run: Run, at: &Conditions, step: &mut Step) {
        if is_in_the_way(&run, at) {
            return self.supersede(run, step);
        }
        // The branch is read on another thread, and may have come after the event.
        if run.event.branch.is_none()
            && let Some(now) = at
                .conversations
                .get(&run.event.conversation)
                .map(Conversation::about)
            && now.branch.is_some()
            && now.workspace() == run.event.workspace()
        {
            Arc::make_mut(&mut run.event).branch = now.branch.clone();
        }
        let start = Start {
            run: run.id(),
            hook: Arc::clone(&run.hook),
            name: run.name.clone(),
            event: run.event_at(step.now.wall),
            workspace: run.workspace(),
            grace: at.grace,
        };
        step.effects.start(start);
        run.stage = Stage::Started {
            at: step.now,
            is_superseded: false,
        };
        self.keep(run, step);
    }
}

/// `unless_seen` calls the user to the last end, and a subagent that still runs will wake its parent.
fn is_too_early_to_call(run: &Run, at: &Conditions) -> bool {
    run.hook.unless_seen && run.event.kind == Kind::TurnEnd && has_subagent(run, at, |_| true)
}

/// Whether a subagent still works on what a completed turn has left for a workspace hook. One that
/// waits for the user does not count, as a run that waits for it keeps a timer going.
fn is_half_written(run: &Run, at: &Conditions) -> bool {
    let is_writing =
        |it: &Conversation| it.state() == State::Running && shares_workspace(run, it.about());
    let is_completed =
        (run.event.kind, run.event.reason) == (Kind::TurnEnd, Some(Reason::Completed));
    is_completed && run.hook.can_be_superseded() && has_subagent(run, at, is_writing)
}

fn has_subagent(run: &Run, at: &Conditions, counts: impl Fn(&Conversation) -> bool) -> bool {
    let is_own = |it: &Conversation| it.about().parent().as_ref() == Some(&run.event.conversation);
    let mut in_turn = at.conversations.in_turn();
    !at.is_last_round && in_turn.any(|it| is_own(it) && counts(it))
}

/// How sure we must be that the user is looking, to skip this run. An end is held back only once,
/// and so is the built-in notification of a dialog.
fn focus_to_skip(run: &Run) -> Option<Focus> {
    let is_held_once = run.event.kind == Kind::TurnEnd || run.hook.is_built_in();
    let was_held = run.round == Round::AfterFocus && is_held_once;
    let can_be_looked_at = run.event.terminal.is_known() && !was_held;
    run.hook.unless_focused.filter(|_| can_be_looked_at)
}
