//! Takes events through the rules, the scheduler and the processes, and records each outcome.

use std::mem;
use std::os::unix::process::ExitStatusExt;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use log::{debug, warn};

use super::outcome::{Outcome, Record};
use super::scheduler::{Job, MAX_QUEUED, Scheduler};
use super::{launch, rules};
use crate::config::Config;
use crate::desktop::tmux;
use crate::event::Event;
use crate::os::process::{Exit, Process};
use crate::text;

/// A tmux that has not answered by then leaves us unsure, and the hook runs.
const FOCUS_PATIENCE: Duration = Duration::from_millis(500);

/// Ties outcomes to the event that they are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ticket {
    Event(i64),
    /// A sample event from `test`. It runs at once, whatever the pause, the focus and `after`.
    Test(i64),
}

impl Default for Ticket {
    fn default() -> Self {
        Self::Event(0)
    }
}

pub struct Runner {
    scheduler: Scheduler,
    runs: Vec<Run>,
    records: Vec<Record>,
    is_paused: Box<dyn Fn() -> bool>,
    stopping: bool,
}

struct Run {
    job: Job,
    process: Process,
    /// The process is tmux, which is asked first for a hook with `unless_focused`.
    asks_focus: bool,
}

impl Runner {
    pub fn new(is_paused: impl Fn() -> bool + 'static) -> Self {
        LazyLock::force(&launch::OWN_PATH);
        Self {
            scheduler: Scheduler::default(),
            runs: Vec::new(),
            records: Vec::new(),
            is_paused: Box::new(is_paused),
            stopping: false,
        }
    }

    /// Queues the hooks that want an event. [`Self::advance`] starts them.
    pub fn submit(&mut self, config: &Config, ticket: Ticket, event: &Arc<Event>, now: Instant) {
        let is_real = matches!(ticket, Ticket::Event(_));
        for job in self.scheduler.supersede(event, now) {
            self.record(&job, Outcome::Skipped, "after");
        }
        for hook in &config.hooks {
            let job = Job {
                ticket,
                hook: Arc::clone(hook),
                event: Arc::clone(event),
            };
            let skipped =
                rules::skipping_key(hook, event).filter(|&key| is_real || key != "min_duration");
            if let Some(key) = skipped.or_else(|| self.is_muted(&job).then_some("pause")) {
                self.record(&job, Outcome::Skipped, key);
                continue;
            }
            self.records
                .push(Record::new(ticket, &hook.name, Outcome::Pending, None));
            let held_until = (is_real && !hook.after.is_zero()).then(|| now + hook.after);
            if let Some(oldest) = self.scheduler.push(job, held_until) {
                self.record(
                    &oldest,
                    Outcome::Dropped,
                    &format!("its queue is full, at {MAX_QUEUED} runs"),
                );
            }
        }
    }

    /// Reaps what has ended, enforces time limits, and starts what can start.
    pub fn advance(&mut self, config: &Config, now: Instant) {
        for mut run in mem::take(&mut self.runs) {
            if run.asks_focus
                && run
                    .process
                    .deadline()
                    .is_some_and(|deadline| deadline <= now)
            {
                run.process.kill();
            }
            match run.process.poll(now) {
                None => self.runs.push(run),
                Some(exit) if !run.asks_focus => self.finish(&run.job, exit),
                Some(_) if self.stopping => {
                    self.conclude(&run.job, Outcome::Dropped, "the daemon stopped")
                }
                Some(exit)
                    if exit.succeeded()
                        && tmux::shows_pane(&exit.output, &run.job.event.terminal) =>
                {
                    self.conclude(&run.job, Outcome::Skipped, "unless_focused");
                }
                Some(_) => self.spawn(run.job),
            }
        }
        while let Some(job) = self
            .scheduler
            .next(config.max_parallel, config.hooks.len(), now)
        {
            self.start(job);
        }
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        mem::take(&mut self.records)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.runs
            .iter()
            .filter_map(|run| run.process.deadline())
            .chain(self.scheduler.deadline())
            .min()
    }

    pub fn is_idle(&self) -> bool {
        self.scheduler.is_idle()
    }

