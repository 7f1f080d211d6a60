//! Takes each run from its event to its outcome.
//!
//! ```text
//! event -> Delayed -> Checking -> Queued -> AskingFocus -> Started -> outcome
//!             ^---------- Paused <--'           |             |
//!             '---------- looking --------------'-- repeat ---'
//! ```
//!
//! A handler takes a run out of the queues, and ends with `keep` or `forget`, which tell the journal.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::conversations::Conversations;
use super::effects::{Action, Start};
use super::queues::Queues;
use super::run::{Run, Stage};
use super::run_id::RunId;
use super::saved::{Change, Round, SavedRun, SavedStage};
use super::step::Step;
use super::timers::{Deadline, Timer};
use crate::config::{Choice, Config, Delay, Hook, Skip};
use crate::model::moment::between;
use crate::model::outcome::{Outcome, Record};
use crate::model::{ConversationId, Event, Focus, Kind, Pauses, State};

/// A run that is this far overdue is no use to anyone.
const MAX_OVERDUE: Duration = Duration::from_secs(600);
/// A closed conversation may never have another event, nor be seen.
const REPEATS_AFTER_CLOSE: SignedDuration = SignedDuration::from_hours(24);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// The terminal keeps the focus when its user walks away, so we think again after this long.
const AFTER_FOCUS: Duration = Duration::from_secs(20);

const OVERDUE: &str = "it was over 10 minutes overdue";
const KILLED: &str = "the daemon was killed before the run ended";
const REMOVED: &str = "its hook was removed from the config";
const CHANGED: &str = "its hook was changed, and no longer wants this event";
const NO_ANSWER: &str = "a folder of its workspace or of its `workspace` filter does not answer. Check for a dead mount";

#[derive(Default)]
pub struct Runs(Queues);

/// What runs depend on, and cannot change.
pub struct Conditions<'a> {
    pub config: &'a Config,
    pub conversations: &'a Conversations,
    pub pauses: Pauses,
    /// No more events will come, so nothing repeats or waits for a pause to end.
    pub is_last_round: bool,
    /// The source waits for us, so a long queue is no reason to drop a run.
    pub source_waits: bool,
    /// How long a run that starts now has at most, if the daemon is stopping.
    pub grace: Option<Duration>,
}

impl Conditions<'_> {
    fn is_paused(&self, hook: &Hook) -> bool {
        let is_covered = self.pauses.all.is_some()
            || (self.pauses.notifications.is_some() && hook.only_notifies());
        is_covered && !hook.ignore_pause
    }

    fn may_wait(&self, run: &Run, round: Round) -> bool {
        let conversation = self.conversations.get(&run.event.conversation);
        !self.is_last_round && run.reason_not_to_wait(round, conversation).is_none()
    }
}

impl Runs {
    pub fn count(&self) -> usize {
        self.0.all().count()
    }

    pub fn is_full(&self) -> bool {
        self.0.is_full()
    }

    pub fn has_active(&self) -> bool {
        self.0
            .all()
            .any(|run| matches!(run.stage, Stage::AskingFocus { .. } | Stage::Started { .. }))
    }

    pub fn has_queued(&self) -> bool {
        self.0
            .all()
            .any(|run| matches!(run.stage, Stage::Queued { .. }))
    }

    /// Whether a run of this conversation has yet to have its first outcome.
    pub fn is_owed_in(&self, conversation: &ConversationId) -> bool {
        self.0.of(conversation).any(|run| run.round == Round::First)
    }

    pub fn conversations(&self) -> BTreeSet<ConversationId> {
        self.0
            .all()
            .map(|run| run.event.conversation.clone())
            .collect()
    }

    /// The conversations whose due runs wait for [`Self::note_up_to_date`].
    pub fn being_checked(&self) -> Vec<ConversationId> {
        let checking = self
            .0
            .all()
            .filter(|run| matches!(run.stage, Stage::Checking { .. }));
        checking.map(|run| run.event.conversation.clone()).collect()
    }

