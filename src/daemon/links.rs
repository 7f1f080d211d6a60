//! The links to all remotes, as the config has them.

use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use crate::config::Config;
use crate::model::memory::{self, Change, Memory};
use crate::platform::session::Session;
use crate::sources::remote::{Arrivals, Delivery, LINK, Link, LinkState};
use crate::table::Table;

pub struct Links {
    links: Vec<Link>,
    sender: Sender<Delivery>,
    pub deliveries: Receiver<Delivery>,
}

impl Default for Links {
    fn default() -> Self {
        let (sender, deliveries) = crossbeam_channel::bounded(64);
        Self {
            links: Vec::new(),
            sender,
            deliveries,
        }
    }
}

impl Links {
    /// A link whose entry is unchanged stays up. Returns what to forget of remotes that are gone.
    pub fn follow_config(&mut self, config: &Config, memory: &Memory, now: Instant) -> Vec<Change> {
        let wants_messages = config.wants_messages();
        self.links.retain(|link| {
            config.remotes.contains(&link.remote) && link.wants_messages == wants_messages
        });
        for remote in &config.remotes {
            if !self.links.iter().any(|link| link.remote == *remote) {
                self.links
                    .push(Link::new(remote.clone(), wants_messages, now));
            }
        }
        let is_known = |key: &str| {
            config
                .remotes
                .iter()
                .any(|remote| key.split(' ').next() == Some(&memory::word(&remote.name)))
        };
        memory::under(memory, LINK)
            .filter(|(key, _)| !is_known(key))
            .map(|(key, _)| (format!("{LINK} {key}"), None))
            .collect()
    }

    pub fn take(&mut self, delivery: Delivery, memory: &Memory, table: &mut Table) -> Arrivals {
        let mut arrivals = Arrivals::default();
        if let Some(link) = self.links.iter_mut().find(|link| link.owns(&delivery)) {
            link.take(delivery, memory, table, &mut arrivals);
        }
        arrivals
    }

    /// Gives up on the silent, and connects those whose pause is over. ssh needs the session's agent.
    pub fn advance(&mut self, memory: &Memory, session: &mut Session, now: Instant) {
        for link in &mut self.links {
            link.check_time(now);
            if link.wants_to_connect(now) && session.refresh(now) {
                link.connect(memory, session.variables(), &self.sender, now);
            }
        }
    }

    pub fn hang_up(&mut self) {
        self.links.clear();
    }

    pub fn is_catching_up(&self, host: &str) -> bool {
        self.links
            .iter()
            .any(|link| link.remote.name == host && link.is_catching_up())
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.links.iter().filter_map(Link::deadline).min()
    }

    pub fn states(&self) -> Vec<LinkState> {
        self.links.iter().map(Link::state).collect()
    }
}
