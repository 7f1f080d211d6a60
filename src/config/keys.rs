//! Every key of the config. The parser accepts these and no others, and the manual prints them.

pub type Keys = &'static [(&'static str, &'static str)];

pub fn names(keys: Keys) -> impl Iterator<Item = &'static str> {
    keys.iter().map(|&(name, _)| name)
}

pub const TOP: Keys = &[
    (
        "data_dir",
        "agy's data directory, or a list of them. The default is ~/.gemini/antigravity-cli. --data-dir overrides it. If a reload removes one, its open pairs are closed only when it is watched again.",
    ),
    (
        "max_parallel",
        "How many hook runs may go on at once, from 1 to 256. The default is 8.",
    ),
    (
        "poll_interval",
        "Also look at the files this often, for a file system with no inotify. Off by default.",
    ),
    (
        "history_days",
        "How long events and outcomes are kept. The default is 30. With 0 none are kept, and open pairs still survive a restart.",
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
        "A reason, or a list of them. An event that has no reason passes.",
    ),
    (
        "workspace",
        "A folder or a glob, or a list of them, starting with /, ~ or *. A folder matches what is below it. An event with no workspace does not pass.",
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
        "After this long the run's process group gets SIGTERM, and 2 seconds later SIGKILL. The default is 30s.",
    ),
    (
        "cwd",
        "The working directory. It may hold placeholders, as in {workspace}. The default is the config's folder.",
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
        "Wait this long, and drop the run if the conversation has a newer event by then.",
    ),
    (
        "unless_focused",
        "true to skip the run while a focused tmux client shows agy's pane. When unsure, it runs. tmux knows that its terminal has lost the focus only with: set -g focus-events on",
    ),
    ("ignore_pause", "true to run during agy-hookd pause."),
    (
        "payload",
        "\"agy\" to get agy's own Stop payload on standard input, so that a script written for agy runs unchanged. Its terminationReason is the run's own where known, and USER_CANCELED for denied, interrupted and exited. The default is \"event\".",
    ),
];
