//! Watches the folders that paths lead through, for anything that would make them lead elsewhere.
//!
//! It uses inotify directly. notify cannot ask for a folder's own move alone, and a wider mask on
//! the home folder would wake us at each file that any program saves there.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, mem};

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, WatchDescriptor};
use parking_lot::Mutex;

use super::inbox::Inbox;
use crate::platform::threads;

/// `IN_MASK_ADD`: two paths can name one folder, and each keeps its events.
const ADD: Flags = Flags::from_bits_retain(0x2000_0000);

pub struct Ancestors(Arc<Shared>);

struct Shared {
    inotify: Inotify,
    folders: Mutex<HashMap<WatchDescriptor, PathBuf>>,
    is_over: AtomicBool,
}

impl Ancestors {
    pub fn start(inbox: Arc<Inbox>) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            inotify: Inotify::init(InitFlags::IN_CLOEXEC)?,
            folders: Mutex::default(),
            is_over: AtomicBool::new(false),
        });
        let ancestors = Self(Arc::clone(&shared));
        threads::start("ancestors", move || {
            while !shared.is_over.load(Ordering::Relaxed) {
                match shared.inotify.read_events() {
                    Ok(events) => {
                        for event in events {
                            let folder = shared.folders.lock().get(&event.wd).cloned();
                            match (folder, event.name) {
                                (Some(folder), Some(name)) => inbox.post_entry(&folder.join(name)),
                                (None, _) if !event.mask.contains(Flags::IN_Q_OVERFLOW) => {}
                                _ => inbox.post_rescan(),
                            }
                        }
                    }
                    Err(Errno::EINTR) => {}
                    Err(_) => return inbox.post_rescan(),
                }
            }
        })?;
        Ok(ancestors)
    }

    /// Watches a folder's own move or removal, and with `entries` the coming and going of those.
    pub fn watch(&self, folder: &Path, entries: bool) -> io::Result<()> {
        let mut flags = Flags::IN_MOVE_SELF | Flags::IN_DELETE_SELF | ADD;
        if entries {
            flags |= Flags::IN_CREATE | Flags::IN_DELETE | Flags::IN_MOVE;
        }
        let mut folders = self.0.folders.lock();
        folders.insert(self.0.inotify.add_watch(folder, flags)?, folder.to_owned());
        Ok(())
    }

    pub fn clear(&self) {
        for watch in mem::take(&mut *self.0.folders.lock()).into_keys() {
            // The kernel has already dropped the watch of a deleted folder.
            let _ = self.0.inotify.rm_watch(watch);
        }
    }
}

impl Drop for Ancestors {
    /// The removal of a watch is an event, which wakes the thread.
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
        self.clear();
    }
}
