//! What we can know and do in a terminal, and what would make more work, in the words of `doctor`.

use std::time::Duration;

use super::focus::desktops::login::Login;
use super::focus::panes::{Pane, Program};
use super::focus::route::Place;
use super::focus::survey::Survey;
use super::focus::tty::Tty;
use super::focus::window::TerminalWindow;
use super::notifications::server::Server;

const TIMEOUT: Duration = Duration::from_secs(1);

const NO_DESKTOP: &str = "this terminal is on no desktop of this machine";
const ONLY_KEYS: &str = "Only keys typed here show that you are looking, and `unless_focused = \"certain\"` never holds. \
    In tmux with `set -g focus-events on` it does, and a click and `jump` select agy's pane";

/// A sentence for each pane from the inside out, and one for the window. `None` if the process has
/// no terminal.
pub fn describe(pid: i32, server: Option<&Server>) -> Option<(Vec<&'static str>, String)> {
    let survey = Survey::new(TIMEOUT);
    let place = Place::of_client(&Tty::of(pid)?, &survey).ok()?;
    let (panes, window) = match place.routes(&survey).into_iter().next() {
        Some(route) => (
            Vec::from_iter(route.steps.into_iter().map(|step| step.pane)),
            find_window(&route.outer, &survey),
        ),
        None => (Vec::from_iter(place.pane), Err(NO_DESKTOP)),
    };
    let of_window = match &window {
        Ok(window) => describe_window(window, server),
        Err(why) if panes.is_empty() => format!("{why}. {ONLY_KEYS}"),
        Err(why) => why.to_string(),
    };
    let of_panes = panes
        .iter()
        .map(|pane| describe_pane(&**pane, window.is_ok()));
    Some((of_panes.collect(), of_window))
}

fn describe_pane(pane: &dyn Pane, sees_window: bool) -> &'static str {
    let has_focus_events = || pane.clients().iter().any(|it| it.has_focus.is_some());
    match pane.program() {
        Program::Tmux if sees_window || has_focus_events() => {
            "tmux: we know whether you are looking at agy's pane, and a click and `jump` select it"
        }
        Program::Tmux => {
            "tmux: a click and `jump` select agy's pane. Add `set -g focus-events on` to your tmux.conf, \
             and attach again, to let us know when you turn to another window"
        }
        Program::Screen => {
            "screen: a click and `jump` select agy's window, and we know the current one while one terminal is attached"
        }
        Program::Zellij => {
            "zellij: while one terminal is attached, we know the focused pane, and a click and `jump` go to agy's unless it floats"
        }
        Program::Editor => {
            "inside an editor or a like program: a click and `jump` go as far as that program, and only keys typed here show that you are looking"
        }
    }
}

/// The error says why no desktop shows it.
fn find_window(tty: &Tty, survey: &Survey) -> Result<TerminalWindow, &'static str> {
    if tty.is_over_ssh() {
        return Err("over SSH we cannot see or raise your terminal's window");
    }
    let login = Login::of(tty).ok_or(NO_DESKTOP)?;
    let why_hidden = if login.is_gnome_on_wayland() {
        "GNOME on Wayland does not let us see or raise this terminal's window, as it does gnome-terminal's and Ptyxis's"
    } else if login.is_wayland() {
        "this Wayland desktop does not show us this terminal's window, so we notify and cannot raise it. Plasma 6 and sway show that of most terminals"
    } else {
        "X11 does not answer, or shows no window of the program that draws this terminal"
    };
    let window = TerminalWindow::just_typed_in(tty, &login, survey);
    window.filter(TerminalWindow::is_listed).ok_or(why_hidden)
}

fn describe_window(window: &TerminalWindow, server: Option<&Server>) -> String {
    let can_raise = window.desktop.can_raise();
    let raising = if can_raise && server.is_none_or(Server::ignores_clicks) {
        "`jump` raises agy's window"
    } else if can_raise {
        "a click and `jump` raise agy's window"
    } else if window.application().is_some() && server.is_some_and(Server::lets_named_program_raise)
    {
        "a click raises agy's window, and `jump` shows a notification to click"
    } else {
        "nothing can raise agy's window. From GNOME 46 a click raises that of gnome-terminal or Ptyxis"
    };
    let tabs = match window.tab.as_ref().map(|tab| tab.program_name()) {
        Some(program) => format!("We know which window and tab of {program} is in front"),
        None => "We know whether it is in front, but its tab only by where you type".to_owned(),
    };
    let input = match window.state.last_input {
        Some(_) => "Keys and the mouse",
        None => "Keys, but not the mouse,",
    };
    let desktop = window.desktop.name();
    format!("{desktop}: {raising}. {tabs}. {input} show that you are there")
}
