//! What the reader learns from the kernel and not from agy's files: the time, and who holds a lock.
//! The simulation puts its own in their place.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;

use super::layout::Layout;
use super::lock_search::{Findings, Holder, Search};
use crate::model::Process;
use crate::model::moment::Moment;
use crate::platform::files::{Identity, resolve, sibling};
use crate::platform::{clock, procfs, threads};

pub trait Machine: Send + Sync {
    fn now(&self) -> Moment;

    /// For deadlines.
    fn instant(&self) -> Instant;

    /// When a conversation's store was made, if the file system records that.
    fn birth(&self, id: &str, file: Identity) -> Option<Timestamp>;

    /// When a conversation's store or its log was last written.
    fn last_write(&self, layout: &Layout, id: &str) -> Option<Timestamp>;

    /// Starts a search of the locks. The channel closes if it cannot be made.
    fn search(&self, layout: &Layout, search: Search) -> Receiver<io::Result<Findings>>;

    /// The descriptor by which a process that held a lock through `fd` holds it now.
    fn descriptor(&self, holder: &Holder, fd: u32) -> io::Result<Option<u32>>;

    fn is_alive(&self, process: &Process) -> bool;
}

pub struct ThisMachine {
    /// Is told when a search has finished.
    pub wakeup: Sender<()>,
}

impl Machine for ThisMachine {
    fn now(&self) -> Moment {
        clock::moment()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }

    fn birth(&self, _: &str, file: Identity) -> Option<Timestamp> {
        file.born()
    }

    fn last_write(&self, layout: &Layout, id: &str) -> Option<Timestamp> {
        let store = resolve(&layout.store(id)?);
        let modified = |file: &PathBuf| file.metadata().ok()?.modified().ok();
        let newest = [sibling(&store, "-wal"), store]
            .iter()
            .filter_map(modified)
            .max()?;
        newest.try_into().ok()
    }

    fn search(&self, layout: &Layout, search: Search) -> Receiver<io::Result<Findings>> {
        let (layout, wakeup) = (layout.clone(), self.wakeup.clone());
        let (done, findings) = crossbeam_channel::bounded(1);
        let work = move || {
            let _ = done.send(search.run(&layout));
            let _ = wakeup.try_send(());
        };
        if threads::run(work).is_err() {
            let _ = self.wakeup.try_send(());
        }
        findings
    }

    fn descriptor(&self, holder: &Holder, fd: u32) -> io::Result<Option<u32>> {
        let pid = holder.process.pid;
        if procfs::holds(pid, fd, holder.file)? {
            return Ok(Some(fd));
        }
        procfs::locking_descriptor(pid, holder.file)
    }

    fn is_alive(&self, process: &Process) -> bool {
        procfs::start_ticks(process.pid) == Some(process.ticks)
    }
}
