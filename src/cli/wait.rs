//! `wait`: a turn's end as an exit code.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use log::{info, warn};

use super::options::{self, Options};
use crate::config::parse_duration;
use crate::control;
use crate::model::{Event, Kind, Reason};
use crate::platform::places::{self, real};
use crate::screen::Palette;
use crate::sources::local::Feed;
use crate::store::StateDir;
use crate::table::Table;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this conversation: its id, or the first 8 characters that `status` shows
    id: Option<String>,
    /// Only a conversation whose workspace is this folder or below it
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Give up after this long, such as 90s or 5m
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<ExitCode> {
    let limit = arguments.timeout.map(|timeout| Instant::now() + timeout);

    let workspace = arguments
        .workspace
        .as_deref()
        .map(places::absolute)
        .transpose()?
        .map(|dir| real(&dir));
    let is_awaited = |event: &Event| {
        let by_id = arguments
            .id
            .as_ref()
            .map_or(event.parent_id.is_none(), |id| {
                event.conversation.is_called(id)
            });
        let by_workspace = workspace.as_ref().is_none_or(|dir| {
            event
                .workspace()
                .is_some_and(|path| real(path).starts_with(dir))
        });
        event.kind == Kind::TurnEnd && !event.late && by_id && by_workspace
    };

    let state = StateDir::locate()?;
    if let Some(id) = &arguments.id
        && let Some(snapshot) = control::snapshot(&state, None)
    {
        let table = Table::from_stored(snapshot.entries);
        let mut called = table
            .entries()
            .filter(|(_, entry)| entry.latest.conversation.is_called(id))
            .peekable();
        let is_remote =
            called.peek().is_some() && called.all(|(origin, _)| origin.remote.is_some());
        ensure!(
            !is_remote,
            "{id} is on another machine, and `wait` sees only this one. Run it there"
        );
    }

    let settings = options.reader_settings()?;
    let mut feed = Feed::default();
    options::inform(&mut feed, &settings, &state);
    feed.watch(settings.config.poll_interval)?;
    let mut events = feed.first_look().events;
    info!("watching {}", feed.describe());
    loop {
        if let Some(end) = events.into_iter().find(is_awaited) {
            // The exit code is the answer, so a closed stdout must not change it.
            let _ = writeln!(io::stdout(), "{}", Palette::of(&io::stdout()).event(&end));
            return Ok(ExitCode::from(match end.reason {
                Some(Reason::Completed | Reason::Unknown) => 0,
                Some(Reason::Denied) => 3,
                Some(Reason::Interrupted) => 4,
                _ => 5,
            }));
        }
        if limit.is_some_and(|limit| limit <= Instant::now()) {
            warn!("timed out before a turn ended. `agy-hookd status` lists the open conversations");
            return Ok(ExitCode::from(124));
        }
        events = feed.wait(limit).events;
    }
}
