//! File events, boiled down to hints of where to look. Knows nothing of agy.
//!
//! A target may be missing, late, deleted, made again or behind symlinks. Any change in where a
//! path leads is a rescan: all watches are set anew, and the caller looks at everything.

mod ancestors;
mod file_systems;
mod inbox;
mod kind;
mod resolution;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;
use std::{io, mem};

use anyhow::anyhow;
use crossbeam_channel::{Receiver, Sender};
use nix::errno::Errno;
use notify::{Config, RecommendedWatcher, RecursiveMode, Watcher};

use crate::platform::files;
use ancestors::Ancestors;
pub use file_systems::raises_events;
pub use inbox::Batch;
use inbox::{Filter, Inbox, Target};
pub use kind::WatchKind;
use resolution::Resolution;

pub struct Hints {
    inbox: Arc<Inbox>,
    wakeup: Receiver<()>,
    ancestors: Option<Ancestors>,
    watchers: HashMap<WatchKind, RecommendedWatcher>,
    watched: BTreeSet<(WatchKind, PathBuf)>,
}

impl Default for Hints {
    fn default() -> Self {
        let (ring, wakeup) = crossbeam_channel::bounded(1);
        Self {
            inbox: Arc::new(Inbox::new(ring)),
            wakeup,
            ancestors: None,
            watchers: HashMap::new(),
            watched: BTreeSet::new(),
        }
    }
}

impl Hints {
    /// Wakes when there is something to [`take`](Self::take).
    pub fn wakeup(&self) -> &Receiver<()> {
        &self.wakeup
    }

    /// For other threads that have something for the same loop.
    pub fn waker(&self) -> Sender<()> {
        self.inbox.wakeup.clone()
    }

    pub fn take(&self) -> Batch {
        mem::take(&mut self.inbox.mail().batch)
    }

    /// Whether a hint for such a target waits to be taken.
    pub fn has(&self, is_meant: impl Fn(usize) -> bool) -> bool {
        let mail = self.inbox.mail();
        mail.batch.hints.iter().any(|hint| is_meant(hint.target))
    }

    /// Puts off the hints from busy folders until then. `None` ends that at once.
    pub fn put_off_busy_folders(&self, until: Option<Instant>) {
        self.inbox.put_off(until);
    }

    /// Watches these absolute paths and no others. A hint's `target` is an index into them.
    pub fn watch(&mut self, targets: &[(WatchKind, PathBuf)]) -> anyhow::Result<()> {
        self.put_off_busy_folders(None);
        let mut plan = Plan::new(targets);
        // A path that moves while the watches are being set raises no event, so they are checked.
        for _ in 0..8 {
            self.apply(&plan, targets)?;
            if mem::replace(&mut plan, Plan::new(targets)) == plan {
                break;
            }
        }
        Ok(())
    }

    fn apply(&mut self, plan: &Plan, targets: &[(WatchKind, PathBuf)]) -> anyhow::Result<()> {
        for (watch_kind, path) in mem::take(&mut self.watched) {
            // The kernel has already dropped the watch of a deleted folder.
            let _ = self
                .watchers
                .get_mut(&watch_kind)
                .map(|watcher| watcher.unwatch(&path));
        }
        let (wanted, filter) = plan.watches(targets);
        self.inbox.mail().filter = filter;
        if let Some(ancestors) = &self.ancestors {
            ancestors.clear();
        }
        let above: BTreeSet<&Path> = plan
            .resolutions
            .iter()
            .flat_map(|resolution| &resolution.entries)
            .flat_map(|entry| entry.ancestors().skip(2))
            .filter(|folder| !folder.starts_with("/proc"))
            .collect();
        for folder in above {
            // Only a rename far above goes unseen without this one, and a full kernel is named below.
            let _ = self
                .ancestors()
                .and_then(|ancestors| ancestors.watch(folder, false));
        }
        for (watch_kind, path) in wanted {
            let result = match watch_kind {
                WatchKind::Path => self
                    .ancestors()
                    .and_then(|ancestors| ancestors.watch(&path, true))
                    .map_err(notify::Error::io),
                _ => self
                    .watcher(watch_kind)
                    .and_then(|watcher| watcher.watch(&path, RecursiveMode::NonRecursive)),
            };
            match result {
                Ok(()) => drop(self.watched.insert((watch_kind, path))),
                Err(error) => check(&error, &path)?,
            }
        }
        Ok(())
    }

