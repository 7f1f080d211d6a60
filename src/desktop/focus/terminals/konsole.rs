//! Konsole, which names and selects its tabs over D-Bus. It calls a tab or a split a session.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::Tab;
use crate::desktop::focus::bus::Bus;
use crate::desktop::focus::desktops::login::Login;
use crate::desktop::focus::desktops::{Desktop, Window};
use crate::desktop::focus::tty::Tty;

const TABS: &str = "org.kde.konsole.Window";
const WIDGET: &str = "org.qtproject.Qt.QWidget";
/// The role of the title that a tab shows.
const DISPLAYED_TITLE: i32 = 1;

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

    /// The numbers of the objects below `parent`, whose names start with `prefix`.
    fn numbers(&self, parent: &str, prefix: &str) -> Result<BTreeSet<u32>> {
        let names = self.bus.object(&self.service, parent, TABS).children()?;
        let number = |name: &String| name.strip_prefix(prefix)?.parse().ok();
        Ok(names.iter().filter_map(number).collect())
    }

    /// The number of our window's set of tabs. `$KONSOLE_DBUS_WINDOW` is wrong once a tab is moved.
    fn tab_set(&self) -> Result<u32> {
        let has_ours = |number: &u32| {
            let path = format!("/Windows/{number}");
            let tabs = self.bus.object(&self.service, &path, TABS);
            let sessions: Vec<String> = tabs.ask("sessionList", &()).unwrap_or_default();
            sessions.contains(&self.session.to_string())
        };
        let mut all = self.numbers("/Windows", "")?.into_iter();
        all.find(has_ours).context("Konsole no longer has its tab")
    }

    /// The paths of the widgets that may be our window.
    ///
    /// A widget has the number of its set of tabs until a window is closed and another opened. The
    /// new widget then takes the free number and the new set does not, and only titles can tell.
    fn widgets(&self, tab_set: u32) -> Result<Vec<String>> {
        let path = |number| format!("/konsole/MainWindow_{number}");
        let numbers = self.numbers("/konsole", "MainWindow_")?;
        if numbers == self.numbers("/Windows", "")? {
            return Ok(vec![path(tab_set)]);
        }
        let all: Vec<String> = numbers.into_iter().map(path).collect();
        let session = format!("/Sessions/{}", self.session);
        let session = self
            .bus
            .object(&self.service, &session, "org.kde.konsole.Session");
        let title: String = session.ask("title", &DISPLAYED_TITLE)?;
        let is_titled = |widget: &&String| self.title_of(widget).is_ok_and(|its| its == title);
        let titled: Vec<String> = all.iter().filter(is_titled).cloned().collect();
        Ok(if titled.is_empty() { all } else { titled })
    }

    fn title_of(&self, widget: &str) -> Result<String> {
        self.bus
            .object(&self.service, widget, WIDGET)
            .property("windowTitle")
    }

    fn has_keyboard(&self) -> Result<Option<bool>> {
        let tab_set = self.tab_set()?;
        let path = format!("/Windows/{tab_set}");
        let tabs = self.bus.object(&self.service, &path, TABS);
        if tabs.ask::<i32>("currentSession", &())? != self.session {
            return Ok(Some(false));
        }
        let widgets = self.widgets(tab_set)?;
        for widget in &widgets {
            let widget = self.bus.object(&self.service, widget, WIDGET);
            if widget.property("isActiveWindow")? {
                return Ok((widgets.len() == 1).then_some(true));
            }
        }
        Ok(Some(false))
    }
}

impl Tab for KonsoleTab {
    fn program_name(&self) -> Option<&'static str> {
        Some("Konsole")
    }

    fn is_in_front(&self, _: &[Window]) -> Option<bool> {
        self.has_keyboard().ok()?
    }

    fn select(&self, _: &dyn Desktop, _: Option<&str>) -> Result<()> {
        let path = format!("/Windows/{}", self.tab_set()?);
        let tabs = self.bus.object(&self.service, &path, TABS);
        tabs.call("setCurrentSession", &self.session).map(drop)
    }

    fn possible_windows(&self, windows: &[Window]) -> Vec<Window> {
        let widgets = self.tab_set().and_then(|number| self.widgets(number));
        let titles: Vec<String> = widgets
            .iter()
            .flatten()
            .filter_map(|widget| self.title_of(widget).ok())
            .collect();
        let mut windows = windows.to_vec();
        windows.sort_by_key(|window| !titles.iter().any(|title| window.title.starts_with(title)));
        windows
    }
}
