//! One run of a remote's command, and the threads that talk to it.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read};
use std::process::{Child, ChildStderr, Stdio};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use log::warn;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::batches::{Batches, Stop};
use super::protocol::{Greeting, PROTOCOL};
use super::{command, failure};
use crate::config::Remote;
use crate::lines;
use crate::model::saved_state::{self, LINK, SavedState, StateChange};
use crate::model::{LinkBatch, PrivateFields};
use crate::platform::session::Session;
use crate::platform::{children, threads};
use crate::text::{clean_some, shorten};

/// How long the last words on stderr may take after the output has ended.
const LAST_WORDS: Duration = Duration::from_millis(200);
const LAST_LINES: usize = 8;
/// A command that prints more than this on stderr finds it closed.
const MAX_STDERR: u64 = 1 << 20;
/// How many of a box's own warnings we log for each connection.
const MAX_WARNINGS: usize = 16;

pub enum LinkNews {
    Batch(LinkBatch),
    /// A part of a long batch has come.
    Progress,
    /// With the reason. It is the last.
    Ended(String),
}

/// All that a new connection needs.
pub struct Dial {
    remote: Remote,
    private: PrivateFields,
    /// With the box's own keys.
    saved: SavedState,
}

/// Its processes are killed when it is dropped.
pub struct Connection(Arc<Mutex<Group>>);

/// The command's process group. Its leader is reaped only after this has left `Running`, so the id
/// cannot pass to a stranger while we may still kill it.
#[derive(Clone, Copy)]
enum Group {
    Starting,
    Running(Pid),
    Over,
}

impl Dial {
    pub fn new(remote: Remote, private: PrivateFields, journal: &SavedState) -> Self {
        let ours = saved_state::under(journal, &key_prefix(&remote.name));
        let saved = ours
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect();
        Self {
            remote,
            private,
            saved,
        }
    }

    /// Forgets what was saved for remotes other than these. If one comes back, it starts afresh.
    pub fn forget_others(remotes: &[Remote], journal: &SavedState) -> Vec<StateChange> {
        let prefixes = Vec::from_iter(remotes.iter().map(|remote| key_prefix(&remote.name) + " "));
        let keys = saved_state::under(journal, LINK).map(|(key, _)| format!("{LINK} {key}"));
        let others = keys.filter(|key| !prefixes.iter().any(|prefix| key.starts_with(prefix)));
        others.map(|key| (key, None)).collect()
    }

    /// Returns at once. `deliver` is called on another thread, and may block it.
    pub fn start(
        self,
        session: Session,
        deliver: impl Fn(LinkNews) + Send + 'static,
    ) -> io::Result<Connection> {
        let group = Arc::new(Mutex::new(Group::Starting));
        let connection = Connection(Arc::clone(&group));
        threads::start("link", move || {
            let program = self.remote.program.clone();
            let why = match self.spawn_command(&session) {
                Ok(child) => self.follow(child, &group, &deliver),
                Err(error) => format!("cannot start {}: {error}", program.display()),
            };
            deliver(LinkNews::Ended(why));
        })?;
        Ok(connection)
    }

    fn spawn_command(&self, session: &Session) -> io::Result<Child> {
        let mut command = command::reach(&self.remote);
        command.args(["watch", "--json", "--link"]);
        if self.private.message {
            command.arg("--message");
        }
        if self.private.tool_input {
            command.arg("--tool-input");
        }
        // ssh needs the session's agent.
        session.apply(&mut command);
        children::without_terminal(&mut command);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.spawn()
    }

    /// Returns why it has ended.
    fn follow(self, mut child: Child, group: &Mutex<Group>, deliver: &impl Fn(LinkNews)) -> String {
        let pid = Pid::from_raw(child.id().cast_signed());
        let is_wanted = {
            let mut group = group.lock();
            let is_wanted = matches!(*group, Group::Starting);
            *group = Group::Running(pid);
            is_wanted
        };
        let why = if is_wanted {
            self.talk(&mut child, pid, deliver)
        } else {
            Ok(String::new())
        };
        kill(group);
        let _ = child.wait();
        why.unwrap_or_else(|error| error.to_string())
    }

    fn talk(self, child: &mut Child, pid: Pid, deliver: &impl Fn(LinkNews)) -> io::Result<String> {
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let name = self.remote.name;
        let mut batches = Batches::new(BufReader::new(stdout), &name, &self.saved);

        let greeting = Greeting {
            protocol: PROTOCOL,
            saved: self.saved,
        };
        // The box ends when this closes, even if we are killed.
        let stdin = Arc::new(stdin);
        let writer = Arc::clone(&stdin);
        threads::start("link", move || drop(lines::write(&*writer, &greeting)))?;
        let last_lines = follow_stderr(stderr, name.clone())?;

        let prefix = key_prefix(&name);
        loop {
            match batches.next(|| deliver(LinkNews::Progress)) {
                Ok(mut batch) => {
                    for (key, _) in &mut batch.changes {
                        *key = format!("{prefix} {key}");
                    }
                    deliver(LinkNews::Batch(batch));
                }
                Err(Stop::Refused(why)) => return Ok(why),
                Err(Stop::EndOfOutput) => break,
            }
        }
        let code = match waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) {
            Ok(WaitStatus::Exited(_, code)) => Some(code),
            _ => None,
        };
        let _ = last_lines.ended.recv_timeout(LAST_WORDS);
        let said = Vec::from(last_lines.lines.lock().clone());
        Ok(failure::explain(code, &said, batches.has_greeted()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        kill(&self.0);
    }
}

fn kill(group: &Mutex<Group>) {
    let mut group = group.lock();
    if let Group::Running(pid) = *group {
        // It fails only if the whole group is gone.
        let _ = killpg(pid, Signal::SIGKILL);
    }
    *group = Group::Over;
}

struct LastLines {
    lines: Arc<Mutex<VecDeque<String>>>,
    /// Closes at the end of the output.
    ended: Receiver<()>,
}

/// Logs the box's warnings, and keeps the last of its other lines.
fn follow_stderr(stderr: ChildStderr, name: String) -> io::Result<LastLines> {
    let lines = Arc::new(Mutex::new(VecDeque::new()));
    let (running, ended) = crossbeam_channel::bounded(0);
    let kept = Arc::clone(&lines);
    threads::start("link", move || {
        let mut stderr = BufReader::new(stderr.take(MAX_STDERR));
        let mut warnings = 0;
        while let Ok(Some(Ok(line))) = lines::next_line(&mut stderr) {
            let Some(line) = clean_some(String::from_utf8_lossy(&line).trim()) else {
                continue;
            };
            if let Some((_, warning)) = line
                .split_once("  warning: ")
                .filter(|_| warnings < MAX_WARNINGS)
            {
                warnings += 1;
                warn!("on {name}: {}", shorten(warning, 300));
                continue;
            }
            let mut kept = kept.lock();
            if kept.len() == LAST_LINES {
                kept.pop_front();
            }
            kept.push_back(line);
        }
        drop(running);
    })?;
    Ok(LastLines { lines, ended })
}

fn key_prefix(name: &str) -> String {
    format!("{LINK} {}", saved_state::word(name))
}
