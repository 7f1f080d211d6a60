//! GNU screen. It tells its current window, but not for which of several attached terminals.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;

use super::{Client, Pane, Program, output_of};
use crate::desktop::focus::tty::Tty;
use crate::platform::procfs;

/// screen refuses a question while another is open.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct ScreenWindow {
    server: i32,
    session: String,
    /// The number that it had at its start.
    number: u32,
    socket_folder: Option<String>,
    displays: Vec<Tty>,
    timeout: Duration,
}

impl ScreenWindow {
    /// `None` also where screen is installed set-user-id or set-group-id, and cannot be looked into.
    pub fn of(tty: &Tty, timeout: Duration) -> Option<Self> {
        let session = tty.variable("STY")?;
        // A session can be renamed, but its name always starts with the server's pid.
        let server = session.split_once('.')?.0.parse().ok()?;
        if tty.maker() != Some(server) {
            return None;
        }
        let open = procfs::open_files(server).ok()?;
        let displays = procfs::leaders()
            .into_iter()
            .filter(|leader| leader.parent != server && open.contains(&leader.terminal))
            .filter_map(|leader| Tty::of(leader.pid));
        Some(Self {
            server,
            session: format!("{server}."),
            number: tty.variable("WINDOW")?.parse().ok()?,
            socket_folder: tty.variable("SCREENDIR"),
            displays: displays.collect(),
            timeout,
        })
    }

    fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut screen = Command::new(procfs::executable(self.server));
        screen
            .arg0("screen")
            .args(["-S", &self.session])
            .args(arguments)
            .env_remove("STY")
            .env_remove("SCREENDIR")
            .envs(self.socket_folder.iter().map(|path| ("SCREENDIR", path)));
        let _turn = ONE_AT_A_TIME.lock();
        output_of("screen", &mut screen, self.timeout)
    }
}

impl Pane for ScreenWindow {
    fn program(&self) -> Program {
        Program::Screen
    }

    fn server(&self) -> Option<i32> {
        Some(self.server)
    }

    fn clients(&self) -> Vec<Client> {
        self.displays.iter().cloned().map(Client::on).collect()
    }

    fn is_shown_to(&self, _: &Client) -> Option<bool> {
        if self.displays.len() > 1 {
            return None;
        }
        // The @ keeps the answer off the user's screen.
        let answer = self.run(&["-Q", "@number"]).ok()?;
        let current: u32 = answer.split_whitespace().next()?.parse().ok()?;
        Some(current == self.number)
    }

    fn select(&self, _: Option<&Client>) -> Result<()> {
        self.run(&["-X", "@select", &self.number.to_string()])
            .map(drop)
    }
}
