//! Starts other programs: our own binary, a short command, or one that goes its own way.

use std::io;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

pub use super::children::{abandon, detach, small_thread, without_terminal};
use super::supervise::{self, Ending, Logging, Started};

/// Read once, early: after an upgrade the kernel's answer ends in ` (deleted)`.
pub static OWN_PATH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_exe().unwrap_or_else(|_| "agy-hookd".into()));

pub struct Exit {
    /// `None` if we stopped it.
    pub status: Option<ExitStatus>,
    /// Both of its streams, as lines that are safe to show.
    pub output: String,
}

impl Exit {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }
}

/// Runs a short command to its end, or kills it at the time limit.
pub fn run(command: &mut Command, timeout: Duration) -> io::Result<Exit> {
    run_with_input(command, "", timeout)
}

pub fn run_with_input(command: &mut Command, input: &str, timeout: Duration) -> io::Result<Exit> {
    let (starter, supervisor, _) = supervise::prepare(timeout)?;
    let started = Started::spawn(command, input, None)?;
    starter.start(|_| Ok(started))?;
    Ok(exit(supervisor.without_grace().wait()))
}

fn exit(exit: supervise::Exit) -> Exit {
    let status = match exit.ending {
        Ending::Exited(status) => Some(status),
        _ => None,
    };
    Exit {
        status,
        output: exit.printed.start,
    }
}

/// A short command for a loop that wakes at SIGCHLD.
pub struct Process(Receiver<Exit>);

impl Process {
    pub fn spawn(
        command: &mut Command,
        input: &str,
        logging: Option<Logging>,
        timeout: Duration,
    ) -> io::Result<Self> {
        let (starter, supervisor, _) = supervise::prepare(timeout)?;
        let started = Started::spawn(command, input, logging)?;
        starter.start(|_| Ok(started))?;
        let (done, result) = crossbeam_channel::bounded(1);
        small_thread("command", move || {
            let _ = done.send(exit(supervisor.without_grace().wait()));
            let _ = signal_hook::low_level::raise(signal_hook::consts::SIGCHLD);
        })?;
        Ok(Self(result))
    }

    pub fn deadline(&self) -> Option<Instant> {
        None
    }

    pub fn kill(&mut self) {}

    pub fn poll(&mut self, _: Instant) -> Option<Exit> {
        self.0.try_recv().ok()
    }
}
