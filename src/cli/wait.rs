//! `wait`: a turn's end as an exit code.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use log::{info, warn};

use super::options::{self, Options};
use crate::agy::layout::{Layout, id_of_store};
use crate::config::parse_duration;
use crate::console::Palette;
use crate::model::{Conversation, ConversationId, Event, Kind, Reason};
use crate::platform::checkout::checkout_of;
use crate::platform::paths::{self, real, show};
use crate::runtime::control;
use crate::sources::local::Feed;
use crate::state::StateDir;
use crate::text::printable;

const DENIED: u8 = 3;
const INTERRUPTED: u8 = 4;
const NOT_COMPLETED: u8 = 5;
const TIMED_OUT: u8 = 124;
/// How long a conversation is given to start a turn by itself, once its last subagent has ended.
const WAKING: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this conversation: its id, or the first 8 characters
    ///
    /// A subagent's turn counts only this way. Exits 5 if the conversation closes or is not open.
    id: Option<String>,
    /// Only a conversation in this folder, below it, or in the workspace that holds it, but not in
    /// another git checkout inside it
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Give up after this long, such as 90s or 5m
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<ExitCode> {
    let limit = arguments.timeout.map(|timeout| Instant::now() + timeout);
    let mut awaited = Awaited {
        held: Vec::new(),
        since: Timestamp::now(),
        id: arguments.id.as_deref(),
        folder: arguments
            .workspace
            .as_deref()
            .map(real_folder)
            .transpose()?,
    };
    let state = StateDir::locate()?;
    let settings = options.in_force()?.reader_settings()?;
    let mut feed = Feed::default();
    options::resume_feed(&mut feed, &settings, &state);
    feed.watch(settings.config().poll_interval)?;

    let events = Vec::from_iter(feed.first_look().into_events());
    if let Some(code) = awaited.report_end(&events, &feed) {
        return Ok(code);
    }
    if let Some(id) = awaited.id
        && !is_open(id, &feed)
    {
        return report_not_open(id, settings.data_dirs(), &state);
    }
    info!("watching {}", feed.describe());
    while limit.is_none_or(|limit| Instant::now() < limit) {
        let events = Vec::from_iter(
            feed.wait(limit.into_iter().chain(awaited.deadline()).min())
                .into_events(),
        );
        if let Some(code) = awaited.report_end(&events, &feed) {
            return Ok(code);
        }
    }
    warn!("timed out before a turn ended. `agy-hookd status` lists the open conversations");
    Ok(ExitCode::from(TIMED_OUT))
}

struct Awaited<'a> {
    since: Timestamp,
    id: Option<&'a str>,
    /// With its symlinks resolved.
    folder: Option<PathBuf>,
    held: Vec<HeldEnd>,
}

/// An end that is not the last, as a subagent still ran. Its end usually wakes the conversation.
struct HeldEnd {
    event: Event,
    /// When it counts after all, once no subagent runs.
    until: Option<Instant>,
}

