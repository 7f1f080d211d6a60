//! Which runs are owed: for a new event, after a restart, and after a new config.

use std::sync::Arc;
use std::time::Duration;

use super::age::{self, Standing};
use super::run::{Run, Stage};
use super::{Conditions, Runs, follow_symlinks, forget, give_up, hook_for, record};
use crate::config::{Choice, Config, Delay, Match, Skip};
use crate::core::run_id::RunId;
use crate::core::saved::{Change, Round, SavedRun, SavedStage};
use crate::core::step::Step;
use crate::core::timers::Timer;
use crate::model::Event;
use crate::model::moment::between;
use crate::model::outcome::{Outcome, Record};

const KILLED: &str = "the daemon was killed before the run ended";
const NO_ANSWER: &str = "a folder of its workspace, of its files or of its `workspace` filter does not answer. Check for a dead mount";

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
            let event = self.left_files.added_to(event, hook);
            let matched = match hook.choose(&event) {
                Choice::Run(matched) => Some(matched),
                Choice::NeedsRealPaths => None,
                Choice::Skip(skip) if hook.is_built_in() && skip.key == "on" => continue,
                Choice::Skip(skip) => {
                    skips.push(skip.into_record(&hook.name));
                    continue;
                }
            };
            match age::check(hook, &event, standing) {
                Ok(()) => chosen.push((hook, event, matched)),
                Err(skip) => {
                    has_skipped_hooks = true;
                    skips.push(skip.into_record(&hook.name));
                }
            }
        }
        for (hook, mut event, matched) in chosen {
            if has_skipped_hooks && hook.shows_notification() {
                Arc::make_mut(&mut event).catch_up.has_skipped_hooks = true;
            }
            let run = Run {
                hook: Arc::clone(hook),
                name: hook.name.clone(),
                event,
                matched,
                round: Round::First,
                stage: Stage::Queued { since: step.now },
            };
            self.owe(run, step);
        }
        step.effects.record_event(Arc::clone(event), skips);
    }

    fn owe(&mut self, run: Run, step: &mut Step) {
        let hook = Arc::clone(&run.hook);
        let pending = Record::new(&run.name, Outcome::Pending, None);
        step.effects.record_outcome(&run.event, pending);
        self.left_files.hand_over(&run.event, &hook, step);
        follow_symlinks(&run, step);
        match hook.delay {
            Delay::None => {
                let is_late = run.event.late;
                self.line_up(run, is_late, step);
            }
            Delay::For(_) => {
                let delay = run.longest_wait();
                self.delay(run, delay, step);
            }
            Delay::QuotaReset => {
                let due = run.event.resets_at.unwrap_or(step.now.wall);
                self.delay_until(run, due, step);
            }
        }
        if let Some((oldest, limit)) = self.queues.remove_excess(&hook.key) {
            let why = format!("its queue is full, at {limit} runs");
            give_up(oldest, Outcome::Dropped, &why, step);
        }
    }

    /// Takes up a run that an earlier daemon owed.
    pub fn resume(&mut self, saved: SavedRun, at: &Conditions, step: &mut Step) {
        let (hook, matched) = match hook_for(&saved.hook_key, &saved.event, at.config) {
            Ok(found) => found,
            Err(why) => return drop_unwanted(saved, why, step),
        };
        let mut run = Run {
            hook,
            name: saved.hook_name,
            event: saved.event,
            matched,
            round: saved.round,
            stage: Stage::Queued { since: step.now },
        };
        follow_symlinks(&run, step);
        let now = step.now.wall;
        if let SavedStage::Delayed { due } | SavedStage::Queued { since: due } = saved.stage
            && run.round == Round::First
            && let Some(why) = between(Some(due), Some(now)).and_then(|by| age::overdue(&run, by))
        {
            return self.end_round(run, Outcome::Dropped, &why, at, step);
        }
        match saved.stage {
            // The helper shows one event once, however often it is asked.
            SavedStage::Started if run.hook.shows_notification() => {
                self.delay(run, Duration::ZERO, step)
            }
            SavedStage::Started => self.end_round(run, Outcome::Dropped, KILLED, at, step),
            SavedStage::Queued { .. }
                if run.round == Round::First && !run.hook.shows_notification() =>
            {
                self.line_up(run, true, step)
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
        self.left_files.follow_config(config, step);
        for mut run in self.queues.remove_where(|run| !run.stage.has_started()) {
            match hook_for(&run.hook.key, &run.event, config) {
                Ok((hook, matched)) => {
                    run.hook = hook;
                    run.matched = matched;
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

    pub fn note_matched(&mut self, id: &RunId, found: Result<Match, Skip>, step: &mut Step) {
        step.timers.stop(&Timer::LookupTimeout(id.clone()));
        let Some(mut run) = self.queues.remove(id) else {
            return;
        };
        match found {
            _ if run.matched.is_some() => self.queues.insert(run),
            Ok(matched) => {
                run.matched = Some(matched);
                self.queues.insert(run);
            }
            Err(skip) => {
                if run.round == Round::First {
                    record(&run, skip.into_record(&run.name), step);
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

/// Ends a saved run that the config no longer has a hook for.
fn drop_unwanted(saved: SavedRun, why: &str, step: &mut Step) {
    step.effects.change(Change::Run(saved.id(), None));
    if saved.round == Round::First || saved.stage == SavedStage::Started {
        let record = Record::new(&saved.hook_name, Outcome::Dropped, Some(why));
        step.effects.record_outcome(&saved.event, record);
    }
}
