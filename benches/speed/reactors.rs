//! The ways to start a command when a turn ends, and the command that tells when it started.

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::binary::Binary;
use crate::rig::{Group, Home};

pub const FLOOR: &str = "be-the-floor";

#[derive(Clone, Copy, PartialEq)]
pub enum Reactor {
    Floor,
    /// `run --service` with notifications on, as users have it.
    Service(&'static Binary),
    /// `run` with the one hook and no notifications.
    Foreground,
    Inotifywait,
    Watchexec,
    Poll,
}

/// The peers run this after each change. It fires once for each new count of an IDLE row.
const QUERY: &str = r#"now=$(sqlite3 -readonly "$db" "SELECT step_count FROM conversation_summaries WHERE conversation_id = 'c' AND status LIKE '%IDLE'")
    read -r last < last; [ -z "$now" ] || [ "$now" = "$last" ] || { $command; echo "$now" > last; }"#;

impl Reactor {
    pub fn name(self) -> String {
        let name = match self {
            Self::Service(binary) => return format!("{}, as a service", binary.name),
            Self::Floor => "floor: bare inotify, then spawn",
            Self::Foreground => "agy-hookd in a terminal, notifications off",
            Self::Inotifywait => "inotifywait + sqlite3",
            Self::Watchexec => "watchexec + sqlite3, no debounce",
            Self::Poll => "a copy every 0.5 s + sqlite3",
        };
        name.to_owned()
    }

    /// A program that it needs and that is not installed.
    pub fn lacks(self) -> Option<&'static str> {
        let programs: &[&str] = match self {
            Self::Floor | Self::Service(_) | Self::Foreground => &[],
            Self::Inotifywait => &["inotifywait", "sqlite3"],
            Self::Watchexec => &["watchexec", "sqlite3"],
            Self::Poll => &["sqlite3"],
        };
        programs
            .iter()
            .copied()
            .find(|program| Command::new(program).arg("--version").output().is_err())
    }

    pub fn start(self, home: &Home, on: &str) -> Result<Group> {
        let program = home.path("stamp");
        let fifo = home.path("stamps");
        let hook = format!("[[hook]]\non = '{on}'\nrun = [{program:?}, {fifo:?}]\n");
        match self {
            Self::Service(binary) => Ok(binary.service(home, &hook)?.0),
            Self::Foreground => Ok(home
                .daemon(&format!("[notifications]\nenabled = false\n{hook}"))?
                .0),
            Self::Floor => Group::spawn(
                home.command(std::env::current_exe()?)
                    .arg(FLOOR)
                    .args([&home.data, &home.data.join("conversations")]),
            ),
            _ => self.start_peer(home, "./stamp stamps"),
        }
    }

    pub fn start_peer(self, home: &Home, command: &str) -> Result<Group> {
        fs::write(home.path("last"), "\n")?;
        let mut shell = home.command("sh");
        shell
            .env("dir", &home.data)
            .env("db", home.data.join("conversation_summaries.db"))
            .env("command", command)
            .env("query", QUERY);
        shell.stdout(Stdio::null()).stderr(Stdio::null()).arg("-c");
        Group::spawn(match self {
            Self::Floor | Self::Service(_) | Self::Foreground => bail!("{} is no peer", self.name()),
            Self::Inotifywait => shell.arg(format!(r#"inotifywait -qm -e modify --include 'db-wal$' "$dir" | while read -r _; do {QUERY}; done"#)),
            Self::Watchexec => shell.arg(r#"exec watchexec -qn -d 0ms -o queue --no-meta -W "$dir" -f '*.db-wal' -- sh -c "$query""#),
            Self::Poll => shell.arg(format!(r#"live=$db db=copy.db; while sleep 0.5; do rm -f copy.db*; cp "$live" copy.db; cp "$live-wal" copy.db-wal; {QUERY}; done"#)),
        })
    }
}

/// Reads nothing and decides nothing. It spawns at the first write of a commit.
pub fn be_the_floor(folders: &[String]) -> Result<()> {
    let inotify = Inotify::init(InitFlags::IN_CLOEXEC)?;
    for folder in folders {
        inotify.add_watch(folder.as_str(), AddWatchFlags::IN_MODIFY)?;
    }
    loop {
        inotify.read_events()?;
        Command::new("./stamp").arg("stamps").status()?;
        while poll(&mut [PollFd::new(inotify.as_fd(), PollFlags::POLLIN)], 0_u8)? > 0 {
            inotify.read_events()?;
        }
    }
}

/// The times at which the command has started.
pub struct Stamps(File);

impl Stamps {
    pub fn new(home: &Home) -> Result<Self> {
        fs::write(home.path("stamp.c"), include_str!("stamp.c"))?;
        ensure!(
            home.command("cc")
                .args(["-O2", "-o", "stamp", "stamp.c"])
                .status()?
                .success(),
            "cannot compile the command"
        );
        Ok(Self(home.fifo("stamps")?))
    }

    /// `None` if the command does not start within this many milliseconds.
    pub fn next(&mut self, timeout_ms: u16) -> Result<Option<Duration>> {
        if poll(
            &mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)],
            timeout_ms,
        )? == 0
        {
            return Ok(None);
        }
        let mut bytes = [0; 8];
        self.0.read_exact(&mut bytes)?;
        Ok(Some(Duration::from_nanos(u64::from_ne_bytes(bytes))))
    }

    /// Discards stamps until none has come for this many milliseconds.
    pub fn settle(&mut self, quiet_ms: u16) -> Result<()> {
        while self.next(quiet_ms)?.is_some() {}
        Ok(())
    }
}
