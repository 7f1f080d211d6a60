//! Starts runs, unless the user is looking, and takes their outcomes.

use std::sync::Arc;

use super::run::{AFTER_FOCUS, Run, Stage};
use super::{Conditions, MAX_OVERDUE, OVERDUE, Runs};
use crate::config::Hook;
use crate::core::effects::{Action, Start};
use crate::core::run_id::RunId;
use crate::core::saved::Round;
use crate::core::step::Step;
use crate::model::outcome::{Outcome, Record};
use crate::model::{ConversationId, Event, Focus, Kind};

impl Runs {
    /// Starts each queued run that can have a slot.
    pub fn start_queued(&mut self, at: &Conditions, step: &mut Step) {
        while let Some(mut run) = self
            .queues
            .remove_next(at.config.max_parallel, at.config.hooks.len())
        {
            let Stage::Queued { since } = run.stage else {
                continue;
            };
            let is_overdue = step.now.awake.since(since.awake) > MAX_OVERDUE;
            if is_overdue && run.can_expire() && !at.source_waits {
                self.end_round(run, Outcome::Dropped, OVERDUE, at, step);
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

    pub fn note_focus(
        &mut self,
        conversation: &ConversationId,
        focus: Focus,
        at: &Conditions,
        step: &mut Step,
    ) {
        for mut run in self.queues.remove_of(conversation, |run| {
            matches!(run.stage, Stage::AskingFocus { .. })
        }) {
            let is_looking = focus_to_skip(&run).is_some_and(|least| focus >= least);
            let needs_user = matches!(run.event.kind, Kind::Waiting | Kind::TurnEnd);
            if !is_looking {
                self.start(run, at, step);
            } else if needs_user && run.repeat().is_none() && at.may_wait(&run, Round::AfterFocus) {
                step.effects
                    .record_outcome(&run.event, run.record(Outcome::Skipped, "unless_focused"));
                run.round = Round::AfterFocus;
                self.delay(run, AFTER_FOCUS, step);
            } else {
                self.end_round(run, Outcome::Skipped, "unless_focused", at, step);
            }
        }
    }

    /// Returns the run's hook and event.
    pub fn note_ended(
        &mut self,
        id: &RunId,
        record: Record,
        at: &Conditions,
        step: &mut Step,
    ) -> Option<(Arc<Hook>, Arc<Event>)> {
        let run = self.queues.remove(id)?;
        let (hook, event) = (Arc::clone(&run.hook), Arc::clone(&run.event));
        step.effects.record_outcome(&event, record);
        self.repeat_or_forget(run, at, step);
        Some((hook, event))
    }

    fn start(&mut self, mut run: Run, at: &Conditions, step: &mut Step) {
        let start = Start {
            run: run.id(),
            hook: Arc::clone(&run.hook),
            name: run.name.clone(),
            event: run.event_at(step.now.wall),
            workspace: run.workspace.unwrap_or_default(),
            grace: at.grace,
        };
        step.effects.start(start);
        run.stage = Stage::Started { at: step.now };
        self.keep(run, step);
    }
}

/// How sure we must be that the user is looking, to skip this run. An end is held back only once.
fn focus_to_skip(run: &Run) -> Option<Focus> {
    let was_held = run.round == Round::AfterFocus && run.event.kind == Kind::TurnEnd;
    let can_be_looked_at = run.event.terminal.is_known() && !was_held;
    run.hook
        .unless_focused_for(&run.event)
        .filter(|_| can_be_looked_at)
}
