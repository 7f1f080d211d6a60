//! Takes each run from its event to its outcome.
//!
//! A run starts in three moves: [`Runner::choose`] marks it, the caller saves [`Runner::changes`],
//! and [`Runner::spawn_chosen`] starts it. So no kill can make it start twice.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::{debug, warn};

use super::job::after;
use super::job::{Job, RUN, Stage, StoredJob, Ticket};
use super::scheduler::{MAX_QUEUED, Scheduler};
use super::{Launch, Running, start};
use crate::config::{Config, Hook};
use crate::model::memory::{self, Change, Memory};
use crate::model::outcome::{Outcome, Record};
use crate::model::{ConversationId, Event, Focus, Kind};

/// A run that is this far overdue is no use to anyone.
const MAX_OVERDUE: Duration = Duration::from_secs(600);
const OVERDUE: &str = "it was over 10 minutes overdue";
const REMOVED: &str = "its hook was removed from the config";
const CHANGED: &str = "its hook was changed, and no longer wants this event";

#[derive(Default)]
pub struct Runner {
    scheduler: Scheduler,
    /// These have their slots, and wait to learn whether the user is looking.
    asking: Vec<Job>,
    chosen: Vec<Job>,
    running: Vec<(Job, (Running, crossbeam_channel::Receiver<Record>))>,
    /// What each run is given once the daemon is stopping.
    stop_grace: Option<Duration>,
    /// No more events will come, so nothing repeats or waits for a pause to end.
    is_winding_down: bool,
    pub changes: Vec<Change>,
    pub reports: Vec<Report>,
}

/// What has become of a run.
pub struct Report {
    pub ticket: Ticket,
    pub event: Arc<Event>,
    pub record: Record,
    /// Its hook, if that was started or failed to start.
    pub ran: Option<Arc<Hook>>,
}

#[derive(Clone, Copy)]
pub struct Conditions {
    pub now: Instant,
    pub is_paused: bool,
    /// The input waits for us, so a long queue is no fault of the run's.
    pub input_waits: bool,
}

impl Runner {
    /// Takes up the runs that an earlier daemon owed. `message` reads an end's message again.
    pub fn resume(
        &mut self,
        memory: &Memory,
        config: &Config,
        now: Instant,
        mut message: impl FnMut(&Event) -> Option<String>,
    ) {
        for (key, value) in memory::under(memory, RUN) {
            self.changes.push((format!("{RUN} {key}"), None));
            let Ok(stored) = serde_json::from_str::<StoredJob>(value) else {
                warn!("cannot read a run that an earlier daemon owed, so it does not run");
                continue;
            };
            let (ticket, due, is_overdue) = (
                Ticket::Event(stored.event_id),
                stored.due(now),
                stored.overdue() > MAX_OVERDUE,
            );
            let StoredJob {
                hook_key,
                hook_name,
                event,
                stage,
                is_recorded,
                is_outdated,
                ..
            } = stored;
            let mut event = Event::from(event);
            let Some(hook) = hooks(config).find(|hook| hook.key == hook_key).cloned() else {
                if !is_recorded {
                    self.report(
                        ticket,
                        &Arc::new(event),
                        Record::new(&hook_name, Outcome::Dropped, Some(REMOVED)),
                        None,
                    );
                }
                continue;
            };
            if hook.private.message && event.kind == Kind::TurnEnd {
                event.message = message(&event);
            }
            let job = Job {
                ticket,
                hook,
                name: hook_name,
                event: Arc::new(event),
                stage,
                due,
                is_recorded,
                is_outdated,
            };
            if stage == Stage::Started {
                self.end(
                    Job { due: now, ..job },
                    Outcome::Dropped,
                    "the daemon was killed before the run ended",
                );
            } else if is_overdue && !is_recorded {
                self.end(Job { due: now, ..job }, Outcome::Dropped, OVERDUE);
            } else {
                self.queue(job);
            }
        }
    }

