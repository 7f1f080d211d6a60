//! The calls to the desktop's notification server over D-Bus, and its signals.

use std::collections::HashMap;
use std::env;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result};
use futures_lite::StreamExt;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;
use zbus::address::transport::{Transport, UnixSocket};
use zbus::connection::Builder;
use zbus::message::Type;
use zbus::{Address, Connection, DynamicType, Message, MessageStream, Variant, block_on};

use crate::desktop::app_entry;
use crate::platform::{places, socket};
use crate::text::{clean, escape_markup};

pub const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";
const SERVICE: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
const BUS: &str = "org.freedesktop.DBus";
/// The action that a click on the notification itself invokes.
const CLICK: &str = "default";
/// The reason in `NotificationClosed` for one that the user has closed.
const DISMISSED: u32 = 2;
/// The bus's own errors for a call whose receiver is not there, or left before it replied.
const NO_RECEIVER: [&str; 3] = [
    "org.freedesktop.DBus.Error.ServiceUnknown",
    "org.freedesktop.DBus.Error.NameHasNoOwner",
    "org.freedesktop.DBus.Error.NoReply",
];

/// No call has a time limit: a frozen server still carries it out when it wakes, and we must hear that.
#[derive(Clone)]
pub struct Bus(Connection);

/// The process that shows notifications. After a restart, another gives out the same ids.
#[derive(Clone)]
pub struct Server {
    /// It differs for each process on each bus.
    pub name: String,
    /// Its name on this bus.
    pub owner: String,
    /// Such as `gnome-shell`.
    pub product: String,
    version: String,
    reads_markup: bool,
}

/// The arguments of one `Notify`.
pub struct Notification<'a> {
    /// The id of the one that it changes in place.
    pub replaces: Option<u32>,
    pub summary: &'a str,
    pub body: &'a str,
    pub icon: &'a str,
    pub desktop_entry: &'a str,
    /// What a click does, for a desktop that draws a button.
    pub action: &'a str,
    pub urgency: Urgency,
    /// A name from the desktop's sound theme.
    pub sound: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    Low = 0,
    Normal = 1,
    Critical = 2,
}

/// Ties a reply to its call.
pub type CallId = NonZeroU32;

/// What arrives from the bus.
pub enum Heard {
    /// Some desktops tell every program of every click, so this names who said it.
    Server {
        owner: String,
        said: Said,
    },
    Error {
        call: CallId,
        why: String,
    },
    /// The receiver of the call has left the bus.
    NoReceiver {
        call: CallId,
    },
    OwnerChanged {
        is_there: bool,
    },
}

pub enum Said {
    Shown {
        call: CallId,
        id: u32,
    },
    /// It comes before a click, and lets the program that is given it raise a window.
    Token {
        id: u32,
        token: String,
    },
    Clicked {
        id: u32,
    },
    Closed {
        id: u32,
        by_user: bool,
    },
}

/// The address of the session's bus, if something listens there. `variables` add to our own.
pub fn find(variables: &[(String, String)]) -> Option<String> {
    let given = variables.iter().find(|(name, _)| name == BUS_VARIABLE);
    let addresses = match given {
        Some((_, addresses)) => addresses.clone(),
        None => env::var(BUS_VARIABLE).ok().or_else(default_address)?,
    };
    addresses
        .split(';')
        .map(without_guid)
        .find(|address| is_listening(address))
}

