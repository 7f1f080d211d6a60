//! Where the watchers' threads leave hints for the loop. It merges repeats, so it cannot grow.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::mem;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use notify::EventKind;
use notify::event::AccessKind;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::kind::WatchKind;

/// Past this many distinct hints we look at everything instead.
const MAX_HINTS: usize = 1024;
/// After hints were put off, the thread stays up this long, to take all that the kernel has queued.
const AWAKE: Duration = Duration::from_millis(2);

/// A file that one of the targets covers was touched.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hint {
    pub target: usize,
    pub name: OsString,
    pub closed: bool,
}

#[derive(Default)]
pub struct Batch {
    pub hints: BTreeSet<Hint>,
    /// Events were lost, or a path leads somewhere else now.
    pub rescan: bool,
}

#[derive(Default)]
pub struct Filter {
    /// A change to any of these is a rescan.
    pub entries: HashSet<PathBuf>,
    /// The targets in each watched folder.
    pub targets: HashMap<(WatchKind, PathBuf), Vec<Target>>,
}

pub struct Target {
    pub index: usize,
    /// The one file that it is about, or `None` for all.
    pub file: Option<OsString>,
}

#[derive(Default)]
pub struct Mail {
    pub filter: Filter,
    pub batch: Batch,
    put_off_until: Option<Instant>,
    awake_until: Option<Instant>,
}

pub struct Inbox {
    mail: Mutex<Mail>,
    alarm: Condvar,
    pub wakeup: Sender<()>,
}

impl Inbox {
    pub fn new(wakeup: Sender<()>) -> Self {
        Self {
            mail: Mutex::default(),
            alarm: Condvar::new(),
            wakeup,
        }
    }

    pub fn mail(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock()
    }

    /// Has the thread for busy folders sleep through its events until then, or wakes it.
    pub fn put_off(&self, until: Option<Instant>) {
        if mem::replace(&mut self.mail().put_off_until, until).is_some() && until.is_none() {
            self.alarm.notify_all();
        }
    }

    /// Runs on a watcher's thread.
    pub fn post(&self, watch_kind: WatchKind, event: notify::Result<notify::Event>) {
        let mut mail = self.mail();
        if watch_kind == WatchKind::BusyFolder {
            self.sleep(&mut mail);
        }
        let news = match event {
            Ok(event) if !event.need_rescan() => {
                event
                    .paths
                    .iter()
                    .filter(|path| mail.sort(watch_kind, event.kind, path))
                    .count()
                    > 0
            }
            _ => !mem::replace(&mut mail.batch.rescan, true),
        };
        drop(mail);
        if news {
            // If it is full, the loop is already waking.
            let _ = self.wakeup.try_send(());
        }
    }

    /// An entry of a watched folder has come or gone.
    pub fn post_entry(&self, path: &Path) {
        if self.mail().filter.entries.contains(path) {
            self.post_rescan();
        }
    }

    pub fn post_rescan(&self) {
        self.mail().batch.rescan = true;
        let _ = self.wakeup.try_send(());
    }

    /// While this thread sleeps the kernel merges the repeated events of a streaming file.
    fn sleep(&self, mail: &mut MutexGuard<'_, Mail>) {
        if mail.awake_until.is_some_and(|until| Instant::now() < until) {
            return;
        }
        while let Some(until) = mail.put_off_until.filter(|&it| Instant::now() < it) {
            self.alarm.wait_until(mail, until);
            mail.awake_until = Some(Instant::now() + AWAKE);
        }
    }
}

impl Mail {
    /// Files an event, and returns whether it is news.
    fn sort(&mut self, watch_kind: WatchKind, kind: EventKind, path: &Path) -> bool {
        let was_rescan = self.batch.rescan;
        let moves = matches!(
            kind,
            EventKind::Create(_)
                | EventKind::Remove(_)
                | EventKind::Modify(notify::event::ModifyKind::Name(_))
        );
        let closed = matches!(kind, EventKind::Access(AccessKind::Close(_)));
        let is_entry = (moves
            || (closed && watch_kind == WatchKind::Opens && path.starts_with("/proc")))
            && self.filter.entries.contains(path);
        // A deleted lock file can no longer tell of its release.
        self.batch.rescan |=
            is_entry || (watch_kind == WatchKind::Opens && moves && !kind.is_create());

        let mut news = false;
        if let Some((folder, name)) = path.parent().zip(path.file_name()) {
            for Target { index, file } in self
                .filter
                .targets
                .get(&(watch_kind, folder.to_owned()))
                .into_iter()
                .flatten()
            {
                let suffix = file.as_ref().map_or(Some(&[][..]), |file| {
                    name.as_bytes().strip_prefix(file.as_bytes())
                });
                if matches!(suffix, Some(b"" | b"-wal" | b"-journal"))
                    && !name.as_bytes().ends_with(b"-shm")
                {
                    if self.batch.hints.len() == MAX_HINTS {
                        self.batch.rescan = true;
                    } else {
                        news |= self.batch.hints.insert(Hint {
                            target: *index,
                            name: name.to_owned(),
                            closed,
                        });
                    }
                }
            }
        }
        news || self.batch.rescan != was_rescan
    }
}
