//! Which runs are owed: for a new event, after a restart, and after a new config.

use std::sync::Arc;
use std::time::Duration;

use super::age::{self, Standing};
use super::run::{Run, Stage};
use super::{Conditions, MAX_OVERDUE, OVERDUE, Runs, follow_symlinks, forget, give_up, hook_for};
use crate::config::{Choice, Config, Delay, Skip};
use crate::core::run_id::RunId;
use crate::core::saved::{Change, Round, SavedRun, SavedStage};
use crate::core::step::Step;
use crate::core::timers::Timer;
use crate::model::Event;
use crate::model::moment::between;
use crate::model::outcome::{Outcome, Record};

const KILLED: &str = "the daemon was killed before the run ended";
const NO_ANSWER: &str = "a folder of its workspace or of its `workspace` filter does not answer. Check for a dead mount";

impl Runs {
    /// Owes a run to each hook that wants a new event, and records the event.
    pub fn add(
        &mut self,
        event: &Arc<Event>,
        standing: Standing,
        config: &Config,
        step: &mut Step,
    ) {
        let mut skips = Vec::new();
        let mut chosen = Vec::new();
        let mut has_skipped_hooks = false;
        for hook in config.all_hooks() {
            let workspace = match hook.choose(event) {
                Choice::Run { workspace } => Some(workspace),
                Choice::NeedsRealPaths => None,
                Choice::Skip(skip) if hook.is_built_in() && skip.key == "on" => continue,
                Choice::Skip(skip) => {
                    skips.push(skip.into_record(&hook.name));
                    continue;
                }
            };
            match age::check(hook, event, standing) {
                Ok(()) => chosen.push((hook, workspace)),
                Err(skip) => {
                    has_skipped_hooks = true;
                    skips.push(skip.into_record(&hook.name));
                }
            }
        }
        for (hook, workspace) in chosen {
            let mut event = Arc::clone(event);
            if has_skipped_hooks && hook.shows_notification() {
                Arc::make_mut(&mut event).catch_up.has_skipped_hooks = true;
            }
            let event = &event;
            step.effects
                .record_outcome(event, Record::new(&hook.name, Outcome::Pending, None));
            let run = Run {
                hook: Arc::clone(hook),
                name: hook.name.clone(),
                event: Arc::clone(event),
                workspace,
                round: Round::First,
                stage: Stage::Queued { since: step.now },
            };
            follow_symlinks(&run, step);
            match hook.delay {
                Delay::None => self.keep(run, step),
                Delay::For(delay) => self.delay(run, delay, step),
                Delay::QuotaReset => {
                    self.delay_until(run, event.resets_at.unwrap_or(step.now.wall), step)
                }
            }
            if let Some((oldest, limit)) = self.queues.remove_excess(&hook.key) {
                give_up(
                    oldest,
                    Outcome::Dropped,
                    &format!("its queue is full, at {limit} runs"),
                    step,
                );
            }
        }
        step.effects.record_event(Arc::clone(event), skips);
    }

    /// Takes up a run that an earlier daemon owed.
    pub fn resume(&mut self, saved: SavedRun, at: &Conditions, step: &mut Step) {
        let (hook, workspace) = match hook_for(&saved.hook_key, &saved.event, at.config) {
            Ok(found) => found,
            Err(why) => {
                if saved.round == Round::First || saved.stage == SavedStage::Started {
                    step.effects.record_outcome(
                        &saved.event,
                        Record::new(&saved.hook_name, Outcome::Dropped, Some(why)),
                    );
                }
                return step.effects.change(Change::Run(saved.id(), None));
            }
        };
        let mut run = Run {
            hook,
            name: saved.hook_name,
            event: saved.event,
            workspace,
            round: saved.round,
            stage: Stage::Queued { since: step.now },
        };
        follow_symlinks(&run, step);
        let now = step.now.wall;
        let can_expire = run.round == Round::First && run.can_expire();
        let is_overdue =
            |due| can_expire && between(Some(due), Some(now)).is_some_and(|by| by > MAX_OVERDUE);
        match saved.stage {
            // The sender shows one event once, however often it is asked.
            SavedStage::Started if run.hook.is_built_in() => self.delay(run, Duration::ZERO, step),
            SavedStage::Started => self.end_round(run, Outcome::Dropped, KILLED, at, step),
            SavedStage::Delayed { due } | SavedStage::Queued { since: due } if is_overdue(due) => {
                self.end_round(run, Outcome::Dropped, OVERDUE, at, step);
            }
            SavedStage::Queued { .. } if run.round == Round::First && !run.hook.is_built_in() => {
                self.keep(run, step)
            }
            SavedStage::Queued { .. } => self.delay(run, Duration::ZERO, step),
            SavedStage::Delayed { due }
                if run.round == Round::First && run.hook.delay == Delay::QuotaReset =>
            {
                self.delay_until(run, due, step)
            }
            SavedStage::Delayed { due } => {
                // The clock may have been set back since it was saved.
                let left = between(Some(now), Some(due)).unwrap_or_default();
                let left = left.min(run.longest_wait());
                self.delay(run, left, step);
            }
            SavedStage::Paused => {
                run.stage = Stage::Paused;
                self.keep(run, step);
            }
        }
    }

    /// Gives each run that has not started its hook as it is now.
    pub fn follow_config(&mut self, config: &Config, step: &mut Step) {
        for mut run in self
            .queues
            .remove_where(|run| !matches!(run.stage, Stage::Started { .. }))
        {
            match hook_for(&run.hook.key, &run.event, config) {
                Ok((hook, workspace)) => {
                    run.hook = hook;
                    run.workspace = workspace;
                    if let Stage::AskingFocus { since } = run.stage {
                        run.stage = Stage::Queued { since };
                    }
                    follow_symlinks(&run, step);
                    self.queues.insert(run);
                }
                Err(why) => give_up(run, Outcome::Dropped, why, step),
            }
        }
    }

    pub fn note_matched(&mut self, id: &RunId, workspace: Result<usize, Skip>, step: &mut Step) {
        step.timers.stop(&Timer::LookupTimeout(id.clone()));
        let Some(mut run) = self.queues.remove(id) else {
            return;
        };
        match (run.workspace, workspace) {
            (Some(_), _) => self.queues.insert(run),
            (None, Ok(workspace)) => {
                run.workspace = Some(workspace);
                self.queues.insert(run);
            }
            (None, Err(skip)) => {
                if run.round == Round::First {
                    step.effects
                        .record_outcome(&run.event, skip.into_record(&run.name));
                }
                forget(&run, step);
            }
        }
    }

    pub fn note_lookup_timeout(&mut self, id: &RunId, step: &mut Step) {
        if let Some(run) = self.queues.remove(id) {
            give_up(run, Outcome::Dropped, NO_ANSWER, step);
        }
    }
}
