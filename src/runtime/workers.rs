//! Carries out the core's actions. Each is handed to another thread, whose answer comes back as an input.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;
use log::{info, warn};

use super::lookups::Lookups;
use super::notes;
use crate::config::{Config, Hook};
use crate::core::{Input, RunId, Start};
use crate::desktop::Desktop;
use crate::hooks::{self, Launch};
use crate::model::{ConversationId, Event, Kind, LinkState, Terminal};
use crate::platform::session::Session;
use crate::platform::supervise::Handle;
use crate::sources::remote::{Connection, Dial, LinkNews};
use crate::state::{StateDir, Unstarted};

pub struct Workers {
    pub desktop: Desktop,
    pub answers: Receiver<Input>,
    /// Apart from the answers, so that a box can be made to wait.
    pub link_news: Receiver<Input>,
    session: Session,
    answer: Sender<Input>,
    link_sender: Sender<Input>,
    lookups: Lookups,
    commands: HashMap<RunId, Handle>,
    connections: HashMap<u64, Connection>,
}

impl Workers {
    pub fn start(dir: StateDir, session: Session) -> Self {
        let (answer, answers) = crossbeam_channel::unbounded();
        let (link_sender, link_news) = crossbeam_channel::bounded(16);
        Self {
            desktop: Desktop::start(dir, session.clone()),
            answers,
            link_news,
            session,
            answer,
            link_sender,
            lookups: Lookups::default(),
            commands: HashMap::new(),
            connections: HashMap::new(),
        }
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    pub fn start_run(&mut self, start: Start, config: &Config, unstarted: Unstarted) {
        let (answer, run) = (self.answer.clone(), start.run.clone());
        let on_end = move |record| drop(answer.send(Input::RunEnded { run, record }));
        let launch = Launch {
            hook: start.hook,
            name: start.name,
            event: start.event,
            workspace: start.workspace,
            is_test: false,
            session: self.session.clone(),
        };
        if launch.hook.shows_notification() {
            return notes::show_event(&self.desktop, launch, &config.notifications, on_end);
        }
        let run = start.run.clone();
        let Some(running) = hooks::start(launch, move || unstarted.unmark(&run), on_end) else {
            return;
        };
        if let Some(grace) = start.grace {
            running.stop_within(grace);
        }
        self.commands.insert(start.run, running);
    }

    /// The desktop learns an agy's window at each prompt.
    pub fn note_event(&self, event: &Event) {
        let is_prompt = event.kind == Kind::TurnStart && event.parent_id.is_none();
        if is_prompt && !event.late && event.terminal.is_known() {
            self.desktop.note_prompt(event.terminal.clone());
        }
    }

    pub fn ask_focus(&self, conversation: ConversationId, terminal: Terminal) {
        let answer = self.answer.clone();
        let done = move |focus| drop(answer.send(Input::Focus(conversation, focus)));
        self.desktop.ask_focus(terminal, done);
    }

    pub fn watch_user(&self, conversation: &ConversationId, terminal: Terminal, since: Timestamp) {
        let (answer, seen) = (self.answer.clone(), Input::Seen(conversation.clone()));
        let on_seen = move || drop(answer.send(seen));
        self.desktop.watch(conversation, terminal, since, on_seen);
    }

    pub fn note_ended(&mut self, run: &RunId) {
        self.commands.remove(run);
    }

    pub fn stop_run(&self, run: &RunId) {
        if let Some(command) = self.commands.get(run) {
            command.stop_within(Duration::ZERO);
        }
    }

    pub fn stop_runs(&self, grace: Duration) {
        if !self.commands.is_empty() && !grace.is_zero() {
            info!("stopping: hooks have {} s to end", grace.as_secs());
        }
        for command in self.commands.values() {
            command.stop_within(grace);
        }
    }

    pub fn follow_symlinks(&self, run: RunId, hook: Arc<Hook>, event: Arc<Event>) {
        self.lookups.start(run, hook, event, &self.answer);
    }

    pub fn connect(&mut self, connection: u64, dial: Dial) {
        let sender = self.link_sender.clone();
        let deliver = move |news| {
            let _ = sender.send(match news {
                LinkNews::Batch(batch) => Input::LinkBatch { connection, batch },
                LinkNews::Progress => Input::LinkProgress { connection },
                LinkNews::Ended(why) => Input::LinkEnded { connection, why },
            });
        };
        match dial.start(self.session.clone(), deliver) {
            Ok(open) => drop(self.connections.insert(connection, open)),
            Err(error) => {
                let why = error.to_string();
                let _ = self.answer.send(Input::LinkEnded { connection, why });
            }
        }
    }

    pub fn disconnect(&mut self, connection: u64) {
        self.connections.remove(&connection);
    }
}

pub fn log_link(link: &LinkState) {
    match &link.last_error {
        Some(why) if !link.is_up => warn!(
            "the link to {} is down: {why}. It is tried again and again",
            link.name
        ),
        _ => info!("{}", link.describe(Timestamp::now())),
    }
}
