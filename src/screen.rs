//! Events and log lines as people read them: one line each, in colour on a terminal only.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use log::{Level, LevelFilter};

use crate::event::{Event, Kind, Reason};
use crate::text::{self, printable, shorten};

static LOG_IS_COLOURED: AtomicBool = AtomicBool::new(false);

/// The values are ANSI graphic renditions.
#[derive(Clone, Copy)]
pub enum Tone {
    Plain = 0,
    Strong = 1,
    Faint = 2,
    Bad = 31,
    Good = 32,
    Notice = 33,
}

#[derive(Clone, Copy)]
pub struct Palette(bool);

impl Palette {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self(stream.is_terminal() && !declined)
    }

    pub fn of_log() -> Self {
        Self(LOG_IS_COLOURED.load(Ordering::Relaxed))
    }

    pub fn paint(self, tone: Tone, text: impl Display) -> String {
        if self.0 {
            format!("\x1b[{}m{text}\x1b[0m", tone as u8)
        } else {
            text.to_string()
        }
    }

    pub fn clock(self, time: Timestamp, format: &str) -> String {
        self.paint(
            Tone::Faint,
            time.to_zoned_datetime(TimeZone::system()).strftime(format),
        )
    }

    /// An event without its time.
    pub fn event(self, event: &Event) -> String {
        let tone = match (event.kind, event.reason) {
            (Kind::ConversationOpen | Kind::ConversationClose, _) => Tone::Faint,
            (_, Some(Reason::Completed | Reason::Approved)) => Tone::Good,
            (_, Some(Reason::Denied | Reason::Error | Reason::Limit | Reason::Exited)) => Tone::Bad,
            (_, Some(_)) => Tone::Notice,
            (_, None) => Tone::Plain,
        };
        let what = format!("{} {}", event.kind, event.reason.map_or("", Reason::name));
        let marks = [
            (event.parent_id.is_some(), "subagent"),
            (event.background == Some(true), "background"),
            (event.nested, "nested"),
            (event.late, "late"),
        ];
        let mut parts = vec![
            self.paint(tone, format!("{what:27}")),
            self.paint(Tone::Faint, event.short_id()),
        ];
        parts.extend(
            event
                .project()
                .map(|project| self.paint(Tone::Strong, shorten(&project, 40))),
        );
        parts.extend(event.duration.map(text::duration));
        parts.extend(
            marks
                .into_iter()
                .filter(|&(is_so, _)| is_so)
                .map(|(_, mark)| format!("({mark})")),
        );
        parts.extend(
            event
                .subject()
                .or(event.title.as_ref().map(|title| format!("\"{title}\"")))
                .map(|words| shorten(&words, 120)),
        );
        parts.join("  ")
    }
}

pub const TIME_OF_DAY: &str = "%H:%M:%S";
/// The log's target for lines that are already safe and coloured.
pub const EVENT_TARGET: &str = "agy_hookd::events";

/// Whether stderr is the journal itself, and not merely inherited from something that it follows.
pub fn is_journal() -> bool {
    let stream =
        nix::sys::stat::fstat(io::stderr()).map(|file| format!("{}:{}", file.st_dev, file.st_ino));
    stream.is_ok_and(|stream| env::var("JOURNAL_STREAM").is_ok_and(|named| named == stream))
}

/// Sends the log to stderr, or for `demo` to stdout. `RUST_LOG` sets the level.
pub fn start_log(level: LevelFilter, to_stdout: bool) {
    let journal = is_journal() && !to_stdout;
    let palette = if to_stdout {
        Palette::of(&io::stdout())
    } else {
        Palette::of(&io::stderr())
    };
    LOG_IS_COLOURED.store(palette.0, Ordering::Relaxed);
    let mut builder = env_logger::Builder::new();
    match env::var("RUST_LOG")
        .ok()
        .and_then(|level| level.parse().ok())
    {
        Some(level) => builder.filter_module("agy_hookd", level),
        None => builder
            .filter_module("agy_hookd", level)
            .parse_default_env(),
    };
    builder.target(if to_stdout {
        env_logger::Target::Stdout
    } else {
        env_logger::Target::Stderr
    });
    builder.format(move |out, record| {
        let message = record.args().to_string();
        let message = if record.target() == EVENT_TARGET {
            message
        } else {
            printable(&message)
        };
        let (priority, label) = match record.level() {
            Level::Error => (3, palette.paint(Tone::Bad, "error: ")),
            Level::Warn => (4, palette.paint(Tone::Notice, "warning: ")),
            Level::Info => (6, String::new()),
            Level::Debug | Level::Trace => (7, String::new()),
        };
        if journal {
            writeln!(out, "<{priority}>{message}")
        } else {
            writeln!(
                out,
                "{}  {label}{message}",
                palette.clock(Timestamp::now(), TIME_OF_DAY)
            )
        }
    });
    builder.init();
}
