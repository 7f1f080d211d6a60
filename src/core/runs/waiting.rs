//! Runs that wait: for their time, for a pause to end, or until their conversation moves on.

use super::queues::Group;
use super::run::{Run, Stage};
use super::{Conditions, Runs, forget, give_up, record};
use crate::config::{Config, Delay, Hook};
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
        let is_over = |run: &Run| !run.stage.has_started() && why(run).is_some();
        for run in self
            .queues
            .remove_from(&Group::Changeable(id.clone()), is_over)
        {
            let why = why(&run).unwrap_or_default();
            if run.round == Round::First {
                self.left_files.add(&run, step);
            }
            give_up(run, Outcome::Skipped, why, step);
        }
    }

    pub fn skip_paused(&mut self, at: &Conditions, step: &mut Step) {
        for hook in at.config.all_hooks().filter(|hook| at.is_paused(hook)) {
            let startable = Group::Startable(hook.key.clone());
            for run in self.queues.remove_from(&startable, |_| true) {
                self.pause(run, at, step);
            }
        }
    }

    fn pause(&mut self, mut run: Run, at: &Conditions, step: &mut Step) {
        // It has waited hours for a quota, and can wait for the pause too.
        let is_put_off = run.hook.delay == Delay::QuotaReset && run.round == Round::First;
        if is_put_off && at.may_wait(&run, Round::First) {
            run.stage = Stage::Paused;
            return self.keep(run, step);
        }
        if run.round != Round::AfterPause {
            record(&run, run.record(Outcome::Skipped, "pause"), step);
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

    pub fn take_up_unpaused(&mut self, at: &Conditions, step: &mut Step) {
        for run in self
            .queues
            .remove_from(&Group::Paused, |run| !at.is_paused(&run.hook))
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
        let is_checked = |run: &Run| {
            matches!(run.stage, Stage::Checking { .. } | Stage::Confirming { .. })
                && is_chosen(&run.hook)
        };
        for mut run in self
            .queues
            .remove_from(&Group::Changeable(conversation.clone()), is_checked)
        {
            let since = match run.stage {
                Stage::Confirming { since } => since,
                _ => step.now,
            };
            run.stage = Stage::Queued { since };
            self.keep(run, step);
        }
    }

    /// A daemon that is stopping reads no more events, so it cannot know of a newer turn. The runs
    /// that one would supersede stay owed.
    pub fn hold_back(&mut self, config: &Config) {
        for hook in config.hooks.iter().filter(|hook| hook.can_be_superseded()) {
            let startable = Group::Startable(hook.key.clone());
            for mut run in self.queues.remove_from(&startable, |_| true) {
                if let Stage::Queued { since } | Stage::AskingFocus { since } = run.stage {
                    run.stage = Stage::Confirming { since };
                }
                self.queues.insert(run);
            }
        }
    }

    /// No more events will come: only what is owed once still runs.
    pub fn drop_later_rounds(&mut self, step: &mut Step) {
        let is_later = |run: &Run| {
            (run.round != Round::First && !run.stage.has_started()) || run.stage == Stage::Paused
        };
        for run in self.queues.remove_where(is_later) {
            give_up(run, Outcome::Skipped, "pause", step);
        }
    }

    /// After a stall a timer wakes us before the file events do, so the source is asked first.
    fn check(&mut self, mut run: Run, step: &mut Step) {
        if run.event.conversation.is_local() {
            step.effects
                .act(Action::ReadAgain(run.event.conversation.clone()));
        }
        run.stage = match run.stage {
            Stage::Settling { since } => Stage::Confirming { since },
            _ => Stage::Checking { due: step.now.wall },
        };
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
