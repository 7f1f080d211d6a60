//! The process that shows notifications: what it can do, and our calls to it.

use std::collections::HashMap;

use anyhow::{Context, Result};
use zbus::{Message, Variant};

use super::banners::Banner;
use crate::desktop::app_entry;
use crate::desktop::bus::{Bus, CallId, Object};
use crate::desktop::focus::seat;
use crate::text::{clean, escape_markup};

pub const SERVICE: &str = "org.freedesktop.Notifications";
pub const PATH: &str = "/org/freedesktop/Notifications";
pub const CAPABILITIES: &str = "GetCapabilities";
pub const PRODUCT: &str = "GetServerInformation";
/// The action that a click on the notification itself invokes.
pub const CLICK: &str = "default";
const NO_TIMEOUT: i32 = 0;
const DESKTOPS_TIMEOUT: i32 = -1;

#[derive(Clone)]
pub struct Server {
    bus: Bus,
    /// It differs for each process on each bus. After a restart, another gives out the same ids.
    pub name: String,
    /// Its name on this bus.
    pub owner: String,
    /// Such as `gnome-shell`.
    pub product: String,
    major_version: u32,
    capabilities: Vec<String>,
    icon: String,
}

impl Server {
    /// For a command. It waits a few seconds at most.
    pub fn at(address: &str) -> Result<Self> {
        let bus = Bus::at(address)?;
        let ask = |method| bus.object(SERVICE, PATH, SERVICE).call(method, &());
        Self::from_replies(&bus, &ask(CAPABILITIES)?, &ask(PRODUCT)?)
    }

    pub fn from_replies(bus: &Bus, capabilities: &Message, product: &Message) -> Result<Self> {
        let owner = product.header().sender().context("no sender")?.to_string();
        let (product, _vendor, version, _spec): (String, String, String, String) =
            product.body().deserialize()?;
        let major = version.split('.').next().unwrap_or_default();
        Ok(Self {
            bus: bus.clone(),
            name: format!("{} {owner}", bus.guid()),
            owner,
            product: clean(&product),
            major_version: major.parse().unwrap_or(0),
            capabilities: capabilities.body().deserialize()?,
            icon: app_entry::icon(),
        })
    }

    pub fn is_gnome(&self) -> bool {
        self.product == "gnome-shell"
    }

    pub fn is_plasma(&self) -> bool {
        self.product == "Plasma"
    }

    /// Whether a click on a notification only closes it.
    pub fn ignores_clicks(&self) -> bool {
        self.product.starts_with("Xfce") || !self.can("actions")
    }

    /// Whether a click lets the program that the notification names raise its window. An older
    /// GNOME gives nothing for that name, and drops the notification when the program gets the focus.
    pub fn lets_named_program_raise(&self) -> bool {
        self.is_gnome() && self.major_version >= 46
    }

    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.iter().any(|it| it == capability)
    }

    /// How many notifications it keeps for one program. GNOME drops the oldest for a new one.
    pub fn room(&self) -> usize {
        match self.major_version {
            _ if !self.is_gnome() => usize::MAX,
            48.. => 10,
            _ => 3,
        }
    }

    /// Does not wait. The reply is heard later.
    pub(super) fn show(
        &self,
        banner: &Banner,
        (summary, body): &(String, String),
        replaces: Option<u32>,
    ) -> Result<CallId> {
        let body = if self.can("body-markup") {
            escape_markup(body)
        } else {
            body.clone()
        };
        let terminal = banner.terminal();
        let entry = terminal
            .filter(|_| self.lets_named_program_raise())
            .and_then(seat::raised_only_by_click)
            .unwrap_or(app_entry::NAME);
        let mut hints = HashMap::from([
            ("urgency", Variant::from(banner.urgency() as u8)),
            ("desktop-entry", Variant::from(entry)),
        ]);
        if let Some(sound) = banner.sound() {
            hints.insert("sound-name", Variant::from(sound));
        }
        let timeout = if banner.is_lasting() {
            NO_TIMEOUT
        } else {
            DESKTOPS_TIMEOUT
        };
        // With no action, a click on GNOME would launch our entry and close all our notifications.
        let actions: &[&str] = &[CLICK, terminal.map_or("OK", |_| "Go to agy")];
        let arguments = (
            app_entry::NAME,
            replaces.unwrap_or(0),
            &self.icon,
            summary,
            body,
            actions,
            hints,
            timeout,
        );
        self.object().send("Notify", &arguments)
    }

    /// Does not wait. It fails if the user has closed it already, which is as good.
    pub fn close(&self, id: u32) {
        let _ = self.object().send("CloseNotification", &id);
    }

    pub fn close_and_wait(&self, id: u32) -> Result<()> {
        self.object().call("CloseNotification", &id).map(drop)
    }

    fn object(&self) -> Object<'_> {
        self.bus.object(&self.owner, PATH, SERVICE)
    }
}
