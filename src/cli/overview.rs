//! All conversations, as `status` and `jump` get them: from the daemon, from agy's files, or both.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use log::warn;

use super::options::{self, Options};
use crate::model::{Conversation, ConversationId, HookState, LinkState, Update, Visits};
use crate::runtime::Settings;
use crate::runtime::control;
use crate::sources::local::Feed;
use crate::state::StateDir;

#[derive(Default)]
pub struct Overview {
    conversations: BTreeMap<ConversationId, Conversation>,
    pub links: Vec<LinkState>,
    pub hooks: Vec<HookState>,
}

pub fn warn_of_no_daemon(state: &StateDir) {
    if control::daemon_pid(state).is_none() {
        warn!(
            "no daemon is running, so no hook fires and nothing is recorded. Run `agy-hookd service install`"
        );
    }
}

/// The daemon's overview, if one runs. One that does not answer draws a warning.
pub fn ask_daemon(state: &StateDir) -> Option<control::Overview> {
    control::overview(state, None).unwrap_or_else(|error| {
        warn!("{error}. Until then no remote is listed");
        None
    })
}

impl Overview {
    /// What is open here comes from agy's own files, so it is right whatever the daemon is doing.
    /// The daemon adds the remotes. The feed can read more of what is listed.
    pub fn take(
        options: &Options,
        state: &StateDir,
        daemon: Option<control::Overview>,
    ) -> Result<(Self, Feed)> {
        let mut feed = Feed::default();
        let mut overview =
            Self::from_journal(&mut feed, &options.in_force()?.reader_settings()?, state);
        overview.read_first(&mut feed);
        overview.note_visits(&state.visits());
        overview.add_daemons(daemon);
        Ok((overview, feed))
    }

    pub fn of_daemon_alone(daemon: control::Overview) -> Self {
        let mut overview = Self::default();
        for conversation in daemon.conversations {
            overview.insert(conversation.into());
        }
        overview.links = daemon.links;
        overview.hooks = daemon.hooks;
        overview
    }

    /// This machine's conversations as the daemon last saved them. The feed reads on from there.
    pub fn from_journal(feed: &mut Feed, settings: &Settings, state: &StateDir) -> Self {
        let saved = options::resume_feed(feed, settings, state);
        let data_dirs = feed.data_dir_names();
        let mut overview = Self::default();
        for conversation in saved.conversations {
            let id = &conversation.latest().conversation;
            if id.is_local() && data_dirs.contains(&id.data_dir) {
                overview.insert(conversation);
            }
        }
        overview
    }

    pub fn read_first(&mut self, feed: &mut Feed) {
        self.apply(feed.first_look().updates);
        let open = feed.all_open();
        let is_lost = |id: &&ConversationId| {
            id.is_local() && !open.iter().any(|update| update.conversation == **id)
        };
        let lost = self.conversations.keys().filter(is_lost);
        let closed = lost
            .map(|id| Update::closed(id.clone(), Vec::new()))
            .collect();
        self.apply(closed);
    }

    pub fn apply(&mut self, updates: Vec<Update>) {
        let now = Timestamp::now();
        for update in updates {
            let known = self.conversations.remove(&update.conversation);
            let Some(mut conversation) =
                known.or_else(|| Conversation::first_seen(&update.events, &update.snapshot))
            else {
                continue;
            };
            for event in &update.events {
                conversation.note_event(event, now);
            }
            conversation.set_snapshot(update.snapshot);
            self.insert(conversation);
        }
    }

    /// For `status --follow`, which would otherwise grow for ever.
    pub fn forget_unlisted(&mut self) {
        self.conversations
            .retain(|_, conversation| conversation.is_listed());
    }

    pub fn note_visits(&mut self, visits: &Visits) {
        for conversation in self.conversations.values_mut() {
            if let Some(&time) = visits.get(&conversation.latest().topic()) {
                conversation.note_visit(time);
            }
        }
    }

    /// Takes what only the daemon knows: the remotes, the hooks, and which ends the user has seen.
    pub fn add_daemons(&mut self, daemon: Option<control::Overview>) {
        self.conversations.retain(|id, _| id.is_local());
        self.links.clear();
        self.hooks.clear();
        let Some(daemon) = daemon else { return };
        for conversation in daemon.conversations.into_iter().map(Conversation::from) {
            if !conversation.latest().conversation.is_local() {
                self.insert(conversation);
            }
        }
        for (id, time) in daemon.seen {
            if let Some(conversation) = self.conversations.get_mut(&id) {
                conversation.note_visit(time);
            }
        }
        self.links = daemon.links;
        self.hooks = daemon.hooks;
    }

    /// What it last said of the remotes may be long untrue.
    pub fn note_frozen_daemon(&mut self, why: &str) {
        for link in self.links.iter_mut().filter(|link| link.is_up) {
            link.is_up = false;
            link.since = Timestamp::now();
            link.last_error = Some(why.to_owned());
        }
    }

    pub fn conversations(&self) -> impl Iterator<Item = &Conversation> {
        self.conversations.values()
    }

    pub fn is_reachable(&self, id: &ConversationId) -> bool {
        let is_up = |name: &String| {
            self.links
                .iter()
                .any(|link| link.name == *name && link.is_up)
        };
        id.remote.as_ref().is_none_or(is_up)
    }

    fn insert(&mut self, conversation: Conversation) {
        self.conversations
            .insert(conversation.latest().conversation.clone(), conversation);
    }
}
