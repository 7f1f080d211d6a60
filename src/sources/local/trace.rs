//! A record of all that the tracker was shown and decided, as lines of JSON. It has no title,
//! prompt, command or path, so a user can send it, and we can play it again.

use std::collections::BTreeMap;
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
use crate::tracker::{Conclusions, Conversation};

/// `None` once a write has failed.
pub struct Trace(Option<File>);

/// `folder` is a data directory's place in the list of them.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Line {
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

/// One observation of a trace, played again.
#[derive(Debug)]
pub struct Replayed {
    pub conversation_id: String,
    /// The names of the events that it gave then.
    pub recorded: Vec<String>,
    pub outcome: Conclusions,
}

pub fn replay(trace: &str) -> serde_json::Result<Vec<Replayed>> {
    let mut conversations = BTreeMap::new();
    let mut replayed = Vec::new();
    for line in trace.lines() {
        match serde_json::from_str(line)? {
            Line::Version(_) => {}
            Line::Observed {
                folder,
                conversation_id,
                mark,
                read,
                observation,
                events,
                ..
            } => {
                let conversation = conversations
                    .entry((folder, conversation_id.clone()))
                    .or_insert_with(|| Conversation::new(mark));
                let outcome = conversation.observe(&conversation_id, &observation, read);
                replayed.push(Replayed {
                    conversation_id,
                    recorded: events,
                    outcome,
                });
            }
        }
    }
    Ok(replayed)
}
