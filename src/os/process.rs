//! A child in a process group of its own, with a time limit. The only spawn, kill and reap.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::output::Output;

/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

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
    /// Starts `command` with `input` on its stdin. Output with a `label` goes to the log.
    pub fn spawn(
        command: &mut Command,
        input: &str,
        label: Option<String>,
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
        Ok(Self {
            child,
            output: Output::follow(reader, label).ok(),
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

    /// Brings the time limit forward to now.
    pub fn stop(&mut self, now: Instant) {
        if let Stage::Running { until } = &mut self.stage {
            *until = now;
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
        Some(Exit {
            status,
            took: self.started.elapsed(),
            output: self.output.as_ref().map(Output::finish).unwrap_or_default(),
        })
    }

    fn signal(&self, signal: Signal) {
        // It fails only if the whole group is gone.
        let _ = killpg(Pid::from_raw(self.child.id().cast_signed()), signal);
    }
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
