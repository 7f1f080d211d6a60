//! Konsole, which names and selects its tabs over D-Bus. It calls a tab or a split a session.

use anyhow::{Context, Result};

use super::Tab;
use crate::desktop::bus::Bus;
use crate::desktop::focus::desktops::login::Login;
use crate::desktop::focus::desktops::{Desktop, Window};
use crate::desktop::focus::tty::Tty;

const TABS: &str = "org.kde.konsole.Window";

pub struct KonsoleTab {
    bus: Bus,
    service: String,
    session: i32,
}

impl KonsoleTab {
    pub fn of(tty: &Tty, program: i32, login: &Login) -> Option<Self> {
        let service = tty.variable("KONSOLE_DBUS_SERVICE")?;
        let path = tty.variable("KONSOLE_DBUS_SESSION")?;
        let session = path.strip_prefix("/Sessions/")?.parse().ok()?;
        let bus = login.bus().ok()?;
        // Another terminal that was started from Konsole inherits these variables.
        (bus.pid_of(&service) == Some(program)).then_some(Self {
            bus,
            service,
            session,
        })
    }

    /// The path of our window's set of tabs. `$KONSOLE_DBUS_WINDOW` is wrong once a tab is moved.
    fn tab_set(&self) -> Result<String> {
        let has_ours = |path: &String| {
            let tabs = self.bus.object(&self.service, path, TABS);
            let sessions: Vec<String> = tabs.ask("sessionList", &()).unwrap_or_default();
            sessions.contains(&self.session.to_string())
        };
        let numbers = self
            .bus
            .object(&self.service, "/Windows", TABS)
            .children()?;
        let mut paths = numbers.iter().map(|number| format!("/Windows/{number}"));
        paths
            .find(has_ours)
            .context("Konsole no longer has its tab")
    }
}

impl Tab for KonsoleTab {
    fn program_name(&self) -> &'static str {
        "Konsole"
    }

    fn is_current(&self, _: &Window) -> Option<bool> {
        let path = self.tab_set().ok()?;
        let tabs = self.bus.object(&self.service, &path, TABS);
        Some(tabs.ask::<i32>("currentSession", &()).ok()? == self.session)
    }

    fn select(&self, _: &dyn Desktop) -> Result<()> {
        let path = self.tab_set()?;
        let tabs = self.bus.object(&self.service, &path, TABS);
        tabs.call("setCurrentSession", &self.session).map(drop)
    }
}
