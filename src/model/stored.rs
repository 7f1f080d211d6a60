//! An event with all that its line of JSON leaves out or cuts, for the journal, links and commands.

use std::ffi::OsString;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::{CatchUp, Event, TurnRecord};
use super::value::path;
use crate::text::clean_lines;

#[derive(Serialize, Deserialize)]
pub struct Stored {
    line: Event,
    #[serde(flatten)]
    rest: Rest,
}

/// What an event's line of JSON lacks.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Rest {
    seq: u64,
    received: Timestamp,
    began: Option<Timestamp>,
    record: TurnRecord,
    process_started: Option<Timestamp>,
    in_container: bool,
    origin: Origin,
    catch_up: CatchUp,
    /// Given where the line, which has one workspace and only UTF-8, loses something.
    paths: Option<Paths>,
    /// Given where the line has cut it.
    whole_detail: Option<String>,
    /// Given where the line has joined its lines.
    whole_message: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Origin {
    remote: Option<String>,
    folder: String,
}

#[derive(Serialize, Deserialize)]
struct Paths {
    workspaces: Vec<OsString>,
    data_dir: Option<OsString>,
    transcript: Option<OsString>,
    files: Option<Vec<OsString>>,
}

impl Rest {
    fn of(event: &Event) -> Self {
        Self {
            seq: event.seq,
            received: event.received,
            began: event.began,
            record: event.record.clone(),
            process_started: event.terminal.started,
            in_container: event.terminal.in_container,
            origin: Origin {
                remote: event.conversation.remote.clone(),
                folder: event.conversation.data_dir.clone(),
            },
            catch_up: event.catch_up.clone(),
            paths: Paths::of(event),
            whole_detail: event
                .detail
                .clone()
                .filter(|_| event.detail != event.detail_line()),
            whole_message: event.message.clone().filter(|text| text.contains('\n')),
        }
    }

    /// It may come from another machine, so its text and its paths are checked like a line's.
    fn add_to(self, event: &mut Event) {
        event.seq = self.seq;
        event.received = self.received;
        event.began = self.began;
        event.record = self.record;
        event.terminal.started = self.process_started;
        event.terminal.in_container = self.in_container;
        event.conversation.remote = self.origin.remote;
        event.conversation.data_dir = self.origin.folder;
        event.catch_up = self.catch_up;
        if let Some(paths) = self.paths {
            event.workspaces = paths.workspaces.into_iter().filter_map(path).collect();
            event.data_dir = paths.data_dir.and_then(path);
            event.transcript = paths.transcript.and_then(path);
            event.files = paths
                .files
                .map(|files| files.into_iter().filter_map(path).collect());
        }
        if let Some(detail) = self.whole_detail {
            event.detail = clean_lines(&detail);
        }
        if let Some(message) = self.whole_message {
            event.message = clean_lines(&message);
        }
    }
}

impl Paths {
    fn of(event: &Event) -> Option<Self> {
        let files = event.files.iter().flatten();
        let mut paths = event.workspaces.iter().chain(&event.data_dir).chain(files);
        if event.workspaces.len() <= 1 && paths.all(|path| path.to_str().is_some()) {
            return None;
        }
        let all = |paths: &Vec<PathBuf>| paths.iter().map(Into::into).collect();
        Some(Self {
            workspaces: all(&event.workspaces),
            data_dir: event.data_dir.clone().map(Into::into),
            transcript: event.transcript.clone().map(Into::into),
            files: event.files.as_ref().map(all),
        })
    }
}

impl From<&Event> for Stored {
    fn from(event: &Event) -> Self {
        Self {
            line: event.clone(),
            rest: Rest::of(event),
        }
    }
}

impl From<Stored> for Event {
    fn from(stored: Stored) -> Self {
        let mut event = stored.line;
        stored.rest.add_to(&mut event);
        event
    }
}
