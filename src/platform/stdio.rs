//! Standard streams whose readers stall or leave.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, mem, process, thread};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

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

fn queue() -> MutexGuard<'static, Queue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl QueuedStderr {
    pub fn start() -> io::Result<Self> {
        let write = || {
            loop {
                let mut waiting = CHANGED
                    .wait_while(queue(), |queue| queue.bytes.is_empty())
                    .unwrap_or_else(PoisonError::into_inner);
                let bytes = mem::take(&mut waiting.bytes);
                waiting.is_writing = true;
                drop(waiting);
                // With no reader left there is nobody to tell.
                let _ = io::stderr().write_all(&bytes);
                let dropped = {
                    let mut queue = queue();
                    let total = queue.dropped;
                    total - mem::replace(&mut queue.reported, total)
                };
                if dropped > 0 {
                    log::warn!("dropped {dropped} lines of the log, as nothing read them");
                }
                queue().is_writing = false;
                CHANGED.notify_all();
            }
        };
        thread::Builder::new().name("log".into()).spawn(write)?;
        Ok(Self)
    }

    pub fn dropped_lines() -> u64 {
        queue().dropped
    }

    /// Gives a reader a moment to take what is queued.
    pub fn drain() {
        let is_busy = |queue: &mut Queue| queue.is_writing || !queue.bytes.is_empty();
        let _ = CHANGED.wait_timeout_while(queue(), Duration::from_millis(500), is_busy);
    }
}

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = queue();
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
    thread::Builder::new()
        .name("reader".into())
        .spawn(wait)
        .map(drop)
}