    /// Gives each waiting run its hook as it is now.
    pub fn follow_config(&mut self, config: &Config) {
        let edited = |job: &Job| hooks(config).find(|hook| hook.key == job.hook.key);
        let current = |job: &Job| {
            edited(job)
                .filter(|hook| !job.is_real() || hook.choose_by_real_paths(&job.event).is_ok())
        };
        for job in self.scheduler.take(|job| current(job).is_none()) {
            let why = edited(&job).map_or(REMOVED, |_| CHANGED);
            self.discard(job, Outcome::Dropped, why);
        }
        for job in self.jobs_mut() {
            match current(job) {
                Some(hook) => job.hook = Arc::clone(hook),
                None => job.is_outdated = true,
            }
        }
    }

    /// Queues the hooks that want an event. Returns the records of those that a filter skips.
    pub fn submit(
        &mut self,
        config: &Config,
        ticket: Ticket,
        event: &Arc<Event>,
        at: Conditions,
    ) -> Vec<Record> {
        self.supersede(|older| older.conversation == event.conversation);
        let mut skips = Vec::new();
        for hook in hooks(config) {
            let mut job = Job {
                ticket,
                hook: Arc::clone(hook),
                name: hook.name.clone(),
                event: Arc::clone(event),
                stage: Stage::Queued,
                due: at.now,
                is_recorded: false,
                is_outdated: false,
            };
            let choice = if job.is_real() {
                hook.choose_by_real_paths(event)
            } else {
                hook.choose_sample(event)
            };
            if let Err(crate::config::Skip { key, wanted }) = choice {
                debug!(
                    "hook {} on {} of {} skipped by `{key}`",
                    hook.name,
                    event.kind,
                    event.conversation.short()
                );
                skips.push(Record {
                    wanted: Some(wanted),
                    ..Record::new(&hook.name, Outcome::Skipped, Some(key))
                });
                continue;
            }
            if job.is_real() && !after(hook).is_zero() {
                (job.stage, job.due) = (Stage::Delayed, at.now + after(hook));
            }
            if is_muted(&job, at) {
                self.mute(job);
            } else {
                self.report(
                    ticket,
                    event,
                    Record::new(&hook.name, Outcome::Pending, None),
                    None,
                );
                self.queue(job);
            }
        }
        skips
    }

    /// These runs' conversation has moved on: those that wait for a time are dropped.
    pub fn supersede(&mut self, is_concerned: impl Fn(&Event) -> bool) {
        let is_concerned = |job: &Job| is_concerned(&job.event);
        for job in self
            .scheduler
            .take(|job| job.stage != Stage::Queued && is_concerned(job))
        {
            self.discard(job, Outcome::Skipped, "after");
        }
        let mut changes = Vec::new();
        for job in self.jobs_mut() {
            if is_concerned(job)
                && !mem::replace(&mut job.is_outdated, true)
                && (job.hook.repeat.is_some() || job.event.kind == Kind::Waiting)
            {
                changes.extend(job.saved());
            }
        }
        self.changes.extend(changes);
    }

    /// Reaps what has ended, and enforces time limits.
    pub fn reap(&mut self, _: Instant) {
        for (job, process) in mem::take(&mut self.running) {
            match process.1.try_recv().ok() {
                Some(record) => self.conclude(job, record, true),
                None => self.running.push((job, process)),
            }
        }
    }

    /// The events whose delayed runs have become due.
    pub fn due(&self, now: Instant) -> impl Iterator<Item = &Event> {
        self.scheduler
            .waiting()
            .filter(move |job| job.stage == Stage::Delayed && job.due <= now)
            .map(|job| &*job.event)
    }

