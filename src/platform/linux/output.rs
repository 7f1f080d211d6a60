//! Drains a process's output, so that it never blocks, and logs the start of it.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use log::{info, warn};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::text::printable;

/// At most this much of a run's output is kept, in bytes. Each line counts with its label.
const CAP: usize = 64 * 1024;
/// What a pipe holds, so that one drain takes all that a process left and no flood holds it longer.
const PIPE_SIZE: usize = 64 * 1024;
/// What the log adds to a line besides the label.
const LINE_OVERHEAD: usize = 24;
const END_SIZE: usize = 4096;

pub struct Logging {
    pub label: String,
    /// Private text that the process was given. It is left out wherever the output repeats it.
    pub secrets: Vec<String>,
}

pub struct Output(Arc<Shared>);

struct Shared {
    pipe: PipeReader,
    /// Tells the thread that the process has exited.
    over: EventFd,
    lines: Mutex<Lines>,
}

#[derive(Default)]
struct Lines {
    /// `None` keeps the output out of the log.
    logging: Option<Logging>,
    partial: Vec<u8>,
    kept: String,
    /// The last bytes of all, which tell best why a run failed.
    end: Vec<u8>,
    spent: usize,
    is_finished: bool,
}

impl Output {
    pub fn follow(pipe: PipeReader, logging: Option<Logging>) -> io::Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let lines = Mutex::new(Lines {
            logging,
            ..Lines::default()
        });
        let shared = Arc::new(Shared {
            pipe,
            over: EventFd::from_flags(EfdFlags::EFD_CLOEXEC)?,
            lines,
        });
        let output = Self(Arc::clone(&shared));
        let read = move || {
            loop {
                let mut ready = [shared.pipe.as_fd(), shared.over.as_fd()]
                    .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
                let _ = poll(&mut ready, PollTimeout::NONE);
                let mut lines = shared.lines();
                if lines.is_finished || !lines.drain(&shared.pipe) {
                    return;
                }
                let flooding = lines.spent >= CAP;
                drop(lines);
                if flooding {
                    // Leaves the processor, and the lock, to others.
                    thread::sleep(Duration::from_micros(200));
                }
            }
        };
        thread::Builder::new()
            .name("hook output".into())
            .stack_size(128 * 1024)
            .spawn(read)?;
        Ok(output)
    }

    /// The start of the output and its last line, once the process has exited. With it comes the pipe of a logged process,
    /// if something that it started still has the other end.
    pub fn finish(self) -> (String, Option<PipeReader>) {
        let Shared { pipe, over, .. } = &*self.0;
        let mut lines = self.0.lines();
        let is_open = lines.drain(pipe);
        lines.flush();
        if lines.spent >= CAP {
            let last = lines
                .end
                .trim_ascii_end()
                .rsplit(|&byte| byte == b'\n')
                .next();
            let last = lines.text(last.unwrap_or_default());
            lines.kept.extend([&last, "\n"]);
        }
        lines.is_finished = true;
        let _ = over.write(1);
        let hands_on = is_open
            && lines.logging.is_some()
            && fcntl(pipe, FcntlArg::F_SETFL(OFlag::empty())).is_ok();
        (
            std::mem::take(&mut lines.kept),
            hands_on.then(|| pipe.try_clone().ok()).flatten(),
        )
    }
}

impl Shared {
    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lines {
    /// Returns whether the pipe is still open.
    fn drain(&mut self, mut pipe: &PipeReader) -> bool {
        let mut bytes = [0; 4096];
        // One more read finds the end of a pipe that was full.
        for _ in 0..=PIPE_SIZE / bytes.len() {
            match pipe.read(&mut bytes) {
                Ok(0) => return false,
                Ok(count) => self.add(&bytes[..count]),
                Err(error) => {
                    return matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
                }
            }
        }
        true
    }

    fn add(&mut self, bytes: &[u8]) {
        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(END_SIZE));
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.spent >= CAP {
                return;
            }
            let taken = &piece[..piece.len().min(CAP - self.spent)];
            self.partial.extend(taken);
            self.spent += taken.len();
            if taken.ends_with(b"\n") || self.spent >= CAP {
                self.flush();
            }
        }
    }

    fn text(&self, bytes: &[u8]) -> String {
        let line = printable(String::from_utf8_lossy(bytes).trim_end());
        let secrets = self.logging.iter().flat_map(|logging| &logging.secrets);
        secrets.fold(line, |line, secret| line.replace(secret, "[message]"))
    }

    fn flush(&mut self) {
        if self.partial.is_empty() {
            return;
        }
        let line = self.text(&self.partial);
        self.partial.clear();
        self.kept.extend([&line, "\n"]);
        if let Some(Logging { label, .. }) = &self.logging {
            info!("[{label}] {line}");
            self.spent += label.len() + LINE_OVERHEAD;
            if self.spent >= CAP {
                warn!(
                    "[{label}] output truncated at {} KiB; the rest is discarded",
                    CAP / 1024
                );
            }
        }
    }
}
