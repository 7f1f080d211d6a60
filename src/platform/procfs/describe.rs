//! All that we keep about an agy process.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use super::locks::identity;
use super::processes::{Stat, start_ticks, stat, time_of_ticks, variables};
use super::terminals::{as_seen_by, terminal};
use crate::model::Process;
use crate::text::clean_some;

/// In clock ticks: how soon after a terminal's program a hook's own command starts in it.
const STARTED_WITH_TERMINAL: u64 = 100;

pub fn process(pid: i32) -> Option<Process> {
    let ticks = start_ticks(pid)?;
    // The rest of its environment may be secrets.
    let [pane, tmux, event] = variables(pid, ["TMUX_PANE", "TMUX", "AGY_EVENT"]);
    let mut tmux_pane = pane.and_then(|pane| clean_some(&pane.to_string_lossy()));
    let mut tmux_socket = tmux.as_ref().and_then(socket_in);
    if let Some(socket) = &tmux_socket
        && !is_the_same_file_here(pid, Path::new(socket))
    {
        tmux_pane = None;
        tmux_socket = None;
    }
    let cwd = fs::read_link(format!("/proc/{pid}/cwd")).ok();
    Some(Process {
        pid,
        ticks,
        started: time_of_ticks(ticks),
        in_container: cwd
            .as_ref()
            .is_some_and(|cwd| !is_the_same_file_here(pid, cwd)),
        cwd: cwd.map(Into::into),
        tty: terminal(pid).map(Into::into),
        tmux_pane,
        tmux_socket,
        nested: event.is_some() && !is_later_in_a_terminal(pid).unwrap_or(false),
        headless: None,
    })
}

/// Whether it has a hook's variables, and nobody typed its command. A later run of that hook may
/// then have started it, through a tmux server that an earlier run has left.
pub fn may_be_a_hooks_command(pid: i32) -> bool {
    let [event] = variables(pid, ["AGY_EVENT"]);
    event.is_some() && stat(pid).is_some_and(|own| !is_typed(&own))
}

/// A shell gives each command that is typed a process group of its own.
fn is_typed(process: &Stat) -> bool {
    process.group != process.session
}

/// A hook has no terminal, but it may start a program that makes them, such as a tmux server. That
/// hands the hook's variables to all that the user starts in it later.
fn is_later_in_a_terminal(pid: i32) -> Option<bool> {
    let own = stat(pid).filter(|own| own.tty != 0)?;
    let first_on_terminal = stat(own.session)?;
    let maker = stat(first_on_terminal.parent)?;
    let asked_for = if is_typed(&own) {
        own.ticks
    } else {
        first_on_terminal.ticks
    };
    Some(asked_for.saturating_sub(maker.ticks) > STARTED_WITH_TERMINAL)
}

/// `$TMUX` is SOCKET,PID,SESSION, where the socket's path may hold commas too.
fn socket_in(tmux: &OsString) -> Option<OsString> {
    let socket = tmux.as_bytes().rsplitn(3, |&byte| byte == b',').last()?;
    (!socket.is_empty()).then(|| OsString::from_vec(socket.to_vec()))
}

/// The path is touched only for a process in a container or a sandbox.
fn is_the_same_file_here(pid: i32, path: &Path) -> bool {
    let view = |process: &str| {
        ["ns/mnt", "root"].map(|link| fs::read_link(format!("/proc/{process}/{link}")).ok())
    };
    if view(&pid.to_string()) == view("self") {
        return true;
    }
    match (fs::metadata(as_seen_by(pid, path)), fs::metadata(path)) {
        (Ok(theirs), Ok(ours)) => identity(&theirs) == identity(&ours),
        _ => false,
    }
}
