//! The core itself: it hands each input and each timer to the part that it concerns, and then
//! brings the other parts in line.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use super::conversations::Conversations;
use super::effects::{Action, Effects};
use super::failures::Failures;
use super::input::Input;
use super::intake::Intake;
use super::links::Links;
use super::notices::Notices;
use super::run_id::RunId;
use super::runs::{Conditions, Runs};
use super::saved::{Change, Kept, Totals};
use super::step::Step;
use super::subagents::SubagentEdits;
use super::timers::{NextWake, Now, Timer, Timers};
use crate::config::{Config, Delay, Hook};
use crate::model::moment::Steady;
use crate::model::outcome::Record;
use crate::model::{Conversation, ConversationId, HookState, LinkBatch, LinkState, Pauses, State};

/// What each run is given after a signal to stop.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// For how long after that signal queued runs still start. The rest stay owed.
const LAST_STARTS: Duration = Duration::from_secs(3);
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It follows agy's files, and keeps the links.
    Daemon,
    /// It follows agy's files alone.
    Demo,
    /// Its events come from standard input, which waits for it.
    Relay,
}

pub struct Core {
    parts: Parts,
    timers: Timers,
    totals: Totals,
    last_step: Steady,
}

/// Apart from the timers and the totals, which each step lends to them.
struct Parts {
    role: Role,
    phase: Phase,
    config: Arc<Config>,
    pauses: Pauses,
    conversations: Conversations,
    runs: Runs,
    links: Links,
    notices: Notices,
    failures: Failures,
    subagent_edits: SubagentEdits,
    expects_notifications: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The events have ended, and their runs go on to their own ends.
    Finishing,
    /// Queued runs still start.
    Stopping,
    /// We only wait for the commands that are running.
    Stopped,
}

impl Core {
    /// Takes up what an earlier core saved. Nothing is owed until the first [`Input::Config`].
    pub fn new(role: Role, conversations: Vec<Conversation>, totals: Totals) -> Self {
        let parts = Parts {
            role,
            phase: Phase::Running,
            config: Arc::new(Config::empty()),
            pauses: Pauses::default(),
            conversations: Conversations::resume(conversations),
            runs: Runs::default(),
            links: Links::default(),
            notices: Notices::default(),
            failures: Failures::default(),
            subagent_edits: SubagentEdits::default(),
            expects_notifications: false,
        };
        Self {
            parts,
            timers: Timers::default(),
            totals,
            last_step: Steady::default(),
        }
    }

    /// Takes in what has happened, in order, and then the timers that are due.
    pub fn step(&mut self, inputs: impl IntoIterator<Item = Input>, now: Now) -> Effects {
        self.last_step = now.awake;
        let totals_before = self.totals.clone();
        let mut step = Step {
            now,
            timers: &mut self.timers,
            totals: &mut self.totals,
            effects: Effects::default(),
            endings: Vec::new(),
        };
        self.parts.pauses = self.parts.pauses.at(now.wall);
        let inputs = Vec::from_iter(inputs);
        for input in &inputs {
            self.parts.look_ahead(input, &mut step);
        }
        for input in inputs {
            self.parts.take_input(input, &mut step);
        }
        for timer in step.timers.take_due(now) {
            self.parts.take_timer(timer, &mut step);
        }
        self.parts.settle(&mut step);

        let mut effects = step.effects;
        if self.totals != totals_before {
            effects.change(Change::Totals(self.totals.clone()));
        }
        effects
    }

    /// When the next step is due, even if nothing happens.
    pub fn next_wake(&self) -> NextWake {
        self.timers.next_wake()
    }

    pub fn conversations(&self) -> impl Iterator<Item = &Conversation> {
        self.parts
            .conversations
            .iter()
            .map(|(_, conversation)| conversation)
    }

    pub fn links(&self) -> Vec<LinkState> {
        self.parts.links.states().cloned().collect()
    }

