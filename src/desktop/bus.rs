//! The one way to D-Bus. A process has one connection to each bus.

use std::collections::BTreeMap;
use std::env;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::connection::Builder;
use zbus::{Connection, DynamicType, Message, MessageStream, OwnedVariant, Type, block_on};

use super::time_limit::{TIMEOUT, TimeLimit};
use crate::platform::{paths, socket};

const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";
pub const BUS: &str = "org.freedesktop.DBus";

/// By address. Every new connection wakes many programs on its bus, so each is kept.
static CONNECTIONS: Mutex<BTreeMap<String, Connection>> = Mutex::new(BTreeMap::new());

/// Ties a reply to its call.
pub type CallId = NonZeroU32;

#[derive(Clone)]
pub struct Bus(Connection);

/// One interface of one object of a program on a bus.
pub struct Object<'a> {
    bus: &'a Bus,
    service: &'a str,
    path: &'a str,
    interface: &'a str,
}

/// The address of the session's bus, if something listens there. `variables` add to our own.
pub fn find(variables: &[(String, String)]) -> Option<String> {
    let given = variables.iter().find(|(name, _)| name == BUS_VARIABLE);
    let addresses = match given {
        // The session has unset it.
        Some((_, addresses)) if addresses.is_empty() => default_address()?,
        Some((_, addresses)) => addresses.clone(),
        None => env::var(BUS_VARIABLE).ok().or_else(default_address)?,
    };
    let mut addresses = addresses.split(';').map(without_guid);
    addresses.find(|address| is_listening(address))
}

/// The first of these addresses that neither runs a program nor uses the network.
pub fn first_local(addresses: &str) -> Option<String> {
    let mut addresses = addresses.split(';').map(without_guid);
    addresses.find(|address| local_socket(address).is_some())
}

impl Bus {
    /// The address is one that [`find`] or [`first_local`] has given.
    pub fn at(address: &str) -> Result<Self> {
        CONNECTIONS
            .lock()
            .retain(|_, connection| !connection.is_closed());
        if let Some(known) = CONNECTIONS.lock().get(address) {
            return Ok(Self(known.clone()));
        }
        let (_limit, builder) = match local_socket(address) {
            Some(local) => {
                let socket = UnixStream::connect_addr(&local)?;
                (Some(TimeLimit::on(&socket)?), Builder::unix_stream(socket))
            }
            None => (None, Builder::address(address)),
        };
        let new = block_on(builder.method_timeout(TIMEOUT).build())?;
        // Another thread may have connected meanwhile.
        let mut connections = CONNECTIONS.lock();
        Ok(Self(
            connections.entry(address.into()).or_insert(new).clone(),
        ))
    }

    pub fn hang_up(self) {
        let _ = block_on(self.0.close());
    }

    /// It differs after each start of the bus.
    pub fn guid(&self) -> String {
        self.0.server_guid().to_string()
    }

    /// The bus itself.
    pub fn driver(&self) -> Object<'_> {
        self.object(BUS, "/org/freedesktop/DBus", BUS)
    }

    pub fn object<'a>(&'a self, service: &'a str, path: &'a str, interface: &'a str) -> Object<'a> {
        Object {
            bus: self,
            service,
            path,
            interface,
        }
    }

    /// The process behind a name. Unlike a call, asking this never starts a program.
    pub fn pid_of(&self, service: &str) -> Option<i32> {
        let bus = self.driver();
        let pid: u32 = bus.ask("GetConnectionUnixProcessID", &service).ok()?;
        pid.try_into().ok()
    }

    pub fn has(&self, service: &str) -> bool {
        self.driver().ask("NameHasOwner", &service).unwrap_or(false)
    }

    pub fn own_name(&self) -> Result<String> {
        let name = self.0.unique_name().context("the bus gave us no name")?;
        Ok(name.to_string())
    }

    /// All that arrives from now on. The connection stalls if it is kept and not read.
    pub fn messages(&self) -> MessageStream {
        MessageStream::from(&self.0)
    }

    pub fn acknowledge(&self, call: &Message) {
        let _ = block_on(self.0.reply(&call.header(), &()));
    }
}

impl Object<'_> {
    pub fn ask<T: DeserializeOwned + Type>(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<T> {
        Ok(self.call(method, arguments)?.body().deserialize()?)
    }

    /// Does not wait. The reply comes among [`Bus::messages`], however late.
    pub fn send(&self, method: &str, arguments: &(impl Serialize + DynamicType)) -> Result<CallId> {
        let call = Message::method_call(self.path, method)
            .destination(self.service)
            .interface(self.interface)
            .build(arguments)?;
        block_on(self.bus.0.send(&call))?;
        Ok(call.primary_header().serial_num())
    }

    /// Waits for the reply, until [`TIMEOUT`].
    pub fn call(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<Message> {
        let call = self.bus.0.call_method(
            Some(self.service),
            self.path,
            Some(self.interface),
            method,
            arguments,
        );
        block_on(call).with_context(|| format!("{}.{method} failed", self.interface))
    }

    pub fn property<T: TryFrom<OwnedVariant>>(&self, name: &str) -> Result<T> {
        let properties = self.with_interface("org.freedesktop.DBus.Properties");
        let value: OwnedVariant = properties.ask("Get", &(self.interface, name))?;
        T::try_from(value)
            .ok()
            .with_context(|| format!("{name} has an unexpected type"))
    }

    /// The last parts of the paths of the objects right below this one.
    pub fn children(&self) -> Result<Vec<String>> {
        let introspectable = self.with_interface("org.freedesktop.DBus.Introspectable");
        let xml: String = introspectable.ask("Introspect", &())?;
        let nodes = xml.split("<node name=\"").skip(1);
        Ok(nodes
            .filter_map(|node| Some(node.split_once('"')?.0.to_owned()))
            .collect())
    }

    fn with_interface<'a>(&'a self, interface: &'a str) -> Object<'a> {
        self.bus.object(self.service, self.path, interface)
    }
}

fn default_address() -> Option<String> {
    let socket = paths::xdg_variable("XDG_RUNTIME_DIR")?.join("bus");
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
    let Some(local) = local_socket(address) else {
        // Only the helper can find out.
        return !address.starts_with("unix:") && address.parse::<zbus::Address>().is_ok();
    };
    match local.as_abstract_name() {
        Some(name) => !socket::connect(&String::from_utf8_lossy(name))
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused),
        None => UnixStream::connect_addr(&local).is_ok(),
    }
}

fn local_socket(address: &str) -> Option<SocketAddr> {
    let mut settings = address.strip_prefix("unix:")?.split(',');
    settings.find_map(|setting| {
        let (key, value) = setting.split_once('=')?;
        let value = percent_decode_str(value).decode_utf8().ok()?;
        match key {
            "path" => SocketAddr::from_pathname(&*value).ok(),
            "abstract" => SocketAddr::from_abstract_name(&*value).ok(),
            _ => None,
        }
    })
}
