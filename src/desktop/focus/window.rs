//! The window that draws a terminal: whether it is in front, and how to raise it.

use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::desktops::login::Login;
use super::desktops::{Desktop, State, Window};
use super::survey::Survey;
use super::terminals::Tab;
use super::terminals::gnome_terminal::GnomeTerminalTab;
use super::terminals::konsole::KonsoleTab;
use super::terminals::plain::PlainTab;
use super::tty::Tty;

/// How long a window may take to come to the front, before the next is tried.
const RAISE_TIMEOUT: Duration = Duration::from_secs(1);
const RAISE_CHECKS: Duration = Duration::from_millis(40);

pub struct TerminalWindow {
    tty: Tty,
    login: Login,
    /// The process of the terminal program.
    program: i32,
    desktop: Rc<dyn Desktop>,
    state: Rc<State>,
}

impl TerminalWindow {
    /// `None` if no desktop answers. One that answers may still not show the window.
    pub fn of(tty: &Tty, login: &Login, survey: &Survey) -> Option<Self> {
        let program = tty.maker()?;
        let mut best = None;
        for desktop in login.desktops() {
            let Some(state) = survey.state(&*desktop, program) else {
                continue;
            };
            let found = Self {
                tty: tty.clone(),
                login: login.clone(),
                program,
                desktop,
                state,
            };
            if found.is_listed() {
                return Some(found);
            }
            best = best.or(Some(found));
        }
        best
    }

    pub fn desktop(&self) -> &Rc<dyn Desktop> {
        &self.desktop
    }

    pub fn state(&self) -> &Rc<State> {
        &self.state
    }

    /// The desktop shows a window of the terminal program.
    pub fn is_listed(&self) -> bool {
        !self.windows_in(&self.state).is_empty()
    }

    pub fn tab(&self, survey: &Survey) -> Box<dyn Tab> {
        if let Some(tab) = KonsoleTab::of(&self.tty, self.program, &self.login) {
            return Box::new(tab);
        }
        if let Some(tab) = GnomeTerminalTab::of(&self.tty, self.program, &self.login) {
            return Box::new(tab);
        }
        Box::new(PlainTab::of(&self.tty, self.program, survey.leaders()))
    }

    /// Whether the terminal has the keyboard. `None` if we cannot be sure.
    pub fn is_in_front(&self, survey: &Survey) -> Option<bool> {
        let windows = self.windows_in(&self.state);
        if is_behind_another_program(&windows) {
            return Some(false);
        }
        self.tab(survey).is_in_front(&windows)
    }

    /// Selects the tab, and raises its window. `token` is from a click on a notification.
    pub fn raise(&self, token: Option<&str>, survey: &Survey) -> Result<()> {
        let tab = self.tab(survey);
        if !self.desktop.can_raise() {
            if token.is_none() || tab.desktop_entry().is_none() {
                bail!(
                    "{} lets no program raise another's window",
                    self.desktop.name()
                );
            }
            return tab.select(&*self.desktop, token);
        }
        if !self.is_listed() {
            bail!("{} shows no window of its terminal", self.desktop.name());
        }
        tab.select(&*self.desktop, None)?;
        if tab.raises_itself(&*self.desktop) {
            return Ok(());
        }
        match &tab.possible_windows(&self.windows_now()?)[..] {
            [] => {
                bail!("its terminal program has several windows, and does not say which is agy's")
            }
            [window] => self.desktop.raise(window),
            several => self.try_each(several, &*tab),
        }
    }

    /// Windows can have the same title, and then only the one in front can be told from the rest.
    fn try_each(&self, windows: &[Window], tab: &dyn Tab) -> Result<()> {
        for window in windows {
            self.desktop.raise(window)?;
            let deadline = Instant::now() + RAISE_TIMEOUT;
            while Instant::now() < deadline {
                thread::sleep(RAISE_CHECKS);
                if tab.is_in_front(&self.windows_now()?) != Some(false) {
                    return Ok(());
                }
            }
        }
        bail!("none of its terminal program's windows shows it")
    }

    fn windows_now(&self) -> Result<Vec<Window>> {
        let state = self.desktop.state(self.program);
        Ok(self.windows_in(&state.context("the desktop does not answer")?))
    }

    fn windows_in(&self, state: &State) -> Vec<Window> {
        let windows = state.windows.iter();
        let ours = windows.filter(|window| window.pid == self.program);
        ours.cloned().collect()
    }
}

fn is_behind_another_program(windows: &[Window]) -> bool {
    !windows.is_empty() && !windows.iter().any(|window| window.is_active)
}
