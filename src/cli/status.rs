//! `status`: the open conversations, for people, programs and status bars.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use log::warn;
use serde_json::{Value, json};

use super::options::Options;
use super::overview::{Overview, warn_of_no_daemon};
use crate::config::Template;
use crate::control;
use crate::desktop::wording;
use crate::model::moment::between;
use crate::model::{Event, Field, Reason};
use crate::platform::stdio;
use crate::screen::{Palette, Tone, other_host};
use crate::store::StateDir;
use crate::store::pause::Pause;
use crate::table::State;
use crate::text::{self, printable, shorten};

/// The placeholders that are about all conversations together.
const TOTALS: [&str; 6] = ["waiting", "running", "idle", "unseen", "open", "paused"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON list of objects, each with an event's fields and four more
    ///
    /// They are `state` (idle, running or waiting), `since` (when its dialog or its turn began, or else its last
    /// turn ended, in RFC 3339),
    /// `last_reason` (of its last turn's end) and `unseen`.
    #[arg(long, group = "form")]
    json: bool,
    /// One line for a status bar, such as '{waiting} waiting, {unseen} done'
    ///
    /// {waiting}, {running}, {idle}, {unseen} and {open} are counts, and {paused} is "paused" or empty.
    /// With {state}, {since}, {last_reason} or an event's field, such as {project}, the text is
    /// repeated for each conversation, and {unseen} is then true or false.
    #[arg(long, value_name = "F", value_parser = format, group = "form")]
    format: Option<Arc<Template>>,
    /// One line of JSON for waybar, with text, tooltip and a class: waiting, unseen, running or idle
    #[arg(long, group = "form")]
    waybar: bool,
    /// Print again at each change, until nothing reads the output
    #[arg(long)]
    follow: bool,
}

fn format(text: &str) -> Result<Arc<Template>, String> {
    Template::parse_with(
        text,
        &[&TOTALS[..], &["state", "since", "last_reason"]].concat(),
    )
    .map(Arc::new)
}

struct Row {
    /// Its `duration` is the time in its state.
    event: Event,
    state: State,
    since: Option<Timestamp>,
    last_reason: Option<Reason>,
    unseen: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    if !arguments.follow {
        let overview = Overview::take(options, &state)?;
        warn_of_no_daemon(&state);
        for link in overview
            .links
            .iter()
            .filter(|link| !link.is_up && !arguments.is_for_people())
        {
            warn!("{}", link.describe(Timestamp::now()));
        }
        let text = render(arguments, &overview, state.pause(), Timestamp::now());
        return Ok(io::stdout().write_all(text.as_bytes())?);
    }

    stdio::exit_with_reader()?;
    let mut last: Option<(String, Timestamp)> = None;
    let mut print = |overview: &Overview| {
        let (pause, now) = (state.pause(), Timestamp::now());
        // The passing of time alone is no change.
        if last
            .as_ref()
            .is_some_and(|(text, then)| *text == render(arguments, overview, pause, *then))
        {
            return Ok(());
        }
        let gap = if last.is_some() && arguments.is_for_people() {
            "\n"
        } else {
            ""
        };
        let (text, _) = last.insert((render(arguments, overview, pause, now), now));
        write!(io::stdout(), "{gap}{text}")
    };
    loop {
        let mut version = None;
        while let Some(snapshot) = (!options.are_given())
            .then(|| control::snapshot(&state, version))
            .flatten()
        {
            version = Some(snapshot.version);
            print(&snapshot.into())?;
        }
        warn_of_no_daemon(&state);
        Overview::follow_files(options, &state, |overview, may_have_started| {
            if may_have_started && !options.are_given() && control::snapshot(&state, None).is_some()
            {
                return Ok(false);
            }
            print(overview)?;
            Ok(true)
        })?;
    }
}

impl Arguments {
    fn is_for_people(&self) -> bool {
        !(self.json || self.waybar || self.format.is_some())
    }
}

fn render(
    arguments: &Arguments,
    overview: &Overview,
    pause: Option<Pause>,
    now: Timestamp,
) -> String {
    let mut rows = Vec::new();
    for (_, entry) in overview.table.entries() {
        let (Some(state), since) = (entry.state(), entry.since()) else {
            continue;
        };
        rows.push(Row {
            event: Event {
                duration: between(since, Some(now)),
                late: false,
                ..entry.about().clone()
            },
            state,
            since,
            last_reason: entry.last_end.map(|end| end.reason),
            unseen: entry.unseen_since().is_some(),
        });
    }
    rows.sort_by_key(|row| (row.state, !row.unseen, row.since.unwrap_or(Timestamp::MAX)));
    let notes = overview
        .links
        .iter()
        .map(|link| link.describe(now))
        .chain(pause.map(|pause| pause.to_string()));
    let text = match &arguments.format {
        Some(format) => bar(format, &rows, pause.is_some()),
        None if arguments.json => rows.iter().map(Row::to_json).collect::<Value>().to_string(),
        None if arguments.waybar => waybar(&rows, notes).to_string(),
        None => list(&rows)
            .into_iter()
            .chain(notes)
            .collect::<Vec<_>>()
            .join("\n"),
    };
    text + "\n"
}

