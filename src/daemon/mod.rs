//! The one loop. Its thread owns all state, and other threads only pass it messages.

pub mod control;
pub mod feed;
mod folder;
pub mod relay;
mod settings;
mod trials;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, io, mem, thread};

use anyhow::Result;
use crossbeam_channel::{Receiver, at, never, select};
use jiff::Timestamp;
use log::{info, warn};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use control::{About, Call, Request, Response};
use feed::Feed;
pub use settings::Settings;
use trials::Trials;

use crate::event::Event;
use crate::hooks::{Runner, Ticket};
use crate::screen::{EVENT_TARGET, Palette};
use crate::state::StateDir;
use crate::state::history::History;

/// What running and queued hooks are given after SIGTERM.
const STOP_GRACE: Duration = Duration::from_secs(5);

/// Where events come from.
pub enum Input {
    Files,
    Relay(Receiver<Event>),
    /// Only samples, for `test` with no daemon running.
    None,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The relayed events have ended, and their hooks run to their own ends.
    Finishing,
    Stopping {
        until: Instant,
    },
    Stopped,
}

pub struct Daemon {
    settings: Settings,
    feed: Feed,
    reads_files: bool,
    runner: Runner,
    history: Option<History>,
    trials: Trials,
    signals: Receiver<i32>,
    calls: Receiver<Call>,
    relayed: Receiver<Event>,
    /// Events that are ready for the next step.
    arrived: Vec<Event>,
    last_id: i64,
    phase: Phase,
}

