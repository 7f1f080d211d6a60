//! Every key of the config. The parser accepts these and no others, and the manual prints them.

use super::value::{Problem, Value};

pub type Keys = &'static [(&'static str, &'static str)];

pub fn names(keys: Keys) -> impl Iterator<Item = &'static str> {
    keys.iter().map(|&(name, _)| name)
}

/// Refuses a key that a `[[hook]]` or a `[[remote]]` does not have.
pub(super) fn check(entries: &[Value<'_>], keys: Keys, table: &str) -> Result<(), Problem> {
    let is_in = |keys, entry: &Value<'_>| names(keys).any(|name| name == entry.key);
    match entries.iter().find(|entry| !is_in(keys, entry)) {
        None => Ok(()),
        Some(stray) if is_in(TOP, stray) => Err(stray.key_problem(format!(
            "`{}` is not a {table}'s key. Move it above the first [[{table}]]",
            stray.key
        ))),
        Some(stray) => Err(stray.unknown_key(names(keys))),
    }
}

pub const TOP: Keys = &[
    (
        "data_dir",
        "agy's data directory, or a list of them. The default is ~/.gemini/antigravity-cli. --data-dir overrides it. If you remove one, what is open in it gets no closing event until you add it again.",
    ),
    (
        "max_parallel",
        "How many hooks may be running at once, from 1 to 256. The default is 8.",
    ),
    (
        "poll_interval",
        "Also look at the files this often, for a file system with no inotify. Off by default.",
    ),
    (
        "history_days",
        "How many days the history keeps. Older entries are erased from its files. The default is 30. With 0 nothing is recorded, and a restart still loses no event.",
    ),
];

pub const HOOK: Keys = &[
    (
        "name",
        "The hook's name in the log and the history. The default is made of its place and its program, such as 2-curl.",
    ),
    (
        "on",
        "An event, or a list of them. Required. Write event:reason, as in turn_end:denied, to take an event for that reason only.",
    ),
    (
        "reason",
        "A reason, or a list of them, for all the events of on: another way to write event:reason. An event that has no reason passes.",
    ),
    (
        "workspace",
        "A folder or a glob, or a list of them, starting with /, ~ or *. A folder matches what is below it, through symlinks too. An event with no workspace does not pass. This only picks events: to run in the workspace, set cwd.",
    ),
    (
        "tool",
        "A glob, or a list of them, for the tool of a dialog or a deny, as in run_command. An event with no tool does not pass.",
    ),
    (
        "detail",
        "The same for the whole detail, as in [\"rm *\", \"git push*\"]. Here * matches slashes too, and case counts.",
    ),
    (
        "host",
        "The same for the host: a remote's name, or this machine's own.",
    ),
    (
        "run",
        "A program and its arguments, as a list or as a string that is split like a shell's words. No shell runs. Placeholders are filled after the split, so a value never becomes two arguments. A word that starts with ~/ starts at the home folder. The program agy-hookd means the running binary.",
    ),
    (
        "shell",
        "Instead of run: a script for sh -c. It has no placeholders, and reads the AGY_* variables.",
    ),
    (
        "timeout",
        "After this long the command's process group gets SIGTERM, and 2 seconds later SIGKILL. The default is 30s.",
    ),
    (
        "cwd",
        "The working directory. It may hold placeholders: write {workspace} to run where agy works. The default is the config's folder.",
    ),
    (
        "env",
        "A table of variables to add to the daemon's environment, as in { LANG = \"C\" }.",
    ),
    (
        "min_duration",
        "Skip an event that closes something shorter than this. An event with no duration passes.",
    ),
    (
        "background",
        "true or false: take only the turn ends whose background field is so. Other events pass.",
    ),
    (
        "subagents",
        "true to take a subagent's turns too. Its dialogs always count.",
    ),
    (
        "nested",
        "true to take the events of an agy that a hook started. They are skipped by default, so that a hook cannot loop.",
    ),
    (
        "after",
        "Wait this long first. If the conversation has a newer event by then, the command does not run.",
    ),
    (
        "repeat",
        "Run the command again at this interval, of 100ms or more, until the conversation has a newer event.",
    ),
    (
        "unless_focused",
        "true or \"certain\": skip it while you are looking at agy, in its tmux pane or, on X11 and sway, in its window. When we are unsure it runs, as with tabs, or several windows of one process. Without `set -g focus-events on`, tmux takes any attached terminal to be in front: true believes that, and \"certain\" only if the window system agrees.",
    ),
    (
        "message",
        "true to get the field message, which is private and otherwise empty. A {message} placeholder asks for it too.",
    ),
    (
        "notify_failure",
        "true for a desktop notification when the command fails or times out, with its last line of output. It goes when the hook next succeeds in that conversation.",
    ),
    ("ignore_pause", "true to run during agy-hookd pause."),
    (
        "payload",
        "\"agy\" to get agy's own Stop payload on standard input, so that a script written for agy runs unchanged. Its terminationReason is agy's own where known, and USER_CANCELED for denied, interrupted and exited. executionNum counts within the turn, from 0. It has no modelName, lastUserInput or continuationActive. The default is \"event\".",
    ),
];

pub const REMOTE: Keys = &[
    ("name", "What its events have as their host. Required."),
    (
        "run",
        "The command that runs agy-hookd there, as in \"ssh box agy-hookd\" or \"docker exec -i dev agy-hookd\". We append the arguments. It must not ask for a password. Required.",
    ),
];
