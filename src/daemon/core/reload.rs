//! Puts a config in force: its data directories, its hooks and its remotes.

use std::time::Instant;

use super::{Daemon, Input, memory};
use crate::daemon::settings::Settings;
use crate::model::ConversationId as Origin;

impl Daemon {
    pub(super) fn reload(&mut self, asked: bool) {
        let watched = |settings: &Settings| {
            (
                settings.is_loaded,
                settings.data_dirs().to_vec(),
                settings.config.poll_interval,
            )
        };
        let (before, refusal) = (watched(&self.settings), self.settings.refusal.clone());
        let is_new = self.settings.reload(asked);
        if self.settings.refusal != refusal {
            self.notices.note_config(self.settings.refusal.as_deref());
        }
        if is_new {
            self.follow_config(!before.0);
            if watched(&self.settings) != before {
                self.feed.watch_or_poll(self.settings.config.poll_interval);
                self.has_new_watches = true;
            }
        }
    }

    pub(super) fn follow_config(&mut self, is_first: bool) {
        let (config, memory, now) = (&self.settings.config, memory(&self.keeper), Instant::now());
        self.feed.reads_messages = config.wants_messages();
        if matches!(self.input, Input::Daemon { .. } | Input::Files) {
            self.feed.set_data_dirs(self.settings.data_dirs(), memory);
            self.is_unsettled = true;
        }
        if is_first {
            self.runner
                .resume(memory, config, now, |end| self.feed.message(end));
        }
        self.runner.follow_config(config);
        let mut forgotten = Vec::new();
        if matches!(self.input, Input::Daemon { .. }) {
            forgotten = self.links.follow_config(config, memory, now);
            let is_gone = |origin: &Origin| {
                origin
                    .remote
                    .as_ref()
                    .is_some_and(|host| !config.remotes.iter().any(|remote| remote.name == *host))
            };
            self.runner.supersede(|event| is_gone(&event.conversation));
            for entry in self.table.remove(|origin| is_gone(origin)) {
                self.notices.note_gone(&entry);
            }
        }
        if let Some(keeper) = &mut self.keeper {
            keeper.apply(forgotten);
            keeper.set_days(config.history_days);
        }
    }
}
