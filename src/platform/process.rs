//! Starts other programs: our own binary, a short command, or one that goes its own way.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::LazyLock;
use std::time::Duration;

use super::supervise::{Ending, Started, Supervisor};

/// Read once, early: after an upgrade it no longer leads to the file that we run.
pub static OWN_PATH: LazyLock<PathBuf> = LazyLock::new(super::lasting::own_path);

/// Runs this very program, even after an upgrade has replaced or removed its file.
pub fn this_program() -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(&*OWN_PATH);
    command
}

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
    let started = Started::spawn(command, "", None, || {})?;
    let (supervisor, _) = Supervisor::start(timeout, |_| Ok(started))?;
    let exit = supervisor.without_grace().wait();
    let status = match exit.ending {
        Ending::Exited(status) => Some(status),
        _ => None,
    };
    Ok(Exit {
        status,
        output: exit.printed.start,
    })
}
