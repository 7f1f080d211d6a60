//! Turns this machine's files into the core's inputs: agy's, the config, the pause and the visits.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use log::info;

use super::control;
use super::settings::Settings;
use crate::config::{self, Config};
use crate::core::{Input, Role, SavedRun, Shown};
use crate::desktop::record::{self, Record};
use crate::model::Pauses;
use crate::model::saved_state::SavedState;
use crate::platform::files::Stamp;
use crate::platform::paths::this_host;
use crate::platform::watch::WatchKind;
use crate::sources::local::Feed;
use crate::sources::remote::Dial;
use crate::state::{Saver, StateDir};

/// An editor saves in several steps. We read the config once it has been quiet for this long.
const BEFORE_RELOAD: Duration = Duration::from_millis(100);
/// Wait this long before recreating the state folder, so that `rm -r` can finish.
const BEFORE_REPAIR: Duration = Duration::from_millis(300);
static NOTHING_SAVED: SavedState = SavedState::new();

pub struct Files {
    pub settings: Settings,
    pub feed: Feed,
    role: Role,
    /// What the last daemon owed, until there is a config to run it by.
    owed: Option<Vec<SavedRun>>,
    progress: Progress,
    pauses: Pauses,
    /// When to reload, and what the config's file must still be then.
    reload: Option<(Instant, Option<Stamp>)>,
    repair_at: Option<Instant>,
}

/// How far the data directories of the present config have been read.
#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// The same as at the last reload, or the first since our start.
    Reading {
        is_first: bool,
    },
    /// They are new, and are logged once they have been read: only what happens from then on is sure to fire.
    ReadingNew {
        is_first: bool,
    },
    CaughtUp,
}

impl Files {
    /// Sets the watches.
    pub fn start(
        settings: Settings,
        role: Role,
        saver: Option<&Saver>,
        owed: Vec<SavedRun>,
        inputs: &mut Vec<Input>,
    ) -> Result<Self> {
        let mut own_files = Vec::from_iter(
            settings
                .file()
                .map(|file| (WatchKind::File, file.to_owned())),
        );
        if let Some(dir) = saver.map(Saver::dir) {
            let files = [
                dir.lock(),
                control::socket_file(dir),
                dir.journal(),
                dir.pause_file(),
                dir.visits_file(),
            ];
            own_files.extend(files.map(|file| (WatchKind::Path, file)));
        }
        let mut files = Self {
            settings,
            feed: Feed::new(own_files),
            role,
            owed: Some(owed),
            progress: Progress::CaughtUp,
            pauses: Pauses::default(),
            reload: None,
            repair_at: None,
        };
        if role == Role::Daemon {
            inputs.push(Input::ConfigFault(
                files.settings.refusal().map(str::to_owned),
            ));
        }
        if files.settings.is_loaded() {
            files.follow_config(saver, inputs);
        }
        files.feed.watch(files.settings.config().poll_interval)?;
        files.note_own_files(saver, inputs);
        Ok(files)
    }

    pub fn deadline(&self) -> Option<Instant> {
        let reload_at = self.reload.map(|(at, _)| at);
        [self.feed.deadline(), reload_at, self.repair_at]
            .into_iter()
            .flatten()
            .min()
    }

    /// Reads whatever has changed or is due.
    pub fn poll(&mut self, saver: Option<&Saver>, inputs: &mut Vec<Input>) {
        if let Some((_, planned_for)) = self.reload.take_if(|(at, _)| *at <= Instant::now()) {
            let read = self.settings.read();
            // A save can begin just now, and the emptied file would end all delayed runs.
            if self.settings.stamp() == planned_for {
                self.adopt(read, false, saver, inputs);
            } else {
                self.plan_reload();
            }
        }
        let news = self.feed.poll();
        inputs.extend(news.updates.into_iter().map(Input::Update));
        inputs.push(Input::SourceState(news.changes));
        self.note_progress(saver, inputs);
        inputs.extend(news.up_to_date.into_iter().map(Input::UpToDate));
        if self.feed.take_own_touched() {
            self.note_own_files(saver, inputs);
        }
    }

    /// It is read before every step, so that it is in force as soon as `pause` has returned.
    pub fn read_pauses(&mut self, dir: &StateDir) -> Option<Input> {
        let pauses = dir.pauses();
        let is_new = pauses != self.pauses;
        self.pauses = pauses;
        is_new.then_some(Input::Pauses(pauses))
    }

