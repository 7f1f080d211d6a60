//! A process of ours, with its log and its events.

use std::fs::{self};
use std::io::Write as _;
use std::path::PathBuf;
use std::process::{Child, ExitStatus};

use super::*;

/// A process of ours. It is killed when it is dropped.
pub struct Running {
    pub child: Child,
    pub out: PathBuf,
    pub(super) log: PathBuf,
    pub(super) taken: usize,
}

impl Running {
    pub fn log(&self) -> String {
        read(&self.log)
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        self.await_log_count(text, 1);
    }

    #[track_caller]
    pub fn await_log_count(&self, text: &str, count: usize) {
        until(text, || {
            (self.log().matches(text).count() >= count)
                .then_some(())
                .ok_or_else(|| self.log())
        });
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        let line = until("an event", || {
            lines(&self.out)
                .get(self.taken)
                .cloned()
                .ok_or_else(|| read(&self.out) + &self.log())
        });
        self.taken += 1;
        serde_json::from_str(&line).unwrap()
    }

    /// Takes the next events, which must have these names. Returns the last.
    #[track_caller]
    pub fn expect(&mut self, names: &str) -> Value {
        let mut last = Value::Null;
        for expected in names.split(' ') {
            last = self.next();
            assert_eq!(
                name(&last),
                expected,
                "in:\n{}{}",
                read(&self.out),
                self.log()
            );
        }
        last
    }

    /// Proves that all writes so far have been read and have fired nothing more: a whole turn of
    /// another conversation comes through first.
    #[track_caller]
    pub fn expect_nothing(&mut self, agy: &mut Agy) {
        self.pass_marker(agy, false);
    }

    /// The same, past the second for which a turn's end can wait: the other turn's store never ends.
    #[track_caller]
    pub fn expect_nothing_for_a_while(&mut self, agy: &mut Agy) {
        self.pass_marker(agy, true);
    }

    #[track_caller]
    fn pass_marker(&mut self, agy: &mut Agy, slow: bool) {
        let mut marker = Script::new(&format!("marker-{}", serial()));
        agy.does(if slow {
            marker.prompt()
        } else {
            vec![marker.running()]
        });
        assert_eq!(self.expect("turn_start")["conversation_id"], marker.id);
        agy.does([marker.idle()]);
        assert_eq!(
            self.expect("turn_end:unknown")["conversation_id"],
            marker.id
        );
    }

    pub fn send(&mut self, event: &Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{event}").unwrap();
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    /// Runs `meanwhile` while the process is stopped.
    pub fn frozen(&self, meanwhile: impl FnOnce()) {
        self.signal(Signal::SIGSTOP);
        let is_stopped = |task: PathBuf| read(task.join("stat")).contains(") T ");
        until_true("the stop", || self.tasks().into_iter().all(is_stopped));
        meanwhile();
        self.signal(Signal::SIGCONT);
    }

    /// A figure from `/proc/PID/status`, such as `VmHWM`.
    pub fn memory_kb(&self, key: &str) -> u64 {
        let status = read(format!("/proc/{}/status", self.child.id()));
        let (_, rest) = status.split_once(&format!("{key}:")).unwrap();
        rest.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn tasks(&self) -> Vec<PathBuf> {
        fs::read_dir(format!("/proc/{}/task", self.child.id()))
            .unwrap()
            .map(|task| task.unwrap().path())
            .collect()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let log = self.log.clone();
        until("the exit", || {
            self.child.try_wait().unwrap().ok_or_else(|| read(&log))
        })
    }

    /// Ends it as a user would, and so lets its hooks end.
    #[track_caller]
    pub fn stop(&mut self) {
        match self.child.stdin.take() {
            Some(input) => drop(input),
            None => self.signal(Signal::SIGTERM),
        }
        assert!(self.wait().success(), "{}", self.log());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