    /// Owes a run to each hook that wants a new event, and records the event.
    pub fn add(&mut self, event: &Arc<Event>, config: &Config, step: &mut Step) {
        let mut skips = Vec::new();
        for hook in config.all_hooks() {
            let workspace = match hook.choose(event) {
                Choice::Run { workspace } => Some(workspace),
                Choice::NeedsRealPaths => None,
                Choice::Skip(skip) if hook.is_built_in() && skip.key == "on" => continue,
                Choice::Skip(skip) => {
                    skips.push(skipped(&hook.name, skip));
                    continue;
                }
            };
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
            if let Some((oldest, limit)) = self.0.remove_excess(&hook.key) {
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
            SavedStage::Delayed { due } if run.hook.delay == Delay::QuotaReset => {
                self.delay_until(run, due, step)
            }
            SavedStage::Delayed { due } => {
                self.delay(run, between(Some(now), Some(due)).unwrap_or_default(), step);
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
            .0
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
                    self.0.insert(run);
                }
                Err(why) => give_up(run, Outcome::Dropped, why, step),
            }
        }
    }

    /// Ends the runs that a conversation no longer calls for.
    pub fn follow_conversation(
        &mut self,
        id: &ConversationId,
        conversations: &Conversations,
        step: &mut Step,
    ) {
        let why = |run: &Run| run.reason_to_skip(conversations.get(id));
        let is_over = |run: &Run| !matches!(run.stage, Stage::Started { .. }) && why(run).is_some();
        for run in self.0.remove_of(id, is_over) {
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
            .0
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
            .0
            .remove_where(|run| run.stage == Stage::Paused && !at.is_paused(&run.hook))
        {
            self.check(run, step);
        }
    }

    pub fn note_matched(&mut self, id: &RunId, workspace: Result<usize, Skip>, step: &mut Step) {
        step.timers.stop(&Timer::LookupTimeout(id.clone()));
        let Some(mut run) = self.0.remove(id) else {
            return;
        };
        match (run.workspace, workspace) {
            (Some(_), _) => self.0.insert(run),
            (None, Ok(workspace)) => {
                run.workspace = Some(workspace);
                self.0.insert(run);
            }
            (None, Err(skip)) => {
                if run.round == Round::First {
                    step.effects
                        .record_outcome(&run.event, skipped(&run.name, skip));
                }
                forget(&run, step);
            }
        }
    }

    pub fn note_lookup_timeout(&mut self, id: &RunId, step: &mut Step) {
        if let Some(run) = self.0.remove(id) {
            give_up(run, Outcome::Dropped, NO_ANSWER, step);
        }
    }

    pub fn note_due(&mut self, id: &RunId, step: &mut Step) {
        if let Some(run) = self.0.remove(id) {
            self.check(run, step);
        }
    }

    pub fn note_up_to_date(&mut self, conversation: &ConversationId, step: &mut Step) {
        for mut run in self.0.remove_of(conversation, |run| {
            matches!(run.stage, Stage::Checking { .. })
        }) {
            run.stage = Stage::Queued { since: step.now };
            self.keep(run, step);
        }
    }

    /// Starts each queued run that can have a slot.
    pub fn start_queued(&mut self, at: &Conditions, step: &mut Step) {
        while let Some(mut run) = self
            .0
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
                self.0.insert(run);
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
        for mut run in self.0.remove_of(conversation, |run| {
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
        let run = self.0.remove(id)?;
        let (hook, event) = (Arc::clone(&run.hook), Arc::clone(&run.event));
        step.effects.record_outcome(&event, record);
        self.repeat_or_forget(run, at, step);
        Some((hook, event))
    }

    /// No more events will come: only what is owed once still runs.
    pub fn drop_later_rounds(&mut self, step: &mut Step) {
        let is_later =
            |run: &Run| run.round != Round::First && !matches!(run.stage, Stage::Started { .. });
        for run in self.0.remove_where(is_later) {
            forget(&run, step);
        }
    }

    fn start(&mut self, mut run: Run, at: &Conditions, step: &mut Step) {
        step.effects.act(Action::Start(Start {
            run: run.id(),
            hook: Arc::clone(&run.hook),
            name: run.name.clone(),
            event: run.event_at(step.now.wall),
            workspace: run.workspace.unwrap_or_default(),
            grace: at.grace,
        }));
        run.stage = Stage::Started { at: step.now };
        self.keep(run, step);
    }

    /// Ends a round in which the command did not start.
    fn end_round(
        &mut self,
        run: Run,
        outcome: Outcome,
        why: &str,
        at: &Conditions,
        step: &mut Step,
    ) {
        step.effects
            .record_outcome(&run.event, run.record(outcome, why));
        self.repeat_or_forget(run, at, step);
    }

    fn repeat_or_forget(&mut self, mut run: Run, at: &Conditions, step: &mut Step) {
        let Ok((hook, workspace)) = hook_for(&run.hook.key, &run.event, at.config) else {
            return forget(&run, step);
        };
        let is_edited = !Arc::ptr_eq(&hook, &run.hook);
        run.hook = hook;
        let is_open = at
            .conversations
            .get(&run.event.conversation)
            .is_some_and(|it| it.state() != State::Closed);
        let is_recent = step.now.wall.duration_since(run.event.received) < REPEATS_AFTER_CLOSE;
        let is_wanted = (is_open || is_recent) && at.may_wait(&run, Round::Repeat);
        let Some(interval) = run.repeat().filter(|_| is_wanted) else {
            return forget(&run, step);
        };
        if is_edited {
            run.workspace = workspace;
            follow_symlinks(&run, step);
        }
        let elapsed = match run.stage {
            Stage::Started { at } => step.now.awake.since(at.awake),
            _ => Duration::ZERO,
        };
        run.round = Round::Repeat;
        self.delay(run, interval.saturating_sub(elapsed), step);
    }

    fn delay(&mut self, mut run: Run, delay: Duration, step: &mut Step) {
        let due = step.now.wall.checked_add(delay).unwrap_or(Timestamp::MAX);
        step.timers
            .set(Timer::RunDue(run.id()), step.now.after(delay));
        run.stage = Stage::Delayed { due };
        self.keep(run, step);
    }

    fn delay_until(&mut self, mut run: Run, due: Timestamp, step: &mut Step) {
        step.timers
            .set(Timer::RunDue(run.id()), Deadline::Wall(due));
        run.stage = Stage::Delayed { due };
        self.keep(run, step);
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

    fn keep(&mut self, run: Run, step: &mut Step) {
        step.effects
            .change(Change::Run(run.id(), Some(run.saved())));
        self.0.insert(run);
    }
}

/// The hook that a run has in this config with the workspace that it matches, or why it has none.
fn hook_for(
    key: &str,
    event: &Event,
    config: &Config,
) -> Result<(Arc<Hook>, Option<usize>), &'static str> {
    let hook = config
        .all_hooks()
        .find(|hook| hook.key == key)
        .ok_or(REMOVED)?;
    match hook.choose(event) {
        Choice::Run { workspace } => Ok((Arc::clone(hook), Some(workspace))),
        Choice::NeedsRealPaths => Ok((Arc::clone(hook), None)),
        Choice::Skip(_) => Err(CHANGED),
    }
}

/// Asks for a run's workspace, unless that is known.
fn follow_symlinks(run: &Run, step: &mut Step) {
    let timer = Timer::LookupTimeout(run.id());
    if run.workspace.is_some() {
        return step.timers.stop(&timer);
    }
    step.timers.set(timer, step.now.after(LOOKUP_TIMEOUT));
    step.effects.act(Action::FollowSymlinks {
        run: run.id(),
        hook: Arc::clone(&run.hook),
        event: Arc::clone(&run.event),
    });
}

/// How sure we must be that the user is looking, to skip this run. An end is held back only once.
fn focus_to_skip(run: &Run) -> Option<Focus> {
    let was_held = run.round == Round::AfterFocus && run.event.kind == Kind::TurnEnd;
    let can_be_looked_at = run.event.terminal.is_known() && !was_held;
    run.hook
        .unless_focused_for(&run.event)
        .filter(|_| can_be_looked_at)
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

fn skipped(hook: &str, skip: Skip) -> Record {
    Record {
        wanted: Some(skip.wanted),
        ..Record::new(hook, Outcome::Skipped, Some(skip.key))
    }
}

/// Ends a run for good. After its first round the history has an outcome already, which stays.
fn give_up(run: Run, outcome: Outcome, why: &str, step: &mut Step) {
    if run.round == Round::First {
        step.effects
            .record_outcome(&run.event, run.record(outcome, why));
    }
    forget(&run, step);
}

fn forget(run: &Run, step: &mut Step) {
    step.timers.stop(&Timer::RunDue(run.id()));
    step.timers.stop(&Timer::LookupTimeout(run.id()));
    step.effects.change(Change::Run(run.id(), None));
}
