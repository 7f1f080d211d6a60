//! Asks tmux about agy's pane, and goes to it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::model::Terminal;
use crate::platform::process;

pub struct Pane<'a> {
    id: &'a str,
    socket: &'a Path,
    timeout: Duration,
    /// Whether tmux is told when a client's terminal loses the focus.
    pub has_focus_events: bool,
    /// All of the server's, the one that was used last at the end.
    clients: Vec<Client>,
}

pub struct Client {
    pub pid: i32,
    pub focused: bool,
    pub shows_pane: bool,
    in_session: bool,
    activity: u64,
    name: String,
}

impl<'a> Pane<'a> {
    /// `None` if agy is not in tmux, or tmux does not answer in time.
    pub fn of(terminal: &'a Terminal, timeout: Duration) -> Option<Self> {
        // Anything but an id, such as `%4`, could be read as an option or a second command.
        let is_id = |id: &&str| {
            id.strip_prefix('%')
                .is_some_and(|number| number.parse::<u32>().is_ok())
        };
        let mut pane = Self {
            id: terminal.tmux_pane.as_deref().filter(is_id)?,
            socket: terminal.tmux_socket.as_deref()?,
            timeout,
            has_focus_events: false,
            clients: Vec::new(),
        };
        const PANE: &str = "#{pane_id} #{session_id} #{pane_tty} #{focus-events} .";
        const CLIENT: &str = "#{pane_id} #{session_id} #{client_pid} #{client_activity} #{client_flags} #{client_name}";
        let answer = pane.run(&[
            "display-message",
            "-p",
            "-t",
            pane.id,
            PANE,
            ";",
            "list-clients",
            "-F",
            CLIENT,
        ])?;
        let mut lines = answer
            .lines()
            .map(|line| line.splitn(6, ' ').collect::<Vec<_>>());
        let [id, session, tty, focus_events, _] = lines.next()?[..] else {
            return None;
        };
        // A terminal that was started from inside tmux inherits a pane that is not its own.
        if id != pane.id
            || terminal
                .tty
                .as_ref()
                .is_some_and(|own| own != Path::new(tty))
        {
            return None;
        }
        let client = |words: Vec<&str>| {
            let [shown, in_session, pid, activity, flags, name] = words[..] else {
                return None;
            };
            Some(Client {
                pid: pid.parse().ok()?,
                focused: flags.split(',').any(|flag| flag == "focused"),
                shows_pane: shown == id,
                in_session: in_session == session,
                activity: activity.parse().ok()?,
                name: name.to_owned(),
            })
        };
        pane.clients = lines.filter_map(client).collect();
        pane.clients.sort_by_key(|client| client.activity);
        pane.has_focus_events = matches!(focus_events, "1" | "on");
        Some(pane)
    }

    /// Those of the pane's session.
    pub fn clients(&self) -> impl Iterator<Item = &Client> {
        self.clients
            .iter()
            .filter(|client| client.in_session || client.shows_pane)
    }

    /// Makes it the active pane, and brings a client to its session if none is there. Returns that client.
    pub fn select(&self) -> Option<&Client> {
        self.run(&[
            "select-window",
            "-t",
            self.id,
            ";",
            "select-pane",
            "-t",
            self.id,
        ])?;
        let client = self.clients().last().or(self.clients.last())?;
        self.run(&["switch-client", "-c", &client.name, "-t", self.id])
            .map(|_| client)
    }

    fn run(&self, arguments: &[&str]) -> Option<String> {
        let mut tmux = Command::new("tmux");
        tmux.arg("-S")
            .arg(self.socket)
            .args(arguments)
            .env_remove("TMUX")
            .env_remove("TMUX_PANE");
        process::run(&mut tmux, self.timeout)
            .ok()
            .filter(process::Exit::succeeded)
            .map(|exit| exit.output)
    }
}
