//! The one loop: wait, gather the inputs, step the core, save, and act.

use std::mem;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use crossbeam_channel::{Receiver, at, never, select};
use log::{error, info};
use sd_notify::NotifyState;

use super::clients::{self, Clients};
use super::control::{Call, Request};
use super::files::Files;
use super::instance::Instance;
use super::notes;
use super::settings::Settings;
use super::wakeups::Wakeups;
use super::workers::{self, Workers};
use crate::console;
use crate::core::{Action, Change, Core, Input, Role, Transaction};
use crate::desktop::Note;
use crate::model::{Event, Update};
use crate::platform::process::OWN_PATH;
use crate::platform::session::Session;
use crate::platform::signals::{self, Signal};
use crate::sources::remote::Dial;
use crate::sources::stdin;
use crate::state::{Saved, Saver, StateDir};
use crate::text::count;

pub struct Daemon {
    core: Core,
    /// For the next step.
    inputs: Vec<Input>,
    files: Files,
    workers: Workers,
    wakeups: Wakeups,
    clients: Clients,
    signals: Receiver<Signal>,
    /// `None` in `demo`, which has no state folder.
    saver: Option<Saver>,
    /// `Some` in the state folder's one daemon.
    instance: Option<Instance>,
    /// `Some` in `run --events -`.
    stdin: Option<Receiver<Update>>,
    /// Why we had to stop.
    fault: Option<anyhow::Error>,
}

/// What the loop wakes for.
#[expect(
    clippy::large_enum_variant,
    reason = "there is only ever one, on the stack"
)]
enum Wake {
    /// A file event or a deadline.
    Poll,
    Signal(Signal),
    Input(Input),
    Call(Call),
}

impl Daemon {
    /// The state folder's one daemon, which follows agy's files and the remotes.
    pub fn claim(settings: Settings, dir: StateDir, session: Session) -> Result<Self> {
        let signals = signals::listen()?;
        let instance = Instance::claim(&dir)?;
        dir.migrate_pause();
        let (saver, saved) = Saver::of_daemon(dir, settings.data_dirs())?;
        let mut daemon = Self::start(Role::Daemon, settings, Some(saver), saved, session, signals)?;
        daemon.instance = Some(instance);
        Ok(daemon)
    }

    /// One that takes its events from standard input. `config_file` names its journal.
    pub fn relay(settings: Settings, dir: StateDir, config_file: &std::path::Path) -> Result<Self> {
        let signals = signals::listen()?;
        let (saver, saved) = Saver::of_relay(dir, config_file)?;
        let mut daemon = Self::start(
            Role::Relay,
            settings,
            Some(saver),
            saved,
            Session::default(),
            signals,
        )?;
        daemon.stdin = Some(stdin::listen()?);
        Ok(daemon)
    }

    pub fn demo(settings: Settings) -> Result<Self> {
        Self::start(
            Role::Demo,
            settings,
            None,
            Saved::default(),
            Session::default(),
            signals::listen()?,
        )
    }

    fn start(
        role: Role,
        settings: Settings,
        saver: Option<Saver>,
        saved: Saved,
        session: Session,
        signals: Receiver<Signal>,
    ) -> Result<Self> {
        std::sync::LazyLock::force(&OWN_PATH);
        let mut inputs = vec![Input::Kept(saved.kept)];
        let files = Files::start(settings, role, saver.as_ref(), saved.runs, &mut inputs)?;
        Ok(Self {
            core: Core::new(role, saved.conversations, saved.totals),
            inputs,
            workers: Workers::start(StateDir::locate()?, session),
            wakeups: Wakeups::new(files.feed.waker()),
            files,
            clients: Clients::new(),
            signals,
            saver,
            instance: None,
            stdin: None,
            fault: None,
        })
    }

    pub fn settings(&self) -> &Settings {
        &self.files.settings
    }

    pub fn describe_source(&self) -> String {
        match self.stdin {
            Some(_) => "standard input".to_owned(),
            None => self.files.feed.describe(),
        }
    }

    pub fn takes_events(&self) -> bool {
        self.core.takes_events()
    }

    /// Whether a command is running or about to.
    pub fn is_busy(&self) -> bool {
        self.core.is_busy()
    }

