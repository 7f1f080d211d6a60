//! GNOME on Wayland. Its shell tells only the idle time, and lets no program raise another's
//! window. A GTK program tells of its own windows on the accessibility bus.

use std::collections::HashMap;
use std::thread;

use anyhow::{Context, Result, bail};
use futures_lite::{StreamExt, future};
use jiff::Timestamp;
use zbus::{OwnedObjectPath, Variant};

use super::{ACTIVITY_PAUSE, Desktop, State, Wake, Window, time_of_input};
use crate::desktop::bus::{self, Bus, Object};

const IDLE_MONITOR: &str = "org.gnome.Mutter.IdleMonitor";
const ACCESSIBILITY: &str = "org.a11y.Bus";
const ACCESSIBLE: &str = "org.a11y.atspi.Accessible";
const ROOT: &str = "/org/a11y/atspi/accessible/root";
const STATE_ACTIVE: u32 = 1 << 1;
/// The terminal programs that show a window that they have, and open none, when they are activated.
const APPLICATIONS: [&str; 2] = ["org.gnome.Terminal", "org.gnome.Ptyxis"];

pub struct Gnome {
    bus_address: String,
}

impl Gnome {
    pub fn on(bus_address: &str) -> Self {
        Self {
            bus_address: bus_address.to_owned(),
        }
    }
}

impl Desktop for Gnome {
    fn name(&self) -> &'static str {
        "GNOME"
    }

    fn address(&self) -> &str {
        &self.bus_address
    }

    fn state(&self, programs: &[i32]) -> Result<State> {
        let bus = Bus::at(&self.bus_address)?;
        let asked = Timestamp::now();
        Ok(State {
            last_input: time_of_input(asked, idle_monitor(&bus).ask("GetIdletime", &())?),
            windows: windows(&bus, programs).unwrap_or_default(),
            ..State::default()
        })
    }

    fn can_raise(&self) -> bool {
        false
    }

    fn raise(&self, _: &Window) -> Result<()> {
        bail!("GNOME on Wayland lets no program raise another's window")
    }

    fn listen(&self, wake: &Wake) -> Result<()> {
        let bus = Bus::at(&self.bus_address)?;
        loop {
            await_input(&bus)?;
            if !wake() {
                return Ok(());
            }
            thread::sleep(ACTIVITY_PAUSE);
        }
    }
}

/// The name, on the bus and as a desktop entry, of a terminal program among these processes.
pub fn application_of(bus: &Bus, programs: &[i32]) -> Option<&'static str> {
    let is_among = |name: &&str| bus.pid_of(name).is_some_and(|pid| programs.contains(&pid));
    APPLICATIONS.into_iter().find(is_among)
}

/// Has a program raise its own window, with the token of a click on a notification that names it.
pub fn activate(bus: &Bus, application: &str, token: &str) -> Result<()> {
    let path = format!("/{}", application.replace('.', "/"));
    let platform_data = HashMap::from([
        ("activation-token", Variant::from(token)),
        ("desktop-startup-id", Variant::from(token)),
    ]);
    bus.object(application, &path, "org.freedesktop.Application")
        .call("Activate", &(platform_data,))
        .map(drop)
}

fn idle_monitor(bus: &Bus) -> Object<'_> {
    bus.object(
        IDLE_MONITOR,
        "/org/gnome/Mutter/IdleMonitor/Core",
        IDLE_MONITOR,
    )
}

fn windows(session: &Bus, programs: &[i32]) -> Result<Vec<Window>> {
    if !session.has(ACCESSIBILITY) {
        return Ok(Vec::new());
    }
    let launcher = session.object(ACCESSIBILITY, "/org/a11y/bus", ACCESSIBILITY);
    let address: String = launcher.ask("GetAddress", &())?;
    let bus = Bus::at(&bus::first_local(&address).context("it is not local")?)?;
    let children = |service: &str| -> Result<Vec<(String, OwnedObjectPath)>> {
        bus.object(service, ROOT, ACCESSIBLE)
            .ask("GetChildren", &())
    };
    let (place, service) = children("org.a11y.atspi.Registry")?
        .into_iter()
        .filter_map(|(service, _)| {
            let pid = bus.pid_of(&service)?;
            Some((programs.iter().position(|&it| it == pid)?, service))
        })
        .min()
        .context("the terminal is not on the accessibility bus")?;
    let window = |(_, path): (String, OwnedObjectPath)| {
        let frame = bus.object(&service, path.as_str(), ACCESSIBLE);
        let states: Vec<u32> = frame.ask("GetState", &())?;
        Ok(Window {
            id: path.to_string(),
            pid: programs[place],
            title: frame.property("Name")?,
            is_active: states.first().is_some_and(|low| low & STATE_ACTIVE != 0),
        })
    };
    children(&service)?.into_iter().map(window).collect()
}

/// Mutter signals the next input to us alone, once.
fn await_input(bus: &Bus) -> Result<()> {
    let mut messages = bus.messages();
    idle_monitor(bus).call("AddUserActiveWatch", &())?;
    loop {
        let message = future::block_on(messages.next()).context("the bus has closed")??;
        if message
            .header()
            .member()
            .is_some_and(|name| name == "WatchFired")
        {
            return Ok(());
        }
    }
}