    /// The hooks that are running, and then those that have failed.
    pub fn hooks(&self) -> Vec<HookState> {
        let failed = self.parts.failures.states().cloned();
        self.parts
            .runs
            .running(self.last_step)
            .chain(failed)
            .collect()
    }

    pub fn takes_events(&self) -> bool {
        self.parts.phase == Phase::Running
    }

    /// Whether some hook has as many runs waiting as it may.
    pub fn is_full(&self) -> bool {
        self.parts.runs.is_full(&self.parts.config)
    }

    pub fn owed_runs(&self) -> usize {
        self.parts.runs.count()
    }

    /// Whether a command is running or about to.
    pub fn is_busy(&self) -> bool {
        self.parts.runs.has_active() || self.parts.runs.has_any_in_line()
    }

    pub fn is_done(&self) -> bool {
        match self.parts.phase {
            Phase::Running => false,
            Phase::Finishing => self.owed_runs() == 0,
            Phase::Stopping => !self.parts.runs.has_active() && !self.parts.runs.has_queued(),
            Phase::Stopped => !self.parts.runs.has_active(),
        }
    }
}

impl Parts {
    /// Takes from an input what the inputs before it in the same step may need.
    fn look_ahead(&mut self, input: &Input, step: &mut Step) {
        match input {
            Input::Kept(all) => all.iter().for_each(|kept| self.resume(kept.clone())),
            Input::Update(update) => self.subagent_edits.note(update, step),
            Input::LinkBatch { connection, batch } if self.links.name_of(*connection).is_some() => {
                for update in &batch.updates {
                    self.subagent_edits.note(update, step);
                }
            }
            _ => {}
        }
    }

    fn resume(&mut self, kept: Kept) {
        match kept {
            Kept::LeftFiles { site, since, files } => {
                self.runs.left_files.resume(site, since, files)
            }
            Kept::SubagentEdits { parent, edits } => self.subagent_edits.resume(parent, edits),
            Kept::Failure(failure) => self.failures.resume(*failure),
        }
    }

    fn take_input(&mut self, input: Input, step: &mut Step) {
        match input {
            Input::Kept(_) => {}
            Input::Update(update) => self.intake().apply(update, step),
            Input::SourceState(changes) => {
                for change in changes {
                    step.effects.change(Change::Source(change));
                }
            }
            Input::CaughtUp { data_dirs, open } => {
                self.intake().note_caught_up(&data_dirs, &open, step)
            }
            Input::UpToDate(conversation) => self.note_up_to_date(&conversation, step),
            Input::LinkBatch { connection, batch } => {
                if let Some(name) = self.links.name_of(connection) {
                    self.take_batch(&name, batch, step);
                }
            }
            Input::LinkProgress { connection } => self.links.note_progress(connection, step),
            Input::LinkEnded { connection, why } => {
                if let Some(name) = self.links.name_of(connection) {
                    self.links.note_failure(&name, &why, step);
                }
            }
            Input::Config(config) => self.follow_config(config, step),
            Input::ConfigFault(fault) => self.notices.note_config(fault, step),
            Input::OwedRuns(saved) => {
                let (runs, conditions) = self.runs_and_conditions();
                for run in saved {
                    runs.resume(run, &conditions, step);
                }
                for conversation in self.runs.conversations() {
                    self.runs
                        .follow_conversation(&conversation, &self.conversations, step);
                }
                self.conversations.watch_unseen(step);
            }
            Input::StillShown(all) => {
                for shown in all {
                    self.notices.adopt(&shown.topic);
                    self.conversations.take_over(shown, step);
                }
                self.notices.follow_config(&self.config, step);
            }
            Input::Pauses(pauses) => self.pauses = pauses.at(step.now.wall),
            Input::Matched { run, workspace } => self.runs.note_matched(&run, workspace, step),
            Input::RunEnded { run, record } => self.note_run_ended(&run, record, step),
            Input::Focus(conversation, focus) => {
                self.runs
                    .follow_conversation(&conversation, &self.conversations, step);
                let (runs, conditions) = self.runs_and_conditions();
                runs.skip_paused(&conditions, step);
                runs.note_focus(&conversation, focus, &conditions, step);
            }
            Input::Seen(conversation) => self.conversations.mark_seen(&conversation, step),
            Input::Visits(visits) => self.conversations.set_visits(visits, step),
            Input::EndOfEvents => {
                if self.phase == Phase::Running {
                    self.phase = Phase::Finishing;
                    self.runs.drop_later_rounds(step);
                }
            }
            Input::Stop => self.stop(step),
        }
    }