impl Daemon {
    /// Sets the watches and takes the first look. With no `state`, nothing is kept or paused.
    pub fn start(
        settings: Settings,
        input: Input,
        state: Option<StateDir>,
        calls: Option<Receiver<Call>>,
    ) -> Result<Self> {
        let pause = state.clone();
        let mut daemon = Self {
            signals: listen_for_signals()?,
            feed: Feed::new(settings.origin.as_ref().map(|origin| origin.path.clone())),
            reads_files: matches!(input, Input::Files),
            runner: Runner::new(move || {
                pause.as_ref().is_some_and(|state| state.pause().is_some())
            }),
            history: state.map(|state| History::new(state, !matches!(input, Input::Files))),
            trials: Trials::default(),
            calls: calls.unwrap_or_else(never),
            relayed: if let Input::Relay(events) = input {
                events
            } else {
                never()
            },
            arrived: Vec::new(),
            last_id: 0,
            phase: Phase::Running,
            settings,
        };
        daemon.follow_data_dirs();
        daemon
            .history
            .iter_mut()
            .filter(|_| daemon.reads_files)
            .for_each(History::close_lost_runs);
        daemon.feed.watch(daemon.settings.config.poll_interval)?;
        daemon.arrived = daemon.feed.first_look();
        // The config may have been saved between its load and its watch.
        daemon.settings.note_touched(Instant::now());
        daemon.save_pairs_unless_pending();
        Ok(daemon)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn describe_input(&self) -> String {
        if self.reads_files {
            self.feed.describe()
        } else {
            "standard input".to_owned()
        }
    }

    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Steps until a signal or the end of the input has stopped it, and its hooks have ended.
    pub fn run(&mut self) {
        while self.is_running() || !self.runner.is_idle() {
            self.step(None);
        }
    }

    /// Takes no more events, and lets [`Self::run`] return once the hooks have ended.
    pub fn finish(&mut self) {
        self.runner.drop_held();
        self.phase = if self.is_running() {
            Phase::Finishing
        } else {
            self.phase
        };
    }

    /// Sleeps until something happens or until `limit`, and deals with it. Returns the new events.
    pub fn step(&mut self, limit: Option<Instant>) -> Vec<Arc<Event>> {
        if self.arrived.is_empty() {
            self.sleep(limit);
        }
        if self.is_running() {
            self.arrived.extend(self.feed.poll());
            self.save_pairs();
        }

        let now = Instant::now();
        let events: Vec<_> = mem::take(&mut self.arrived)
            .into_iter()
            .map(|event| (self.next_id(), Arc::new(event)))
            .collect();
        for (id, event) in &events {
            info!(target: EVENT_TARGET, "{}", Palette::of_log().event(event));
            self.runner
                .submit(&self.settings.config, Ticket::Event(*id), event, now);
        }
        if matches!(self.phase, Phase::Stopping { until } if until <= now) {
            self.phase = Phase::Stopped;
            self.runner.stop(now);
        }
        self.runner.advance(&self.settings.config, now);

        // The hooks have started. What follows is off their path.
        let records = self.runner.take_records();
        self.trials.note(&records);
        if let Some(history) = &mut self.history {
            history.record(&events, &records, self.settings.config.history_days);
        }
        if self.feed.take_config_touched() {
            self.settings.note_touched(now);
        }
        if self
            .settings
            .deadline()
            .is_some_and(|deadline| deadline <= now)
        {
            self.reload(false);
        }
        events.into_iter().map(|(_, event)| event).collect()
    }

    fn sleep(&mut self, limit: Option<Instant>) {
        let (bell, feed_deadline) = match self.phase {
            Phase::Running => (self.feed.bell().clone(), self.feed.deadline()),
            Phase::Stopping { until } => (never(), Some(until)),
            Phase::Finishing | Phase::Stopped => (never(), None),
        };
        let deadline = [
            limit,
            feed_deadline,
            self.runner.deadline(),
            self.settings.deadline(),
        ]
        .into_iter()
        .flatten()
        .min();
        select! {
            recv(bell) -> _ => {}
            recv(deadline.map_or_else(never, at)) -> _ => {}
            recv(self.signals) -> signal => match signal {
                Ok(SIGHUP) => self.reload(true),
                Ok(SIGINT | SIGTERM) => self.stop(),
                _ => {}
            },
            recv(self.calls) -> call => match call {
                Ok(call) => self.answer(call),
                Err(_) => self.calls = never(),
            },
            recv(self.relayed) -> event => match event {
                Ok(event) => self.arrived.push(event),
                Err(_) => {
                    info!("the events have ended");
                    (self.relayed, self.phase) = (never(), Phase::Finishing);
                }
            },
        }
    }

    /// A second signal cuts the grace short.
    fn stop(&mut self) {
        let grace = if matches!(self.phase, Phase::Running | Phase::Finishing) {
            STOP_GRACE
        } else {
            Duration::ZERO
        };
        if !self.runner.is_idle() && !grace.is_zero() {
            info!("stopping: hooks have {} s to end", grace.as_secs());
        }
        let _ = sd_notify::notify(&[sd_notify::NotifyState::Stopping]);
        self.finish();
        (self.phase, self.relayed, self.calls) = (
            Phase::Stopping {
                until: Instant::now() + grace,
            },
            never(),
            never(),
        );
    }

    pub fn answer(&mut self, (request, reply): Call) {
        match request {
            Request::About => {
                let _ = reply.try_send(Response::About(About {
                    version: env!("CARGO_PKG_VERSION").to_owned(),
                    config_file: self
                        .settings
                        .origin
                        .as_ref()
                        .map(|origin| origin.path.clone().into())
                        .unwrap_or_default(),
                    data_dirs: self.feed.data_dirs().map(Into::into).collect(),
                    path: env::var_os("PATH").unwrap_or_default(),
                    bus_address: env::var("DBUS_SESSION_BUS_ADDRESS").ok(),
                }));
            }
            Request::Test(event) => {
                // The user may have saved the config a moment ago.
                self.reload(false);
                let ticket = Ticket::Test(self.next_id());
                self.trials.begin(ticket, reply);
                self.runner.submit(
                    &self.settings.config,
                    ticket,
                    &Arc::new(*event),
                    Instant::now(),
                );
            }
        }
    }

    fn reload(&mut self, asked: bool) {
        let before = (
            self.settings.data_dirs().to_vec(),
            self.settings.config.poll_interval,
        );
        if self.settings.reload(asked)
            && (before.0 != self.settings.data_dirs()
                || before.1 != self.settings.config.poll_interval)
        {
            self.follow_data_dirs();
            self.feed.watch_or_poll(self.settings.config.poll_interval);
            info!("watching {}", self.describe_input());
        }
    }

    fn follow_data_dirs(&mut self) {
        let data_dirs = if self.reads_files {
            self.settings.data_dirs()
        } else {
            &[]
        };
        self.feed.set_data_dirs(data_dirs, |dir| {
            self.history
                .as_mut()
                .map(|history| history.open_pairs(dir))
                .unwrap_or_default()
        });
    }

    /// Saves what the first look found open. Late events must wait for their step, or be lost in a kill.
    fn save_pairs_unless_pending(&mut self) {
        if self.arrived.is_empty() {
            self.save_pairs();
        }
    }

    fn save_pairs(&mut self) {
        let changes = self.feed.take_pair_changes(false);
        let Some(history) = self.history.as_mut().filter(|_| !changes.is_empty()) else {
            return;
        };
        if history.needs_all_pairs() {
            history.save_pairs(&self.feed.take_pair_changes(true));
        } else {
            history.save_pairs(&changes);
        }
    }

    fn next_id(&mut self) -> i64 {
        self.last_id = Timestamp::now().as_microsecond().max(self.last_id + 1);
        self.last_id
    }
}

/// Handlers, and not a mask, since children would inherit a mask. SIGXFSZ is caught so that a file
/// size limit is a failed write and not our end.
fn listen_for_signals() -> io::Result<Receiver<i32>> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ])?;
    let (sender, receiver) = crossbeam_channel::bounded(8);
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            if signals
                .forever()
                .try_for_each(|signal| sender.send(signal))
                .is_ok()
            {
                warn!("signals are no longer received");
            }
        })?;
    Ok(receiver)
}
