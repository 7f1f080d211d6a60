//! gnome-terminal, through its search provider: that lists the tabs with their titles, and goes to
//! one. A window has the title of its current tab.

use std::collections::HashMap;

use anyhow::Result;
use zbus::OwnedVariant;

use super::Tab;
use crate::desktop::bus::{Bus, Object};
use crate::desktop::focus::desktops::login::Login;
use crate::desktop::focus::desktops::{Desktop, Window};
use crate::desktop::focus::tty::Tty;

const NO_TERMS: &[&str] = &[];

pub struct GnomeTerminalTab {
    bus: Bus,
    service: String,
    id: String,
}

impl GnomeTerminalTab {
    pub fn of(tty: &Tty, program: i32, login: &Login) -> Option<Self> {
        let service = tty.variable("GNOME_TERMINAL_SERVICE")?;
        let screen = tty.variable("GNOME_TERMINAL_SCREEN")?;
        let id = screen.rsplit('/').next()?.replace('_', "-");
        let bus = login.bus().ok()?;
        // Another terminal that was started from this one inherits these variables.
        (bus.pid_of(&service) == Some(program)).then_some(Self { bus, service, id })
    }

    fn search(&self) -> Object<'_> {
        let path = "/org/gnome/Terminal/SearchProvider";
        self.bus
            .object(&self.service, path, "org.gnome.Shell.SearchProvider2")
    }
}

impl Tab for GnomeTerminalTab {
    fn program_name(&self) -> &'static str {
        "gnome-terminal"
    }

    fn is_current(&self, active: &Window) -> Option<bool> {
        type Description = HashMap<String, OwnedVariant>;
        let search = self.search();
        let ids: Vec<String> = search.ask("GetInitialResultSet", &(NO_TERMS,)).ok()?;
        let tabs: Vec<Description> = search.ask("GetResultMetas", &(&ids,)).ok()?;
        let has = |tab: &Description, key: &str, text: &str| {
            let value = tab.get(key);
            value.is_some_and(|value| <&str>::try_from(&**value).ok() == Some(text))
        };
        let ours = tabs.iter().find(|tab| has(tab, "id", &self.id))?;
        if !has(ours, "name", &active.title) {
            return Some(false);
        }
        let namesakes = tabs.iter().filter(|tab| has(tab, "name", &active.title));
        (namesakes.count() == 1).then_some(true)
    }

    fn select(&self, desktop: &dyn Desktop) -> Result<()> {
        let time = desktop.activation_time().unwrap_or(0);
        self.search()
            .call("ActivateResult", &(&self.id, NO_TERMS, time))
            .map(drop)
    }

    fn raises_itself(&self, desktop: &dyn Desktop) -> bool {
        desktop.activation_time().is_some()
    }
}
