//! A child in a process group of its own, with a time limit.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

pub use super::output::Logging;
use super::output::Output;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// Read once, early: after an upgrade the kernel's answer ends in ` (deleted)`.
pub static OWN_PATH: LazyLock<PathBuf> =
    LazyLock::new(|| std::env::current_exe().unwrap_or_else(|_| "agy-hookd".into()));

/// Children that go their own way, and only need reaping.
static DETACHED: Mutex<Vec<Child>> = Mutex::new(Vec::new());

pub struct Process {
    child: Child,
    /// `None` if no thread could be had to read it.
    output: Option<Output>,
    started: Instant,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running { until: Instant },
    Terminated { until: Instant },
    Killed,
}

pub struct Exit {
    /// `None` if we stopped it.
    pub status: Option<ExitStatus>,
    pub took: Duration,
    pub output: String,
}

impl Process {
    /// Starts `command` with `input` on its stdin. Its output is kept, and may be logged.
    pub fn spawn(
        command: &mut Command,
        input: &str,
        logging: Option<Logging>,
        timeout: Duration,
    ) -> io::Result<Self> {
        // Unlike a pipe, a file in memory cannot block us.
        let stdin = File::from(memfd_create("event", MFdFlags::MFD_CLOEXEC)?);
        stdin.write_all_at(input.as_bytes(), 0)?;
        let (reader, writer) = io::pipe()?;
        let child = command
            .process_group(0)
            .stdin(stdin)
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        let started = Instant::now();
        // `command` must not keep the pipe open.
        command.stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self {
            child,
            output: Output::follow(reader, logging).ok(),
            started,
            stage: Stage::Running {
                until: started + timeout,
            },
        })
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.stage {
            Stage::Running { until } | Stage::Terminated { until } => Some(until),
            Stage::Killed => None,
        }
    }

    /// Brings the time limit forward.
    pub fn stop_at(&mut self, limit: Instant) {
        if let Stage::Running { until } = &mut self.stage {
            *until = limit.min(*until);
        }
    }

    /// Ends it with no grace.
    pub fn kill(&mut self) {
        self.signal(Signal::SIGKILL);
        self.stage = Stage::Killed;
    }

    /// Enforces the time limit, and reaps the child once it is done. After a normal exit, what it
    /// left in the background is left alone.
    pub fn poll(&mut self, now: Instant) -> Option<Exit> {
        if let Stage::Terminated { until } = self.stage {
            // While the leader is not reaped, its group's id cannot pass to a stranger.
            if now < until {
                return None;
            }
            self.kill();
        }
        let status = match (self.child.try_wait(), self.stage) {
            (Ok(Some(status)), stage) => (stage != Stage::Killed).then_some(status),
            (Ok(None), Stage::Running { until }) if until <= now => {
                self.signal(Signal::SIGTERM);
                self.signal(Signal::SIGCONT);
                self.stage = Stage::Terminated { until: now + GRACE };
                return None;
            }
            (Ok(None), _) => return None,
            (Err(_), _) => None,
        };
        let (output, still_written) = self.output.take().map(Output::finish).unwrap_or_default();
        if let Some(pipe) = still_written {
            // What it left in the background may print long after we have gone, and must not die of it.
            let mut sink = Command::new("/bin/sh");
            let _ = detach(sink.args(["-c", "exec cat"]).stdin(pipe));
        }
        Some(Exit {
            status,
            took: self.started.elapsed(),
            output,
        })
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the whole group is gone.
        let _ = killpg(Pid::from_raw(self.child.id().cast_signed()), signal);
    }
}

/// Starts a process that may outlive us, and that keeps none of our output or folders open.
pub fn detach(command: &mut Command) -> io::Result<()> {
    let command = command
        .current_dir("/")
        .process_group(0)
        .env_remove("NOTIFY_SOCKET");
    abandon(
        command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?,
    );
    Ok(())
}

/// Leaves a child for [`reap_detached`].
pub fn abandon(child: Child) {
    DETACHED
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .push(child);
}

pub fn reap_detached() {
    let mut children = DETACHED.lock().unwrap_or_else(PoisonError::into_inner);
    children.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
}

/// Runs a short command to its end, for a caller with no loop of its own.
pub fn run(command: &mut Command, timeout: Duration) -> io::Result<Exit> {
    let mut process = Process::spawn(command, "", None, timeout)?;
    loop {
        if let Some(exit) = process.poll(Instant::now()) {
            return Ok(exit);
        }
        if matches!(process.stage, Stage::Terminated { .. }) {
            process.kill();
        }
        thread::sleep(Duration::from_millis(2));
    }
}

impl Exit {
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }
}
