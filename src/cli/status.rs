//! `status`: the open conversations, for people, programs and status bars.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::Options;
use crate::config::Template;
use crate::event::{Event, Field, Kind};
use crate::screen::{Palette, Tone};
use crate::state::StateDir;
use crate::text::{self, printable, shorten};

/// The placeholders that are about all conversations together.
const TOTALS: [&str; 5] = ["waiting", "running", "idle", "open", "paused"];

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON list of objects, each with an event's fields and `state`: idle, running or waiting
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// One line for a status bar, such as '{waiting} waiting, {running} running'
    ///
    /// {waiting}, {running}, {idle} and {open} are counts, and {paused} is "paused" or empty. With
    /// {state} or an event's field, such as {project}, the text is repeated for each conversation.
    #[arg(long, value_name = "F", value_parser = format)]
    format: Option<Arc<Template>>,
}

fn format(text: &str) -> Result<Arc<Template>, String> {
    Template::parse_with(text, &[&TOTALS[..], &["state"]].concat()).map(Arc::new)
}

/// The state's rank in the list, its name and its colour.
fn state(open: &Event) -> (u8, &'static str, Tone) {
    match open.kind {
        Kind::Waiting => (0, "waiting", Tone::Notice),
        Kind::TurnStart => (1, "running", Tone::Good),
        _ => (2, "idle", Tone::Faint),
    }
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let mut feed = Options::informed_feed(&options.reader_settings()?)?;
    feed.first_look();
    let mut open = feed.open_pairs();
    open.sort_by_key(|event| (state(event).0, std::cmp::Reverse(event.duration)));
    let (pause, mut out) = (StateDir::locate()?.pause(), io::stdout().lock());

    if let Some(format) = &arguments.format {
        writeln!(out, "{}", bar(format, &open, pause.is_some()))?;
    } else if arguments.json {
        let object = |event| {
            let mut object = json!(event);
            object["state"] = state(event).1.into();
            object
        };
        writeln!(out, "{}", open.iter().map(object).collect::<Value>())?;
    } else {
        let palette = Palette::of(&out);
        let project = |event: &Event| shorten(&event.project().unwrap_or_default(), 30);
        let width = open
            .iter()
            .map(|event| project(event).chars().count())
            .max()
            .unwrap_or(0);
        for event in &open {
            let (_, name, tone) = state(event);
            let (state, id) = (
                palette.paint(tone, format!("{name:7}")),
                palette.paint(Tone::Faint, format!("{:8}", event.short_id())),
            );
            let (since, pane) = (
                event.duration.map(text::duration).unwrap_or_default(),
                event.terminal.tmux_pane.as_deref().unwrap_or_default(),
            );
            let words = event
                .subject()
                .or(event.title.clone())
                .map(|words| shorten(&words, 100))
                .unwrap_or_default();
            let subagent = if event.parent_id.is_some() {
                "(subagent) "
            } else {
                ""
            };
            writeln!(
                out,
                "{}",
                format!(
                    "{state}  {id}  {:width$}  {pane:4} {since:>7}  {subagent}{words}",
                    project(event)
                )
                .trim_end()
            )?;
        }
        if open.is_empty() {
            writeln!(out, "no conversation is open")?;
        }
        if let Some(pause) = pause {
            writeln!(out, "{pause}")?;
        }
    }
    Ok(())
}

fn bar(format: &Template, open: &[Event], paused: bool) -> String {
    let value = |name: &str, event: Option<&Event>| -> OsString {
        let text = match (name, event.zip(Field::named(name))) {
            (_, Some((event, field))) => field.text(event).to_string_lossy().into_owned(),
            ("state", _) => event.map_or("", |event| state(event).1).to_owned(),
            ("paused", _) => if paused { "paused" } else { "" }.to_owned(),
            (counted, _) => open
                .iter()
                .filter(|event| counted == "open" || counted == state(event).1)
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
    let fill = |event| {
        format
            .fill_with(|name| value(name, event))
            .to_string_lossy()
            .into_owned()
    };
    if format.placeholders().all(|name| TOTALS.contains(&name)) {
        return fill(None);
    }
    open.iter()
        .map(Some)
        .map(fill)
        .collect::<Vec<_>>()
        .join(" ")
}