impl Awaited<'_> {
    fn deadline(&self) -> Option<Instant> {
        self.held.iter().filter_map(|held| held.until).min()
    }

    /// The end that ends the wait, now that these events have come.
    fn find_end(&mut self, events: &[Event], feed: &Feed) -> Option<Event> {
        for event in events {
            let is_its = |held: &HeldEnd| held.event.conversation == event.conversation;
            match (event.kind, self.held.iter().position(is_its)) {
                (Kind::TurnStart, Some(at)) => drop(self.held.remove(at)),
                (Kind::ConversationClose, Some(at)) => return Some(self.held.remove(at).event),
                _ => {}
            }
            if !self.is_ended_by(event, feed) {
                continue;
            }
            if event.kind != Kind::TurnEnd || !has_running_subagent(event, feed) {
                return Some(event.clone());
            }
            self.held.push(HeldEnd {
                event: event.clone(),
                until: None,
            });
        }
        let now = Instant::now();
        for held in &mut self.held {
            if has_running_subagent(&held.event, feed) {
                held.until = None;
            } else if *held.until.get_or_insert(now + WAKING) <= now {
                return Some(held.event.clone());
            }
        }
        None
    }

    /// Prints the event that ends the wait, and returns its exit code.
    fn report_end(&mut self, events: &[Event], feed: &Feed) -> Option<ExitCode> {
        let end = &self.find_end(events, feed)?;
        // The exit code is the answer, so a closed stdout must not change it.
        let _ = writeln!(io::stdout(), "{}", Palette::of(&io::stdout()).event(end));
        Some(match end.reason {
            Some(Reason::Completed) => ExitCode::SUCCESS,
            Some(Reason::Denied) => ExitCode::from(DENIED),
            Some(Reason::Interrupted) => ExitCode::from(INTERRUPTED),
            _ => ExitCode::from(NOT_COMPLETED),
        })
    }

    fn is_ended_by(&self, event: &Event, feed: &Feed) -> bool {
        let is_its_conversation = match self.id {
            Some(id) => event.conversation.is_called(id),
            None => event.parent_id.is_none(),
        };
        if !is_its_conversation {
            return false;
        }
        // A late event is from before the wait, unless this process was stopped or suspended.
        let is_new = !event.late || event.catch_up.happened.is_some_and(|at| at >= self.since);
        match (event.kind, self.id) {
            (Kind::TurnEnd, _) => is_new && self.is_in_folder(event, feed),
            (Kind::ConversationClose, Some(id)) => is_new || !is_open(id, feed),
            _ => false,
        }
    }

    fn is_in_folder(&self, event: &Event, feed: &Feed) -> bool {
        let Some(folder) = &self.folder else {
            return true;
        };
        let Some(distance) = distance_up(folder, event) else {
            return false;
        };
        // An agy that works in ~ holds every project, and must not answer for one that has its own.
        let is_nearer =
            |other: &Event| distance_up(folder, other).is_some_and(|other| other < distance);
        self.id.is_some() || !feed.open_pairs().iter().any(is_nearer)
    }
}

/// `None` for a checkout inside the one that `folder` is in, and for a workspace that is elsewhere.
/// Else how many levels above `folder` the event's nearest workspace is: 0 if it is at or below it.
fn distance_up(folder: &Path, event: &Event) -> Option<usize> {
    let distance = |workspace: &PathBuf| {
        let workspace = real(workspace);
        if workspace.starts_with(folder) {
            let is_nested =
                checkout_of(folder).is_some_and(|own| checkout_of(&workspace) != Some(own));
            return (!is_nested).then_some(0);
        }
        folder.ancestors().position(|above| above == workspace)
    };
    event.workspaces.iter().filter_map(distance).min()
}

fn real_folder(path: &Path) -> Result<PathBuf> {
    let folder = paths::absolute(path)?;
    ensure!(
        folder.is_dir(),
        "{} is not a folder. Give --workspace the folder that agy works in",
        show(&folder)
    );
    Ok(real(&folder))
}

fn has_running_subagent(end: &Event, feed: &Feed) -> bool {
    let open = feed.open_pairs();
    open.iter()
        .any(|it| it.parent().as_ref() == Some(&end.conversation))
}

fn is_open(id: &str, feed: &Feed) -> bool {
    let open = feed.open_pairs();
    open.iter().any(|event| event.conversation.is_called(id))
}

fn report_not_open(id: &str, data_dirs: &[PathBuf], state: &StateDir) -> Result<ExitCode> {
    let shown = printable(id);
    if is_on_a_remote(id, state) {
        bail!("{shown} is on another machine, and `wait` sees only this one. Run it there");
    }
    ensure!(
        data_dirs.iter().any(|data_dir| has_store(id, data_dir)),
        "no conversation has the id {shown}. `agy-hookd status` lists the open ones"
    );
    warn!("the conversation {shown} is not open in any agy, so no turn of it can end");
    Ok(ExitCode::from(NOT_COMPLETED))
}

fn is_on_a_remote(id: &str, state: &StateDir) -> bool {
    let Ok(Some(overview)) = control::overview(state, None) else {
        return false;
    };
    let mut all = overview.conversations.into_iter().map(Conversation::from);
    all.any(|it| it.about().conversation.is_called(id) && !it.about().conversation.is_local())
}

fn has_store(id: &str, data_dir: &Path) -> bool {
    let Ok(files) = fs::read_dir(Layout(data_dir.to_owned()).stores()) else {
        return false;
    };
    files.flatten().any(|file| {
        let conversation = ConversationId {
            id: id_of_store(&file.file_name())
                .unwrap_or_default()
                .to_owned(),
            ..ConversationId::default()
        };
        !conversation.id.is_empty() && conversation.is_called(id)
    })
}
