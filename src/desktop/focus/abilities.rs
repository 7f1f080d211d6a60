//! What can be known and done for a terminal, for `doctor`.

use std::time::Duration;

use super::desktops::login::Login;
use super::panes::{Pane, Program};
use super::route::Place;
use super::survey::Survey;
use super::tty::Tty;
use super::window::TerminalWindow;

const TIMEOUT: Duration = Duration::from_secs(1);

pub struct Abilities {
    /// From the inside out.
    pub panes: Vec<PaneKind>,
    pub window: WindowKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PaneKind {
    Tmux { has_focus_events: bool },
    Screen,
    Zellij,
    Editor,
}

pub enum WindowKind {
    OverSsh,
    NoDesktop,
    /// The desktop does not answer, or does not show the terminal's window.
    Hidden {
        is_wayland: bool,
        is_gnome_on_wayland: bool,
    },
    Listed {
        desktop: &'static str,
        /// The terminal program, if it tells of its tabs.
        program: Option<&'static str>,
        raised_by: RaisedBy,
        knows_idle_time: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum RaisedBy {
    ClickAndJump,
    Click,
    Nothing,
}

impl Abilities {
    /// `None` if the process has no terminal.
    pub fn of(pid: i32) -> Option<Self> {
        let survey = Survey::new(TIMEOUT);
        let tty = Tty::of(pid)?;
        let place = Place::of_client(&tty, &survey).ok()?;
        Some(match place.routes(&survey).first() {
            Some(route) => Self {
                panes: route
                    .steps
                    .iter()
                    .map(|step| pane_kind(&*step.pane))
                    .collect(),
                window: window_kind(&route.outer, &survey),
            },
            None => Self {
                panes: place.pane.iter().map(|pane| pane_kind(&**pane)).collect(),
                window: WindowKind::NoDesktop,
            },
        })
    }
}

fn pane_kind(pane: &dyn Pane) -> PaneKind {
    match pane.program() {
        Program::Tmux => PaneKind::Tmux {
            has_focus_events: pane
                .clients()
                .iter()
                .any(|client| client.has_focus.is_some()),
        },
        Program::Screen => PaneKind::Screen,
        Program::Zellij => PaneKind::Zellij,
        Program::Editor => PaneKind::Editor,
    }
}

fn window_kind(tty: &Tty, survey: &Survey) -> WindowKind {
    if tty.is_over_ssh() {
        return WindowKind::OverSsh;
    }
    let Some(login) = Login::of(tty) else {
        return WindowKind::NoDesktop;
    };
    let Some(window) =
        TerminalWindow::just_typed_in(tty, &login, survey).filter(TerminalWindow::is_listed)
    else {
        return WindowKind::Hidden {
            is_wayland: login.is_wayland(),
            is_gnome_on_wayland: login.is_gnome_on_wayland(),
        };
    };
    let raised_by = if window.desktop.can_raise() {
        RaisedBy::ClickAndJump
    } else if window.application().is_some() {
        RaisedBy::Click
    } else {
        RaisedBy::Nothing
    };
    WindowKind::Listed {
        desktop: window.desktop.name(),
        program: window.tab.as_ref().map(|tab| tab.program_name()),
        raised_by,
        knows_idle_time: window.state.last_input.is_some(),
    }
}
