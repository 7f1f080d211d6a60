//! The forms in which `status` prints its rows.

use std::ffi::OsString;
use std::io;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::row::Row;
use crate::cli::overview::Overview;
use crate::config::Template;
use crate::console::{Palette, Tone, describe_pauses, local_time, other_host};
use crate::desktop::wording;
use crate::model::{Field, HookState, Pauses};
use crate::text::{self, printable, shorten};

/// The placeholders that are about all conversations together.
const TOTALS: [&str; 8] = [
    "waiting",
    "running",
    "idle",
    "unreachable",
    "unseen",
    "open",
    "paused",
    "failed",
];
/// Those that are about one, besides an event's fields.
const OF_A_ROW: [&str; 3] = ["state", "since", "last_reason"];

pub enum Form {
    List,
    Json,
    Waybar,
    Line(Arc<Template>),
}

pub fn parse_format(text: &str) -> Result<Arc<Template>, String> {
    Template::parse_with(text, &[&TOTALS[..], &OF_A_ROW].concat()).map(Arc::new)
}

impl Form {
    pub fn has_message(&self) -> bool {
        matches!(self, Self::Line(format) if format.has("message"))
    }

    pub fn render(
        &self,
        rows: &[Row],
        overview: &Overview,
        pauses: Pauses,
        now: Timestamp,
    ) -> String {
        let notes = || {
            let hooks = overview.hooks.iter().map(describe_hook);
            let links = overview.links.iter().map(|link| link.describe(now));
            hooks.chain(links).chain(describe_pauses(pauses))
        };
        let count = |total: &str| match total {
            "failed" => overview
                .hooks
                .iter()
                .filter(|it| it.failure.is_some())
                .count(),
            total => rows.iter().filter(|row| row.counts_as(total)).count(),
        };
        let text = match self {
            Self::Line(format) => line(format, rows, count, pauses.silence_notifications(), now),
            Self::Json => Value::from_iter(rows.iter().map(|row| row.to_json(now))).to_string(),
            Self::Waybar => waybar(rows, count, notes(), now).to_string(),
            Self::List => Vec::from_iter(list(rows, now).into_iter().chain(notes())).join("\n"),
        };
        text + "\n"
    }
}

fn list(rows: &[Row], now: Timestamp) -> Vec<String> {
    if rows.is_empty() {
        return vec!["no conversation is open".to_owned()];
    }
    let columns = Vec::from_iter(rows.iter().map(|row| {
        let event = row.event_at(now);
        let place = other_host(&event).or(event.terminal.tmux_pane.clone());
        [
            row.state_name().to_owned(),
            event.conversation.short(),
            event.checkout_name(30).unwrap_or_default(),
            place.unwrap_or_default(),
            event.duration.map(text::duration).unwrap_or_default(),
        ]
    }));
    let width = |column: usize| {
        columns
            .iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let (states, projects, places) = (width(0).max(7), width(2), width(3));

    let palette = Palette::of(&io::stdout());
    let mut lines = Vec::new();
    for (row, [state, id, project, place, time]) in rows.iter().zip(&columns) {
        let tone = match row.state_name() {
            "waiting" => Tone::Notice,
            "running" => Tone::Good,
            "unreachable" => Tone::Bad,
            _ if row.is_unseen() => Tone::Strong,
            _ => Tone::Faint,
        };
        let state = palette.paint(tone, format!("{state:states$}"));
        let id = palette.paint(Tone::Faint, format!("{id:8}"));
        let line = format!(
            "{state}  {id}  {project:projects$}  {place:places$} {time:>7}  {}",
            row.words(now)
        );
        lines.push(line.trim_end().to_owned());
    }
    lines
}

/// It has the time of day, as a bar is not drawn again when time passes.
fn describe_hook(hook: &HookState) -> String {
    let (name, place) = (&hook.hook, wording::place(&hook.event));
    let time = local_time(hook.since, "%a %H:%M");
    printable(&match &hook.failure {
        Some(why) => format!(
            "hook {name} failed in {place} on {time}: {}",
            shorten(why, 200)
        ),
        None => format!("hook {name} is running in {place} since {time}"),
    })
}

fn waybar(
    rows: &[Row],
    count: impl Fn(&str) -> usize,
    notes: impl Iterator<Item = String>,
    now: Timestamp,
) -> Value {
    let mut classes = vec!["waiting", "failed", "unreachable", "unseen", "running"];
    classes.retain(|class| count(class) > 0);
    if classes.is_empty() && !rows.is_empty() {
        classes.push("idle");
    }
    let counts = Vec::from_iter(
        classes
            .iter()
            .map(|class| format!("{} {class}", count(class))),
    );
    let line = |row: &Row| {
        let line = format!(
            "{}: {} {}",
            wording::place(&row.event_at(now)),
            row.state_name(),
            row.words(now)
        );
        line.trim_end().to_owned()
    };
    let tooltip = Vec::from_iter(rows.iter().map(line).chain(notes));
    json!({
        "text": counts.join(", "),
        "tooltip": text::escape_markup(&tooltip.join("\n")),
        "class": classes.first().unwrap_or(&"idle"),
    })
}

fn line(
    format: &Template,
    rows: &[Row],
    count: impl Fn(&str) -> usize,
    is_paused: bool,
    now: Timestamp,
) -> String {
    let total = |name: &str| match name {
        "paused" if is_paused => "paused".to_owned(),
        "paused" => String::new(),
        name => count(name).to_string(),
    };
    let fill = |value: &dyn Fn(&str) -> String| {
        let filled = format.fill_with(|name| defuse(&value(name)));
        filled.to_string_lossy().into_owned()
    };
    if format.placeholders().all(|name| TOTALS.contains(&name)) {
        return fill(&total);
    }
    let value = |row: &Row, name: &str| match Field::named(name) {
        Some(field) => field
            .text(&row.event_at(now))
            .to_string_lossy()
            .into_owned(),
        None if OF_A_ROW.contains(&name) => row.to_json(now)[name]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        None if name == "unseen" => row.is_unseen().to_string(),
        None => total(name),
    };
    Vec::from_iter(rows.iter().map(|row| fill(&|name| value(row, name)))).join(" ")
}

/// tmux would take these in a title for its own formats and styles.
fn defuse(text: &str) -> OsString {
    let text = printable(text);
    text.replace("#(", "# (")
        .replace("#{", "# {")
        .replace("#[", "# [")
        .into()
}
