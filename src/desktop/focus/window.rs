//! The window that draws a terminal: whether it is in front, and how to raise it.
//!
//! It belongs to the nearest process above the terminal that has a window. Of several, it is the
//! one that was in front when the user typed their last prompt there.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::desktops::login::Login;
use super::desktops::{Desktop, State, Window, gnome};
use super::survey::Survey;
use super::terminals::Tab;
use super::terminals::gnome_terminal::GnomeTerminalTab;
use super::terminals::konsole::KonsoleTab;
use super::tty::Tty;

pub struct TerminalWindow {
    pub desktop: Arc<dyn Desktop>,
    pub state: Rc<State>,
    /// Where the terminal program tells of its tabs.
    pub tab: Option<Box<dyn Tab>>,
    login: Login,
    /// The processes above the terminal, the nearest first.
    makers: Vec<i32>,
    /// All that the terminal program has.
    windows: Vec<Window>,
    /// The one of those that has the terminal.
    own: Option<Window>,
}

/// Where the keyboard is, as far as a desktop and a terminal program tell.
#[derive(Clone, Copy, PartialEq)]
pub enum Keyboard {
    Unknown,
    Elsewhere,
    /// In the terminal's window, which may show another tab or an editor.
    InWindow,
    InTerminal,
}

impl TerminalWindow {
    /// `None` if no desktop answers. One that answers may still not show the window.
    pub fn of(tty: &Tty, login: &Login, survey: &Survey) -> Option<Self> {
        let remembered = survey.prompt_window(tty);
        Self::find(tty, login, survey, |window| Some(&window.id) == remembered)
    }

    /// The same for a terminal in which the user has just typed.
    pub fn just_typed_in(tty: &Tty, login: &Login, survey: &Survey) -> Option<Self> {
        Self::find(tty, login, survey, |window| window.is_active)
    }

    fn find(
        tty: &Tty,
        login: &Login,
        survey: &Survey,
        was_typed_in: impl Fn(&Window) -> bool,
    ) -> Option<Self> {
        let makers = tty.makers(survey.leaders());
        let maker = *makers.first()?;
        let mut best = None;
        for desktop in login.desktops() {
            let Some(state) = survey.state(&*desktop, &makers) else {
                continue;
            };
            let mut windows = nearest_windows(&makers, &state);
            // If the desktop hides some programs, one further up may merely have started the terminal.
            let is_doubtful = !state.has_all_windows && windows.iter().all(|it| it.pid != maker);
            if is_doubtful && !windows.iter().any(&was_typed_in) {
                windows.clear();
            }
            let is_listed = !windows.is_empty();
            if is_listed || best.is_none() {
                best = Some((desktop, state, windows));
            }
            if is_listed {
                break;
            }
        }
        let (desktop, state, windows) = best?;
        let named = tty.variable("WINDOWID");
        let own = windows
            .iter()
            .find(|window| windows.len() == 1 || Some(&window.id) == named.as_ref())
            .or_else(|| windows.iter().find(|window| was_typed_in(window)));
        Some(Self {
            desktop,
            state,
            tab: tab_of(tty, maker, login),
            login: login.clone(),
            makers,
            own: own.cloned(),
            windows,
        })
    }

    /// The desktop shows a window of the terminal program.
    pub fn is_listed(&self) -> bool {
        !self.windows.is_empty()
    }

    pub fn id(&self) -> Option<&str> {
        Some(&self.own.as_ref()?.id)
    }

    pub fn keyboard(&self, survey: &Survey) -> Keyboard {
        if !self.is_listed() {
            return Keyboard::Unknown;
        }
        let Some(active) = self.windows.iter().find(|window| window.is_active) else {
            return Keyboard::Elsewhere;
        };
        if self.own.as_ref().is_some_and(|own| !own.is_active) {
            return Keyboard::Elsewhere;
        }
        match self.tab.as_ref().and_then(|tab| tab.is_current(active)) {
            Some(false) => Keyboard::Elsewhere,
            _ if self.own.is_none() => Keyboard::Unknown,
            Some(true) => Keyboard::InTerminal,
            // A program that leaves its terminals to another process may be an editor.
            None if self.makers.first() != Some(&active.pid) => Keyboard::InWindow,
            None => {
                let leaders = survey.leaders().iter();
                let terminals = leaders.filter(|it| it.parent == active.pid).count();
                if terminals <= self.windows.len() {
                    Keyboard::InTerminal
                } else {
                    Keyboard::InWindow
                }
            }
        }
    }

    /// The terminal program's name on GNOME, if a click lets it raise itself.
    pub fn application(&self) -> Option<&'static str> {
        gnome::application_of(&self.login.bus().ok()?, &self.makers)
    }

    /// Selects the tab, and raises its window. `token` is from a click on a notification.
    pub fn raise(&self, token: Option<&str>) -> Result<()> {
        let name = self.desktop.name();
        if !self.desktop.can_raise() {
            let Some((token, application)) = token.zip(self.application()) else {
                bail!("{name} lets no program raise another's window");
            };
            // The token brings the program to the front, which then may choose among its windows.
            gnome::activate(&self.login.bus()?, application, token)?;
            return self
                .tab
                .iter()
                .try_for_each(|tab| tab.select(&*self.desktop));
        }
        if !self.is_listed() {
            bail!("{name} shows no window of its terminal");
        }
        if let Some(tab) = &self.tab {
            tab.select(&*self.desktop)?;
            if tab.raises_itself(&*self.desktop) {
                return Ok(());
            }
        }
        let own = self.own.as_ref().context(
            "its terminal program has several windows, and we learn which is agy's only when you type a prompt while the daemon runs",
        )?;
        self.desktop.raise(own)
    }
}

fn nearest_windows(makers: &[i32], state: &State) -> Vec<Window> {
    let of = |&pid: &i32| Vec::from_iter(state.windows.iter().filter(|it| it.pid == pid).cloned());
    let mut each = makers.iter().map(of);
    each.find(|windows| !windows.is_empty()).unwrap_or_default()
}

fn tab_of(tty: &Tty, program: i32, login: &Login) -> Option<Box<dyn Tab>> {
    if let Some(tab) = KonsoleTab::of(tty, program, login) {
        return Some(Box::new(tab));
    }
    GnomeTerminalTab::of(tty, program, login).map(|tab| Box::new(tab) as _)
}