    fn take_timer(&mut self, timer: Timer, step: &mut Step) {
        match timer {
            Timer::RunDue(run) => self.runs.note_due(&run, step),
            Timer::LookupTimeout(run) => self.runs.note_lookup_timeout(&run, step),
            Timer::NextBanner(site) => self.failures.show(site, &mut self.notices, step),
            Timer::QuotaBack => self
                .notices
                .note_quota_back(self.config.notifications.enabled, step),
            Timer::LinkRetry(name) => self.links.connect(&name, step),
            Timer::LinkSilence(name) => self.links.note_silence(&name, step),
            Timer::LinkOutage(name) => {
                self.notices
                    .note_outage(&name, &self.links, &self.conversations)
            }
            Timer::LastStart => self.phase = Phase::Stopped,
            // These only wake us. `settle` sees that the time has passed.
            Timer::PauseEnd | Timer::LinkFirstContact(_) => {}
        }
    }

    /// Does what follows from the state as it is now, whichever input has changed it.
    fn settle(&mut self, step: &mut Step) {
        if !self.conversations.changed().is_empty() {
            self.conversations
                .forget_old(|id| self.runs.is_owed_in(id), step);
        }
        for id in self.conversations.changed() {
            self.runs.follow_conversation(id, &self.conversations, step);
            if self.conversations.get(id).is_none() {
                self.subagent_edits.forget(id, step);
                self.failures
                    .follow_conversations(&self.conversations, &mut self.notices, step);
            }
        }
        let (runs, conditions) = self.runs_and_conditions();
        runs.take_up_unpaused(&conditions, step);
        if matches!(self.phase, Phase::Running | Phase::Finishing) {
            self.queue_due_remote_runs(step);
        } else {
            self.runs.hold_back(&self.config);
        }
        if self.phase != Phase::Stopped {
            let (runs, conditions) = self.runs_and_conditions();
            runs.skip_paused(&conditions, step);
            runs.start_queued(&conditions, step);
        }
        for ending in mem::take(&mut step.endings) {
            self.failures
                .note(&ending, &self.config, &mut self.notices, step);
            if !self.runs.is_owed_in(&ending.event.conversation) {
                self.conversations.note_unneeded(&ending.event.conversation);
            }
        }
        if self.phase == Phase::Running {
            self.notices
                .follow_links(&self.links, &self.conversations, step);
        }
        if !self.pauses.silence_notifications() {
            self.notices.show_raised(step);
        }
        self.expect_notifications(step);
        self.conversations
            .save_changes(|id| self.runs.has_any_in(id), step);
        step.timers
            .set_by_wall(Timer::PauseEnd, self.pauses.next_end());
        // During a pause a reset stays in the totals, where it outlasts a restart.
        let next_reset = step.totals.quota_resets.first().copied();
        let is_silenced = self.pauses.silence_notifications();
        step.timers
            .set_by_wall(Timer::QuotaBack, next_reset.filter(|_| !is_silenced));
    }

