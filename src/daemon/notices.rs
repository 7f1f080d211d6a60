//! What the daemon itself tells the sender of notifications: that one has ceased to be true, and
//! that a config or a hook has failed. No hook's filter and no pause can hold these back.

use crate::desktop::note::{BUS_VARIABLE, Note, Request};
use crate::desktop::{client, wording};
use crate::hooks::Report;
use crate::model::Event;
use crate::platform::places::{home, this_host};
use crate::platform::session::Session;
use crate::store::StateDir;
use crate::table::{Entry, State, Table};
use crate::text::shorten;

const CONFIG_TOPIC: &str = "config";

/// With no state folder, as in `demo`, it still finds the sender that its hooks use.
pub struct Notices {
    state: Option<StateDir>,
    queued: Vec<Request>,
}

pub fn tell_of_bad_config(state: &StateDir, why: &str) {
    client::tell(state, &bad_config(why), &[]);
}

fn bad_config(why: &str) -> Request {
    // A desktop cuts a long body, and the file's name and line must stay.
    let why = match home() {
        Ok(home) => why.replacen(&format!("{}/", home.display()), "~/", 1),
        Err(_) => why.to_owned(),
    };
    Request::Show(Box::new(Note::problem(
        CONFIG_TOPIC,
        "agy-hookd cannot load its config",
        &shorten(&why, 400),
    )))
}

fn take_down(topic: String) -> Request {
    Request::KeepOnly {
        topic,
        times: Vec::new(),
    }
}

impl Notices {
    pub fn new() -> Self {
        Self {
            state: StateDir::locate().ok(),
            queued: Vec::new(),
        }
    }

    /// `None` says that the config is good again.
    pub fn note_config(&mut self, refusal: Option<&str>) {
        self.queued
            .push(refusal.map_or_else(|| take_down(CONFIG_TOPIC.to_owned()), bad_config));
    }

    /// Leaves up only what is still true of an event's conversation. It is said before any hook runs.
    pub fn note_state(&self, event: &Event, table: &Table, session: &Session) {
        if let (Some(state), Some(entry)) = (&self.state, table.get(&event.conversation.clone())) {
            client::tell(
                state,
                &Request::KeepOnly {
                    topic: event.topic(),
                    times: entry.current_times(),
                },
                session.variables(),
            );
        }
    }

    pub fn note_gone(&mut self, entry: &Entry) {
        self.queued.push(take_down(entry.latest.topic()));
    }

    pub fn note_run(
        &mut self,
        Report {
            event, record, ran, ..
        }: &Report,
        table: &Table,
        session: &Session,
    ) {
        let Some(hook) = ran else { return };
        // It may have put up a notification after its event was overtaken.
        if table
            .get(&event.conversation.clone())
            .is_some_and(|entry| !entry.current_times().contains(&event.time))
        {
            self.note_state(event, table, session);
        }
        if !hook.notify_failure {
            return;
        }
        let topic = format!("hook {} {}", hook.key, event.topic());
        if record.has_failed() {
            let summary = format!("{}: the hook {} failed", wording::place(event), hook.name);
            let note = Note {
                terminal: event.terminal.clone(),
                ..Note::problem(&topic, &summary, record.why.as_deref().unwrap_or_default())
            };
            self.queued.push(Request::Show(Box::new(note)));
        } else {
            self.queued.push(take_down(topic));
        }
    }

    /// Takes down the dialogs of this machine that closed while nobody could tell the sender.
    pub fn note_first_look(&mut self, table: &Table) {
        let here = format!("{} ", this_host().unwrap_or_default());
        let waits = |topic: &str| {
            table.entries().any(|(_, entry)| {
                entry.state() == Some(State::Waiting) && entry.latest.topic() == topic
            })
        };
        for (topic, is_dialog) in self.state.iter().flat_map(client::topics) {
            if is_dialog && topic.starts_with(&here) && !waits(&topic) {
                self.queued.push(take_down(topic));
            }
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.queued.is_empty()
    }

    pub fn send(&mut self, session: &Session) {
        for mut request in self.queued.drain(..) {
            if let Request::Show(note) = &mut request {
                note.bus = session.variable(BUS_VARIABLE);
            }
            if let Some(state) = &self.state {
                client::tell(state, &request, session.variables());
            }
        }
    }
}
