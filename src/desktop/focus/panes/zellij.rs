//! zellij, from 0.40. It tells which pane each client is on, but not which client is which.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::{Client, Pane, Program, output_of};
use crate::desktop::focus::tty::Tty;
use crate::platform::procfs;

/// The most panes of one tab that a search goes through.
const MAX_PANES: usize = 32;

pub struct ZellijPane {
    server: i32,
    /// FOLDER/VERSION/SESSION.
    socket: PathBuf,
    id: String,
    attached: Vec<Tty>,
    is_shown: OnceCell<Option<bool>>,
    timeout: Duration,
}

impl ZellijPane {
    pub fn of(tty: &Tty, timeout: Duration) -> Option<Self> {
        let number: u32 = tty.variable("ZELLIJ_PANE_ID")?.parse().ok()?;
        let server = tty.maker()?;
        let arguments = procfs::arguments(server)?;
        let socket = match &arguments[..] {
            [flag, socket, ..] if flag == "--server" => socket.into(),
            _ => return None,
        };
        let is_command = |&pid: &i32| {
            procfs::arguments(pid).is_some_and(|words| words.iter().any(|word| word == "action"))
        };
        let connected = procfs::connected_to(server).ok()?.into_iter();
        Some(Self {
            server,
            socket,
            id: format!("terminal_{number}"),
            attached: connected
                .filter(|pid| !is_command(pid))
                .filter_map(Tty::of)
                .collect(),
            is_shown: OnceCell::new(),
            timeout,
        })
    }

    fn act(&self, action: &str) -> Result<String> {
        let session = self.socket.file_name();
        let folder = self.socket.parent().and_then(Path::parent);
        let (session, folder) = session.zip(folder).context("zellij has no socket")?;
        let mut zellij = Command::new(procfs::executable(self.server));
        zellij
            .args(["action", action])
            .env("ZELLIJ_SESSION_NAME", session)
            .env("ZELLIJ_SOCKET_DIR", folder);
        output_of("zellij", &mut zellij, self.timeout)
    }

    /// One for each client.
    fn focused_panes(&self) -> Result<Vec<String>> {
        let table = self.act("list-clients")?;
        let rows = table
            .lines()
            .skip_while(|line| !line.starts_with("CLIENT_ID"));
        let pane = |row: &str| row.split_whitespace().nth(1).map(str::to_owned);
        Ok(rows.skip(1).filter_map(pane).collect())
    }

    fn focused_pane(&self) -> Result<String> {
        match &self.focused_panes()?[..] {
            [pane] => Ok(pane.clone()),
            _ => bail!("zellij selects a pane only while exactly one terminal is attached"),
        }
    }

    /// If the pane is not in this tab, the focus ends where it began.
    fn search_tab(&self) -> Result<bool> {
        let first = self.focused_pane()?;
        for _ in 0..MAX_PANES {
            self.act("focus-next-pane")?;
            let pane = self.focused_pane()?;
            if pane == self.id || pane == first {
                return Ok(pane == self.id);
            }
        }
        Ok(false)
    }

    /// If no tab passes the test, the first is shown again.
    fn search_tabs(&self, test: impl Fn() -> Result<bool>) -> Result<bool> {
        for _ in self.act("query-tab-names")?.lines() {
            if test()? {
                return Ok(true);
            }
            self.act("go-to-next-tab")?;
        }
        Ok(false)
    }
}

impl Pane for ZellijPane {
    fn program(&self) -> Program {
        Program::Zellij
    }

    fn server(&self) -> Option<i32> {
        Some(self.server)
    }

    fn clients(&self) -> Vec<Client> {
        self.attached.iter().cloned().map(Client::on).collect()
    }

    fn is_shown_to(&self, _: &Client) -> Option<bool> {
        *self.is_shown.get_or_init(|| {
            let focused = self.focused_panes().ok()?;
            if !focused.contains(&self.id) {
                return Some(false);
            }
            focused.iter().all(|pane| *pane == self.id).then_some(true)
        })
    }

    /// zellij has no command that goes to a pane, so this steps through them as a person would.
    fn select(&self, _: Option<&Client>) -> Result<()> {
        let is_found = self.search_tabs(|| Ok(self.focused_pane()? == self.id))?
            || self.search_tabs(|| self.search_tab())?;
        if !is_found {
            bail!("zellij cannot go to a pane that floats or is hidden");
        }
        Ok(())
    }
}