fn default_address() -> Option<String> {
    let socket = places::xdg_variable("XDG_RUNTIME_DIR")?.join("bus");
    let path = percent_encode(socket.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    Some(format!("unix:path={path}").replace("%2F", "/"))
}

/// A bus that restarts keeps its socket, and gets another GUID.
fn without_guid(address: &str) -> String {
    let (transport, keys) = address.split_once(':').unwrap_or((address, ""));
    let keys = Vec::from_iter(keys.split(',').filter(|key| !key.starts_with("guid=")));
    format!("{transport}:{}", keys.join(","))
}

fn is_listening(address: &str) -> bool {
    let Ok(address) = address.parse::<Address>() else {
        return false;
    };
    let Transport::Unix(unix) = address.transport() else {
        // Only the sender can find out.
        return true;
    };
    match unix.path() {
        UnixSocket::File(path) => UnixStream::connect(path).is_ok(),
        UnixSocket::Abstract(name) => match socket::connect(&name.to_string_lossy()) {
            Ok(_) => true,
            Err(error) => error.kind() != ErrorKind::ConnectionRefused,
        },
        _ => false,
    }
}

impl Bus {
    pub fn connect(address: &str) -> Result<Self> {
        Ok(Self(block_on(Builder::address(address).build())?))
    }

    /// What arrives from now on, until the bus is lost. It must be read, or replies are held up.
    pub fn listen(&self) -> Result<impl Iterator<Item = Heard> + use<>> {
        let mut messages = MessageStream::from(&self.0);
        for rule in [
            format!("type='signal',interface='{SERVICE}',path='{PATH}'"),
            format!("type='signal',sender='{BUS}',member='NameOwnerChanged',arg0='{SERVICE}'"),
        ] {
            let call = Message::method_call("/org/freedesktop/DBus", "AddMatch");
            self.send(&call.destination(BUS).interface(BUS).build(&rule)?)?;
        }
        let next = move || futures_lite::future::block_on(messages.next())?.ok();
        Ok(std::iter::from_fn(next).filter_map(|message| understand(&message)))
    }

    pub fn hang_up(self) {
        let _ = block_on(self.0.close());
    }

    /// Waits for the server's answers. This also starts one that the bus starts on demand.
    pub fn server(&self) -> Result<Server> {
        let reply = self.call(SERVICE, "GetCapabilities", &())?;
        let capabilities: Vec<String> = reply.body().deserialize()?;
        let header = reply.header();
        let owner = header.sender().context("no sender")?.to_string();
        let reply = self.call(&owner, "GetServerInformation", &())?;
        let (product, _vendor, version, _spec): (String, String, String, String) =
            reply.body().deserialize()?;
        Ok(Server {
            name: format!("{} {owner}", self.0.server_guid()),
            owner,
            product: clean(&product),
            version,
            reads_markup: capabilities.iter().any(|it| it == "body-markup"),
        })
    }

    /// Does not wait. The reply is heard later.
    pub fn show(&self, server: &Server, notification: &Notification) -> Result<CallId> {
        let body = if server.reads_markup {
            escape_markup(notification.body)
        } else {
            notification.body.to_owned()
        };
        let mut hints = HashMap::from([
            ("urgency", Variant::from(notification.urgency as u8)),
            ("desktop-entry", Variant::from(notification.desktop_entry)),
        ]);
        if let Some(sound) = notification.sound {
            hints.insert("sound-name", Variant::from(sound));
        }
        // 0 is never, and -1 the desktop's default, which mako applies to critical ones too.
        let timeout: i32 = match notification.urgency {
            Urgency::Critical => 0,
            Urgency::Normal | Urgency::Low => -1,
        };
        // With no action, a click on GNOME would launch our entry and close all our notifications.
        let actions: &[&str] = &[CLICK, notification.action];
        let arguments = (
            app_entry::NAME,
            notification.replaces.unwrap_or(0),
            notification.icon,
            notification.summary,
            body,
            actions,
            hints,
            timeout,
        );
        self.send_to(server, "Notify", &arguments)
    }

    /// Does not wait. It fails if the user has closed it already, which is as good.
    pub fn close(&self, server: &Server, id: u32) {
        let _ = self.send_to(server, "CloseNotification", &id);
    }

    pub fn close_and_wait(&self, server: &Server, id: u32) -> Result<()> {
        self.call(&server.owner, "CloseNotification", &id).map(drop)
    }

    fn send_to(
        &self,
        server: &Server,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<CallId> {
        let call = Message::method_call(PATH, method)
            .destination(server.owner.as_str())
            .interface(SERVICE);
        self.send(&call.build(arguments)?)
    }

    fn send(&self, call: &Message) -> Result<CallId> {
        block_on(self.0.send(call))?;
        Ok(call.primary_header().serial_num())
    }

    fn call(
        &self,
        to: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<Message> {
        let call = self
            .0
            .call_method(Some(to), PATH, Some(SERVICE), method, arguments);
        Ok(block_on(call)?)
    }
}

impl Server {
    pub fn is_gnome(&self) -> bool {
        self.product == "gnome-shell"
    }

    /// How many notifications it keeps for one program. GNOME drops the oldest for a new one.
    pub fn room(&self) -> usize {
        let major = self.version.split('.').next().unwrap_or_default();
        match major.parse::<u32>() {
            _ if !self.is_gnome() => usize::MAX,
            Ok(48..) => 10,
            _ => 3,
        }
    }
}

fn understand(message: &Message) -> Option<Heard> {
    let header = message.header();
    let body = message.body();
    let owner = header.sender()?.to_string();
    let said = match message.message_type() {
        Type::MethodReturn => Said::Shown {
            call: header.reply_serial()?,
            id: body.deserialize().ok()?,
        },
        Type::Error => {
            let call = header.reply_serial()?;
            let name = header.error_name()?.as_str();
            if NO_RECEIVER.contains(&name) {
                return Some(Heard::NoReceiver { call });
            }
            let why = clean(body.deserialize().unwrap_or(name));
            return Some(Heard::Error { call, why });
        }
        Type::Signal => match header.member()?.as_str() {
            "NameOwnerChanged" if owner == BUS => {
                let (_name, _old, new): (&str, &str, &str) = body.deserialize().ok()?;
                let is_there = !new.is_empty();
                return Some(Heard::OwnerChanged { is_there });
            }
            "ActivationToken" => {
                let (id, token) = body.deserialize().ok()?;
                Said::Token { id, token }
            }
            "ActionInvoked" => {
                let (id, action): (u32, &str) = body.deserialize().ok()?;
                (action == CLICK).then_some(Said::Clicked { id })?
            }
            "NotificationClosed" => {
                let (id, reason): (u32, u32) = body.deserialize().ok()?;
                let by_user = reason == DISMISSED;
                Said::Closed { id, by_user }
            }
            _ => return None,
        },
        Type::MethodCall => return None,
    };
    Some(Heard::Server { owner, said })
}
