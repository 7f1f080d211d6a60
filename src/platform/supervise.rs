//! Follows one child from its start to its end: feeds it, reads it, and enforces its time limit.
//!
//! Two threads share the work. One starts the child and waits for its exit. It may hang, as on a
//! dead mount. The other touches no path, and so can always report the end in time.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, SendError, Sender};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::Pid;

use super::children::{abandon, detach, without_terminal};
use super::output::Output;
pub use super::output::{Logging, Printed, SHORTEST_QUOTE, Secret};
use super::procfs::{has_live_member, may_be_writing};
use super::threads;

/// A slow start takes up to this long before it counts against the time limit.
const START_ALLOWANCE: Duration = Duration::from_secs(3);
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A process that outlasts SIGKILL by this long is stuck in the kernel, and is not waited for.
const AFTER_KILL: Duration = Duration::from_secs(1);
/// How often we look whether the rest of a group has followed its leader.
const GROUP_POLL: Duration = Duration::from_millis(25);
/// How long a group that is being stopped has to halt, and then to get on with a file that it writes.
const WRITE_POLL: Duration = Duration::from_millis(1);
/// Leaves the processor to others while a child floods its output.
const FLOOD_PAUSE: Duration = Duration::from_micros(200);

/// A child that has just started, in a process group of its own and with no terminal.
pub struct Started {
    child: Child,
    output: Output,
    files: HashSet<PathBuf>,
}

pub struct Exit {
    pub ending: Ending,
    pub took: Duration,
    pub printed: Printed,
}

#[derive(Clone)]
pub enum Ending {
    Exited(ExitStatus),
    /// We stopped it at its time limit.
    TimedOut,
    /// We stopped it before that, by [`Handle::stop_within`].
    Stopped,
    /// Its time ran out before it could be started.
    StartHung,
    /// With the reason.
    NotStarted(String),
    /// There turned out to be nothing to start it for.
    Needless,
}

/// Waits for one child.
pub struct Supervisor {
    inbox: Receiver<Message>,
    bell: Arc<EventFd>,
    began: Instant,
    timeout: Duration,
    times_out: Instant,
    grace: Duration,
    stop_at: Option<Instant>,
    started: Option<Result<Started, Ending>>,
    has_exited: bool,
}

/// Reaches a [`Supervisor`] from another thread.
#[derive(Clone)]
pub struct Handle {
    sender: Sender<Message>,
    bell: Weak<EventFd>,
}

enum Message {
    Started(Result<Started, Ending>),
    Exited,
    StopAt(Instant),
}

impl Started {
    /// Starts `command` with `input` on its stdin. Its output is kept, and may be logged.
    /// `before_spawn` is called as the last thing before that.
    pub fn spawn(
        command: &mut Command,
        input: &str,
        logging: Option<Logging>,
        before_spawn: impl FnOnce(),
    ) -> io::Result<Self> {
        // Unlike a pipe, a file in memory cannot block us.
        let stdin = File::from(memfd_create("event", MFdFlags::MFD_CLOEXEC)?);
        stdin.write_all_at(input.as_bytes(), 0)?;
        let (reader, writer) = io::pipe()?;
        let output = Output::new(reader, logging)?;
        command
            .stdin(stdin)
            .stdout(writer.try_clone()?)
            .stderr(writer);
        without_terminal(command);
        before_spawn();
        let child = command.spawn();
        // `command` must not keep the pipe open.
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Ok(Self {
            child: child?,
            output,
            files: HashSet::new(),
        })
    }

    /// Names the files that it may rewrite, as real paths. It is not stopped halfway through one.
    pub fn rewriting(mut self, files: &[PathBuf]) -> Self {
        self.files = files.iter().cloned().collect();
        self
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }
}

impl Handle {
    /// Brings the child's time limit forward.
    pub fn stop_within(&self, grace: Duration) {
        self.send(Message::StopAt(Instant::now() + grace));
    }

    /// Whether the supervisor still waits.
    pub fn is_awaited(&self) -> bool {
        self.bell.strong_count() > 0
    }

    /// Hands the child over, and tells of its exit.
    fn follow(&self, started: Result<Started, Ending>) {
        let pid = started.as_ref().ok().map(Started::pid);
        if let (true, Some(pid)) = (self.send(Message::Started(started)), pid) {
            // The supervisor reaps it. Until then its group's id cannot pass to a stranger.
            let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT;
            while waitid(Id::Pid(pid), flags) == Err(Errno::EINTR) {}
            self.send(Message::Exited);
        }
    }

    /// Returns whether the supervisor is still there.
    fn send(&self, message: Message) -> bool {
        if let Err(SendError(message)) = self.sender.send(message) {
            message.discard();
            return false;
        }
        let _ = self.bell.upgrade().map(|bell| bell.write(1));
        true
    }
}

impl Message {
    /// Ends a child that nobody waits for.
    fn discard(self) {
        if let Self::Started(Ok(started)) = self {
            let _ = killpg(started.pid(), Signal::SIGKILL);
            abandon(started.child);
        }
    }
}

