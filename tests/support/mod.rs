//! The one harness of the black-box tests and the rigs.

pub mod clock;
pub mod desktop;
pub mod probe;
mod running;
mod stage;
pub mod tmux;
mod wait;
mod world;

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

pub use agy_hookd::agy::fake::{Agy, Ending, Script, Write};
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
pub use serde_json::{Value, json};

pub use running::Running;
pub use stage::Stage;
pub use wait::{await_next_tick, until, until_true, within};
pub use world::World;

pub const BINARY: &str = crate::BINARY;
pub const DENY: Ending = Ending::Deny { run: None };
/// A hook that writes every event where [`Running::next`] reads it.
pub const RECORDER: &str = r#"
[[hook]]
name = "recorder"
on = ["conversation_open", "turn_start", "waiting", "answered", "turn_end", "conversation_close"]
subagents = true
nested = true
shell = 'cat >> "$EVENTS"'
"#;

fn serial() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_fields(event: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(event.get(name), Some(value), "{name} of {event}");
    }
}

pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The lines that are complete so far.
pub fn lines(path: impl AsRef<Path>) -> Vec<String> {
    read(path)
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
        .map(str::to_owned)
        .collect()
}

pub fn hostname() -> String {
    read("/proc/sys/kernel/hostname").trim().to_owned()
}

pub fn signal(pid: u32, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid as i32), signal).unwrap();
}

pub fn is_alive(pid: &str) -> bool {
    let stat = read(format!("/proc/{pid}/stat"));
    !stat.is_empty() && !stat.contains(") Z ")
}

/// `event` or `event:reason`.
pub fn name(event: &Value) -> String {
    let kind = event["event"].as_str().unwrap();
    event["reason"]
        .as_str()
        .map_or(kind.to_owned(), |reason| format!("{kind}:{reason}"))
}

pub trait Play {
    fn does(&mut self, writes: impl IntoIterator<Item = Write>);
}

impl Play for Agy {
    #[track_caller]
    fn does(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.play(writes).unwrap();
    }
}

/// Splits writes into the row's and the store's, so that either can lag.
pub fn row_and_store(writes: Vec<Write>) -> (Vec<Write>, Vec<Write>) {
    writes
        .into_iter()
        .partition(|write| matches!(write, Write::Summaries(_)))
}

pub fn sql(statement: &str) -> [Write; 1] {
    [Write::Summaries(statement.to_owned())]
}

/// A line for `run --events -`.
pub fn event(name: &str, fields: Value) -> Value {
    let (kind, reason) = name
        .split_once(':')
        .map_or((name, None), |(kind, reason)| (kind, Some(reason)));
    let mut event = json!({ "v": 1, "event": kind, "reason": reason, "conversation_id": "c" });
    event
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    event
}
