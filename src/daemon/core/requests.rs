//! What commands ask of the daemon over its socket.

use std::env;
use std::sync::Arc;

use super::Daemon;
use crate::control::{About, Call, Request, Response};
use crate::desktop::note::BUS_VARIABLE;
use crate::hooks::Ticket;
use crate::platform::stdio::QueuedStderr;

impl Daemon {
    pub fn answer(&mut self, (request, reply): Call) {
        match request {
            Request::About => {
                let _ = reply.try_send(Response::About(About {
                    version: env!("CARGO_PKG_VERSION").to_owned(),
                    config_file: self
                        .settings
                        .origin
                        .as_ref()
                        .map(|origin| origin.path.clone().into())
                        .unwrap_or_default(),
                    data_dirs: self.feed.data_dirs().map(Into::into).collect(),
                    path: env::var_os("PATH").unwrap_or_default(),
                    bus_address: self.session.variable(BUS_VARIABLE),
                    refusal: self.settings.refusal.clone(),
                    links: self.links.states(),
                    dropped_log_lines: QueuedStderr::dropped_lines(),
                }));
            }
            Request::Snapshot { unless } => self.clients.add(unless, reply),
            Request::Test(event) => {
                // The user may have saved the config a moment ago.
                self.reload(false);
                let (ticket, event, conditions) = (
                    Ticket::Test(self.next_id()),
                    Arc::new(*event),
                    self.conditions(),
                );
                let skips = self
                    .runner
                    .submit(&self.settings.config, ticket, &event, conditions);
                self.tests.begin(
                    ticket,
                    reply,
                    skips
                        .into_iter()
                        .map(|skip| skip.compared_with(&event))
                        .collect(),
                );
            }
        }
    }
}
