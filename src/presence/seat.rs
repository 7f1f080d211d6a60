//! Where the user sits, as seen from agy's terminal: whether they are looking at it, whether they
//! are on another machine, and the way there.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::tmux::Pane;
use super::windows::{Window, WindowSystem};
use crate::model::{Focus, Terminal};
use crate::platform::procfs::{self, Leader};

const QUESTION_TIMEOUT: Duration = Duration::from_millis(400);
const JUMP_TIMEOUT: Duration = Duration::from_secs(2);

/// The windows of the program that draws a process's terminal.
struct Emulator {
    system: WindowSystem,
    windows: Vec<Window>,
    /// It draws no other terminal, in a tab or a window.
    is_alone: bool,
}

pub fn focus(terminal: &Terminal) -> Focus {
    let Some(pane) = Pane::of(terminal, QUESTION_TIMEOUT) else {
        return match on_terminal(terminal).and_then(is_in_front) {
            Some(true) => Focus::Certain,
            Some(false) | None => Focus::Unknown,
        };
    };
    let judge = |pid| match is_in_front(pid) {
        Some(true) => Focus::Certain,
        Some(false) => Focus::Unknown,
        None if pane.has_focus_events => Focus::Certain,
        None => Focus::Likely,
    };
    let looking = pane
        .clients()
        .filter(|client| client.shows_pane && client.focused);
    looking
        .map(|client| judge(client.pid))
        .max()
        .unwrap_or(Focus::Unknown)
}

/// Whether the user reaches agy over SSH. In tmux the clients tell, and not where agy was started.
pub fn is_over_ssh(terminal: &Terminal) -> bool {
    let is_remote = |pid| {
        procfs::variables(pid, ["SSH_CONNECTION", "SSH_TTY", "SSH_CLIENT"])
            .iter()
            .any(Option::is_some)
    };
    match Pane::of(terminal, QUESTION_TIMEOUT) {
        Some(pane) if pane.clients().next().is_some() => {
            pane.clients().any(|client| is_remote(client.pid))
        }
        _ => on_terminal(terminal).is_some_and(is_remote),
    }
}

/// Selects agy's pane and raises its window, as far as each can be done. It fails if neither can.
pub fn go_to(terminal: &Terminal) -> Result<()> {
    if let Some(pane) = Pane::of(terminal, JUMP_TIMEOUT) {
        if let Some(client) = pane.select() {
            // Over SSH, or on a desktop that gives us no way, the pane is all that we can do.
            let _ = raise(client.pid);
        }
        return Ok(());
    }
    raise(on_terminal(terminal).context("it has no terminal that is still open")?)
}

/// The same after a click on a notification, with the activation token that came with it.
pub fn go_to_after_click(terminal: &Terminal, _token: Option<&str>) -> Result<()> {
    go_to(terminal)
}

/// Where only a click can raise agy's window, the desktop entry that the notification must name.
pub fn needs_click(_terminal: &Terminal) -> Option<&'static str> {
    None
}

/// The processes whose environment names the terminal program that the user sits at.
#[derive(Default)]
pub struct Viewers {
    /// The one that was used last comes first.
    pub pids: Vec<i32>,
    pub through_tmux: bool,
    /// tmux passes a wrapped escape sequence on from agy's pane, as it is shown or hidden now.
    pub tmux_allows_passthrough: bool,
}

pub fn viewers(terminal: &Terminal) -> Viewers {
    match Pane::of(terminal, QUESTION_TIMEOUT) {
        Some(pane) => Viewers {
            pids: pane.clients().map(|client| client.pid).collect(),
            through_tmux: true,
            tmux_allows_passthrough: false,
        },
        None => Viewers {
            pids: Vec::from_iter(on_terminal(terminal)),
            ..Viewers::default()
        },
    }
}

/// agy, or after its exit the shell that it ran in.
fn on_terminal(terminal: &Terminal) -> Option<i32> {
    let tty = terminal.tty.as_ref()?;
    let shell = || {
        procfs::leaders()
            .into_iter()
            .find(|leader| leader.terminal == *tty)
            .map(|leader| leader.pid)
    };
    terminal
        .pid
        .filter(|&pid| procfs::terminal(pid).as_ref() == Some(tty))
        .or_else(shell)
}

/// `None` when we are unsure: a window's pid does not say which of its tabs is in front.
fn is_in_front(pid: i32) -> Option<bool> {
    let Emulator {
        windows, is_alone, ..
    } = emulator(pid).ok()?;
    match (windows.iter().any(|window| window.focused), windows.len()) {
        (false, _) => Some(false),
        (true, 1) if is_alone => Some(true),
        (true, _) => None,
    }
}

fn raise(pid: i32) -> Result<()> {
    let Emulator {
        mut system,
        windows,
        ..
    } = emulator(pid)?;
    let [named] = procfs::variables(pid, ["WINDOWID"]);
    let named = named.and_then(|id| id.to_str()?.parse().ok());
    match (
        &windows[..],
        windows.iter().find(|window| Some(window.id) == named),
    ) {
        ([window], _) | (_, Some(window)) => system.raise(window),
        _ => bail!("its terminal program has several windows, and does not say which is agy's"),
    }
}

fn emulator(pid: i32) -> Result<Emulator> {
    let mut system = WindowSystem::of(pid)?;
    let (tty, mut windows, leaders) = (procfs::terminal(pid), system.windows()?, procfs::leaders());
    // The first ancestor that is not on this terminal has made it. One further up may have a
    // window too, and merely have started a server or another terminal.
    let maker = procfs::ancestors(pid)
        .find(|&ancestor| procfs::terminal(ancestor) != tty)
        .context("its terminal has no program")?;
    windows.retain(|window| window.pid == maker);
    if windows.is_empty() {
        bail!("{} shows no window of its terminal", system.name());
    }
    let is_sibling =
        |leader: &Leader| leader.parent == maker && Some(&leader.terminal) != tty.as_ref();
    Ok(Emulator {
        system,
        windows,
        is_alone: !leaders.iter().any(is_sibling),
    })
}
