//! Drains a process's output, so that it never blocks, and logs the start of it.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use log::{info, warn};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::text::printable;

/// At most this much of a run's output is kept, in bytes. Each line counts with its label.
const CAP: usize = 64 * 1024;
/// What a pipe holds, so that one drain takes all that a process left and no flood holds it longer.
const PIPE_SIZE: usize = 64 * 1024;
/// What the log adds to a line besides the label.
const LINE_OVERHEAD: usize = 24;

#[derive(Clone)]
pub struct Output(Arc<(PipeReader, Mutex<Lines>)>);

#[derive(Default)]
struct Lines {
    /// `None` keeps the output out of the log.
    label: Option<String>,
    partial: Vec<u8>,
    kept: String,
    spent: usize,
}

impl Output {
    /// Reads until the last writer closes, which may be a grandchild long after the run.
    pub fn follow(pipe: PipeReader, label: Option<String>) -> io::Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let output = Self(Arc::new((
            pipe,
            Mutex::new(Lines {
                label,
                ..Lines::default()
            }),
        )));
        let reader = output.clone();
        thread::Builder::new()
            .name("hook output".into())
            .stack_size(128 * 1024)
            .spawn(move || {
                loop {
                    let _ = poll(
                        &mut [PollFd::new(reader.0.0.as_fd(), PollFlags::POLLIN)],
                        PollTimeout::NONE,
                    );
                    let (open, mut lines) = reader.drain();
                    if !open {
                        return lines.flush();
                    }
                    let flooding = lines.spent >= CAP;
                    drop(lines);
                    if flooding {
                        // Leaves the processor, and the lock, to others.
                        thread::sleep(Duration::from_micros(200));
                    }
                }
            })?;
        Ok(output)
    }

    /// All that was kept, once the process has exited.
    pub fn finish(&self) -> String {
        let (_, mut lines) = self.drain();
        lines.flush();
        std::mem::take(&mut lines.kept)
    }

    /// Returns whether the pipe is still open.
    fn drain(&self) -> (bool, MutexGuard<'_, Lines>) {
        let (mut pipe, mut lines) = (
            &self.0.0,
            self.0.1.lock().unwrap_or_else(PoisonError::into_inner),
        );
        let mut bytes = [0; 4096];
        for _ in 0..PIPE_SIZE / bytes.len() {
            match pipe.read(&mut bytes) {
                Ok(0) => return (false, lines),
                Ok(count) => lines.add(&bytes[..count]),
                Err(error) => {
                    return (
                        matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
                        lines,
                    );
                }
            }
        }
        (true, lines)
    }
}

impl Lines {
    fn add(&mut self, bytes: &[u8]) {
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

    fn flush(&mut self) {
        if self.partial.is_empty() {
            return;
        }
        let line =
            printable(String::from_utf8_lossy(&std::mem::take(&mut self.partial)).trim_end());
        self.kept.extend([&line, "\n"]);
        if let Some(label) = &self.label {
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