impl Supervisor {
    /// Calls `start` on another thread, which then waits for the child's exit.
    pub fn start(
        timeout: Duration,
        start: impl FnOnce(&Handle) -> Result<Started, Ending> + Send + 'static,
    ) -> io::Result<(Self, Handle)> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        let bell = Arc::new(EventFd::from_flags(flags)?);
        let (sender, inbox) = crossbeam_channel::unbounded();
        let handle = Handle {
            sender,
            bell: Arc::downgrade(&bell),
        };
        let supervisor = Self {
            inbox,
            bell,
            began: Instant::now(),
            timeout,
            times_out: Instant::now() + START_ALLOWANCE + timeout,
            grace: GRACE,
            stop_at: None,
            started: None,
            has_exited: false,
        };
        let own = handle.clone();
        threads::run(move || own.follow(start(&own)))?;
        Ok((supervisor, handle))
    }

    /// SIGKILL then follows SIGTERM at once.
    pub fn without_grace(mut self) -> Self {
        self.grace = Duration::ZERO;
        self
    }

    /// Waits for the child's end. After a normal exit, what it left in the background is left alone.
    pub fn wait(mut self) -> Exit {
        while !self.has_exited
            && !matches!(self.started, Some(Err(_)))
            && Instant::now() < self.limit()
        {
            self.take_messages(self.limit());
        }
        let stopped = match self.stop_at {
            Some(at) if at < self.times_out => Ending::Stopped,
            _ => Ending::TimedOut,
        };
        let ending = match &mut self.started {
            None if matches!(stopped, Ending::Stopped) => stopped,
            None => Ending::StartHung,
            Some(Err(ending)) => ending.clone(),
            Some(Ok(started)) => match started.child.try_wait() {
                Ok(Some(status)) => Ending::Exited(status),
                _ => {
                    let group = started.pid();
                    let files = std::mem::take(&mut started.files);
                    if !files.is_empty() {
                        self.halt_between_writes(group, &files);
                    }
                    self.stop(group);
                    stopped
                }
            },
        };
        Exit {
            ending,
            took: self.began.elapsed(),
            printed: self.finish_output(),
        }
    }

    fn limit(&self) -> Instant {
        self.stop_at
            .map_or(self.times_out, |at| at.min(self.times_out))
    }

    /// Sleeps until there is output or a message, or until `limit`.
    fn take_messages(&mut self, limit: Instant) {
        let output = match &mut self.started {
            Some(Ok(started)) => Some(&mut started.output),
            _ => None,
        };
        let mut sources = vec![PollFd::new(self.bell.as_fd(), PollFlags::POLLIN)];
        let pipe = output.as_ref().and_then(|output| output.pipe());
        sources.extend(pipe.map(|pipe| PollFd::new(pipe, PollFlags::POLLIN)));
        // `poll` counts whole milliseconds, and must not wake just before the limit.
        let left = limit.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
        let _ = poll(
            &mut sources,
            PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX),
        );
        if let Some(output) = output {
            output.drain();
            if output.is_flooding() {
                thread::sleep(FLOOD_PAUSE);
            }
        }
        let _ = self.bell.read();
        for message in self.inbox.try_iter() {
            match message {
                Message::Started(started) => {
                    self.started = Some(started);
                    self.times_out = self.times_out.min(Instant::now() + self.timeout);
                }
                Message::Exited => self.has_exited = true,
                Message::StopAt(at) => {
                    self.stop_at = Some(self.stop_at.map_or(at, |old| old.min(at)))
                }
            }
        }
    }

    /// A formatter empties a file before it writes it, so a signal between the two loses the file.
    /// This leaves the group halted at a moment when it writes none, if the grace has such a moment.
    fn halt_between_writes(&mut self, group: Pid, files: &HashSet<PathBuf>) {
        let grace_end = Instant::now() + self.grace;
        while Instant::now() < grace_end {
            let _ = killpg(group, Signal::SIGSTOP);
            thread::sleep(WRITE_POLL);
            if !may_be_writing(group.as_raw(), files) {
                return;
            }
            let _ = killpg(group, Signal::SIGCONT);
            self.take_messages(Instant::now() + WRITE_POLL);
        }
    }

    /// Asks the whole group to end, and kills what is left of it after the grace.
    fn stop(&mut self, group: Pid) {
        // These fail only if the whole group is gone.
        let _ = killpg(group, Signal::SIGTERM);
        let _ = killpg(group, Signal::SIGCONT);
        let grace_end = Instant::now() + self.grace;
        while Instant::now() < grace_end && (!self.has_exited || has_live_member(group.as_raw())) {
            self.take_messages(grace_end.min(Instant::now() + GROUP_POLL));
        }
        // The leader is not reaped yet, so the group's id is still its own.
        let _ = killpg(group, Signal::SIGKILL);
        let last = Instant::now() + AFTER_KILL;
        while !self.has_exited && Instant::now() < last {
            self.take_messages(last);
        }
    }

    fn finish_output(&mut self) -> Printed {
        let Some(Ok(Started { child, output, .. })) = self.started.take() else {
            return Printed::default();
        };
        abandon(child);
        let (printed, still_written) = output.finish();
        if let Some(pipe) = still_written {
            // What it left in the background may print long after we have gone, and must not die of it.
            // The shell exits at once, so that no thread of ours has to wait for the `cat`.
            let mut sink = Command::new("/bin/sh");
            let _ = detach(sink.args(["-c", "exec 3<&0; cat <&3 3<&- &"]).stdin(pipe));
        }
        printed
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.inbox.try_iter().for_each(Message::discard);
    }
}