    /// Steps until every data directory has been read once.
    pub fn read_first(&mut self) {
        self.step(None);
        while self.takes_events() && self.files.feed.is_starting() {
            self.step(None);
        }
    }

    /// Steps until a signal or the end of the input has stopped it, and its hooks have ended.
    pub fn run(mut self) -> Result<()> {
        while !self.core.is_done() {
            self.step(None);
        }
        if let Some(mut saver) = self.saver.take() {
            let changes = self
                .files
                .feed
                .read_until()
                .into_iter()
                .map(Change::Source)
                .collect();
            saver.commit(Transaction {
                changes,
                ..Transaction::default()
            });
            saver.close();
            if self.core.owed_runs() > 0 {
                info!(
                    "keeping {} for the next start",
                    count(self.core.owed_runs(), "run")
                );
            }
        }
        self.workers.desktop.finish();
        self.fault.map_or(Ok(()), Err)
    }

    /// Sleeps until something happens or until `limit`, and deals with it. Returns the new events.
    pub fn step(&mut self, limit: Option<Instant>) -> Vec<Arc<Event>> {
        if self.inputs.is_empty() {
            let wake = self.wait(limit);
            self.take(wake);
        }
        self.gather();
        let effects = self
            .core
            .step(mem::take(&mut self.inputs), self.wakeups.now());
        let mut events = Vec::new();
        let mut actions = effects.save(|transaction| events = self.save(transaction));
        // Commands go first, since a notification keeps three processes busy.
        actions.sort_by_key(
            |it| !matches!(it, Action::Start(start) if !start.hook.shows_notification()),
        );
        for action in actions {
            self.act(action);
        }
        for event in &events {
            self.workers.note_event(event);
        }
        self.after_step();
        events
    }

    fn wait(&mut self, limit: Option<Instant>) -> Wake {
        let takes_events = self.takes_events();
        let deadlines = [
            limit,
            self.wakeups.plan(self.core.next_wake()),
            self.files.deadline().filter(|_| self.takes_events()),
        ];
        let timeout = deadlines.into_iter().flatten().min().map_or_else(never, at);
        let calls = match &self.instance {
            Some(instance) if takes_events => instance.calls().clone(),
            _ => never(),
        };
        let stdin = match &self.stdin {
            Some(stdin) if takes_events && !self.core.is_full() => stdin.clone(),
            _ => never(),
        };
        let saver = self
            .saver
            .as_ref()
            .map_or_else(never, |saver| saver.wakeup().clone());
        select! {
            recv(self.files.feed.wakeup()) -> _ => Wake::Poll,
            recv(timeout) -> _ => Wake::Poll,
            recv(saver) -> _ => Wake::Poll,
            recv(self.signals) -> signal => signal.map_or(Wake::Poll, Wake::Signal),
            recv(self.workers.answers) -> answer => answer.map_or(Wake::Poll, Wake::Input),
            recv(self.workers.link_news) -> news => news.map_or(Wake::Poll, Wake::Input),
            recv(calls) -> call => call.map_or(Wake::Poll, Wake::Call),
            recv(stdin) -> update => Wake::Input(update.map_or(Input::EndOfEvents, Input::Update)),
        }
    }

    fn take(&mut self, wake: Wake) {
        match wake {
            Wake::Poll => {}
            Wake::Signal(Signal::Reload) if self.takes_events() => {
                self.files.reload_now(self.saver.as_ref(), &mut self.inputs)
            }
            Wake::Signal(Signal::Reload) => {}
            Wake::Signal(Signal::Stop) => {
                let _ = sd_notify::notify(&[NotifyState::Stopping]);
                self.inputs.push(Input::Stop);
            }
            Wake::Input(Input::EndOfEvents) => {
                info!("the events have ended");
                self.inputs.push(Input::EndOfEvents);
            }
            Wake::Input(input) => self.inputs.push(input),
            Wake::Call(call) => self.answer(call),
        }
    }