    fn ancestors(&mut self) -> io::Result<&Ancestors> {
        let ancestors = match self.ancestors.take() {
            Some(ancestors) => ancestors,
            None => Ancestors::start(Arc::clone(&self.inbox))?,
        };
        Ok(self.ancestors.insert(ancestors))
    }

    fn watcher(&mut self, watch_kind: WatchKind) -> notify::Result<&mut RecommendedWatcher> {
        use std::collections::hash_map::Entry;
        Ok(match self.watchers.entry(watch_kind) {
            Entry::Occupied(watcher) => watcher.into_mut(),
            Entry::Vacant(place) => {
                let inbox = Arc::clone(&self.inbox);
                let config = Config::default().with_event_kinds(watch_kind.mask());
                place.insert(RecommendedWatcher::new(
                    move |event| inbox.post(watch_kind, event),
                    config,
                )?)
            }
        })
    }
}

#[derive(PartialEq)]
struct Plan {
    resolutions: Vec<Resolution>,
}

impl Plan {
    fn new(targets: &[(WatchKind, PathBuf)]) -> Self {
        Self {
            resolutions: targets
                .iter()
                .map(|(_, path)| Resolution::of(path))
                .collect(),
        }
    }

    fn watches(
        &self,
        targets: &[(WatchKind, PathBuf)],
    ) -> (BTreeSet<(WatchKind, PathBuf)>, Filter) {
        let (mut wanted, mut filter) = (BTreeSet::new(), Filter::default());
        for (index, ((watch_kind, path), resolution)) in
            targets.iter().zip(&self.resolutions).enumerate()
        {
            if path.starts_with("/proc") {
                wanted.insert((*watch_kind, path.clone()));
                filter.entries.insert(path.clone());
                continue;
            }
            for entry in &resolution.entries {
                filter
                    .entries
                    .extend(entry.ancestors().take(2).map(Path::to_owned));
                wanted.extend(
                    entry
                        .parent()
                        .map(|folder| (WatchKind::Path, folder.to_owned())),
                );
            }
            let watched = resolution.end.as_deref().and_then(|end| match watch_kind {
                WatchKind::Path => None,
                WatchKind::File => Some((end.parent()?, end.file_name())),
                WatchKind::BusyFolder | WatchKind::Opens => {
                    resolution.is_folder.then_some((end, None))
                }
            });
            if let Some((folder, file)) = watched {
                wanted.insert((*watch_kind, folder.to_owned()));
                filter
                    .targets
                    .entry((*watch_kind, folder.to_owned()))
                    .or_default()
                    .push(Target {
                        index,
                        file: file.map(Into::into),
                    });
            }
        }
        (wanted, filter)
    }
}

/// A folder that has just gone, or that we may not read, is no reason to stop. A full kernel is.
fn check(error: &notify::Error, path: &Path) -> anyhow::Result<()> {
    let is = |errno: Errno, error: &io::Error| error.raw_os_error() == Some(errno as i32);
    let limit = match &error.kind {
        notify::ErrorKind::MaxFilesWatch => "watches",
        notify::ErrorKind::Io(error) if is(Errno::ENOSPC, error) => "watches",
        // The kernel has one error for these two limits.
        notify::ErrorKind::Io(error) if is(Errno::EMFILE, error) && files::lacks_descriptors() => {
            return Err(anyhow!(
                "cannot watch {}: {}",
                path.display(),
                files::NO_DESCRIPTORS
            ));
        }
        notify::ErrorKind::Io(error) if is(Errno::EMFILE, error) => "instances",
        notify::ErrorKind::Io(error) if is(Errno::EACCES, error) && !path.starts_with("/proc") => {
            log::warn!(
                "cannot watch {}: {error}. Changes in it go unseen; make it readable, and restart",
                path.display()
            );
            return Ok(());
        }
        _ => {
            log::debug!("cannot watch {}: {error}", path.display());
            return Ok(());
        }
    };
    Err(anyhow!(
        "cannot watch {}: no inotify {limit} are left. Raise the sysctl fs.inotify.max_user_{limit}, or set poll_interval = \"1s\" in the config",
        path.display()
    ))
}
