//! The `test` requests whose hooks have not all ended yet.

use std::collections::BTreeMap;

use crossbeam_channel::Sender;

use super::control::Response;
use crate::hooks::{Outcome, Record, Ticket};

#[derive(Default)]
pub struct Trials(BTreeMap<Ticket, (Sender<Response>, Vec<Record>)>);

impl Trials {
    pub fn begin(&mut self, ticket: Ticket, reply: Sender<Response>) {
        self.0.insert(ticket, (reply, Vec::new()));
    }

    /// Notes the outcomes that belong to a test, and answers each test that is complete.
    pub fn note(&mut self, records: &[Record]) {
        for record in records {
            if let Some((_, known)) = self.0.get_mut(&record.ticket) {
                match known.iter_mut().find(|known| known.hook == record.hook) {
                    Some(pending) => *pending = record.clone(),
                    None => known.push(record.clone()),
                }
            }
        }
        for (_, (reply, records)) in self.0.extract_if(.., |_, (_, records)| {
            records
                .iter()
                .all(|record| record.outcome != Outcome::Pending)
        }) {
            // The client may have gone.
            let _ = reply.try_send(Response::Test(records));
        }
    }
}
