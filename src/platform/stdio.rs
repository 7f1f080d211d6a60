//! Standard streams whose readers stall or leave.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;
use std::{env, mem, process};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::threads;

/// How much of the log may wait for a reader, in bytes.
const MAX_QUEUED: usize = 512 * 1024;

static QUEUE: Mutex<Queue> = Mutex::new(Queue {
    bytes: Vec::new(),
    is_writing: false,
    dropped: 0,
    reported: 0,
});
static CHANGED: Condvar = Condvar::new();

struct Queue {
    bytes: Vec<u8>,
    is_writing: bool,
    dropped: u64,
    reported: u64,
}

/// Standard error, written by a thread of its own. Each write is a line, which is queued whole or
/// else dropped and counted.
pub struct QueuedStderr;

impl QueuedStderr {
    pub fn start() -> io::Result<Self> {
        threads::start("log", write_queued)?;
        Ok(Self)
    }

    pub fn dropped_lines() -> u64 {
        QUEUE.lock().dropped
    }

    /// Gives a reader a moment to take what is queued.
    pub fn drain() {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.bytes.is_empty();
        CHANGED.wait_while_for(&mut QUEUE.lock(), is_busy, Duration::from_millis(500));
    }
}

fn write_queued() {
    let mut queue = QUEUE.lock();
    loop {
        CHANGED.wait_while(&mut queue, |queue| queue.bytes.is_empty());
        let bytes = mem::take(&mut queue.bytes);
        queue.is_writing = true;
        // With no reader left there is nobody to tell.
        let _ = MutexGuard::unlocked(&mut queue, || io::stderr().write_all(&bytes));
        let dropped = queue.dropped - queue.reported;
        queue.reported = queue.dropped;
        if dropped > 0 {
            let warn = || log::warn!("dropped {dropped} lines of the log, as nothing read them");
            MutexGuard::unlocked(&mut queue, warn);
        }
        queue.is_writing = false;
        CHANGED.notify_all();
    }
}

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = QUEUE.lock();
        if queue.bytes.len() < MAX_QUEUED {
            queue.bytes.extend(line);
            CHANGED.notify_all();
        } else {
            queue.dropped += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether stderr is the journal itself, and not merely inherited from something that it follows.
pub fn is_journal() -> bool {
    let stream =
        nix::sys::stat::fstat(io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| env::var("JOURNAL_STREAM").is_ok_and(|named| named == stream))
}

/// Ends the process as soon as nothing reads its output, without waiting for a write to fail.
pub fn exit_with_reader() -> io::Result<()> {
    let wait = || {
        let stdout = io::stdout();
        // A hang-up and an error are reported without being asked for.
        while poll(
            &mut [PollFd::new(stdout.as_fd(), PollFlags::empty())],
            PollTimeout::NONE,
        ) == Err(Errno::EINTR)
        {}
        process::exit(0)
    };
    threads::start("reader", wait).map(drop)
}