    /// Queues what was due before the last read began, at `read`.
    /// `is_current` says whether we would know of a newer event.
    pub fn queue_due(
        &mut self,
        at: Conditions,
        read: Instant,
        is_current: impl Fn(&Event) -> bool,
    ) {
        for job in self
            .scheduler
            .waiting_mut()
            .filter(|job| job.stage != Stage::Queued && is_current(&job.event))
        {
            if job.stage == Stage::Paused && !at.is_paused {
                job.stage = Stage::Delayed;
            }
            if job.stage == Stage::Delayed && job.due <= read {
                job.stage = Stage::Queued;
                if job.is_recorded {
                    // A reminder is as true now as when it was due.
                    job.due = at.now;
                }
            }
        }
    }

    pub fn has_queued(&self) -> bool {
        self.scheduler
            .waiting()
            .any(|job| job.stage == Stage::Queued)
    }

    /// Marks the run that starts next: only one, since a kill loses what is marked and not started.
    /// `ask` asks whether the user is looking, and returns false if that cannot be told. The answer
    /// comes to [`Self::note_focus`].
    pub fn choose(&mut self, config: &Config, at: Conditions, mut ask: impl FnMut(&Event) -> bool) {
        while self.chosen.is_empty()
            && let Some(job) = self.scheduler.next(config.max_parallel, config.hooks.len())
        {
            if job.is_recorded && job.is_outdated {
                self.scheduler.finish(&job);
                self.changes.extend(job.forgotten());
            } else if is_muted(&job, at) {
                // The pause has begun while the run was queued.
                self.scheduler.finish(&job);
                self.mute(job);
            } else if !at.input_waits && at.now.saturating_duration_since(job.due) > MAX_OVERDUE {
                self.end(Job { due: at.now, ..job }, Outcome::Dropped, OVERDUE);
            } else if job.hook.unless_focused_for(&job.event).is_some()
                && job.is_real()
                && ask(&job.event)
            {
                self.asking.push(job);
            } else {
                self.mark(job, at.now);
            }
        }
    }

    pub fn note_focus(&mut self, conversation: &ConversationId, focus: Focus, now: Instant) {
        let answered: Vec<Job> = self
            .asking
            .extract_if(.., |job| job.event.conversation.clone() == *conversation)
            .collect();
        for job in answered {
            if job
                .hook
                .unless_focused
                .is_some_and(|needed| focus >= needed)
            {
                self.end(Job { due: now, ..job }, Outcome::Skipped, "unless_focused");
            } else {
                self.mark(job, now);
            }
        }
    }

    /// Returns whether any was chosen.
    pub fn spawn_chosen(&mut self, environment: &[(String, String)]) -> bool {
        let has_any = !self.chosen.is_empty();
        for job in mem::take(&mut self.chosen) {
            let launch = Launch {
                hook: Arc::clone(&job.hook),
                name: job.name.clone(),
                event: job.own_event(),
                workspace: job.hook.choose_sample(&job.event).unwrap_or(0),
                is_test: !job.is_real(),
                environment: {
                    let all = environment.to_vec();
                    Arc::new(move || all.clone())
                },
            };
            let (done, record) = crossbeam_channel::bounded(1);
            let running = start(launch, move |record| {
                let _ = done.send(record);
                let _ = signal_hook::low_level::raise(signal_hook::consts::SIGCHLD);
            });
            if let Some(grace) = self.stop_grace {
                running.stop_within(grace);
            }
            self.running.push((job, (running, record)));
        }
        has_any
    }

    pub fn deadline(&self, is_current: impl Fn(&Event) -> bool) -> Option<Instant> {
        let delayed = self
            .scheduler
            .waiting()
            .filter(|job| job.stage == Stage::Delayed && is_current(&job.event));
        delayed.map(|job| job.due).min()
    }

    pub fn is_full(&self) -> bool {
        self.scheduler.is_full()
    }

    pub fn is_running(&self) -> bool {
        !(self.running.is_empty() && self.asking.is_empty() && self.chosen.is_empty())
    }

    pub fn waiting_count(&self) -> usize {
        self.scheduler.waiting().count()
    }

