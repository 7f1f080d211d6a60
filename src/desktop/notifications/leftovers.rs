//! The notifications that an earlier sender left up. We lack their text, so they can only be closed.

use jiff::Timestamp;

use super::protocol::Request;
use super::record::Records;
use super::wanted::URGENT_LIFE;

#[derive(Default)]
pub struct Leftovers {
    up: Records,
    /// The server's name and the id of each that is yet to be closed.
    ended: Vec<(String, u32)>,
}

impl Leftovers {
    pub fn new(mut records: Records, now: Timestamp) -> Self {
        records.retain(|_, record| {
            let age = now.duration_since(record.written).unsigned_abs();
            record.id.is_some() && age < URGENT_LIFE
        });
        Self {
            up: records,
            ended: Vec::new(),
        }
    }

    pub fn records(&self) -> &Records {
        &self.up
    }

    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    /// A group's notification ends with the last of its topics.
    pub fn take_down(&mut self, request: &Request) {
        let ended = self.up.extract_if(.., |topic, record| {
            request.ends(topic, record.event_time, record.is_dialog)
        });
        for (_, record) in Vec::from_iter(ended) {
            let is_shared = self.up.values().any(|other| other.id == record.id);
            if let Some(id) = record.id.filter(|_| !is_shared) {
                self.ended.push((record.server, id));
            }
        }
        self.ended.sort_unstable();
        self.ended.dedup();
    }

    /// The ids to close on this server. What any other server had is gone with it.
    pub fn take_ended(&mut self, server: &str) -> Vec<u32> {
        self.up.retain(|_, record| record.server == server);
        let ours = self.ended.drain(..).filter(|(name, _)| name == server);
        ours.map(|(_, id)| id).collect()
    }

    pub fn closed(&mut self, id: u32) {
        self.up.retain(|_, record| record.id != Some(id));
    }
}
