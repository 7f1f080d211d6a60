//! One run of a remote's command, and the threads that read it.

use std::io::{self, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use crossbeam_channel::Sender;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::lines;
use super::protocol::Line;
use crate::config::Remote;
use crate::platform::process;
use crate::text::clean_some;

/// How long the last words on stderr may take after the output has ended.
const LAST_WORDS: Duration = Duration::from_millis(200);

pub struct Delivery {
    pub(super) connection: u64,
    pub(super) news: News,
}

pub enum News {
    Line(Line),
    /// A line on stderr.
    Said(String),
    Ended {
        code: Option<i32>,
    },
}

/// Its processes are killed when it is dropped.
pub struct Connection {
    pub id: u64,
    child: Option<Child>,
    /// The box ends when this closes, even if we are killed.
    _input: Arc<ChildStdin>,
}

impl Connection {
    pub fn start(
        remote: &Remote,
        arguments: &[&str],
        input: String,
        environment: &[(String, String)],
        deliveries: &Sender<Delivery>,
    ) -> io::Result<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let mut command = Command::new(&remote.program);
        command
            .args(&remote.arguments)
            .args(arguments)
            .envs(environment.iter().cloned());
        command
            .current_dir(&remote.folder)
            .process_group(0)
            .env_remove("NOTIFY_SOCKET")
            .env_remove("JOURNAL_STREAM");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let (id, pid, stdin) = (
            NEXT.fetch_add(1, Ordering::Relaxed),
            Pid::from_raw(child.id().cast_signed()),
            Arc::new(stdin),
        );
        let connection = Self {
            id,
            child: Some(child),
            _input: Arc::clone(&stdin),
        };
        let courier = || {
            let deliveries = deliveries.clone();
            move |news| {
                deliveries
                    .send(Delivery {
                        connection: id,
                        news,
                    })
                    .is_ok()
            }
        };
        let spawn =
            |work: Box<dyn FnOnce() + Send>| thread::Builder::new().name("link".into()).spawn(work);

        spawn(Box::new(move || {
            drop((&*stdin).write_all(input.as_bytes()))
        }))?;
        let (deliver, (said_all, has_said_all)) = (courier(), crossbeam_channel::bounded::<()>(0));
        spawn(Box::new(move || {
            let mut stderr = BufReader::new(stderr);
            while let Ok(Some(line)) = lines::next_line(&mut stderr) {
                if let Some(words) = line
                    .ok()
                    .and_then(|line| clean_some(String::from_utf8_lossy(&line).trim()))
                {
                    deliver(News::Said(words));
                }
            }
            drop(said_all);
        }))?;
        let (deliver, source) = (courier(), format!("the link to {}", remote.name));
        spawn(Box::new(move || {
            lines::read(BufReader::new(stdout), &source, |line| {
                deliver(News::Line(line))
            });
            // It is not reaped here, so that its group's id cannot pass to a stranger before the kill.
            let code = match waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT) {
                Ok(WaitStatus::Exited(_, code)) => Some(code),
                _ => None,
            };
            let _ = has_said_all.recv_timeout(LAST_WORDS);
            deliver(News::Ended { code });
        }))?;
        Ok(connection)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Some(child) = self.child.take() {
            let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
            process::abandon(child);
        }
    }
}
