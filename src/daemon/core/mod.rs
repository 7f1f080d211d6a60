//! One turn of the loop: sleep, take in what has happened, save what is owed, start it, and tidy up.

mod reload;
mod requests;

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, at, never, select};
use jiff::Timestamp;
use log::{error, info};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::clients::Clients;
use super::keeper::Keeper;
use super::links::Links;
use super::notices::Notices;
use super::pending_tests::PendingTests;
use super::settings::Settings;
use super::tenancy::Tenancy;
use crate::control;
use crate::hooks::{Conditions, Runner, Ticket};
use crate::model::memory::{Change, Memory};
use crate::model::{Event, Focus, Kind};
use crate::platform::process::OWN_PATH;
use crate::platform::session::Session;
use crate::platform::watch::WatchKind;
use crate::presence::lookout::Lookout;
use crate::screen;
use crate::sources::local::{Feed, News};
use crate::store::pause::Pause;
use crate::table::Table;
use crate::text::count;

/// What each run is given after SIGTERM.
const STOP_GRACE: Duration = Duration::from_secs(5);
/// For how long after SIGTERM queued runs still start. The rest stay owed.
const LAST_STARTS: Duration = Duration::from_secs(3);
/// A folder that is being deleted is not made again under the hands of `rm -r`.
const BEFORE_REPAIR: Duration = Duration::from_millis(300);
static NO_MEMORY: Memory = Memory::new();

/// Where events come from.
pub enum Input {
    /// agy's files and the remotes, for the state folder's one daemon.
    Daemon {
        tenancy: Tenancy,
        is_service: bool,
    },
    /// agy's files alone, for `demo`.
    Files,
    Relay(Receiver<Event>),
    /// Only samples, for `test` with no daemon running.
    None,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Running,
    /// The events have ended, and their hooks run to their own ends.
    Finishing,
    Stopping {
        last_start: Instant,
    },
}

pub struct Daemon {
    settings: Settings,
    input: Input,
    phase: Phase,
    /// With none, nothing is kept or paused.
    keeper: Option<Keeper>,
    feed: Feed,
    links: Links,
    table: Table,
    runner: Runner,
    lookout: Lookout,
    session: Session,
    notices: Notices,
    tests: PendingTests,
    clients: Clients,
    signals: Receiver<i32>,
    pause: Option<Pause>,
    /// The table has yet to be compared with a first look at the data directories.
    is_unsettled: bool,
    /// They are logged once their first look is done, as only what happens from then on is sure to fire.
    has_new_watches: bool,
    repair_at: Option<Instant>,
    last_id: i64,
    /// The events of this step.
    told: Vec<Arc<Event>>,
    fault: Option<anyhow::Error>,
}

