//! Questions over D-Bus, each with a time limit.

use std::collections::BTreeMap;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;
use zbus::connection::Builder;
use zbus::{Connection, DynamicType, Message, MessageStream, OwnedVariant, Type, block_on};

use super::time_limit::{TIMEOUT, TimeLimit};

const BUS: &str = "org.freedesktop.DBus";

/// By address. Every new connection wakes many programs on its bus, so each is kept.
static CONNECTIONS: Mutex<BTreeMap<String, Connection>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
pub struct Bus(Connection);

/// One interface of one object of a program on a bus.
pub struct Object<'a> {
    bus: &'a Bus,
    service: &'a str,
    path: &'a str,
    interface: &'a str,
}

impl Bus {
    pub fn at(address: &str) -> Result<Self> {
        let connections = || CONNECTIONS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = connections().get(address)
            && !known.is_closed()
        {
            return Ok(Self(known.clone()));
        }
        let socket = UnixStream::connect_addr(&socket_address(address)?)?;
        let _limit = TimeLimit::on(&socket)?;
        let connection = block_on(Builder::unix_stream(socket).method_timeout(TIMEOUT).build())?;
        connections().insert(address.to_owned(), connection.clone());
        Ok(Self(connection))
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
        let bus = self.object(BUS, "/org/freedesktop/DBus", BUS);
        let pid: u32 = bus.ask("GetConnectionUnixProcessID", &service).ok()?;
        pid.try_into().ok()
    }

    pub fn has(&self, service: &str) -> bool {
        let bus = self.object(BUS, "/org/freedesktop/DBus", BUS);
        bus.ask("NameHasOwner", &service).unwrap_or(false)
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

/// Other kinds of address would run a program or use the network.
fn socket_address(address: &str) -> Result<SocketAddr> {
    let settings = address
        .split(';')
        .filter_map(|one| one.strip_prefix("unix:"))
        .flat_map(|settings| settings.split(','));
    for (key, value) in settings.filter_map(|setting| setting.split_once('=')) {
        let value = percent_decode_str(value).decode_utf8()?;
        match key {
            "path" => return Ok(SocketAddr::from_pathname(&*value)?),
            "abstract" => return Ok(SocketAddr::from_abstract_name(&*value)?),
            _ => {}
        }
    }
    anyhow::bail!("the bus at {address} is not on a local socket")
}
