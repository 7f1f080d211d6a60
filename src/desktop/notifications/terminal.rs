//! Rings agy's terminal, and gives it the note if it has notifications of its own.

use std::fs::File;
use std::hash::Hasher;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use nix::fcntl::OFlag;

use super::note::Note;
use crate::desktop::focus::seat;
use crate::platform::procfs;
use crate::text::printable;

const BELL: &str = "\x07";
const ESCAPE: &str = "\x1b";
const END: &str = "\x1b\\";
/// In bytes. Ghostty cuts at these, even inside a character, and may then drop the notification.
/// The whole also stays short enough for the kernel to keep it apart from agy's writes.
const MAX_TITLE: usize = 63;
const MAX_BODY: usize = 255;
/// A terminal refuses a write while agy is in one of its own, or while its output is stopped.
const BUSY_TIMEOUT: Duration = Duration::from_millis(200);
const BUSY_PAUSE: Duration = Duration::from_millis(2);

/// The escape sequences for a notification. In the forms used here, none makes a terminal answer.
#[derive(Clone, Copy)]
enum Sequence {
    Osc9,
    Osc99,
    Osc777,
}

pub fn tell(tty: &Path, note: &Note) -> io::Result<()> {
    let mut terminal = open(tty)?;
    let viewer = seat::viewer(&note.terminal);
    let mut text = match viewer.and_then(|it| Some((sequence_of(it.pid)?, it.through_tmux))) {
        Some((sequence, true)) => through_tmux(&sequence.carrying(note)),
        Some((sequence, false)) => sequence.carrying(note),
        None => String::new(),
    };
    text += BELL;
    write_whole(&mut terminal, text.as_bytes())
}

fn open(tty: &Path) -> io::Result<File> {
    let name = tty.to_str().unwrap_or_default();
    let number = name
        .strip_prefix("/dev/pts/")
        .or(name.strip_prefix("/dev/tty"));
    if number.is_none_or(|number| number.parse::<u32>().is_err()) {
        return Err(io::Error::other("not a terminal"));
    }
    let flags = OFlag::O_NOCTTY | OFlag::O_NONBLOCK;
    let file = File::options()
        .write(true)
        .custom_flags(flags.bits())
        .open(tty)?;
    if !file.is_terminal() {
        return Err(io::Error::other("not a terminal"));
    }
    Ok(file)
}

/// It is one write, unless the terminal's buffer is all but full.
fn write_whole(terminal: &mut File, mut rest: &[u8]) -> io::Result<()> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    while !rest.is_empty() {
        match terminal.write(rest) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => rest = &rest[written..],
            Err(error) if error.kind() == ErrorKind::WouldBlock && Instant::now() < deadline => {
                thread::sleep(BUSY_PAUSE);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// What the terminal of this process understands. `TERM` comes first: each terminal sets it anew,
/// while the others are inherited by a terminal that was started from another.
fn sequence_of(pid: i32) -> Option<Sequence> {
    let names = ["TERM", "TERM_PROGRAM", "LC_TERMINAL", "KONSOLE_VERSION"];
    let values = procfs::variables(pid, names);
    let [term, program, passed_by_ssh, konsole] =
        values.each_ref().map(|value| value.as_ref()?.to_str());
    match term? {
        "xterm-kitty" => return Some(Sequence::Osc99),
        "foot" | "foot-extra" | "foot-direct" | "xterm-ghostty" | "wezterm" => {
            return Some(Sequence::Osc777);
        }
        other if !other.starts_with("xterm") => return None,
        _ => {}
    }
    match program.or(passed_by_ssh) {
        Some("vscode") => Some(Sequence::Osc99),
        Some("ghostty" | "WezTerm") => Some(Sequence::Osc777),
        Some("iTerm.app" | "iTerm2") => Some(Sequence::Osc9),
        Some(_) => None,
        None => konsole.map(|_| Sequence::Osc777),
    }
}

impl Sequence {
    fn carrying(self, note: &Note) -> String {
        let title = field(&note.summary, MAX_TITLE);
        let body = field(&note.body, MAX_BODY);
        match self {
            // Text that starts with a number would be read as a command.
            Self::Osc9 if body.is_empty() => format!("{ESCAPE}]9;[agy] {title}{END}"),
            Self::Osc9 => format!("{ESCAPE}]9;[agy] {title}: {body}{END}"),
            Self::Osc777 => format!("{ESCAPE}]777;notify;{title};{body}{END}"),
            Self::Osc99 => {
                // With the same id, a topic's next note takes this one's place.
                let mut topic = fnv::FnvHasher::default();
                topic.write(note.topic.as_bytes());
                let start = format!("{ESCAPE}]99;i=agy{:x}", topic.finish());
                format!("{start}:d=0;{title}{END}{start}:d=1:p=body;{body}{END}")
            }
        }
    }
}

/// Text of at most so many bytes that cannot end the sequence, or the field that it is in.
fn field(text: &str, most: usize) -> String {
    const FULLWIDTH_SEMICOLON: &str = "；";
    const ELLIPSIS: &str = "…";
    let mut field = printable(text).replace(';', FULLWIDTH_SEMICOLON);
    if field.len() > most {
        field.truncate(field.floor_char_boundary(most - ELLIPSIS.len()));
        field += ELLIPSIS;
    }
    field
}

/// tmux passes this on if its option `allow-passthrough` lets it, and drops it whole if not.
fn through_tmux(sequence: &str) -> String {
    let doubled = sequence.replace(ESCAPE, &ESCAPE.repeat(2));
    format!("{ESCAPE}Ptmux;{doubled}{END}")
}
