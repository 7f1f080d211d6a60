//! Runs that wait: for their time, for a pause to end, or until their conversation moves on.

use super::run::{Run, Stage};
use super::{Conditions, Runs, forget, give_up};
use crate::config::Hook;
use crate::core::conversations::Conversations;
use crate::core::effects::Action;
use crate::core::run_id::RunId;
use crate::core::saved::Round;
use crate::core::step::Step;
use crate::model::outcome::Outcome;
use crate::model::{ConversationId, Kind, Pauses};

impl Runs {
    /// Ends the runs that a conversation no longer calls for.
    pub fn follow_conversation(
        &mut self,
        id: &ConversationId,
        conversations: &Conversations,
        step: &mut Step,
    ) {
        let why = |run: &Run| run.reason_to_skip(conversations.get(id));
        let is_over = |run: &Run| !matches!(run.stage, Stage::Started { .. }) && why(run).is_some();
        for run in self.queues.remove_of(id, is_over) {
            let why = why(&run).unwrap_or_default();
            give_up(run, Outcome::Skipped, why, step);
        }
    }

    pub fn skip_paused(&mut self, at: &Conditions, step: &mut Step) {
        if at.pauses == Pauses::default() {
            return;
        }
        let is_about_to_start = |run: &Run| {
            run.workspace.is_some()
                && matches!(run.stage, Stage::Queued { .. } | Stage::AskingFocus { .. })
        };
        for mut run in self
            .queues
            .remove_where(|run| at.is_paused(&run.hook) && is_about_to_start(run))
        {
            if run.round != Round::AfterPause {
                step.effects
                    .record_outcome(&run.event, run.record(Outcome::Skipped, "pause"));
                count_skip(&run, at.pauses, step);
            }
            let outlasts_pause = run.event.kind == Kind::Waiting || run.repeat().is_some();
            if outlasts_pause && at.may_wait(&run, Round::AfterPause) {
                run.round = Round::AfterPause;
                run.stage = Stage::Paused;
                self.keep(run, step);
            } else {
                forget(&run, step);
            }
        }
    }

    pub fn take_up_unpaused(&mut self, at: &Conditions, step: &mut Step) {
        for run in self
            .queues
            .remove_where(|run| run.stage == Stage::Paused && !at.is_paused(&run.hook))
        {
            self.check(run, step);
        }
    }

    pub fn note_due(&mut self, id: &RunId, step: &mut Step) {
        if let Some(run) = self.queues.remove(id) {
            self.check(run, step);
        }
    }

    pub fn queue_checked(
        &mut self,
        conversation: &ConversationId,
        is_chosen: impl Fn(&Hook) -> bool,
        step: &mut Step,
    ) {
        for mut run in self.queues.remove_of(conversation, |run| {
            matches!(run.stage, Stage::Checking { .. }) && is_chosen(&run.hook)
        }) {
            run.stage = Stage::Queued { since: step.now };
            self.keep(run, step);
        }
    }

    /// No more events will come: only what is owed once still runs.
    pub fn drop_later_rounds(&mut self, step: &mut Step) {
        let is_later =
            |run: &Run| run.round != Round::First && !matches!(run.stage, Stage::Started { .. });
        for run in self.queues.remove_where(is_later) {
            forget(&run, step);
        }
    }

    /// After a stall a timer wakes us before the file events do, so the source is asked first.
    fn check(&mut self, mut run: Run, step: &mut Step) {
        if run.event.conversation.is_local() {
            step.effects
                .act(Action::ReadAgain(run.event.conversation.clone()));
        }
        run.stage = Stage::Checking { due: step.now.wall };
        self.keep(run, step);
    }
}

fn count_skip(run: &Run, pauses: Pauses, step: &mut Step) {
    let Some(pause) = pauses.all.filter(|_| !run.hook.is_built_in()) else {
        return;
    };
    let so_far = match step.totals.skipped_by_pause {
        Some((since, count)) if since == pause.since => count,
        _ => 0,
    };
    step.totals.skipped_by_pause = Some((pause.since, so_far + 1));
}
