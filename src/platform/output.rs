//! Reads what a child prints, so that it never blocks, and keeps the start and the end of it.

use std::io::{self, ErrorKind, PipeReader, Read};
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};

use log::{info, warn};
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::text::{printable, shorten};

/// At most this much of the start is kept and logged, in bytes. Each line counts with its label.
const MAX_START: usize = 64 * 1024;
/// What the log adds to a line besides the label.
const LINE_OVERHEAD: usize = 24;
/// The last lines are taken from this many bytes.
const MAX_END: usize = 4096;
const LAST_LINES: usize = 10;
const LAST_LINE_CHARS: usize = 300;
/// What a pipe holds, so that one drain takes all that a process left and no flood holds it longer.
const PIPE_SIZE: usize = 64 * 1024;
/// A shorter line may be a part of some private text by chance.
pub const SHORTEST_QUOTE: usize = 8;

pub struct Logging {
    pub label: String,
    /// Left out wherever the output repeats it.
    pub secrets: Vec<Secret>,
}

/// Private text that the process was given.
pub struct Secret {
    /// The name that stands in its place.
    pub name: &'static str,
    pub text: String,
}

/// What a process has printed, as lines that are safe to show.
#[derive(Default)]
pub struct Printed {
    /// All of it, or its start and its last line.
    pub start: String,
    pub last_lines: Vec<String>,
}

pub struct Output {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    /// `None` keeps the output out of the log.
    logging: Option<Logging>,
    unfinished_line: Vec<u8>,
    start: String,
    /// How much of [`MAX_START`] is used.
    spent: usize,
    end: Vec<u8>,
    is_end_cut: bool,
}

impl Output {
    pub fn new(pipe: PipeReader, logging: Option<Logging>) -> io::Result<Self> {
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok(Self {
            pipe: Some(pipe),
            logging,
            unfinished_line: Vec::new(),
            start: String::new(),
            spent: 0,
            end: Vec::new(),
            is_end_cut: false,
        })
    }

    /// What to wait on for more.
    pub fn pipe(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    pub fn is_flooding(&self) -> bool {
        self.spent >= MAX_START
    }

    /// Takes what the pipe holds now.
    pub fn drain(&mut self) {
        let mut bytes = [0; 4096];
        // One more read finds the end of a pipe that was full.
        for _ in 0..=PIPE_SIZE / bytes.len() {
            let Some(pipe) = &mut self.pipe else { return };
            match pipe.read(&mut bytes) {
                Ok(0) => self.pipe = None,
                Ok(count) => self.add(&bytes[..count]),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.pipe = None,
            }
        }
    }

    /// For when the process has exited. With it comes the pipe of a logged process, if something
    /// that it started still has the other end.
    pub fn finish(mut self) -> (Printed, Option<PipeReader>) {
        self.drain();
        self.finish_line(false);
        let last_lines = self.last_lines();
        if self.is_flooding()
            && let Some(last) = last_lines.last()
        {
            self.start.extend([last, "\n"]);
        }
        let still_written = self.pipe.filter(|pipe| {
            self.logging.is_some() && fcntl(pipe, FcntlArg::F_SETFL(OFlag::empty())).is_ok()
        });
        let printed = Printed {
            start: self.start,
            last_lines,
        };
        (printed, still_written)
    }

    fn add(&mut self, bytes: &[u8]) {
        self.end.extend(bytes);
        if self.end.len() > MAX_END {
            self.end.drain(..self.end.len() - MAX_END);
            self.is_end_cut = true;
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.is_flooding() {
                return;
            }
            let taken = &piece[..piece.len().min(MAX_START - self.spent)];
            self.unfinished_line.extend(taken);
            self.spent += taken.len();
            if taken.ends_with(b"\n") {
                self.finish_line(false);
            } else if self.is_flooding() {
                self.finish_line(true);
            }
        }
    }

    fn finish_line(&mut self, is_cut: bool) {
        let bytes = mem::take(&mut self.unfinished_line);
        if bytes.is_empty() {
            return;
        }
        let line = self.safe_text(&bytes, is_cut);
        self.start.extend([&line, "\n"]);
        if let Some(Logging { label, .. }) = &self.logging {
            info!("[{label}] {line}");
            self.spent += label.len() + LINE_OVERHEAD;
            if self.is_flooding() {
                let size = MAX_START / 1024;
                warn!("[{label}] output truncated at {size} KiB; the rest is discarded");
            }
        }
    }

    fn last_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (index, bytes) in self.end.split(|&byte| byte == b'\n').enumerate() {
            if !bytes.trim_ascii().is_empty() {
                lines.push((bytes, index == 0 && self.is_end_cut));
            }
        }
        lines[lines.len().saturating_sub(LAST_LINES)..]
            .iter()
            .map(|&(bytes, is_cut)| shorten(&self.safe_text(bytes, is_cut), LAST_LINE_CHARS))
            .collect()
    }

    /// One line without private text and without control characters.
    fn safe_text(&self, bytes: &[u8], is_cut: bool) -> String {
        let mut line = String::from_utf8_lossy(bytes).trim_end().to_owned();
        for secret in self.logging.iter().flat_map(|logging| &logging.secrets) {
            // What is left of private text in a line that was cut cannot be recognised.
            if is_cut {
                return "[a long line, which may hold private text]".to_owned();
            }
            let words = line.trim();
            if words.len() >= SHORTEST_QUOTE && secret.text.contains(words) {
                return format!("[{}]", secret.name);
            }
            let mask = format!("[{}]", secret.name);
            line = if secret.text.len() >= SHORTEST_QUOTE {
                line.replace(&secret.text, &mask)
            } else if words == secret.text {
                mask
            } else {
                // A word such as "no" is in other text by chance, unless it is in quotes.
                line.replace(&format!("\"{}\"", secret.text), &format!("\"{mask}\""))
            };
        }
        printable(&line)
    }
}