    fn follow_config(&mut self, config: Arc<Config>, step: &mut Step) {
        self.config = Arc::clone(&config);
        self.runs.follow_config(&config, step);
        self.notices.follow_config(&config, step);
        self.failures
            .follow_config(&config, &mut self.notices, step);
        if self.role == Role::Daemon && self.phase == Phase::Running {
            self.links
                .follow_config(&config.remotes, config.private_fields(), step);
            let is_named = |name: &String| config.remotes.iter().any(|remote| remote.name == *name);
            self.intake().remove_where(
                |id| id.remote.as_ref().is_some_and(|name| !is_named(name)),
                step,
            );
        }
    }

    fn note_run_ended(&mut self, run: &RunId, record: Record, step: &mut Step) {
        let (runs, conditions) = self.runs_and_conditions();
        let Some(event) = runs.note_ended(run, record, &conditions, step) else {
            return;
        };
        // It may have put up a notification after its event had passed.
        if !self.conversations.is_current(&event) {
            step.effects
                .act(Action::TakeDown(event.topic(), Some(event.time)));
        }
    }

    fn take_batch(&mut self, name: &str, batch: LinkBatch, step: &mut Step) {
        self.links.note_batch(name, batch.is_complete, step);
        self.intake().apply_batch(name, batch, step);
        if !self.links.has_caught_up(name) {
            return;
        }
        for id in self.runs.being_checked() {
            if id.remote.as_deref() == Some(name) {
                self.note_up_to_date(&id, step);
            }
        }
    }

    fn note_up_to_date(&mut self, id: &ConversationId, step: &mut Step) {
        self.runs.follow_conversation(id, &self.conversations, step);
        self.runs.queue_checked(id, |_| true, step);
    }

    /// We cannot ask a box to read again, and a reminder is worth its risk while the link is down.
    /// A run at a quota's reset is not: hours have passed, so it waits for the box's next batch.
    fn queue_due_remote_runs(&mut self, step: &mut Step) {
        let goes_unheard =
            |hook: &Hook| self.role == Role::Relay || hook.delay != Delay::QuotaReset;
        for id in self.runs.being_checked() {
            if let Some(name) = &id.remote
                && !step.timers.is_set(&Timer::LinkFirstContact(name.clone()))
            {
                self.runs.queue_checked(&id, goes_unheard, step);
            }
        }
    }

    fn expect_notifications(&mut self, step: &mut Step) {
        let notifies = self
            .config
            .all_hooks()
            .any(|hook| hook.shows_notification());
        let runs = self
            .conversations
            .in_turn()
            .any(|it| it.state() == State::Running);
        let expects = notifies && (runs || self.runs.awaits_focus_to_notify());
        if mem::replace(&mut self.expects_notifications, expects) != expects {
            step.effects.act(Action::ExpectNotifications(expects));
        }
    }

    fn stop(&mut self, step: &mut Step) {
        if matches!(self.phase, Phase::Stopping | Phase::Stopped) {
            self.phase = Phase::Stopped;
            return step.effects.act(Action::StopRuns(Duration::ZERO));
        }
        self.phase = Phase::Stopping;
        self.links
            .follow_config(&[], self.config.private_fields(), step);
        step.timers
            .set(Timer::LastStart, step.now.after(LAST_STARTS));
        step.effects.act(Action::StopRuns(STOP_GRACE));
    }

    fn intake(&mut self) -> Intake<'_> {
        Intake {
            config: &self.config,
            conversations: &mut self.conversations,
            runs: &mut self.runs,
            notices: &mut self.notices,
            subagent_edits: &mut self.subagent_edits,
        }
    }

    fn runs_and_conditions(&mut self) -> (&mut Runs, Conditions<'_>) {
        let conditions = Conditions {
            config: &self.config,
            conversations: &self.conversations,
            pauses: self.pauses,
            is_last_round: self.phase == Phase::Finishing,
            source_waits: self.role == Role::Relay,
            grace: match self.phase {
                Phase::Running | Phase::Finishing => None,
                Phase::Stopping => Some(STOP_GRACE),
                Phase::Stopped => Some(Duration::ZERO),
            },
        };
        (&mut self.runs, conditions)
    }
}
