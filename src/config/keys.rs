//! Every key of the config. The parser accepts these and no others, and the manual prints them.

use super::value::{Problem, Table, Value};

pub type Keys = &'static [(&'static str, &'static str)];

pub fn names(keys: Keys) -> impl Iterator<Item = &'static str> {
    keys.iter().map(|&(name, _)| name)
}

/// Refuses a key that a table does not have. `heading` is its first line, such as `[[hook]]`.
pub(super) fn check(table: &Table<'_>, keys: Keys, heading: &str) -> Result<(), Problem> {
    let is_in = |keys, entry: &Value<'_>| names(keys).any(|name| name == entry.key);
    let Some(stray) = table.entries().iter().find(|entry| !is_in(keys, entry)) else {
        return Ok(());
    };
    if is_in(TOP, stray) {
        return Err(stray.key_problem(format!(
            "`{}` is not a key of {heading}. Move it above the first line in brackets",
            stray.key
        )));
    }
    Err(stray.unknown_key(names(keys)))
}

pub const TOP: Keys = &[
    (
        "data_dir",
        "agy's data directory, or a list of them. The default is ~/.gemini/antigravity-cli, and --data-dir overrides it.",
    ),
    (
        "max_parallel",
        "How many hooks may run at once, from 1 to 256. The default is 8.",
    ),
    (
        "poll_interval",
        "Also read agy's files this often, for a file system that reports no changes. The default is 2s on NFS, SMB, FUSE, Ceph and WSL's Windows drives, and elsewhere never.",
    ),
    (
        "history_days",
        "After how many days the history's entries are erased; the default is 30. 0 records nothing and erases the saved failures and missed files, but a restart still loses no event.",
    ),
];

pub const NOTIFICATIONS: Keys = &[
    (
        "enabled",
        "false turns the built-in notifications off, except those of faults. The default is true.",
    ),
    (
        "message",
        "false keeps agy's replies and commands off the screen, and still shows the project. The default is true.",
    ),
    (
        "min_duration",
        "Skip turns that completed in less than this. Dialogs and errors are always shown.",
    ),
    (
        "sound",
        "true asks the desktop for its sound; the default is false. GNOME plays it, and Plasma from 6.4, but not dunst or mako.",
    ),
    (
        "urgent",
        "true makes dialogs, errors and faults critical; the default is false. On GNOME and Plasma they then pass Do Not Disturb, even on a shared screen, and on GNOME they hold up other banners.",
    ),
];

/// In the manual's three groups, which start at `run`, `on` and `after`.
pub const HOOK: Keys = &[
    // What to run.
    (
        "run",
        "The program and its arguments: a list, or a string that is split as a shell would, though no shell runs. A leading ~/ is your home, and agy-hookd is the running binary.",
    ),
    (
        "shell",
        "Instead of run: a script for sh -c. It has the AGY_* variables, and no placeholders.",
    ),
    (
        "name",
        "Its name in the log and the history. The default is its number and its program, such as 2-curl.",
    ),
    (
        "cwd",
        "The folder to run in, such as \"{workspace}\". The default is the config's folder, or the workspace for a hook that has the key workspace or takes files.",
    ),
    ("env", "More environment variables, as in { LANG = \"C\" }."),
    (
        "timeout",
        "After this long the command and its children get SIGTERM, and 2 seconds later SIGKILL. The default is 30s, or 10m for a workspace hook.",
    ),
    (
        "payload",
        "What standard input gets: \"event\", the default, is the event as JSON. \"agy\" is what agy gives its Stop hooks, so that their scripts run unchanged.",
    ),
    (
        "message",
        "true gives the hook the private field message, as a {message} placeholder does.",
    ),
    ("tool_input", "The same for the private field tool_input."),
    (
        "notify_failure",
        "false keeps this hook's failures, timeouts and dropped runs out of the notifications and status. The default is true, except for agy-hookd notify.",
    ),
    // Which events.
    (
        "on",
        "The event, or a list of them. Add a reason to take only that one, as in turn_end:denied.",
    ),
    (
        "reason",
        "A reason, or a list of them, for all the events in on. An event with no reason passes.",
    ),
    (
        "workspace",
        "A folder or glob that starts with /, ~ or *, and covers what is below it, through symlinks too. The hook gets whichever of the conversation's workspaces matched.",
    ),
    (
        "tool",
        "A glob for the tool of a dialog or a deny, such as run_command. An event with no tool does not pass.",
    ),
    (
        "detail",
        "A glob for the whole, uncut detail or any line of it, such as \"git push*\". Case counts, and * matches slashes too.",
    ),
    (
        "files",
        "A glob for the files that the turn changed; the hook gets only those that match. A name such as *.{ts,tsx} matches at any depth of the workspace, and a path such as src/**/*.rs or docs/ starts there. A leading / or ~/ reaches outside it, and ! leaves files out, as in !vendor.",
    ),
    (
        "host",
        "A glob for a remote's name, or localhost for this machine. See Other machines.",
    ),
    (
        "min_duration",
        "Skip the end of a turn, dialog or conversation that took less than this. An event with no duration passes.",
    ),
    (
        "background",
        "Only a turn's end at which a background command or subagent still runs. Other events always pass.",
    ),
    ("quota", "Only errors that are a used-up quota."),
    ("headless", "Only the events of agy -p."),
    (
        "subagents",
        "Also a subagent's turns. Its dialogs always count.",
    ),
    (
        "nested",
        "Also the events of an agy that a hook started, with which a hook could loop. Notifications always take them.",
    ),
    (
        "late",
        "Also late events of any age, as a log needs; false takes no late event. By default a hook takes those of the last 10 minutes and whatever is still open, and a workspace hook those of the last minute.",
    ),
    // When.
    (
        "after",
        "Wait this long, and run only if the conversation has had no newer event; the close after turn_end:exited does not count. \"reset\" waits until a used-up quota is back, even if agy exits. It is skipped after a newer turn, or if the error names no time.",
    ),
    (
        "repeat",
        "Run again at this interval, of 100ms or more, until the conversation has a newer event. Where none can come, it needs unless_seen: on conversation_close, a subagent's turn_end, or turn_end:exited alone.",
    ),
    (
        "unless_focused",
        "true holds the hook back while you are looking at agy: see LOOKING AND SEEN in agy-hookd(1). \"certain\" goes only by the desktop, the terminal or tmux, and never by your typing alone, as over SSH.",
    ),
    (
        "unless_seen",
        "true stops an after or a repeat once you have seen the turn's end. Until then the hook outlasts agy's exit, and waits for the conversation's subagents.",
    ),
    (
        "ignore_pause",
        "true runs the hook even during agy-hookd pause.",
    ),
];

pub const REMOTE: Keys = &[
    ("name", "Your name for the machine, and its events' host."),
    (
        "run",
        "The command that runs agy-hookd there without a password, such as \"ssh box ~/agy-hookd\" or \"docker exec -i dev agy-hookd\". The daemon adds the arguments, and ~ is the home folder there.",
    ),
];
