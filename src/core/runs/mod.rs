//! Takes each run from its event to its outcome.
//!
//! ```text
//!       .-> Settling -> Confirming -.
//! event +-> Delayed --> Checking ---+-> Queued -> AskingFocus -> Started -> outcome
//!             ^------------- Paused <------'           |             |
//!             '------------- looking ------------------'-- repeat ---'
//! ```
//!
//! A handler takes a run out of the queues, and ends with `keep` or `forget`, which tell the journal.

mod age;
mod choosing;
mod left_files;
mod order;
mod queues;
mod run;
mod starting;
mod superseding;
mod waiting;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::conversations::Conversations;
use super::effects::Action;
use super::saved::{Change, Round};
use super::step::{Ending, Step};
use super::timers::{Deadline, Timer};
use crate::config::{Choice, Config, Hook, Match};
use crate::model::moment::Steady;
use crate::model::outcome::{Outcome, Record};
use crate::model::{ConversationId, Event, HookState, Pauses, State};
use age::LastEnds;
pub use age::Standing;
use left_files::LeftFiles;
pub use left_files::each_once;
use queues::{Group, Queues};
use run::{Run, Stage};

/// A closed conversation may never have another event, nor be seen.
const REPEATS_AFTER_CLOSE: SignedDuration = SignedDuration::from_hours(24);
/// A status bar would flicker at each event if it showed hooks that are quicker than this.
const QUICK_RUN: Duration = Duration::from_secs(1);
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
const REMOVED: &str = "its hook was removed from the config";
const CHANGED: &str = "its hook was changed, and no longer wants this event";

#[derive(Default)]
pub struct Runs {
    queues: Queues,
    pub left_files: LeftFiles,
    last_ends: LastEnds,
}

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
            || (self.pauses.notifications.is_some() && hook.shows_notification());
        is_covered && !hook.ignore_pause
    }

    fn may_wait(&self, run: &Run, round: Round) -> bool {
        let conversation = self.conversations.get(&run.event.conversation);
        !self.is_last_round && run.reason_not_to_wait(round, conversation).is_none()
    }
}

impl Runs {
    pub fn count(&self) -> usize {
        self.queues.all().len()
    }

    pub fn is_full(&self, config: &Config) -> bool {
        config
            .all_hooks()
            .any(|hook| self.queues.is_full(&hook.key))
    }

    pub fn has_active(&self) -> bool {
        self.queues.has(&Group::Active)
    }

    pub fn awaits_focus_to_notify(&self) -> bool {
        let mut active = self.queues.group(&Group::Active);
        active.any(|run| run.hook.shows_notification() && !run.stage.has_started())
    }

    /// Whether some run could start, were there a slot.
    pub fn has_queued(&self) -> bool {
        self.queues.heads().next().is_some()
    }

    /// Whether some run is due, and has yet to start. It looks at all runs.
    pub fn has_any_in_line(&self) -> bool {
        self.queues.all().any(|run| run.stage.is_in_line())
    }

    pub fn has_any_in(&self, conversation: &ConversationId) -> bool {
        self.is_owed_in(conversation) || self.queues.has(&Group::Changeable(conversation.clone()))
    }

    /// Whether a run of this conversation has yet to have its first outcome.
    pub fn is_owed_in(&self, conversation: &ConversationId) -> bool {
        self.queues.has(&Group::Owed(conversation.clone()))
    }

    /// The running commands that are worth showing.
    pub fn running(&self, now: Steady) -> impl Iterator<Item = HookState> {
        self.queues.group(&Group::Active).filter_map(move |run| {
            let Stage::Started { at, .. } = run.stage else {
                return None;
            };
            let is_slow = now.since(at.awake) >= QUICK_RUN && !run.hook.shows_notification();
            (is_slow || run.hook.is_workspace_hook())
                .then(|| HookState::new(&run.name, &run.event, run.workspace(), at.wall))
        })
    }

