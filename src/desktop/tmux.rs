//! The commands that ask tmux about agy's pane, and go to it.

use std::process::Command;
use std::time::Duration;

use crate::event::Terminal;
use crate::os::process;

const PATIENCE: Duration = Duration::from_secs(2);

/// A pane's id, such as `%4`. Anything else could be read as an option or a second command.
pub fn pane(terminal: &Terminal) -> Option<&str> {
    let is_id = |pane: &&str| {
        pane.strip_prefix('%')
            .is_some_and(|number| number.parse::<u32>().is_ok())
    };
    terminal
        .tmux_pane
        .as_deref()
        .filter(is_id)
        .filter(|_| terminal.tmux_socket.is_some())
}

fn tmux(terminal: &Terminal) -> Option<Command> {
    pane(terminal)?;
    let mut command = Command::new("tmux");
    command
        .arg("-S")
        .arg(terminal.tmux_socket.as_ref()?)
        .env_remove("TMUX")
        .env_remove("TMUX_PANE");
    Some(command)
}

/// Lists the clients for [`shows_pane`]. `None` if agy is not in tmux.
pub fn list_clients(terminal: &Terminal) -> Option<Command> {
    let mut command = tmux(terminal)?;
    command.args([
        "list-clients",
        "-F",
        "#{pane_id} #{client_flags} #{client_activity} #{session_id} #{client_name}",
    ]);
    Some(command)
}

struct Client<'a> {
    pane: &'a str,
    focused: bool,
    activity: u64,
    session: &'a str,
    name: &'a str,
}

fn clients(listing: &str) -> impl Iterator<Item = Client<'_>> {
    listing.lines().filter_map(|line| {
        let [pane, flags, activity, session, name] = line.splitn(5, ' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Client {
            pane,
            focused: flags.split(',').any(|flag| flag == "focused"),
            activity: activity.parse().ok()?,
            session,
            name,
        })
    })
}

/// Whether agy's pane is the active one of a client that has the focus.
pub fn shows_pane(listing: &str, terminal: &Terminal) -> bool {
    clients(listing).any(|client| client.focused && Some(client.pane) == pane(terminal))
}

/// Makes agy's pane the active one, and brings a client to its session if none is there.
pub fn go_to(terminal: &Terminal) -> Option<()> {
    let pane = pane(terminal)?;
    let ask = |arguments: &[&str]| {
        process::run(tmux(terminal)?.args(arguments), PATIENCE)
            .ok()
            .filter(process::Exit::succeeded)
    };
    let session = ask(&[
        "select-window",
        "-t",
        pane,
        ";",
        "select-pane",
        "-t",
        pane,
        ";",
        "display-message",
        "-p",
        "-t",
        pane,
        "#{session_id}",
    ])?
    .output;
    let listing = process::run(&mut list_clients(terminal)?, PATIENCE)
        .ok()?
        .output;
    let client = clients(&listing)
        .max_by_key(|client| (client.session == session.trim(), client.activity))?;
    ask(&["switch-client", "-c", client.name, "-t", pane]).map(drop)
}
