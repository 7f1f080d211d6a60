//! GNOME on Wayland. Its shell tells only the idle time, and lets no program raise another's
//! window. A GTK program tells of its own windows on the accessibility bus.

use std::thread;

use anyhow::{Context, Result, bail};
use futures_lite::{StreamExt, future};
use jiff::Timestamp;
use zbus::OwnedObjectPath;

use super::{ACTIVITY_PAUSE, Desktop, Listener, State, Wake, Window, time_of_input};
use crate::desktop::focus::bus::{Bus, Object};

const IDLE_MONITOR: &str = "org.gnome.Mutter.IdleMonitor";
const ACCESSIBILITY: &str = "org.a11y.Bus";
const ACCESSIBLE: &str = "org.a11y.atspi.Accessible";
const ROOT: &str = "/org/a11y/atspi/accessible/root";
const STATE_ACTIVE: u32 = 1 << 1;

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

    fn state(&self, program: i32) -> Result<State> {
        let bus = Bus::at(&self.bus_address)?;
        let asked = Timestamp::now();
        Ok(State {
            last_input: time_of_input(asked, idle_monitor(&bus).ask("GetIdletime", &())?),
            windows: windows(&bus, program).unwrap_or_default(),
            ..State::default()
        })
    }

    fn can_raise(&self) -> bool {
        false
    }

    fn raise(&self, _: &Window) -> Result<()> {
        bail!("GNOME on Wayland lets no program raise another's window")
    }

    fn listener(&self) -> Option<Listener> {
        Some(listen)
    }
}

fn idle_monitor(bus: &Bus) -> Object<'_> {
    bus.object(
        IDLE_MONITOR,
        "/org/gnome/Mutter/IdleMonitor/Core",
        IDLE_MONITOR,
    )
}

fn windows(session: &Bus, program: i32) -> Result<Vec<Window>> {
    if !session.has(ACCESSIBILITY) {
        return Ok(Vec::new());
    }
    let launcher = session.object(ACCESSIBILITY, "/org/a11y/bus", ACCESSIBILITY);
    let bus = Bus::at(&launcher.ask::<String>("GetAddress", &())?)?;
    let children = |service: &str| -> Result<Vec<(String, OwnedObjectPath)>> {
        bus.object(service, ROOT, ACCESSIBLE)
            .ask("GetChildren", &())
    };
    let (service, _) = children("org.a11y.atspi.Registry")?
        .into_iter()
        .find(|(service, _)| bus.pid_of(service) == Some(program))
        .context("the terminal is not on the accessibility bus")?;
    let window = |(_, path): (String, OwnedObjectPath)| {
        let frame = bus.object(&service, path.as_str(), ACCESSIBLE);
        let states: Vec<u32> = frame.ask("GetState", &())?;
        Ok(Window {
            id: path.to_string(),
            pid: program,
            title: frame.property("Name")?,
            is_active: states.first().is_some_and(|low| low & STATE_ACTIVE != 0),
        })
    };
    children(&service)?.into_iter().map(window).collect()
}

fn listen(bus_address: &str, wake: &Wake) -> Result<()> {
    let bus = Bus::at(bus_address)?;
    loop {
        await_input(&bus)?;
        wake();
        thread::sleep(ACTIVITY_PAUSE);
    }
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
