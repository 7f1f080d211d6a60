//! The graphical login that a terminal belongs to: its desktop, its bus, and its screen lock.

use std::env;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::Desktop;
use super::gnome::Gnome;
use super::kwin::KWin;
use super::sway::Sway;
use super::x11::X11;
use crate::desktop::bus::{self, Bus};
use crate::desktop::focus::tty::Tty;
use crate::platform::procfs;

const VARIABLES: [&str; 9] = [
    "SWAYSOCK",
    "WAYLAND_DISPLAY",
    "DISPLAY",
    "XDG_CURRENT_DESKTOP",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_RUNTIME_DIR",
    "DBUS_SYSTEM_BUS_ADDRESS",
    "WINDOWID",
    "XAUTHORITY",
];
const SYSTEM_BUS: &str = "unix:path=/run/dbus/system_bus_socket";
/// The name, the path and the interface of each service that has `GetActive`.
const SCREEN_SAVERS: [[&str; 3]; 2] = [
    [
        "org.gnome.Shell.ScreenShield",
        "/org/gnome/ScreenSaver",
        "org.gnome.ScreenSaver",
    ],
    [
        "org.freedesktop.ScreenSaver",
        "/org/freedesktop/ScreenSaver",
        "org.freedesktop.ScreenSaver",
    ],
];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    sway_socket: Option<String>,
    is_wayland: bool,
    /// Only a local one: the pids on another machine's display, as with `ssh -X`, are not ours.
    display: Option<String>,
    x11_authority: Option<String>,
    desktop_names: String,
    session_bus: Option<String>,
    system_bus: Option<String>,
    /// The terminal is an X11 program, even if the desktop is on Wayland.
    has_x11_window: bool,
}

impl Login {
    /// The one that the terminal was started in, or ours if its variables have been cleared.
    pub fn of(tty: &Tty) -> Option<Self> {
        if tty.is_over_ssh() || !tty.path().starts_with("/dev/pts") {
            return None;
        }
        let theirs = procfs::variables(tty.pid(), VARIABLES);
        Self::from_variables(theirs).or_else(|| Self::from_variables(VARIABLES.map(env::var_os)))
    }

    fn from_variables(values: [Option<std::ffi::OsString>; 9]) -> Option<Self> {
        let [
            sway,
            wayland,
            display,
            names,
            bus,
            runtime,
            system,
            window,
            authority,
        ] = values.map(|value| value?.into_string().ok().filter(|text| !text.is_empty()));
        let bus = bus.or(runtime.map(|folder| format!("unix:path={folder}/bus")));
        let login = Self {
            sway_socket: sway,
            is_wayland: wayland.is_some(),
            display: display.filter(|display| display.starts_with(':')),
            x11_authority: authority,
            desktop_names: names.unwrap_or_default(),
            session_bus: bus.as_deref().and_then(bus::first_local),
            system_bus: bus::first_local(system.as_deref().unwrap_or(SYSTEM_BUS)),
            has_x11_window: window.is_some(),
        };
        let is_graphical =
            login.is_wayland || login.display.is_some() || login.sway_socket.is_some();
        is_graphical.then_some(login)
    }

    pub fn is_wayland(&self) -> bool {
        self.is_wayland
    }

    pub fn is_gnome_on_wayland(&self) -> bool {
        self.is_wayland && self.is_called("GNOME")
    }

    fn is_called(&self, name: &str) -> bool {
        self.desktop_names.split(':').any(|one| one == name)
    }

    /// Where the terminal's window may be, the best first.
    pub fn desktops(&self) -> Vec<Arc<dyn Desktop>> {
        let mut desktops: Vec<Arc<dyn Desktop>> = Vec::new();
        if let Some(socket) = &self.sway_socket {
            desktops.push(Arc::new(Sway::at(socket)));
        }
        let is_plasma_on_wayland = self.is_wayland && self.is_called("KDE");
        if is_plasma_on_wayland && let Some(bus) = &self.session_bus {
            desktops.push(Arc::new(KWin::on(bus)));
        }
        // A connection would start Xwayland where no program needs it.
        if (!self.is_wayland || self.has_x11_window)
            && let Some(display) = &self.display
        {
            desktops.push(Arc::new(X11::at(display, self.x11_authority.clone())));
        }
        if self.is_gnome_on_wayland()
            && let Some(bus) = &self.session_bus
        {
            desktops.push(Arc::new(Gnome::on(bus)));
        }
        desktops
    }

    pub fn bus(&self) -> Result<Bus> {
        Bus::at(self.session_bus.as_ref().context("no session bus")?)
    }

    pub fn is_locked(&self) -> bool {
        self.screen_saver_is_active().unwrap_or(false) || self.has_locked_hint().unwrap_or(false)
    }

    fn screen_saver_is_active(&self) -> Result<bool> {
        let bus = self.bus()?;
        Ok(SCREEN_SAVERS.iter().any(|[name, path, interface]| {
            let saver = bus.object(name, path, interface);
            bus.has(name) && saver.ask("GetActive", &()).unwrap_or(false)
        }))
    }

    fn has_locked_hint(&self) -> Result<bool> {
        const LOGIND: &str = "org.freedesktop.login1";
        let bus = Bus::at(self.system_bus.as_ref().context("no system bus")?)?;
        // This path is our own session, or for a service the user's graphical one.
        let path = "/org/freedesktop/login1/session/auto";
        let session = bus.object(LOGIND, path, "org.freedesktop.login1.Session");
        Ok(bus.has(LOGIND) && session.property("LockedHint")?)
    }
}
