//! The table of conversations, as `status` and `jump` get it: with a daemon or without.

use anyhow::Result;
use log::warn;

use super::options::{self, Options};
use crate::control::{self, Snapshot};
use crate::daemon::Settings;
use crate::platform::watch::WatchKind;
use crate::sources::local::{Feed, News};
use crate::sources::remote::LinkState;
use crate::store::StateDir;
use crate::table::Table;

pub struct Overview {
    pub table: Table,
    pub links: Vec<LinkState>,
}

impl From<Snapshot> for Overview {
    fn from(snapshot: Snapshot) -> Self {
        Self {
            table: Table::from_stored(snapshot.entries),
            links: snapshot.links,
        }
    }
}

pub fn warn_of_no_daemon(state: &StateDir) {
    if control::daemon_pid(state).is_none() {
        warn!(
            "no daemon is running, so no hook fires and nothing is recorded. Run `agy-hookd service install`"
        );
    }
}

impl Overview {
    /// What is open here comes from agy's own files, so it is right whatever the daemon is doing.
    /// The daemon adds the remotes, and which ends are unseen.
    pub fn take(options: &Options, state: &StateDir) -> Result<Self> {
        let mut feed = Feed::default();
        let mut overview = Self::from_journal(&mut feed, &options.reader_settings()?, state);
        let news = feed.first_look();
        match control::snapshot(state, None) {
            Some(snapshot) => overview = snapshot.into(),
            None => overview.apply(news),
        }
        overview.table.set_all_local(feed.all_open());
        overview.table.apply_visits(&state.visits());
        Ok(overview)
    }

    /// Shows each state of agy's files to `see`, until that returns false.
    pub fn follow_files(
        options: &Options,
        state: &StateDir,
        mut see: impl FnMut(&Self, bool) -> Result<bool>,
    ) -> Result<()> {
        let settings = options.reader_settings()?;
        let own_files = [
            control::socket_file(state),
            state.pause_file(),
            state.visits_file(),
        ];
        let mut feed = Feed::new(own_files.map(|file| (WatchKind::Place, file)).into());
        let mut overview = Self::from_journal(&mut feed, &settings, state);
        feed.watch(settings.config.poll_interval)?;
        overview.apply(feed.first_look());
        overview.table.set_all_local(feed.all_open());
        let mut is_touched = true;
        loop {
            if is_touched {
                overview.table.apply_visits(&state.visits());
            }
            if !see(&overview, is_touched)? {
                return Ok(());
            }
            overview.apply(feed.wait(state.pause().and_then(|pause| pause.end())));
            is_touched = feed.take_own_touched();
        }
    }

    fn from_journal(feed: &mut Feed, settings: &Settings, state: &StateDir) -> Self {
        let mut table = Table::from_memory(&options::inform(feed, settings, state));
        // With no link, what was last known of a remote may be long untrue.
        table.remove(|origin| origin.remote.is_some());
        Self {
            table,
            links: Vec::new(),
        }
    }

    fn apply(&mut self, news: News) {
        for event in &news.events {
            self.table.apply(event, event.time);
        }
        for (key, open) in news.open {
            self.table.set_open(&key, open);
        }
        self.table.take_changes();
    }
}
