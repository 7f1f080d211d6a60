//! The `test` requests whose hooks have not all ended yet.

use std::collections::BTreeMap;

use crossbeam_channel::Sender;

use crate::control::Response;
use crate::hooks::Ticket;
use crate::model::outcome::{Outcome, Record};

#[derive(Default)]
pub struct PendingTests(BTreeMap<Ticket, (Sender<Response>, Vec<Record>)>);

impl PendingTests {
    pub fn begin(&mut self, ticket: Ticket, reply: Sender<Response>, skips: Vec<Record>) {
        self.0.insert(ticket, (reply, skips));
    }

    pub fn note(&mut self, ticket: Ticket, record: Record) {
        if let Some((_, known)) = self.0.get_mut(&ticket) {
            match known.iter_mut().find(|known| known.hook == record.hook) {
                Some(pending) => *pending = record,
                None => known.push(record),
            }
        }
    }

    /// Answers each test that is complete.
    pub fn answer(&mut self) {
        let is_complete = |_: &Ticket, (_, records): &mut (_, Vec<Record>)| {
            records
                .iter()
                .all(|record| record.outcome != Outcome::Pending)
        };
        for (_, (reply, records)) in self.0.extract_if(.., is_complete) {
            // The client may have gone.
            let _ = reply.try_send(Response::Test(records));
        }
    }
}
