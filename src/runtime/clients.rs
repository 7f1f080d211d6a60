//! Answers what commands ask of the daemon over its socket.

use std::env;
use std::sync::Arc;

use crossbeam_channel::Sender;
use jiff::Timestamp;

use super::control::{About, Overview, PROTOCOL, Response, Sample};
use super::sample;
use super::settings::Settings;
use crate::core::Core;
use crate::desktop::bus;
use crate::model::{Conversation, Event, HookState, LinkState, Seen, StoredConversation};
use crate::platform::session::Session;
use crate::platform::stdio::QueuedStderr;
use crate::platform::threads;
use crate::sources::local::Feed;
use crate::state::StateDir;

/// One more puts out the oldest, whose command has most likely gone. If not, it asks again.
const MAX_WAITING: usize = 32;

/// Those that wait for an overview, or for its next change.
pub struct Clients {
    /// It starts at the time, so that no client mistakes a new daemon's for the last one's.
    version: u64,
    waiting: Vec<(Option<u64>, Sender<Response>)>,
    links: Vec<LinkState>,
    hooks: Vec<HookState>,
}

impl Clients {
    pub fn new() -> Self {
        Self {
            version: Timestamp::now().as_microsecond().unsigned_abs(),
            waiting: Vec::new(),
            links: Vec::new(),
            hooks: Vec::new(),
        }
    }

    pub fn add(&mut self, unless: Option<u64>, reply: Sender<Response>) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.remove(0);
        }
        self.waiting.push((unless, reply));
    }

    pub fn note_change(&mut self) {
        self.version += 1;
    }

    pub fn answer(&mut self, core: &Core, is_watching: bool) {
        // A client that comes later is compared with the last version that any was given.
        if self.waiting.is_empty() {
            return;
        }
        let (links, hooks) = (core.links(), core.hooks());
        if links != self.links || hooks != self.hooks {
            self.links = links;
            self.hooks = hooks;
            self.note_change();
        }
        let version = self.version;
        for (_, reply) in self
            .waiting
            .extract_if(.., |(unless, _)| *unless != Some(version))
        {
            let store = |it| StoredConversation::new(it, Event::clone);
            let seen = |it: &Conversation| match it.end()?.seen {
                Seen::At(time) => Some((it.latest().conversation.clone(), time)),
                Seen::NotSince(_) | Seen::NoNeed => None,
            };
            let _ = reply.try_send(Response::Overview(Overview {
                version,
                is_watching,
                conversations: core
                    .conversations()
                    .filter(|it| it.is_listed())
                    .map(store)
                    .collect(),
                seen: core.conversations().filter_map(seen).collect(),
                links: self.links.clone(),
                hooks: self.hooks.clone(),
            }));
        }
    }
}

pub fn describe_daemon(
    core: &Core,
    settings: &Settings,
    feed: &Feed,
    session: Session,
    reply: Sender<Response>,
) {
    let mut about = About {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        protocol: PROTOCOL,
        config_file: settings.file().map(Into::into).unwrap_or_default(),
        data_dirs: feed.data_dirs().map(Into::into).collect(),
        path: env::var_os("PATH").unwrap_or_default(),
        bus_address: None,
        refusal: settings.refusal().map(str::to_owned),
        links: core.links(),
        dropped_log_lines: QueuedStderr::dropped_lines(),
    };
    // If no thread can be had, the client is hung up on.
    let _ = threads::run(move || {
        about.bus_address = bus::find(&session.variables());
        let _ = reply.try_send(Response::About(about));
    });
}

pub fn try_sample(
    sample: Sample,
    settings: &Settings,
    dir: StateDir,
    session: Session,
    reply: Sender<Response>,
) {
    // The user may have saved it a moment ago, too late for a reload.
    let newest = settings.read().and_then(Result::ok);
    let config = newest.map_or_else(|| Arc::clone(settings.config()), Arc::new);
    let _ = threads::run(move || {
        let (event, signals) = (sample.event.into(), crossbeam_channel::never());
        let records = sample::run(&config, &sample.hooks, &event, dir, &session, &signals);
        let _ = reply.try_send(Response::Sample(records));
    });
}
