//! Where the user sits, as seen from agy's terminal: whether they are looking at it, whether they
//! are on another machine, and the way there. Each of these can take a second or more.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};

use super::desktops::gnome;
use super::desktops::login::Login;
use super::panes::Program;
use super::prompts;
use super::route::{Place, Route, Step};
use super::sight::Sight;
use super::survey::Survey;
use super::tty::Tty;
use super::window::{Keyboard, TerminalWindow};
use crate::model::{Focus, Terminal};
use crate::platform::procfs;

/// How long tmux and its like may take: for the focus, while a notification waits, and for a jump.
const FOCUS_TIMEOUT: Duration = Duration::from_millis(900);
const NOTIFICATION_TIMEOUT: Duration = Duration::from_millis(400);
const JUMP_TIMEOUT: Duration = Duration::from_secs(3);
const CHECKS_AFTER_CLICK: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(500)];
/// The kernel dates a terminal's last key up to 8 s too early.
const JUST_TYPED: SignedDuration = SignedDuration::from_secs(10);

/// A process whose environment names the terminal program that the user sits at.
pub struct Viewer {
    pub pid: i32,
    pub through_tmux: bool,
}

pub fn focus(terminal: &Terminal) -> Focus {
    let survey = Survey::new(FOCUS_TIMEOUT);
    routes(terminal, &survey)
        .iter()
        .map(|route| Sight::along(route, &survey).focus())
        .max()
        .unwrap_or(Focus::Unknown)
}

/// A turn has started. If that was by the user's key, the window in front is the terminal's.
pub fn note_prompt(terminal: &Terminal) {
    let survey = Survey::new(FOCUS_TIMEOUT);
    for route in routes(terminal, &survey) {
        remember_window(&route, &survey);
    }
}

fn remember_window(route: &Route, survey: &Survey) -> Option<()> {
    let tty = &route.outer;
    let is_typed = Timestamp::now().duration_since(procfs::last_read(tty.path())?) < JUST_TYPED;
    let is_hidden = |step: &Step| step.pane.is_shown_to(&step.client) == Some(false);
    if !is_typed || route.steps.iter().any(is_hidden) {
        return None;
    }
    let window = TerminalWindow::just_typed_in(tty, &Login::of(tty)?, survey)
        .filter(|window| window.keyboard(survey) != Keyboard::Elsewhere)?;
    prompts::remember(survey.leader(tty.path())?, window.id()?, survey.leaders()).ok()
}

/// Whether the user reaches agy over SSH. In a pane the clients tell, and not where agy was started.
pub fn is_over_ssh(terminal: &Terminal) -> bool {
    let survey = Survey::new(NOTIFICATION_TIMEOUT);
    let Ok(Some(place)) = Place::find(terminal, &survey) else {
        return false;
    };
    let mut routes = place.routes(&survey);
    routes.retain(Route::is_in_session);
    if routes.is_empty() {
        return place.tty.is_some_and(|tty| tty.is_over_ssh());
    }
    routes.iter().any(|route| route.outer.is_over_ssh())
}

/// The one that was used last. There is none behind a program that passes no escape sequence on.
pub fn viewer(terminal: &Terminal) -> Option<Viewer> {
    let passes_on = |route: &Route| match &route.steps[..] {
        [] => true,
        [step] => step.pane.program() == Program::Tmux && route.is_in_session(),
        _ => false,
    };
    let survey = Survey::new(NOTIFICATION_TIMEOUT);
    let route = routes(terminal, &survey).into_iter().find(passes_on)?;
    Some(Viewer {
        pid: route.outer.pid(),
        through_tmux: !route.steps.is_empty(),
    })
}

/// Where only a click can raise agy's window, the desktop entry that the notification must name.
pub fn raised_only_by_click(terminal: &Terminal) -> Option<&'static str> {
    let survey = Survey::new(NOTIFICATION_TIMEOUT);
    let outer = routes(terminal, &survey).into_iter().next()?.outer;
    let login = Login::of(&outer).filter(Login::is_gnome_on_wayland)?;
    gnome::application_of(&login.bus().ok()?, &outer.makers(survey.leaders()))
}

/// Selects agy's pane and raises its window, as far as each can be done. It fails if neither can.
pub fn go_to(terminal: &Terminal) -> Result<()> {
    go(terminal, None).map(drop)
}

/// The same after a click on a notification, with the activation token that came with it.
pub fn go_to_after_click(terminal: &Terminal, token: Option<&str>) -> Result<()> {
    let Some(raised) = go(terminal, token)? else {
        return Ok(());
    };
    // The notification closes meanwhile, and Plasma may then give the focus back to the last window.
    for pause in CHECKS_AFTER_CLICK {
        thread::sleep(pause);
        let survey = Survey::new(JUMP_TIMEOUT);
        let window = window_of(&raised, &survey)?;
        if window.desktop.can_raise() && window.keyboard(&survey) == Keyboard::Elsewhere {
            window.raise(None)?;
        }
    }
    Ok(())
}

/// Returns the outer terminal, if its window was raised.
fn go(terminal: &Terminal, token: Option<&str>) -> Result<Option<Tty>> {
    let survey = Survey::new(JUMP_TIMEOUT);
    let place = Place::find(terminal, &survey)?.context("it has no terminal that is still open")?;
    let Some(route) = place.routes(&survey).into_iter().next() else {
        return select_for_next_client(&place, &survey).map(|()| None);
    };
    let mut has_selected = false;
    for step in &route.steps {
        has_selected |= step.pane.select(Some(&step.client)).is_ok();
    }
    match window_of(&route.outer, &survey).and_then(|window| window.raise(token)) {
        Ok(()) => Ok(Some(route.outer)),
        // Over SSH, or on a desktop that gives us no way, the pane is all that we can do.
        Err(_) if has_selected => Ok(None),
        Err(why) => Err(why),
    }
}

fn routes(terminal: &Terminal, survey: &Survey) -> Vec<Route> {
    match Place::find(terminal, survey) {
        Ok(Some(place)) => place.routes(survey),
        Ok(None) | Err(_) => Vec::new(),
    }
}

/// Nobody is attached, and whoever attaches next should find agy.
fn select_for_next_client(place: &Place, survey: &Survey) -> Result<()> {
    let pane = place.pane.as_ref().context("it has no pane")?;
    let client = pane.clients().into_iter().next();
    let selected = pane.select(client.as_ref());
    match client.filter(|_| pane.program() == Program::Editor) {
        Some(editor) => select_for_next_client(&Place::of_client(&editor.tty, survey)?, survey),
        None => selected,
    }
}

fn window_of(tty: &Tty, survey: &Survey) -> Result<TerminalWindow> {
    let login = Login::of(tty).context("its terminal is not on a desktop of this machine")?;
    TerminalWindow::of(tty, &login, survey)
        .context("its desktop lets no program see or raise another's window")
}
