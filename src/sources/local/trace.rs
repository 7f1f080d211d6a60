//! A record of all that the tracker was shown and decided, as lines of JSON. It has no title,
//! prompt, command or path, so a user can send it, and we can play it again.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use log::warn;
use serde::{Deserialize, Serialize};

use crate::agy::Report;
use crate::model::Event;
use crate::model::moment::ReadTime;
use crate::tracker::observation::{Mark, Observation};

/// `None` once a write has failed.
pub struct Trace(Option<File>);

/// `folder` is a data directory's place in the list of them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Version(String),
    Observed {
        folder: usize,
        conversation_id: String,
        /// From before this observation.
        mark: Mark,
        read: ReadTime,
        observation: Box<Observation>,
        why: Vec<String>,
        events: Vec<String>,
    },
}

impl Trace {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?;
        let mut trace = Self(Some(file));
        trace.write(&Line::Version(env!("CARGO_PKG_VERSION").to_owned()));
        Ok(trace)
    }

    pub(super) fn note(&mut self, folder: usize, report: &Report) {
        let outcome = &report.conclusions;
        self.write(&Line::Observed {
            folder,
            conversation_id: report.id.clone(),
            mark: report.mark,
            read: report.read,
            observation: Box::new(report.observation.clone()),
            why: outcome.whys.iter().map(|&why| why.to_owned()).collect(),
            events: outcome.events.iter().map(Event::name).collect(),
        });
    }

    fn write(&mut self, line: &Line) {
        let line = serde_json::to_string(line).unwrap_or_default() + "\n";
        if let Some(Err(error)) = self.0.as_mut().map(|file| file.write_all(line.as_bytes())) {
            warn!("cannot write the trace, which ends here: {error}");
            self.0 = None;
        }
    }
}