    /// No more events will come. What is owed once still runs.
    pub fn wind_down(&mut self) {
        self.is_winding_down = true;
        for job in self
            .scheduler
            .take(|job| job.is_recorded && job.stage != Stage::Queued)
        {
            self.changes.extend(job.forgotten());
        }
    }

    /// Gives each run this long at most, from now or from its start. What waits stays owed.
    pub fn stop(&mut self, grace: Duration, _: Instant) {
        self.stop_grace = Some(grace);
        for (_, process) in &mut self.running {
            process.0.stop_within(grace);
        }
    }

    fn jobs_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        let running = self.running.iter_mut().map(|(job, _)| job);
        self.scheduler
            .waiting_mut()
            .chain(running)
            .chain(&mut self.asking)
    }

    fn queue(&mut self, job: Job) {
        self.changes.extend(job.saved());
        if let Some(oldest) = self.scheduler.push(job) {
            self.discard(
                oldest,
                Outcome::Dropped,
                &format!("its queue is full, at {MAX_QUEUED} runs"),
            );
        }
    }

    fn mark(&mut self, job: Job, now: Instant) {
        let job = Job {
            stage: Stage::Started,
            due: now,
            ..job
        };
        self.changes.extend(job.saved());
        self.chosen.push(job);
    }

    /// A run that a pause skips is kept if its dialog may outlast the pause, or if it repeats.
    fn mute(&mut self, job: Job) {
        if !job.is_recorded {
            self.report(
                job.ticket,
                &job.event,
                Record::new(&job.name, Outcome::Skipped, Some("pause")),
                None,
            );
        }
        let is_kept = job.event.kind == Kind::Waiting || job.hook.repeat.is_some();
        if is_kept && !job.is_outdated && !self.is_winding_down {
            self.queue(Job {
                stage: Stage::Paused,
                is_recorded: true,
                ..job
            });
        } else {
            self.changes.extend(job.forgotten());
        }
    }

    /// Ends a run that has no slot, for good.
    fn discard(&mut self, job: Job, outcome: Outcome, why: &str) {
        self.changes.extend(job.forgotten());
        if !job.is_recorded {
            self.report(
                job.ticket,
                &job.event,
                Record::new(&job.name, outcome, Some(why)),
                None,
            );
        }
    }

    /// Ends a run that was not started.
    fn end(&mut self, job: Job, outcome: Outcome, why: &str) {
        let record = Record::new(&job.name, outcome, Some(why));
        self.conclude(job, record, false);
    }

    /// Frees its slot, and plans its repeat.
    fn conclude(&mut self, job: Job, record: Record, has_run: bool) {
        self.scheduler.finish(&job);
        self.report(
            job.ticket,
            &job.event,
            record,
            has_run.then(|| Arc::clone(&job.hook)),
        );
        match job.hook.repeat {
            Some(interval) if job.is_real() && !job.is_outdated && !self.is_winding_down => {
                self.queue(Job {
                    stage: Stage::Delayed,
                    due: job.due + interval,
                    is_recorded: true,
                    ..job
                });
            }
            _ => self.changes.extend(job.forgotten()),
        }
    }

    fn report(
        &mut self,
        ticket: Ticket,
        event: &Arc<Event>,
        record: Record,
        ran: Option<Arc<Hook>>,
    ) {
        let level = if record.has_failed() {
            log::Level::Warn
        } else {
            log::Level::Debug
        };
        log::log!(
            level,
            "hook {} on {} of {} {record}",
            record.hook,
            event.kind,
            event.conversation.short()
        );
        self.reports.push(Report {
            ticket,
            event: Arc::clone(event),
            record,
            ran,
        });
    }
}

fn is_muted(job: &Job, at: Conditions) -> bool {
    at.is_paused && job.is_real() && !job.hook.ignore_pause
}

fn hooks(config: &Config) -> impl Iterator<Item = &Arc<Hook>> {
    config
        .all_hooks()
        .filter(|hook| config.file.is_none() || !hook.is_built_in())
}
