//! The desktop's notification service, over D-Bus.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::Sender;
use futures_lite::StreamExt;
use serde::Serialize;
use zbus::connection::Builder;
use zbus::{Connection, Message, MessageStream, block_on};
use zbus::{DynamicType, Variant};

use super::note::Note;
use crate::text::escape_markup;

const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const BUS: &str = "org.freedesktop.DBus";
/// The action that a click on the notification itself invokes.
const CLICK: &str = "default";
const CALL_TIMEOUT: Duration = Duration::from_secs(4);

pub struct Bus {
    connection: Connection,
    pub address: Option<String>,
}

/// The process that gives out ids. After a restart another gives out the same ones.
#[derive(Clone)]
pub struct Server {
    /// It differs for each process on each bus.
    pub name: String,
    owner: String,
    reads_markup: bool,
}

/// Some desktops tell every program of every click, so each names its server.
pub enum Signal {
    Clicked { server: String, id: u32 },
    Closed { server: String, id: u32 },
    ServerChanged { is_there: bool },
    Lost { bus: String },
}

impl Bus {
    /// With no address, the session's.
    pub fn connect(address: Option<&str>) -> Result<Self> {
        let builder = address.map_or_else(Builder::session, Builder::address);
        Ok(Self {
            connection: block_on(builder.method_timeout(CALL_TIMEOUT).build())?,
            address: address.map(str::to_owned),
        })
    }

    pub fn name(&self) -> String {
        format!(
            "{} {:?}",
            self.connection.server_guid(),
            self.connection.unique_name()
        )
    }

    /// Passes on what the service says, from a thread of its own.
    pub fn listen(&self, signals: Sender<Signal>) -> Result<()> {
        let mut messages = MessageStream::from(&self.connection);
        let (guid, bus) = (self.connection.server_guid().to_string(), self.name());
        std::thread::Builder::new()
            .name("bus".into())
            .spawn(move || {
                while let Some(Ok(message)) = futures_lite::future::block_on(messages.next()) {
                    if let Some(signal) = signal(&message, &guid) {
                        let _ = signals.send(signal);
                    }
                }
                signals.send(Signal::Lost { bus })
            })?;
        for rule in [
            format!("interface='{SERVICE}',path='{PATH}'"),
            format!("sender='{BUS}',member='NameOwnerChanged',arg0='{SERVICE}'"),
        ] {
            self.ask_bus("AddMatch", &format!("type='signal',{rule}"))?;
        }
        Ok(())
    }

    pub fn hang_up(self) {
        let _ = block_on(self.connection.close());
    }

    /// This also starts a service that the bus starts on demand.
    pub fn server(&self) -> Result<Server> {
        let reply = self.call(SERVICE, "GetCapabilities", &())?;
        let capabilities: Vec<String> = reply.body().deserialize()?;
        let owner: String = self
            .ask_bus("GetNameOwner", SERVICE)?
            .body()
            .deserialize()?;
        Ok(Server {
            name: format!("{} {owner}", self.connection.server_guid()),
            owner,
            reads_markup: capabilities
                .iter()
                .any(|capability| capability == "body-markup"),
        })
    }

    /// Such as `gnome-shell`.
    pub fn product(&self) -> Result<String> {
        let (name, ..): (String, String, String, String) = self
            .call(SERVICE, "GetServerInformation", &())?
            .body()
            .deserialize()?;
        Ok(name)
    }

    /// Always as a new one: on Plasma, one that replaces an expired one stays hidden.
    pub fn show(&self, server: &Server, note: &Note) -> Result<u32> {
        let body = if server.reads_markup {
            escape_markup(&note.body)
        } else {
            note.body.clone()
        };
        let has_place = note.terminal.tty.is_some() || note.terminal.tmux_pane.is_some();
        let actions: &[&str] = if has_place {
            &[CLICK, "Go to agy"]
        } else {
            &[]
        };
        let hints = HashMap::from([("urgency", Variant::from(if note.urgent { 2_u8 } else { 1 }))]);
        let arguments = (
            "agy-hookd",
            0_u32,
            "utilities-terminal",
            &note.summary,
            body,
            actions,
            hints,
            -1_i32,
        );
        Ok(self
            .call(&server.owner, "Notify", &arguments)?
            .body()
            .deserialize()?)
    }

    pub fn close(&self, server: &Server, id: u32) -> Result<()> {
        self.call(&server.owner, "CloseNotification", &id).map(drop)
    }

    fn call(
        &self,
        to: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<Message> {
        Ok(block_on(self.connection.call_method(
            Some(to),
            PATH,
            Some(SERVICE),
            method,
            arguments,
        ))?)
    }

    fn ask_bus(&self, method: &str, argument: &str) -> Result<Message> {
        Ok(block_on(self.connection.call_method(
            Some(BUS),
            "/org/freedesktop/DBus",
            Some(BUS),
            method,
            &argument,
        ))?)
    }
}

fn signal(message: &Message, guid: &str) -> Option<Signal> {
    let (header, body) = (message.header(), message.body());
    let server = format!("{guid} {}", header.sender()?);
    match header.member()?.as_str() {
        "ActionInvoked" => {
            let (id, action): (u32, String) = body.deserialize().ok()?;
            (action == CLICK).then_some(Signal::Clicked { server, id })
        }
        "NotificationClosed" => Some(Signal::Closed {
            server,
            id: body.deserialize::<(u32, u32)>().ok()?.0,
        }),
        "NameOwnerChanged" => {
            let (_, _, owner): (String, String, String) = body.deserialize().ok()?;
            Some(Signal::ServerChanged {
                is_there: !owner.is_empty(),
            })
        }
        _ => None,
    }
}