    /// Adds all else that has happened meanwhile.
    fn gather(&mut self) {
        // The user manager's answer then comes while we read, decide and save.
        if self.files.feed.expects_events() && self.files.settings.config().has_commands() {
            self.workers.session().ask_ahead();
        }
        self.inputs.extend(self.workers.answers.try_iter());
        if self.takes_events() {
            self.files.poll(self.saver.as_ref(), &mut self.inputs);
        }
        if let Some(saver) = &mut self.saver {
            if let Some(pauses) = self.files.read_pauses(saver.dir()) {
                self.inputs.insert(0, pauses);
            }
            if self.files.settings.is_loaded() {
                saver.set_history_days(self.files.settings.config().history_days);
            }
        }
        for input in &self.inputs {
            if let Input::RunEnded { run, .. } = input {
                self.workers.note_ended(run);
            }
        }
    }

    fn save(&mut self, transaction: Transaction) -> Vec<Arc<Event>> {
        console::log_transaction(&transaction.events, &transaction.outcomes);
        if transaction
            .changes
            .iter()
            .any(|change| matches!(change, Change::Conversation(..)))
        {
            self.clients.note_change();
        }
        let events = transaction
            .events
            .iter()
            .map(|(event, _)| Arc::clone(event))
            .collect();
        if let Some(saver) = &mut self.saver {
            saver.commit(transaction);
        }
        events
    }

    fn act(&mut self, action: Action) {
        let workers = &mut self.workers;
        match action {
            Action::Start(start) => {
                let unstarted = self.saver.as_ref().map(Saver::unstarted);
                let config = self.files.settings.config();
                workers.start_run(*start, config, unstarted.unwrap_or_default());
            }
            Action::StopRun(run) => workers.stop_run(&run),
            Action::StopRuns(grace) => workers.stop_runs(grace),
            Action::FollowSymlinks { run, hook, event } => {
                workers.follow_symlinks(run, hook, event)
            }
            Action::ReadAgain(conversation) => self.files.feed.read_again(conversation),
            Action::AskFocus(conversation, terminal) => workers.ask_focus(conversation, terminal),
            Action::WatchUser(conversation, terminal, since) => {
                workers.watch_user(&conversation, terminal, since)
            }
            Action::UnwatchUser(conversation) => workers.desktop.unwatch(&conversation),
            Action::Show(notice) => {
                let settings = &self.files.settings.config().notifications;
                notes::show_notice(&workers.desktop, &notice, settings)
            }
            Action::KeepUp(dialog) => {
                let settings = &self.files.settings.config().notifications;
                let note = Note::of(dialog.without_private_fields(), settings);
                workers.desktop.keep_up(note)
            }
            Action::TakeDown(topic, time) => workers.desktop.take_down(topic, time),
            Action::ExpectNotifications(are_expected) => workers.desktop.expect_notes(are_expected),
            Action::Connect {
                connection,
                remote,
                private,
            } => {
                let Some(saver) = &self.saver else { return };
                workers.connect(connection, Dial::new(remote, private, saver.contents()));
            }
            Action::Disconnect(connection) => workers.disconnect(connection),
            Action::LinkChanged(link) => workers::log_link(&link),
        }
    }

    /// The hooks have started, and nothing here is on their way.
    fn after_step(&mut self) {
        if !self.files.feed.is_starting() {
            self.clients
                .answer(&self.core, self.files.settings.is_loaded());
        }
        if self.files.take_repair() {
            self.repair();
        }
        if let Some(saver) = &mut self.saver {
            saver.after_commit();
        }
    }

    fn answer(&mut self, (request, reply): Call) {
        let session = self.workers.session().clone();
        match request {
            Request::About => clients::describe_daemon(
                &self.core,
                &self.files.settings,
                &self.files.feed,
                session,
                reply,
            ),
            Request::Overview { unless } => self.clients.add(unless, reply),
            Request::Sample(sample) => {
                let Some(saver) = &self.saver else { return };
                clients::try_sample(
                    *sample,
                    &self.files.settings,
                    saver.dir().clone(),
                    session,
                    reply,
                );
            }
        }
    }

    fn repair(&mut self) {
        if let Some(Err(fault)) = self.instance.as_mut().map(Instance::repair) {
            error!("another daemon has the state folder now, so this one stops");
            self.saver = None;
            self.fault = Some(fault);
            self.inputs.push(Input::Stop);
        }
        if let Some(saver) = &mut self.saver {
            saver.repair();
        }
    }
}
