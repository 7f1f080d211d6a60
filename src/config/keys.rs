//! Every key of the config. The parser accepts these and no others, and a test checks that
//! `man/agy-hookd.toml.5` describes the same.

use super::value::{Problem, Table};

/// Refuses a key that a table does not have. `heading` is its first line, such as `[[hook]]`.
pub(super) fn check(table: &Table<'_>, keys: &[&str], heading: &str) -> Result<(), Problem> {
    let Some(stray) = table
        .entries()
        .iter()
        .find(|entry| !keys.contains(&entry.key))
    else {
        return Ok(());
    };
    if TOP.contains(&stray.key) {
        return Err(stray.key_problem(format!(
            "`{}` is not a key of {heading}. Move it above the first line in brackets",
            stray.key
        )));
    }
    Err(stray.unknown_key(keys.iter().copied()))
}

pub const TOP: &[&str] = &["data_dir", "max_parallel", "poll_interval", "history_days"];

pub const NOTIFICATIONS: &[&str] = &["enabled", "message", "min_duration", "sound", "urgent"];

pub const HOOK: &[&str] = &[
    "run",
    "shell",
    "name",
    "cwd",
    "env",
    "timeout",
    "payload",
    "message",
    "tool_input",
    "notify_failure",
    "on",
    "reason",
    "workspace",
    "tool",
    "detail",
    "files",
    "host",
    "min_duration",
    "background",
    "quota",
    "headless",
    "subagents",
    "nested",
    "late",
    "after",
    "repeat",
    "unless_focused",
    "unless_seen",
    "ignore_pause",
];

pub const REMOTE: &[&str] = &["name", "run"];
