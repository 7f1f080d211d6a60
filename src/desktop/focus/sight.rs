//! What one route tells about the user: whether agy is in front of them, and their last input.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::desktops::login::Login;
use super::desktops::{Desktop, State};
use super::route::Route;
use super::survey::Survey;
use super::window::{Keyboard, TerminalWindow};
use crate::model::Focus;
use crate::platform::procfs;

/// The user counts as looking for this long after their last input.
const ATTENTION: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Front {
    /// Another pane, tab or window has the keyboard, or the screen is locked.
    No,
    /// Nothing speaks against it.
    Maybe,
    Yes,
}

/// Where to learn of the keys that may have been meant for agy.
#[derive(Clone)]
enum Keys {
    /// tmux knows the second of the last key on a client's terminal.
    At(Timestamp, PathBuf),
    /// Whatever is read from this terminal. That includes the terminal's answers to a program.
    ReadFrom(PathBuf),
}

/// The time of the user's last input that counts.
#[derive(Clone, Copy)]
pub struct Input {
    pub time: Timestamp,
    pub may_be_terminals_answer: bool,
}

pub struct Sight {
    pub front: Front,
    keys: Keys,
    pub is_locked: bool,
    /// What the desktop and the terminal program say about the outer terminal.
    pub keyboard: Keyboard,
    /// The desktop on which the user could bring agy to the front.
    pub desktop: Option<Arc<dyn Desktop>>,
    /// Only of a desktop that shows the terminal's window, so that its input is this user's.
    state: Option<Rc<State>>,
    panes_are_sure: bool,
    pub is_in_another_pane: bool,
}

impl Sight {
    pub fn along(route: &Route, survey: &Survey) -> Self {
        let mut sight = Self {
            front: Front::No,
            keys: Keys::ReadFrom(route.outer.path().to_owned()),
            is_locked: false,
            keyboard: Keyboard::Unknown,
            desktop: None,
            state: None,
            panes_are_sure: true,
            is_in_another_pane: false,
        };
        // From the outside in, as keys nearer to agy say more.
        for step in route.steps.iter().rev() {
            let client = &step.client;
            match step.pane.is_shown_to(client) {
                Some(false) => {
                    sight.is_in_another_pane = true;
                    return sight;
                }
                Some(true) => {
                    let tty = client.tty.path().to_owned();
                    sight.keys = match client.last_key {
                        Some(second) => Keys::At(second, tty),
                        None => Keys::ReadFrom(tty),
                    };
                }
                None => {
                    let Some(tty) = &step.pane_tty else {
                        return sight;
                    };
                    sight.keys = Keys::ReadFrom(tty.clone());
                    sight.panes_are_sure = false;
                }
            }
        }
        if let Some(login) = Login::of(&route.outer) {
            sight.look_at_desktop(route, &login, survey);
        }
        sight.front = sight.judge_front(route);
        sight
    }

    fn look_at_desktop(&mut self, route: &Route, login: &Login, survey: &Survey) {
        self.is_locked = survey.is_locked(login);
        if self.is_locked {
            self.desktop = login.desktops().into_iter().next();
            return;
        }
        if let Some(window) = TerminalWindow::of(&route.outer, login, survey) {
            self.is_locked = window.state.is_covered;
            self.keyboard = window.keyboard(survey);
            if window.is_listed() {
                self.desktop = Some(window.desktop);
                self.state = Some(window.state);
            }
        }
    }

    fn judge_front(&self, route: &Route) -> Front {
        // A client inside another pane hears of the focus only if that pane's program passes it on.
        let has_focus = route.steps.last().and_then(|step| step.client.has_focus);
        let is_in_window = matches!(self.keyboard, Keyboard::InWindow | Keyboard::InTerminal);
        if self.is_locked || self.keyboard == Keyboard::Elsewhere || has_focus == Some(false) {
            Front::No
        } else if self.panes_are_sure && (is_in_window || has_focus == Some(true)) {
            Front::Yes
        } else {
            Front::Maybe
        }
    }

    pub fn desktop_state(&self) -> Option<&State> {
        self.state.as_deref()
    }

    /// `heard` gives the exact time of a read from a terminal, if somebody was listening.
    pub fn last_input(&self, heard: impl Fn(&Path) -> Option<Timestamp>) -> Option<Input> {
        let on_desktop = self.desktop_state().and_then(|state| state.last_input);
        let is_all_for_agy = self.panes_are_sure && self.keyboard == Keyboard::InTerminal;
        if let Some(time) = on_desktop.filter(|_| is_all_for_agy) {
            return Some(Input {
                time,
                may_be_terminals_answer: false,
            });
        }
        let key = match &self.keys {
            Keys::At(second, tty) => heard(tty)
                .filter(|exact| exact.as_second() == second.as_second())
                .unwrap_or(*second),
            Keys::ReadFrom(tty) => procfs::last_read(tty).max(heard(tty))?,
        };
        Some(Input {
            // What came after the desktop's last input was no key.
            time: on_desktop.map_or(key, |last| key.min(last)),
            may_be_terminals_answer: matches!(self.keys, Keys::ReadFrom(_)),
        })
    }

    pub fn focus(&self) -> Focus {
        let is_recent = |input: Input| Timestamp::now().duration_since(input.time) <= ATTENTION;
        if !self.last_input(|_| None).is_some_and(is_recent) {
            return Focus::Unknown;
        }
        match self.front {
            Front::No => Focus::Unknown,
            Front::Maybe => Focus::Likely,
            Front::Yes => Focus::Certain,
        }
    }
}