impl Row {
    fn to_json(&self) -> Value {
        let mut object = json!(self.event);
        object["state"] = self.state.name().into();
        object["since"] = self.since.map(|since| format!("{since:.6}")).into();
        object["last_reason"] = json!(self.last_reason);
        object["unseen"] = self.unseen.into();
        object
    }

    fn counts_as(&self, total: &str) -> bool {
        total == "open" || total == self.state.name() || (total == "unseen" && self.unseen)
    }

    /// What it asks or how it ended, and else its title.
    fn words(&self) -> String {
        let end = self.last_reason.filter(|_| self.state == State::Idle);
        let marks = [
            self.event
                .parent_id
                .is_some()
                .then(|| "(subagent)".to_owned()),
            end.map(|reason| {
                if self.unseen {
                    format!("({reason}, unseen)")
                } else {
                    format!("({reason})")
                }
            }),
            self.event
                .subject()
                .or(self.event.title.clone())
                .map(|words| shorten(&words, 100)),
        ];
        marks.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn list(rows: &[Row]) -> Vec<String> {
    if rows.is_empty() {
        return vec!["no conversation is open".to_owned()];
    }
    let palette = Palette::of(&io::stdout());
    let project = |row: &Row| shorten(&row.event.project().unwrap_or_default(), 30);
    let place = |row: &Row| {
        other_host(&row.event)
            .or(row.event.terminal.tmux_pane.clone())
            .unwrap_or_default()
    };
    let width = |column: &dyn Fn(&Row) -> String| {
        rows.iter()
            .map(|row| column(row).chars().count())
            .max()
            .unwrap_or(0)
    };
    let (projects, places) = (width(&project), width(&place));
    let line = |row: &Row| {
        let tone = match row.state {
            State::Waiting => Tone::Notice,
            State::Running => Tone::Good,
            State::Idle if row.unseen => Tone::Strong,
            State::Idle => Tone::Faint,
        };
        let (state, id) = (
            palette.paint(tone, format!("{:7}", row.state.name())),
            palette.paint(Tone::Faint, format!("{:8}", row.event.conversation.short())),
        );
        let time = row.event.duration.map(text::duration).unwrap_or_default();
        format!(
            "{state}  {id}  {:projects$}  {:places$} {time:>7}  {}",
            project(row),
            place(row),
            row.words()
        )
        .trim_end()
        .to_owned()
    };
    rows.iter().map(line).collect()
}

fn waybar(rows: &[Row], notes: impl Iterator<Item = String>) -> Value {
    let counts = ["waiting", "unseen", "running"]
        .map(|name| (name, rows.iter().filter(|row| row.counts_as(name)).count()));
    let mut counts: Vec<_> = counts.into_iter().filter(|&(_, count)| count > 0).collect();
    if counts.is_empty() && !rows.is_empty() {
        counts.push(("idle", rows.len()));
    }
    let line = |row: &Row| {
        format!(
            "{}: {} {}",
            wording::place(&row.event),
            row.state.name(),
            row.words()
        )
        .trim_end()
        .to_owned()
    };
    let tooltip: Vec<String> = rows.iter().map(line).chain(notes).collect();
    json!({
        "text": counts.iter().map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", "),
        "tooltip": text::escape_markup(&tooltip.join("\n")),
        "class": counts.first().map_or("idle", |&(name, _)| name),
    })
}

fn bar(format: &Template, rows: &[Row], paused: bool) -> String {
    let value = |name: &str, row: Option<&Row>| -> OsString {
        let text = match (name, row, Field::named(name)) {
            (_, Some(row), Some(field)) => field.text(&row.event).to_string_lossy().into_owned(),
            ("state" | "since" | "last_reason", Some(row), _) => {
                row.to_json()[name].as_str().unwrap_or_default().to_owned()
            }
            ("unseen", Some(row), _) => row.unseen.to_string(),
            ("paused", ..) => if paused { "paused" } else { "" }.to_owned(),
            (total, ..) => rows
                .iter()
                .filter(|row| row.counts_as(total))
                .count()
                .to_string(),
        };
        // tmux would take these in a title for its own formats and styles.
        printable(&text)
            .replace("#(", "# (")
            .replace("#{", "# {")
            .replace("#[", "# [")
            .into()
    };
    let fill = |row| {
        format
            .fill_with(|name| value(name, row))
            .to_string_lossy()
            .into_owned()
    };
    if format.placeholders().all(|name| TOTALS.contains(&name)) {
        return fill(None);
    }
    rows.iter()
        .map(Some)
        .map(fill)
        .collect::<Vec<_>>()
        .join(" ")
}
