//! Hears when input is read from a terminal, without opening it.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use parking_lot::Mutex;

use crate::platform::threads;

type Times = Arc<Mutex<HashMap<WatchDescriptor, Timestamp>>>;

pub struct TerminalReads {
    inotify: Arc<Inotify>,
    watches: HashMap<PathBuf, WatchDescriptor>,
    times: Times,
}

impl TerminalReads {
    /// Calls `wake` after each read, and when a terminal is closed. Its thread never ends.
    pub fn start(wake: impl Fn() + Send + 'static) -> io::Result<Self> {
        let reads = Self {
            inotify: Arc::new(Inotify::init(InitFlags::IN_CLOEXEC)?),
            watches: HashMap::new(),
            times: Times::default(),
        };
        let inotify = reads.inotify.clone();
        let times = reads.times.clone();
        threads::start("terminals", move || listen(&inotify, &times, wake))?;
        Ok(reads)
    }

    /// Listens to these terminals and no others. Returns whether all of them can be heard.
    pub fn listen_to(&mut self, terminals: &BTreeSet<PathBuf>) -> bool {
        let mask = AddWatchFlags::IN_ACCESS | AddWatchFlags::IN_DELETE_SELF;
        // A name is added again each time, as it may have passed to a new terminal.
        let add = |name: &PathBuf| Some((name.clone(), self.inotify.add_watch(name, mask).ok()?));
        let watches: HashMap<_, _> = terminals.iter().filter_map(add).collect();
        let mut times = self.times.lock();
        for (name, old) in &self.watches {
            if watches.get(name) != Some(old) {
                let _ = self.inotify.rm_watch(*old);
                times.remove(old);
            }
        }
        self.watches = watches;
        self.watches.len() == terminals.len()
    }

    /// The last read that was heard.
    pub fn last(&self, terminal: &Path) -> Option<Timestamp> {
        let times = self.times.lock();
        times.get(self.watches.get(terminal)?).copied()
    }
}

fn listen(inotify: &Inotify, times: &Times, wake: impl Fn()) {
    loop {
        let events = match inotify.read_events() {
            Ok(events) => events,
            Err(Errno::EINTR) => continue,
            Err(_) => return,
        };
        let mut times = times.lock();
        for event in events {
            if event.mask.contains(AddWatchFlags::IN_ACCESS) {
                times.insert(event.wd, Timestamp::now());
            }
        }
        wake();
    }
}
