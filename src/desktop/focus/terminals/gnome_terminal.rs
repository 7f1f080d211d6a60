//! gnome-terminal, through its search provider: that lists the tabs with their titles, and goes to
//! one. A window has the title of its current tab.

use std::collections::HashMap;

use anyhow::{Context, Result};
use zbus::{OwnedVariant, Variant};

use super::Tab;
use crate::desktop::focus::bus::{Bus, Object};
use crate::desktop::focus::desktops::login::Login;
use crate::desktop::focus::desktops::{Desktop, Window};
use crate::desktop::focus::tty::Tty;
use crate::platform::procfs;

const NO_TERMS: &[&str] = &[];

pub struct GnomeTerminalTab {
    bus: Bus,
    service: String,
    id: String,
}

struct Tabs {
    count: usize,
    our_title: String,
    our_title_is_unique: bool,
    /// The tabs of the window that had the focus last are listed last.
    ours_is_last: bool,
}

impl GnomeTerminalTab {
    pub const DESKTOP_ENTRY: &str = "org.gnome.Terminal";

    pub fn of(tty: &Tty, program: i32, login: &Login) -> Option<Self> {
        let service = tty.variable("GNOME_TERMINAL_SERVICE")?;
        let screen = tty.variable("GNOME_TERMINAL_SCREEN")?;
        let id = screen.rsplit('/').next()?.replace('_', "-");
        let bus = login.bus().ok()?;
        // Another terminal that was started from this one inherits these variables.
        (bus.pid_of(&service) == Some(program)).then_some(Self { bus, service, id })
    }

    /// A quicker test than [`Self::of`], which needs no bus.
    pub fn draws(tty: &Tty) -> bool {
        let program = tty.maker().map(procfs::executable);
        let file = program.and_then(|link| std::fs::read_link(link).ok());
        // After an upgrade the name has an ending.
        file.is_some_and(|file| file.to_string_lossy().contains("/gnome-terminal-server"))
    }

    fn search(&self) -> Object<'_> {
        let path = "/org/gnome/Terminal/SearchProvider";
        self.bus
            .object(&self.service, path, "org.gnome.Shell.SearchProvider2")
    }

    fn tabs(&self) -> Result<Tabs> {
        let ids: Vec<String> = self.search().ask("GetInitialResultSet", &(NO_TERMS,))?;
        let all: Vec<HashMap<String, OwnedVariant>> =
            self.search().ask("GetResultMetas", &(&ids,))?;
        let text = |tab: &HashMap<String, OwnedVariant>, key: &str| {
            <&str>::try_from(&**tab.get(key)?).ok().map(str::to_owned)
        };
        let ours = all
            .iter()
            .find(|tab| text(tab, "id").as_ref() == Some(&self.id));
        let title = ours
            .and_then(|tab| text(tab, "name"))
            .context("gnome-terminal no longer has its tab")?;
        let namesakes = all
            .iter()
            .filter(|tab| text(tab, "name").as_ref() == Some(&title));
        Ok(Tabs {
            count: ids.len(),
            ours_is_last: ids.last() == Some(&self.id),
            our_title_is_unique: namesakes.count() == 1,
            our_title: title,
        })
    }
}

impl Tab for GnomeTerminalTab {
    fn program_name(&self) -> Option<&'static str> {
        Some("gnome-terminal")
    }

    fn is_in_front(&self, windows: &[Window]) -> Option<bool> {
        let active = windows.iter().find(|window| window.is_active)?;
        let tabs = self.tabs().ok()?;
        if active.title != tabs.our_title {
            Some(false)
        } else if tabs.our_title_is_unique {
            Some(true)
        } else if tabs.count == windows.len() {
            Some(tabs.ours_is_last)
        } else {
            None
        }
    }

    fn select(&self, desktop: &dyn Desktop, token: Option<&str>) -> Result<()> {
        // The token brings the program to the front, which then may choose among its windows.
        if let Some(token) = token {
            let path = "/org/gnome/Terminal";
            let application = self
                .bus
                .object(&self.service, path, "org.freedesktop.Application");
            let platform_data = HashMap::from([
                ("activation-token", Variant::from(token)),
                ("desktop-startup-id", Variant::from(token)),
            ]);
            application.call("Activate", &(platform_data,))?;
        }
        let time = desktop.activation_time().unwrap_or(0);
        self.search()
            .call("ActivateResult", &(&self.id, NO_TERMS, time))
            .map(drop)
    }

    fn raises_itself(&self, desktop: &dyn Desktop) -> bool {
        desktop.activation_time().is_some()
    }

    fn possible_windows(&self, windows: &[Window]) -> Vec<Window> {
        match (windows, self.tabs()) {
            ([window], _) => vec![window.clone()],
            (_, Ok(tabs)) if tabs.our_title_is_unique => {
                let titled = windows
                    .iter()
                    .filter(|window| window.title == tabs.our_title);
                titled.cloned().collect()
            }
            _ => Vec::new(),
        }
    }

    fn desktop_entry(&self) -> Option<&'static str> {
        Some(Self::DESKTOP_ENTRY)
    }
}
