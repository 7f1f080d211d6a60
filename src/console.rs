//! Events and log lines as people read them: one line each, in colour on a terminal only.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use log::{Level, LevelFilter};

use crate::model::outcome::Record;
use crate::model::{Event, Kind, Pause, Pauses, Reason};
use crate::platform::paths::this_host;
use crate::platform::stdio::{QueuedStderr, is_journal};
use crate::text::{self, printable, shorten};

static LOG_IS_COLOURED: AtomicBool = AtomicBool::new(false);

static LOG_SHOWS_TEXT: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Bad,
    Good,
    Notice,
}

#[derive(Clone, Copy)]
pub struct Palette(bool);

impl Palette {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self(stream.is_terminal() && !declined)
    }

    pub fn paint(self, tone: Tone, text: impl Display) -> String {
        let style = match tone {
            _ if !self.0 => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Strong => Style::new().bold(),
            Tone::Faint => Style::new().dimmed(),
            Tone::Bad => AnsiColor::Red.on_default(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Notice => AnsiColor::Yellow.on_default(),
        };
        format!("{style}{text}{style:#}")
    }

    pub fn clock(self, time: Timestamp, format: &str) -> String {
        self.paint(Tone::Faint, local_time(time, format))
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
            (event.needs_review == Some(true), "needs review"),
            (event.quota == Some(true), "quota"),
            (event.nested, "nested"),
            (event.late, "late"),
        ];
        let mut parts = vec![
            self.paint(tone, format!("{what:27}")),
            self.paint(Tone::Faint, event.conversation.short()),
        ];
        parts.extend(
            event
                .project()
                .map(|project| self.paint(Tone::Strong, shorten(&project, 40))),
        );
        parts.extend(other_host(event).map(|host| format!("on {host}")));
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

/// A sentence for each pause that is in force.
pub fn describe_pauses(pauses: Pauses) -> Vec<String> {
    let describe = |what: &str, pause: Pause| match pause.until {
        Some(until) => format!(
            "{what} are paused until {}",
            local_time(until, "%a %H:%M:%S")
        ),
        None => format!("{what} are paused until `agy-hookd resume`"),
    };
    let all = pauses
        .all
        .map(|pause| describe("hooks and notifications", pause));
    let notifications = pauses
        .notifications
        .map(|pause| describe("notifications", pause));
    all.into_iter().chain(notifications).collect()
}

pub fn local_time(time: Timestamp, format: &str) -> String {
    time.to_zoned_datetime(TimeZone::system())
        .strftime(format)
        .to_string()
}

pub const TIME_OF_DAY: &str = "%H:%M:%S";
/// The log's target for lines that are already safe and coloured.
const EVENT_TARGET: &str = "agy_hookd::events";

/// The event's host, unless that is this machine.
pub fn other_host(event: &Event) -> Option<String> {
    let is_other = event.conversation.remote.is_some() || event.host != this_host();
    Some(shorten(event.host.as_deref().filter(|_| is_other)?, 40))
}

/// Logs new events, and what their hooks did.
pub fn log_transaction(events: &[(Arc<Event>, Vec<Record>)], outcomes: &[(Arc<Event>, Record)]) {
    let log_outcome = |event: &Event, record: &Record| {
        let level = if record.has_failed() {
            Level::Warn
        } else {
            Level::Debug
        };
        log::log!(
            level,
            "hook {} on {} of {} {record}",
            record.hook,
            event.kind,
            event.conversation.short()
        );
    };
    for (event, skips) in events {
        log_event(event);
        for skip in skips {
            log_outcome(event, skip);
        }
    }
    for (event, record) in outcomes {
        log_outcome(event, record);
    }
}

/// Commands often hold tokens, and a log that is not on a terminal is kept. So there the title and
/// the detail show only at the level debug.
fn log_event(event: &Event) {
    let palette = Palette(LOG_IS_COLOURED.load(Ordering::Relaxed));
    let line = if LOG_SHOWS_TEXT.load(Ordering::Relaxed)
        || log::log_enabled!(target: EVENT_TARGET, Level::Debug)
    {
        palette.event(event)
    } else {
        palette.event(&event.without_text())
    };
    log::info!(target: EVENT_TARGET, "{line}");
}

#[derive(Clone, Copy, PartialEq)]
pub enum LogTo {
    Stderr,
    /// For a daemon, which a reader that stalls must not hold up.
    QueuedStderr,
    /// For `demo`, whose events are made up.
    Stdout,
}

/// `RUST_LOG` overrides the level.
pub fn start_log(level: LevelFilter, to: LogTo) {
    let to_stdout = to == LogTo::Stdout;
    let journal = is_journal() && !to_stdout;
    let palette = if to_stdout {
        Palette::of(&io::stdout())
    } else {
        Palette::of(&io::stderr())
    };
    LOG_SHOWS_TEXT.store(to_stdout || io::stderr().is_terminal(), Ordering::Relaxed);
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
    builder.target(match to {
        LogTo::Stdout => env_logger::Target::Stdout,
        LogTo::QueuedStderr if let Ok(queue) = QueuedStderr::start() => {
            env_logger::Target::Pipe(Box::new(queue))
        }
        LogTo::Stderr | LogTo::QueuedStderr => env_logger::Target::Stderr,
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