impl Daemon {
    /// Sets the watches. The first look follows in the first steps.
    pub fn start(
        settings: Settings,
        input: Input,
        keeper: Option<Keeper>,
        signals: Receiver<i32>,
    ) -> Result<Self> {
        std::sync::LazyLock::force(&OWN_PATH);
        let mut own_files = Vec::from_iter(
            settings
                .origin
                .as_ref()
                .map(|origin| (WatchKind::File, origin.path.clone())),
        );
        if let Some(Keeper { state, .. }) = &keeper {
            let files = [
                state.lock(),
                control::socket_file(state),
                state.journal(),
                state.pause_file(),
                state.visits_file(),
            ];
            own_files.extend(files.map(|file| (WatchKind::Place, file)));
        }
        let feed = Feed::new(own_files);
        let mut daemon = Self {
            session: match input {
                Input::Daemon {
                    is_service: true, ..
                } => Session::of_service(feed.waker()),
                _ => Session::default(),
            },
            table: Table::from_memory(memory(&keeper)),
            settings,
            input,
            phase: Phase::Running,
            keeper,
            feed,
            links: Links::default(),
            runner: Runner::default(),
            lookout: Lookout::default(),
            notices: Notices::new(),
            tests: PendingTests::default(),
            clients: Clients::default(),
            signals,
            pause: None,
            is_unsettled: false,
            has_new_watches: false,
            repair_at: None,
            last_id: 0,
            told: Vec::new(),
            fault: None,
        };
        if daemon.settings.is_loaded {
            daemon.follow_config(true);
        }
        daemon.feed.watch(daemon.settings.config.poll_interval)?;
        daemon.note_own_files(Instant::now());
        if matches!(daemon.input, Input::Daemon { .. }) {
            daemon
                .notices
                .note_config(daemon.settings.refusal.as_deref());
        }
        Ok(daemon)
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn describe_input(&self) -> String {
        match self.input {
            Input::Relay(_) => "standard input".to_owned(),
            _ => self.feed.describe(),
        }
    }

    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Steps until the first look is done.
    pub fn take_first_look(&mut self) {
        while self.is_running() && self.feed.is_starting() {
            self.step(None);
        }
    }

    /// Steps until a signal or the end of the input has stopped it, and its hooks have ended.
    pub fn run(&mut self) -> Result<()> {
        self.step(Some(Instant::now()));
        while self.has_work() {
            self.step(None);
        }
        if let Some(mut keeper) = self.keeper.take() {
            keeper.apply(self.feed.read_until());
            keeper.close();
            if self.runner.waiting_count() > 0 {
                info!(
                    "keeping {} for the next start",
                    count(self.runner.waiting_count(), "run")
                );
            }
        }
        self.fault.take().map_or(Ok(()), Err)
    }

    /// Takes no more events. What is queued still runs.
    pub fn finish(&mut self) {
        if self.keeper.is_none() {
            self.runner.supersede(|_| true);
        }
        self.runner.wind_down();
        if self.is_running() {
            self.phase = Phase::Finishing;
        }
    }

    /// Sleeps until something happens or until `limit`, and deals with it. Returns the new events.
    pub fn step(&mut self, limit: Option<Instant>) -> Vec<Arc<Event>> {
        self.sleep(limit);
        let woke = Instant::now();
        if self.is_running() {
            // After a stall the timer wakes us before the file events do.
            for event in self.runner.due(woke) {
                if self.is_current(event) {
                    self.feed.revisit(event);
                }
            }
            let News {
                events,
                open,
                changes,
            } = self.feed.poll();
            for event in events {
                self.table.apply(&event, event.time);
                self.tell(event);
            }
            for (key, open) in open {
                self.table.set_open(&key, open);
            }
            self.keep(changes);
        }
        self.start_runs(woke);
        self.tidy(Instant::now());
        mem::take(&mut self.told)
    }

    fn has_work(&self) -> bool {
        match self.phase {
            Phase::Running => true,
            Phase::Finishing => self.runner.is_running() || self.runner.waiting_count() > 0,
            Phase::Stopping { last_start } => {
                self.runner.is_running()
                    || (self.runner.has_queued() && Instant::now() < last_start)
            }
        }
    }

    fn sleep(&mut self, limit: Option<Instant>) {
        let is_running = self.is_running();
        // A link that waits for the session's variables is due already, and the answer wakes us.
        let links = self.session.deadline().or(self.links.deadline());
        let while_running = [
            self.feed.deadline(),
            self.settings.deadline(),
            self.repair_at,
            self.pause.and_then(|pause| pause.end()),
        ];
        let deadlines = [
            limit,
            links,
            self.lookout.deadline(),
            self.runner.deadline(|event| self.is_current(event)),
        ];
        let deadline = deadlines
            .into_iter()
            .chain(while_running.into_iter().filter(|_| is_running))
            .flatten()
            .min();
        let (calls, relayed) = match &self.input {
            Input::Daemon { tenancy, .. } if is_running => (tenancy.server.calls.clone(), never()),
            // A relay reads no faster than its hooks can follow.
            Input::Relay(events) if is_running && !self.runner.is_full() => {
                (never(), events.clone())
            }
            _ => (never(), never()),
        };
        select! {
            recv(self.feed.wakeup()) -> _ => {}
            recv(deadline.map_or_else(never, at)) -> _ => {}
            recv(self.signals) -> signal => match signal {
                Ok(SIGHUP) if is_running => self.reload(true),
                Ok(SIGINT | SIGTERM) => self.stop(),
                _ => {}
            },
            recv(calls) -> call => {
                if let Ok(call) = call {
                    self.answer(call);
                }
            }
            recv(self.links.deliveries) -> delivery => {
                if let Ok(delivery) = delivery {
                    let arrivals = self.links.take(delivery, memory(&self.keeper), &mut self.table);
                    arrivals.events.into_iter().for_each(|event| self.tell(event));
                    self.keep(arrivals.changes);
                }
            }
            recv(relayed) -> event => match event {
                Ok(event) => {
                    self.table.apply(&event, Timestamp::now());
                    self.tell(event);
                }
                Err(_) => {
                    info!("the events have ended");
                    self.finish();
                }
            },
        }
    }

    /// Queues the hooks of an event that the table has been told of.
    fn tell(&mut self, event: Event) {
        let (id, event, conditions) = (self.next_id(), Arc::new(event), self.conditions());
        screen::log_event(&event);
        self.notices.note_state(&event, &self.table, &self.session);
        let skips =
            self.runner
                .submit(&self.settings.config, Ticket::Event(id), &event, conditions);
        if let Some(keeper) = &mut self.keeper {
            keeper.record_event(id, &event, skips);
        }
        self.told.push(event);
    }

    fn start_runs(&mut self, woke: Instant) {
        let at = self.conditions();
        self.session.take_answer(at.now);
        self.runner.reap(at.now);
        self.runner.queue_due(at, woke, |event| {
            is_current(self.phase, &self.feed, &self.links, event)
        });
        let needed = self
            .settings
            .config
            .hooks
            .iter()
            .filter_map(|hook| hook.unless_focused)
            .min();
        for (key, focus) in self.lookout.take_answers(at.now) {
            self.runner.note_focus(&key, focus, at.now);
            if focus >= needed.unwrap_or(Focus::Certain) {
                self.table.mark_seen(&key);
            }
        }
        let may_start =
            !matches!(self.phase, Phase::Stopping { last_start } if last_start <= at.now);
        loop {
            if may_start && self.runner.has_queued() && self.session.refresh(at.now) {
                self.runner.choose(&self.settings.config, at, |event| {
                    self.lookout.ask(event, self.session.variables())
                });
            }
            self.save();
            if !self.runner.spawn_chosen(self.session.variables()) {
                return;
            }
        }
    }

    /// One transaction has the events, the change of state and the runs that they owe.
    fn save(&mut self) {
        for report in mem::take(&mut self.runner.reports) {
            self.notices.note_run(&report, &self.table, &self.session);
            match (report.ticket, &mut self.keeper) {
                (Ticket::Event(id), Some(keeper)) => keeper.record_run(id, report.record),
                (ticket, _) => self.tests.note(ticket, report.record),
            }
        }
        let (runs, entries) = (
            mem::take(&mut self.runner.changes),
            self.table.take_changes(),
        );
        if !entries.is_empty() {
            self.clients.note_change();
        }
        // A relay's events say all that its table needs.
        let is_relay = matches!(self.input, Input::Relay(_));
        self.keep(
            runs.into_iter()
                .chain(entries.into_iter().filter(|_| !is_relay))
                .collect(),
        );
        if let Some(keeper) = &mut self.keeper {
            keeper.commit();
        }
    }

    /// The hooks have started, and nothing here is on their path.
    fn tidy(&mut self, now: Instant) {
        for end in self
            .told
            .iter()
            .filter(|event| event.kind == Kind::TurnEnd && !event.late && self.keeper.is_some())
        {
            if self
                .table
                .get(&end.conversation.clone())
                .is_some_and(|entry| entry.unseen_since().is_some())
            {
                self.lookout.ask(end, self.session.variables());
            }
        }
        if self.feed.take_own_touched() {
            self.note_own_files(now);
        }
        if self
            .settings
            .deadline()
            .is_some_and(|deadline| deadline <= now)
            && self.is_running()
        {
            self.reload(false);
        }
        if self.repair_at.take_if(|at| *at <= now).is_some() {
            self.repair();
        }
        if !self.feed.is_starting() && mem::take(&mut self.has_new_watches) {
            info!("watching {}", self.describe_input());
        }
        if self.is_unsettled && !self.feed.is_catching_up() {
            self.is_unsettled = false;
            self.table.set_all_local(self.feed.all_open());
            self.keep(self.feed.read_until());
            if matches!(self.input, Input::Daemon { .. }) {
                self.notices.note_first_look(&self.table);
            }
        }
        self.links
            .advance(memory(&self.keeper), &mut self.session, now);
        self.save();
        if self.notices.has_queued() && (self.session.refresh(now) || !self.is_running()) {
            self.notices.send(&self.session);
        }
        self.tests.answer();
        if !self.feed.is_starting() {
            self.clients.answer(&self.table, self.links.states());
        }
        if let Some(keeper) = &mut self.keeper {
            keeper.tidy();
        }
    }

    /// The config, the pause, a visit or the state folder itself may have changed.
    fn note_own_files(&mut self, now: Instant) {
        self.settings.note_touched(now);
        if let Some(keeper) = &self.keeper {
            self.table.apply_visits(&keeper.state.visits());
            self.repair_at.get_or_insert(now + BEFORE_REPAIR);
        }
    }

    fn repair(&mut self) {
        if let Input::Daemon { tenancy, .. } = &mut self.input
            && let Err(fault) = tenancy.repair()
        {
            error!("another daemon has the state folder now, so this one stops");
            (self.keeper, self.fault) = (None, Some(fault));
            return self.stop();
        }
        if let Some(keeper) = &mut self.keeper {
            keeper.repair();
        }
    }

    /// A second signal cuts the grace short.
    fn stop(&mut self) {
        let (now, is_again) = (Instant::now(), matches!(self.phase, Phase::Stopping { .. }));
        let (grace, last_starts) = if is_again {
            (Duration::ZERO, Duration::ZERO)
        } else {
            (STOP_GRACE, LAST_STARTS)
        };
        if self.runner.is_running() && !is_again {
            info!("stopping: hooks have {} s to end", grace.as_secs());
        }
        let _ = sd_notify::notify(&[NotifyState::Stopping]);
        self.links.hang_up();
        self.runner.stop(grace, now);
        self.phase = Phase::Stopping {
            last_start: now + last_starts,
        };
    }

    /// The pause is read afresh, so that it is in force as soon as `pause` has returned.
    fn conditions(&mut self) -> Conditions {
        let pause = self.keeper.as_ref().and_then(|keeper| keeper.state.pause());
        if mem::replace(&mut self.pause, pause) != pause {
            self.clients.note_change();
        }
        Conditions {
            now: Instant::now(),
            is_paused: pause.is_some(),
            input_waits: matches!(self.input, Input::Relay(_)),
        }
    }

    fn is_current(&self, event: &Event) -> bool {
        is_current(self.phase, &self.feed, &self.links, event)
    }

    fn keep(&mut self, changes: Vec<Change>) {
        if let Some(keeper) = &mut self.keeper {
            keeper.apply(changes);
        }
    }

    fn next_id(&mut self) -> i64 {
        self.last_id = Timestamp::now().as_microsecond().max(self.last_id + 1);
        self.last_id
    }
}

fn memory(keeper: &Option<Keeper>) -> &Memory {
    keeper.as_ref().map_or(&NO_MEMORY, Keeper::memory)
}

/// Whether we would know of a newer event in this one's conversation, which drops its delayed runs.
fn is_current(phase: Phase, feed: &Feed, links: &Links, event: &Event) -> bool {
    match (phase, &event.conversation.remote) {
        (Phase::Stopping { .. }, _) => false,
        (_, Some(host)) => !links.is_catching_up(host),
        (Phase::Running, None) => !(feed.is_catching_up() || feed.is_settling(event)),
        (Phase::Finishing, None) => true,
    }
}
