//! The files of the runs that never had their turn, until their hook's next run in that workspace.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::sync::Arc;

use jiff::Timestamp;

use super::run::Run;
use crate::config::{Config, Hook};
use crate::core::saved::{Change, Kept, KeptId, Site};
use crate::core::step::Step;
use crate::model::{Event, Kind};

/// For one more hook and workspace, the one that has waited longest is forgotten.
const MAX_SITES: usize = 256;

/// Each list with when it last grew.
#[derive(Default)]
pub struct LeftFiles(BTreeMap<Site, (Timestamp, Vec<OsString>)>);

impl LeftFiles {
    pub fn resume(&mut self, site: Site, since: Timestamp, files: Vec<OsString>) {
        self.0.insert(site, (since, files));
    }

    /// Keeps a run's files, if its hook inherits files.
    pub fn add(&mut self, run: &Run, step: &mut Step) {
        if !run.hook.inherits_files() {
            return;
        }
        let site = Site::of(&run.hook, &run.event, run.workspace());
        let (_, earlier) = self.0.remove(&site).unwrap_or_default();
        let own = run.event.files.iter().flatten().map(OsString::from);
        let (since, files) = (step.now.wall, each_once(earlier.into_iter().chain(own)));
        self.0.insert(site.clone(), (since, files.clone()));
        step.effects
            .change(Change::keep(Kept::LeftFiles { site, since, files }));
        if self.0.len() > MAX_SITES
            && let Some((oldest, _)) = self.0.iter().min_by_key(|(_, (since, _))| since)
        {
            self.forget(&oldest.clone(), step);
        }
    }

    /// The event with the files that are left for this hook.
    pub fn added_to(&self, event: &Arc<Event>, hook: &Hook) -> Arc<Event> {
        let sites = sites(event, hook);
        let lists = sites.iter().filter_map(|site| self.0.get(site));
        let mut left = lists
            .flat_map(|(_, files)| files.iter().cloned())
            .peekable();
        let mut event = Arc::clone(event);
        if left.peek().is_some() {
            let own = event.files.iter().flatten().map(OsString::from);
            let all = each_once(left.chain(own)).into_iter().map(Into::into);
            Arc::make_mut(&mut event).files = Some(all.collect());
        }
        event
    }

    /// For when the hook is owed a run for what [`Self::added_to`] gave.
    pub fn hand_over(&mut self, event: &Event, hook: &Hook, step: &mut Step) {
        for site in sites(event, hook) {
            self.forget(&site, step);
        }
    }

    pub fn follow_config(&mut self, config: &Config, step: &mut Step) {
        let is_wanted = |site: &Site| {
            let mut hooks = config.hooks.iter();
            hooks.any(|hook| hook.key == site.hook && hook.inherits_files())
        };
        for site in Vec::from_iter(self.0.keys().filter(|site| !is_wanted(site)).cloned()) {
            self.forget(&site, step);
        }
    }

    fn forget(&mut self, site: &Site, step: &mut Step) {
        if let Some((site, _)) = self.0.remove_entry(site) {
            step.effects
                .change(Change::Kept(KeptId::LeftFiles(site), None));
        }
    }
}

fn sites(event: &Event, hook: &Hook) -> Vec<Site> {
    if event.kind != Kind::TurnEnd || !hook.inherits_files() {
        return Vec::new();
    }
    let indexes = 0..event.workspaces.len().max(1);
    indexes.map(|index| Site::of(hook, event, index)).collect()
}

pub fn each_once(files: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let mut seen = HashSet::new();
    files.filter(|file| seen.insert(file.clone())).collect()
}