    pub fn conversations(&self) -> BTreeSet<ConversationId> {
        self.queues
            .all()
            .map(|run| run.event.conversation.clone())
            .collect()
    }

    /// The conversations whose due runs wait for [`Self::queue_checked`].
    pub fn being_checked(&self) -> Vec<ConversationId> {
        let checking = self.queues.group(&Group::Checking);
        checking.map(|run| run.event.conversation.clone()).collect()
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
        record(&run, run.record(outcome, why), step);
        self.repeat_or_forget(run, at, step);
    }

    fn repeat_or_forget(&mut self, mut run: Run, at: &Conditions, step: &mut Step) {
        let Ok((hook, matched)) = hook_for(&run.hook.key, &run.event, at.config) else {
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
            run.matched = matched;
            follow_symlinks(&run, step);
        }
        let elapsed = match run.stage {
            Stage::Started { at, .. } => step.now.awake.since(at.awake),
            _ => Duration::ZERO,
        };
        run.round = Round::Repeat;
        self.delay(run, interval.saturating_sub(elapsed), step);
    }

    /// Gives a run that is due its place in line. One that needs the state which its event left
    /// first makes sure that no newer turn is on its way to us.
    fn line_up(&mut self, mut run: Run, may_be_outdated: bool, step: &mut Step) {
        let (since, wait) = (step.now, run.time_to_settle());
        run.stage = Stage::Queued { since };
        if !wait.is_zero() || (run.hook.can_be_superseded() && may_be_outdated) {
            step.timers.set(Timer::RunDue(run.id()), since.after(wait));
            run.stage = Stage::Settling { since };
        }
        self.keep(run, step);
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

    fn keep(&mut self, run: Run, step: &mut Step) {
        step.effects
            .change(Change::Run(run.id(), Some(run.saved())));
        self.queues.insert(run);
    }
}

/// The hook that a run has in this config with the workspace that it matches, or why it has none.
fn hook_for(
    key: &str,
    event: &Event,
    config: &Config,
) -> Result<(Arc<Hook>, Option<Match>), &'static str> {
    let hook = config
        .all_hooks()
        .find(|hook| hook.key == key)
        .ok_or(REMOVED)?;
    match hook.choose(event) {
        Choice::Run(matched) => Ok((Arc::clone(hook), Some(matched))),
        Choice::NeedsRealPaths => Ok((Arc::clone(hook), None)),
        Choice::Skip(_) => Err(CHANGED),
    }
}

/// Has a run's filter tried on the real paths, unless the answer is known.
fn follow_symlinks(run: &Run, step: &mut Step) {
    let timer = Timer::LookupTimeout(run.id());
    if run.matched.is_some() {
        return step.timers.stop(&timer);
    }
    step.timers.set(timer, step.now.after(LOOKUP_TIMEOUT));
    step.effects.act(Action::FollowSymlinks {
        run: run.id(),
        hook: Arc::clone(&run.hook),
        event: Arc::clone(&run.event),
    });
}

/// Ends a run for good. After its first round the history has an outcome already, which stays.
fn give_up(run: Run, outcome: Outcome, why: &str, step: &mut Step) {
    if run.round == Round::First {
        record(&run, run.record(outcome, why), step);
    }
    forget(&run, step);
}

/// Tells the history and the rest of the core what has become of a run.
fn record(run: &Run, record: Record, step: &mut Step) {
    step.effects.record_outcome(&run.event, record.clone());
    step.endings.push(Ending {
        hook: Arc::clone(&run.hook),
        event: Arc::clone(&run.event),
        workspace: run.workspace(),
        record,
    });
}

fn forget(run: &Run, step: &mut Step) {
    step.timers.stop(&Timer::RunDue(run.id()));
    step.timers.stop(&Timer::LookupTimeout(run.id()));
    step.effects.change(Change::Run(run.id(), None));
}
