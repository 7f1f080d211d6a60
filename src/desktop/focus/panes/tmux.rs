//! tmux, from 3.2.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{Client, Pane, Program, output_of};
use crate::desktop::focus::tty::Tty;
use crate::platform::procfs;

const PANE: &str = "pane #{pane_id} #{session_id} #{pid} #{pane_tty} #{focus-events}";
const CLIENT: &str = "client #{pane_id} #{session_id} #{client_pid} #{client_activity} #{client_flags} #{client_name}";

/// What a server has said about all its panes and clients.
pub struct Server {
    program: PathBuf,
    socket: PathBuf,
    timeout: Duration,
    /// A pane has a line for each session that it is in.
    panes: Vec<PaneLine>,
    /// Only people, and the one who typed last comes first.
    clients: Vec<ClientLine>,
}

#[derive(Clone)]
struct PaneLine {
    id: String,
    session: String,
    server: i32,
    tty: PathBuf,
    has_focus_events: bool,
}

struct ClientLine {
    active_pane: String,
    session: String,
    tty: Tty,
    last_key: Timestamp,
    is_focused: bool,
    /// It is locked, or stopped as a job. It keeps its focus meanwhile.
    is_suspended: bool,
    name: String,
}

pub struct TmuxPane {
    server: Rc<Server>,
    line: PaneLine,
}

/// The program of the server that has made a pane, as a client of another version may be refused.
pub fn program_behind(pane: Option<&Tty>) -> PathBuf {
    let is_tmux = |program: &PathBuf| {
        let file = fs::read_link(program).unwrap_or_default();
        let name = file.file_name().unwrap_or_default();
        name.as_encoded_bytes().starts_with(b"tmux")
    };
    let makers = pane.and_then(Tty::maker).map(procfs::executable);
    makers.filter(is_tmux).unwrap_or_else(|| "tmux".into())
}

impl Server {
    pub fn ask(program: &Path, socket: &Path, timeout: Duration) -> Result<Self> {
        let mut server = Self {
            program: program.to_owned(),
            socket: socket.to_owned(),
            timeout,
            panes: Vec::new(),
            clients: Vec::new(),
        };
        let answer = server.run(&["list-panes", "-aF", PANE, ";", "list-clients", "-F", CLIENT])?;
        server.panes = answer.lines().filter_map(PaneLine::parse).collect();
        server.clients = answer.lines().filter_map(ClientLine::parse).collect();
        server.clients.sort_by_key(|client| client.last_key);
        server.clients.reverse();
        Ok(server)
    }

    /// A terminal that was started from inside tmux inherits a pane that is not its own, so the
    /// pane must be on `tty` if there is one.
    pub fn pane(self: &Rc<Self>, id: &str, tty: Option<&Path>) -> Option<TmuxPane> {
        let line = self.panes.iter().find(|pane| pane.id == id)?;
        tty.is_none_or(|tty| tty == line.tty).then(|| TmuxPane {
            server: self.clone(),
            line: line.clone(),
        })
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut tmux = Command::new(&self.program);
        tmux.arg0("tmux")
            .arg("-S")
            .arg(&self.socket)
            .args(arguments)
            .env_remove("TMUX")
            .env_remove("TMUX_PANE");
        output_of("tmux", &mut tmux, self.timeout)
    }
}

impl PaneLine {
    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.split(' ').collect();
        let ["pane", id, session, server, tty, focus_events] = words[..] else {
            return None;
        };
        Some(Self {
            id: id.to_owned(),
            session: session.to_owned(),
            server: server.parse().ok()?,
            tty: tty.into(),
            has_focus_events: matches!(focus_events, "1" | "on"),
        })
    }
}

impl ClientLine {
    /// `None` for a program that is attached with `tmux -C`.
    fn parse(line: &str) -> Option<Self> {
        let words: Vec<&str> = line.splitn(7, ' ').collect();
        let ["client", pane, session, pid, activity, flags, name] = words[..] else {
            return None;
        };
        let has_flag = |wanted| flags.split(',').any(|flag| flag == wanted);
        if has_flag("control-mode") {
            return None;
        }
        Some(Self {
            active_pane: pane.to_owned(),
            session: session.to_owned(),
            tty: Tty::of(pid.parse().ok()?)?,
            last_key: Timestamp::from_second(activity.parse().ok()?).ok()?,
            is_focused: has_flag("focused"),
            is_suspended: has_flag("suspended"),
            name: name.to_owned(),
        })
    }
}

impl TmuxPane {
    fn is_in(&self, session: &str) -> bool {
        let mut panes = self.server.panes.iter();
        panes.any(|pane| pane.id == self.line.id && pane.session == session)
    }

    fn line_of(&self, client: &Client) -> Option<&ClientLine> {
        let mut lines = self.server.clients.iter();
        lines.find(|line| line.tty.pid() == client.tty.pid())
    }
}

impl Pane for TmuxPane {
    fn program(&self) -> Program {
        Program::Tmux
    }

    fn server(&self) -> Option<i32> {
        Some(self.line.server)
    }

    fn clients(&self) -> Vec<Client> {
        let client = |line: &ClientLine| Client {
            tty: line.tty.clone(),
            is_in_session: self.is_in(&line.session),
            // With no focus events, tmux calls a client focused for ever.
            has_focus: (self.line.has_focus_events || !line.is_focused).then_some(line.is_focused),
            last_key: Some(line.last_key),
        };
        let mut clients: Vec<Client> = self.server.clients.iter().map(client).collect();
        clients.sort_by_key(|client| !client.is_in_session);
        clients
    }

    fn is_shown_to(&self, client: &Client) -> Option<bool> {
        let line = self.line_of(client)?;
        Some(line.active_pane == self.line.id && !line.is_suspended)
    }

    fn select(&self, client: Option<&Client>) -> Result<()> {
        let id = self.line.id.as_str();
        let Some(client) = client else {
            let select = ["select-window", "-t", id, ";", "select-pane", "-t", id];
            return self.server.run(&select).map(drop);
        };
        let line = self.line_of(client).context("the tmux client has left")?;
        // A window can be in several sessions, and the client should stay in its own.
        let session = if client.is_in_session {
            &line.session
        } else {
            &self.line.session
        };
        let target = format!("{session}:.{id}");
        let switch = ["switch-client", "-c", &line.name, "-t", &target];
        self.server.run(&switch).map(drop)
    }
}