    /// Whether it is time to make sure that the state folder is still there.
    pub fn take_repair(&mut self) -> bool {
        self.repair_at.take_if(|at| *at <= Instant::now()).is_some()
    }

    pub fn reload_now(&mut self, saver: Option<&Saver>, inputs: &mut Vec<Input>) {
        self.adopt(self.settings.read(), true, saver, inputs);
    }

    fn plan_reload(&mut self) {
        let stamp = self.settings.stamp();
        if self
            .reload
            .is_none_or(|(_, planned_for)| planned_for != stamp)
        {
            self.reload = Some((Instant::now() + BEFORE_RELOAD, stamp));
        }
    }

    fn adopt(
        &mut self,
        read: Option<Result<Config, config::Error>>,
        was_asked_for: bool,
        saver: Option<&Saver>,
        inputs: &mut Vec<Input>,
    ) {
        let Some(read) = read else { return };
        let watched = |it: &Settings| {
            (
                it.is_loaded(),
                it.data_dirs().to_vec(),
                it.config().poll_interval,
            )
        };
        let watched_before = watched(&self.settings);
        let refusal_before = self.settings.refusal().map(str::to_owned);

        let is_new = self.settings.adopt(read, was_asked_for);

        let refusal = self.settings.refusal().map(str::to_owned);
        if refusal != refusal_before {
            inputs.push(Input::ConfigFault(refusal));
        }
        if is_new {
            self.follow_config(saver, inputs);
        }
        if watched(&self.settings) != watched_before {
            self.feed
                .watch_or_poll(self.settings.config().poll_interval);
            if let Progress::Reading { is_first } = self.progress {
                self.progress = Progress::ReadingNew { is_first };
            }
        }
    }

    fn follow_config(&mut self, saver: Option<&Saver>, inputs: &mut Vec<Input>) {
        let config = self.settings.config();
        let saved = saver.map_or(&NOTHING_SAVED, Saver::contents);
        self.feed.read_private_fields(config.private_fields());
        if self.role != Role::Relay {
            self.feed.set_data_dirs(self.settings.data_dirs(), saved);
            if self.progress == Progress::CaughtUp {
                self.progress = Progress::Reading {
                    is_first: self.owed.is_some(),
                };
            }
        }
        inputs.push(Input::Config(Arc::clone(config)));
        inputs.push(Input::SourceState(Dial::forget_others(
            &config.remotes,
            saved,
        )));
        if let Some(mut owed) = self.owed.take() {
            for run in &mut owed {
                self.feed.fill_in(Arc::make_mut(&mut run.event));
            }
            inputs.push(Input::OwedRuns(owed));
        }
    }

    fn note_progress(&mut self, saver: Option<&Saver>, inputs: &mut Vec<Input>) {
        if let Progress::ReadingNew { is_first } = self.progress
            && !self.feed.is_starting()
        {
            info!("watching {}", self.feed.describe());
            self.progress = Progress::Reading { is_first };
        }
        let Progress::Reading { is_first } = self.progress else {
            return;
        };
        if self.feed.is_catching_up() {
            return;
        }
        self.progress = Progress::CaughtUp;
        let open = self
            .feed
            .all_open()
            .into_iter()
            .map(|update| update.conversation);
        inputs.push(Input::CaughtUp {
            data_dirs: self.feed.data_dir_names(),
            open: open.collect(),
        });
        let Some(saver) = saver else { return };
        inputs.push(Input::SourceState(
            self.feed.forget_others(saver.contents()),
        ));
        inputs.push(Input::SourceState(self.feed.read_until()));
        if is_first {
            inputs.push(Input::StillShown(still_shown(saver.dir())));
        }
    }

    /// The config, a visit or the state folder itself may have changed.
    fn note_own_files(&mut self, saver: Option<&Saver>, inputs: &mut Vec<Input>) {
        self.plan_reload();
        if let Some(saver) = saver {
            inputs.push(Input::Visits(saver.dir().visits()));
            self.repair_at.get_or_insert(Instant::now() + BEFORE_REPAIR);
        }
    }
}

fn still_shown(dir: &StateDir) -> Vec<Shown> {
    let here = format!("{} ", this_host().unwrap_or_default());
    let shown = |(topic, up): (String, Record)| Shown {
        is_local_dialog: up.is_dialog && topic.starts_with(&here),
        topic,
        time: up.event_time,
    };
    record::load(dir).into_iter().map(shown).collect()
}
