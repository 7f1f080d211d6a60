//! `history`: what fired, and what each hook did about it.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use log::warn;
use serde_json::json;

use super::options::Options;
use super::overview::warn_of_no_daemon;
use crate::config::{Config, Cwd, parse_duration, trigger};
use crate::console::{Palette, Tone};
use crate::model::outcome::{Outcome, Record};
use crate::model::{Kind, Reason};
use crate::platform::paths::show;
use crate::state::StateDir;
use crate::state::history::{Entry, Query, Reader};
use crate::text::printable;

const USUAL_LIMIT: u32 = 50;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON list of events, oldest first, each with `hooks`
    ///
    /// Each hook has `hook`, `outcome` (pending, ok, failed, timed_out, skipped or dropped), `why`
    /// and `duration_ms`, and a failure has `output`. A skip's `why` is `pause`, `superseded` or a
    /// config key, and a filter adds the values `wanted` and `found`.
    ///
    /// The built-in notifications are the hook `notifications`, which is also skipped for
    /// `no_desktop`, or `passed` if the event was out of date.
    #[arg(long)]
    json: bool,
    /// Show only the newest N events; the default is 50, or with --since all
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    /// Only the events since this long ago, such as 1d or 2h
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Only this event, such as waiting or turn_end:denied; repeat it for several
    #[arg(long, value_name = "E", value_parser = trigger)]
    event: Vec<(Kind, Option<Reason>)>,
    /// Only events for which a hook failed, timed out or was dropped, with the last lines that it
    /// printed
    #[arg(long)]
    failed: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let (state, now) = (StateDir::locate()?, Timestamp::now());
    let query = Query {
        limit: arguments
            .limit
            .or(arguments.since.is_none().then_some(USUAL_LIMIT)),
        since: arguments
            .since
            .map(|age| now.checked_sub(age))
            .transpose()?,
        events: arguments.event.clone(),
        failed: arguments.failed,
    };
    let in_force = options.in_force()?;
    let (config, daemon) = (in_force.origin.load().ok(), in_force.daemon.ok());
    let mut reader = Reader::new(&state);
    let ids = reader.find(&query)?;
    let (palette, mut out, mut separator) = (
        Palette::of(&io::stdout()),
        BufWriter::new(io::stdout().lock()),
        "",
    );
    if arguments.json {
        write!(out, "[")?;
    }
    for page in reader.pages(&ids) {
        for entry in page? {
            if arguments.json {
                let mut object = json!(entry.event);
                object["hooks"] = json!(entry.hooks);
                write!(out, "{}{object}", std::mem::replace(&mut separator, ","))?;
            } else {
                write_entry(&mut out, palette, &entry, arguments.failed, config.as_ref())?;
            }
        }
    }
    if arguments.json {
        writeln!(out, "]")?;
    } else if ids.is_empty() && (query.since.is_some() || query.failed || !query.events.is_empty())
    {
        writeln!(out, "no event matches")?;
    } else if ids.is_empty() {
        writeln!(
            out,
            "no events yet. agy's are recorded while the daemon runs, which `agy-hookd doctor` checks; samples from `test` are not"
        )?;
    }
    // The built-in ones show in the list, like a hook.
    if let Some(config) = config.filter(|config| config.built_in.is_none() && !arguments.json) {
        writeln!(out, "notifications: {}", config.describe_notifications())?;
    }
    for link in daemon
        .flatten()
        .map(|about| about.links)
        .unwrap_or_default()
    {
        if !arguments.json {
            writeln!(out, "{}", link.describe(now))?;
        } else if !link.is_up {
            warn!("{}", link.describe(now));
        }
    }
    out.flush()?;
    warn_of_no_daemon(&state);
    Ok(())
}

fn write_entry(
    out: &mut impl Write,
    palette: Palette,
    Entry { event, hooks }: &Entry,
    shows_output: bool,
    config: Option<&Config>,
) -> io::Result<()> {
    writeln!(
        out,
        "{}  {}",
        palette.clock(event.time, "%b %d %H:%M:%S"),
        palette.event(event)
    )?;
    let (elsewhere, concerned): (Vec<_>, Vec<_>) = hooks
        .iter()
        .partition(|record| is_for_other_events(record, event.kind));
    for record in concerned {
        writeln!(out, "    {}", line(palette, record))?;
        for printed in record.output.lines().filter(|_| shows_output) {
            writeln!(out, "        {}", printable(printed))?;
        }
        if let Some(advice) = config
            .and_then(|it| advice(it, record))
            .filter(|_| shows_output)
        {
            writeln!(out, "      {advice}")?;
        }
    }
    // They get one line, and only where someone may have expected them.
    if !elsewhere.is_empty() && matches!(event.kind, Kind::TurnEnd | Kind::Waiting) {
        let names: Vec<&str> = elsewhere
            .iter()
            .map(|record| record.hook.as_str())
            .collect();
        writeln!(
            out,
            "    {}",
            line(
                palette,
                &Record::new(&names.join(", "), Outcome::Skipped, Some("on"))
            )
        )?;
    }
    Ok(())
}

/// For a command that ran and failed where the user may not have expected it to run.
pub(super) fn advice(config: &Config, record: &Record) -> Option<String> {
    let has_run = record.outcome == Outcome::Failed && record.duration_ms.is_some();
    let hook = config.hooks.iter().find(|hook| hook.name == record.hook)?;
    let folder = show(&hook.folder);
    let is_by_default = matches!(hook.cwd, Cwd::ConfigFolder) && !hook.shows_notification();
    (has_run && is_by_default).then(|| {
        format!("It runs in {folder}. To run it where agy works, add cwd = \"{{workspace}}\"")
    })
}

fn is_for_other_events(record: &Record, kind: Kind) -> bool {
    record.why.as_deref() == Some("on")
        && !record
            .wanted
            .as_ref()
            .is_some_and(|wanted| wanted.contains(kind.name()))
}

pub(super) fn line(palette: Palette, record: &Record) -> String {
    let tone = match record.outcome {
        Outcome::Ok => Tone::Good,
        Outcome::Pending | Outcome::Skipped => Tone::Faint,
        Outcome::Failed | Outcome::TimedOut | Outcome::Dropped => Tone::Bad,
    };
    palette.paint(tone, printable(&format!("{}: {record}", record.hook)))
}
