//! An event with all that its line of JSON leaves out, for our own files. It has no `message`.

use std::ffi::OsString;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::edge::{Event, Origin, TurnRecord};

#[derive(Serialize, Deserialize)]
pub struct Stored {
    line: Event,
    began: Option<Timestamp>,
    record: TurnRecord,
    origin: Origin,
    /// The line has one workspace, and only UTF-8. These are given where that loses something.
    paths: Option<Paths>,
}

#[derive(Serialize, Deserialize)]
struct Paths {
    workspaces: Vec<OsString>,
    data_dir: Option<OsString>,
    transcript: Option<OsString>,
}

impl From<&Event> for Stored {
    fn from(event: &Event) -> Self {
        let is_exact = event.workspaces.len() <= 1
            && event
                .workspaces
                .iter()
                .chain(&event.data_dir)
                .all(|path| path.to_str().is_some());
        Self {
            line: Event {
                message: None,
                ..event.clone()
            },
            began: event.began,
            record: event.record.clone(),
            origin: event.origin.clone(),
            paths: (!is_exact).then(|| Paths {
                workspaces: event.workspaces.iter().map(Into::into).collect(),
                data_dir: event.data_dir.clone().map(Into::into),
                transcript: event.transcript.clone().map(Into::into),
            }),
        }
    }
}

impl From<Stored> for Event {
    fn from(
        Stored {
            line,
            began,
            record,
            origin,
            paths,
        }: Stored,
    ) -> Self {
        let mut event = Self {
            began,
            record,
            origin,
            ..line
        };
        if let Some(paths) = paths {
            event.workspaces = paths.workspaces.into_iter().map(PathBuf::from).collect();
            (event.data_dir, event.transcript) = (
                paths.data_dir.map(Into::into),
                paths.transcript.map(Into::into),
            );
        }
        event
    }
}