    /// Drops the runs that wait for their `after`.
    pub fn drop_held(&mut self) {
        for job in self.scheduler.take_held() {
            self.record(&job, Outcome::Dropped, "the daemon stopped");
        }
    }

    /// Drops what is queued, and stops what runs as at a timeout.
    pub fn stop(&mut self, now: Instant) {
        self.stopping = true;
        for job in self.scheduler.take_all() {
            self.record(&job, Outcome::Dropped, "the daemon stopped");
        }
        self.runs.iter_mut().for_each(|run| run.process.stop(now));
    }

    fn is_muted(&self, job: &Job) -> bool {
        matches!(job.ticket, Ticket::Event(_)) && !job.hook.ignore_pause && (self.is_paused)()
    }

    fn start(&mut self, job: Job) {
        // The pause may have begun while the run was queued.
        if self.is_muted(&job) {
            return self.conclude(&job, Outcome::Skipped, "pause");
        }
        let asks = job.hook.unless_focused && matches!(job.ticket, Ticket::Event(_));
        let question = asks
            .then(|| tmux::list_clients(&job.event.terminal))
            .flatten();
        match question.and_then(|mut tmux| Process::spawn(&mut tmux, "", None, FOCUS_PATIENCE).ok())
        {
            Some(process) => self.runs.push(Run {
                job,
                process,
                asks_focus: true,
            }),
            None => self.spawn(job),
        }
    }

    fn spawn(&mut self, job: Job) {
        let (hook, event) = (&job.hook, &job.event);
        let spawned = launch::command(hook, event).and_then(|mut command| {
            let label = format!("{} {}", hook.name, event.short_id());
            Process::spawn(
                &mut command,
                &launch::input(hook, event),
                Some(label),
                hook.timeout,
            )
            .map_err(|error| launch::explain(&command, &error))
        });
        match spawned {
            Ok(process) => self.runs.push(Run {
                job,
                process,
                asks_focus: false,
            }),
            Err(why) => self.conclude(&job, Outcome::Failed, &why),
        }
    }

    fn finish(&mut self, job: &Job, exit: Exit) {
        // A test shows the whole output.
        let is_test = matches!(job.ticket, Ticket::Test(_));
        let last_words = exit
            .output
            .lines()
            .rfind(|line| !line.is_empty() && !is_test)
            .map(|line| format!(" ({})", text::shorten(line, 200)))
            .unwrap_or_default();
        let (outcome, why) = match exit.status.map(|status| (status.code(), status.signal())) {
            Some((Some(0), _)) => (Outcome::Ok, None),
            Some((Some(code), _)) => (
                Outcome::Failed,
                Some(format!("exit code {code}{last_words}")),
            ),
            Some((None, signal)) => (
                Outcome::Failed,
                Some(format!(
                    "killed by signal {}{last_words}",
                    signal.unwrap_or(0)
                )),
            ),
            None if self.stopping => (Outcome::TimedOut, Some("the daemon stopped".to_owned())),
            None => (
                Outcome::TimedOut,
                Some(format!(
                    "stopped after {}; raise its `timeout` if it needs longer",
                    text::duration(job.hook.timeout)
                )),
            ),
        };
        let mut record = Record::new(job.ticket, &job.hook.name, outcome, why.as_deref());
        record.duration_ms = exit.took.as_millis().try_into().ok();
        if is_test {
            record.output = exit.output;
        }
        self.scheduler.finish(job);
        self.keep(job, record);
    }

    /// Ends a run that has a slot and no process.
    fn conclude(&mut self, job: &Job, outcome: Outcome, why: &str) {
        self.scheduler.finish(job);
        self.record(job, outcome, why);
    }

    fn record(&mut self, job: &Job, outcome: Outcome, why: &str) {
        self.keep(
            job,
            Record::new(job.ticket, &job.hook.name, outcome, Some(why)),
        );
    }

    fn keep(&mut self, job: &Job, record: Record) {
        if record.has_failed() {
            warn!(
                "hook {} on {} of {} {record}",
                record.hook,
                job.event.kind,
                job.event.short_id()
            );
        } else {
            debug!(
                "hook {} on {} of {} {record}",
                record.hook,
                job.event.kind,
                job.event.short_id()
            );
        }
        self.records.push(record);
    }
}
