//! `jump`: to the conversation that needs the user.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::options::Options;
use super::overview::Overview;
use crate::desktop::note::Request;
use crate::desktop::{client, wording};
use crate::presence::seat;
use crate::store::StateDir;
use crate::table::{Entry, State};

#[derive(clap::Args)]
pub struct Arguments {
    /// This conversation: its id, or the first 8 characters that `status` shows
    id: Option<String>,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    let overview = Overview::take(options, &state)?;
    let entries = overview.table.entries().map(|(_, entry)| entry);
    let entry = match &arguments.id {
        Some(id) => entries
            .filter(|entry| entry.latest.conversation.is_called(id))
            .min_by_key(|entry| entry.state().is_none())
            .with_context(|| {
                format!("no conversation has the id {id}. `agy-hookd status` lists them")
            })?,
        None => {
            let needy = entries.filter_map(|entry| Some((need(entry)?, entry)));
            needy
                .min_by_key(|&(need, _)| need)
                .context("no dialog waits, and no end is unseen")?
                .1
        }
    };
    // Even if we cannot go there, the user has now been told, and the next jump is for the next one.
    let about = entry.about();
    state.note_visit(&about.topic()).ok();
    client::tell(
        &state,
        &Request::Visited {
            topic: about.topic(),
        },
        &[],
    );
    let name = format!("{} ({})", wording::place(about), about.conversation.short());
    if about.conversation.remote.is_some() {
        bail!("{name} is on another machine, where we cannot go. Open your terminal to it");
    }
    seat::go_to(&about.terminal)
        .with_context(|| format!("cannot go to {name}, which is not in tmux"))?;
    Ok(writeln!(io::stdout(), "{name}")?)
}

/// The least comes first. A remote dialog, which no jump can reach, must not block the key for long.
fn need(entry: &Entry) -> Option<(bool, u8, Timestamp)> {
    let (rank, since) = match entry.state() {
        Some(State::Waiting) => (0, entry.since().unwrap_or(Timestamp::MIN)),
        Some(_) => (1, entry.unseen_since()?),
        None => (2, entry.unseen_since()?),
    };
    Some((entry.latest.conversation.remote.is_some(), rank, since))
}
