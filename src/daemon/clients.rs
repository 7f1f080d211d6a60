//! The commands that wait for the table of conversations, or for its next change.

use crossbeam_channel::Sender;
use jiff::Timestamp;

use crate::control::{Response, Snapshot};
use crate::sources::remote::LinkState;
use crate::table::Table;

/// One more puts out the oldest, whose command has most likely gone. If not, it asks again.
const MAX_WAITING: usize = 32;

pub struct Clients {
    /// It starts at the time, so that no client mistakes a new daemon's for the last one's.
    version: u64,
    waiting: Vec<(Option<u64>, Sender<Response>)>,
    links: Vec<LinkState>,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            version: Timestamp::now().as_microsecond().unsigned_abs(),
            waiting: Vec::new(),
            links: Vec::new(),
        }
    }
}

impl Clients {
    pub fn add(&mut self, unless: Option<u64>, reply: Sender<Response>) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.remove(0);
        }
        self.waiting.push((unless, reply));
    }

    pub fn note_change(&mut self) {
        self.version += 1;
    }

    pub fn answer(&mut self, table: &Table, links: Vec<LinkState>) {
        if links != self.links {
            self.links = links;
            self.note_change();
        }
        let version = self.version;
        for (_, reply) in self
            .waiting
            .extract_if(.., |(unless, _)| *unless != Some(version))
        {
            let _ = reply.try_send(Response::Snapshot(Snapshot {
                version,
                entries: table.stored(),
                links: self.links.clone(),
            }));
        }
    }
}
