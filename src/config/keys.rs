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
        "The folder where agy keeps its conversations, or a list of them. The default is ~/.gemini/antigravity-cli, and --data-dir overrides it.",
    ),
    (
        "max_parallel",
        "How many hooks may run at the same time, from 1 to 256. The default is 8.",
    ),
    (
        "poll_interval",
        "Also look at agy's files this often, as in \"2s\", for a file system that does not report changes. The default is 2s on NFS, SMB, FUSE, Ceph and WSL's Windows drives, and elsewhere never.",
    ),
    (
        "history_days",
        "How many days the history keeps. Older entries are erased from its files. The default is 30. With 0 nothing is recorded, and a restart still loses no event.",
    ),
];

pub const NOTIFICATIONS: Keys = &[
    (
        "enabled",
        "false turns the built-in notifications off. A hook that is exactly run = \"agy-hookd notify\" takes their place, with its own filters. It follows message, sound and urgent.",
    ),
    (
        "message",
        "false keeps agy's replies and commands off the screen. You still see which project needs you.",
    ),
    (
        "min_duration",
        "No notification for a turn that completed in less than this, as in \"30s\". Dialogs and errors are always shown.",
    ),
    (
        "sound",
        "true asks the desktop to play its own sound with each notification. GNOME does, and Plasma from 6.4; dunst and mako do not. doctor says whether yours does. The default is false.",
    ),
    (
        "urgent",
        "true sends dialogs, errors and faults as critical. On GNOME and Plasma they then pass Do Not Disturb, and can appear on a shared screen. On GNOME other programs' banners wait behind them. The default is false.",
    ),
];

pub const HOOK: Keys = &[
    (
        "name",
        "The hook's name in the log and the history. The default is made of its number and its program, such as 2-curl.",
    ),
    (
        "on",
        "The event that runs the hook, or a list of them. Required. To take an event for one reason only, write event:reason, as in turn_end:denied.",
    ),
    (
        "reason",
        "A reason, or a list of them, that applies to all the events in on. It is another way to write event:reason. An event that has no reason passes.",
    ),
    (
        "workspace",
        "Take only the events of this project: a folder or a glob, or a list of them, starting with /, ~ or *. A folder also matches what is below it, through symlinks too. If a conversation has several workspaces, any of them can match. The hook gets the one that matched, and runs in it unless you set cwd.",
    ),
    (
        "tool",
        "Take only a dialog or a deny for this tool: a glob, or a list of them, as in run_command. An event with no tool does not pass.",
    ),
    (
        "detail",
        "Take only an event whose detail, such as the command, matches: a glob, or a list of them, as in [\"rm *\", \"git push*\"]. It may match the whole text, however long, or any one line of it. Here * matches slashes too, and case counts.",
    ),
    (
        "files",
        "Take only a turn that changed a matching file: a glob, or a list of them. A name such as *.rs or *.{ts,tsx} matches at any depth of the workspace, and a path such as src/**/*.rs or docs/ starts there. Only a glob that starts with / or ~/ matches outside it. One that starts with !, such as !*.min.js or !vendor, leaves files out. The hook gets only the files that match, and runs in the workspace unless you set cwd.",
    ),
    (
        "host",
        "Take only the events of this machine or remote: a glob for its name, or a list of them. localhost means this machine. The hook gets the paths of a remote that it names as they are. See Other machines under HOW HOOKS RUN.",
    ),
    (
        "run",
        "The program to run and its arguments, as a list, or as a string that is split into words as a shell would. No shell runs. A placeholder such as {detail} stays inside its one argument, whatever it holds. The word {files} becomes one argument for each changed file, and the hook is skipped when there is none. A word that starts with ~/ starts at your home folder. The program agy-hookd means the running binary.",
    ),
    (
        "shell",
        "Instead of run: a script for sh -c. It has no placeholders, and reads the AGY_* variables.",
    ),
    (
        "timeout",
        "How long the command may run. Then it and its children get SIGTERM, and 2 seconds later SIGKILL. The default is 10m for a workspace hook, and otherwise 30s.",
    ),
    (
        "cwd",
        "The folder to run in. It may hold placeholders: {workspace} is where agy works. The default is the workspace if the hook has the key workspace or takes files, and otherwise the config's folder. See HOW HOOKS RUN.",
    ),
    (
        "env",
        "More environment variables for the command, as in { LANG = \"C\" }.",
    ),
    (
        "min_duration",
        "Skip the end of a turn, a dialog or a conversation that took less than this. An event with no duration passes.",
    ),
    (
        "background",
        "false takes a turn's end only when no background command or subagent still runs, and true only when one does. Other events pass.",
    ),
    (
        "quota",
        "true takes only the errors that are a used-up quota, and false takes everything else.",
    ),
    (
        "headless",
        "true takes only the events of agy -p, as scripts run it, and false takes everything else.",
    ),
    (
        "late",
        "What to do with the events that happened while the daemon was stopped or a remote was out of reach. By default a hook runs for those of the last 10 minutes and for whatever is still open, and a workspace hook for those of the last minute. false runs it for none. true runs it for all, as a log needs, and a newer turn then does not supersede it.",
    ),
    (
        "subagents",
        "true also takes a subagent's turns. Its dialogs always count.",
    ),
    (
        "nested",
        "true also takes the events of an agy that a hook started. They are skipped by default, so that a hook cannot loop. Notifications always take them.",
    ),
    (
        "after",
        "Wait this long, as in \"5m\", and run only if the conversation has had no newer event by then. The close that follows turn_end:exited does not count. \"reset\" waits until a used-up quota is back, even if agy exits meanwhile, and through a pause. It is skipped after a newer turn, or if the error does not say when that is.",
    ),
    (
        "repeat",
        "Run the command again at this interval, of 100ms or more, until the conversation has a newer event. A repeat that nothing would stop is refused, unless the hook has unless_seen: on conversation_close, on a subagent's turn_end, or on turn_end:exited alone.",
    ),
    (
        "unless_focused",
        "true or \"certain\": hold the hook back while you are looking at agy. See LOOKING AND SEEN in agy-hookd(1). \"certain\" needs the desktop, the terminal or tmux to confirm that agy is in front. true also goes by your typing in agy's terminal where they cannot, as over SSH.",
    ),
    (
        "unless_seen",
        "true, together with after or repeat: do not run once you have seen the turn's end. Until then it still runs if agy has exited, and it waits while a subagent of that conversation runs. With after = \"5m\", it means \"only if I have not seen it in five minutes\".",
    ),
    (
        "message",
        "true gives the hook the field message, which is private and otherwise empty. A {message} placeholder does the same.",
    ),
    (
        "tool_input",
        "true gives the hook the field tool_input, which is private and otherwise empty. A {tool_input} placeholder does the same. It can hold a whole file: over 128 KiB it is on standard input only.",
    ),
    (
        "notify_failure",
        "When a run fails, times out or is dropped, you get a notification, and status shows it. There is one for each workspace, which goes when the hook next succeeds there. false turns that off, and is the default for a hook that is exactly agy-hookd notify.",
    ),
    (
        "ignore_pause",
        "true runs the hook even during agy-hookd pause.",
    ),
    (
        "payload",
        "What the command gets on standard input. The default, \"event\", is the event as JSON. \"agy\" is what agy gives its own Stop hooks, so that a script written for agy runs unchanged. There, terminationReason is agy's own where known, and USER_CANCELED for denied, interrupted and exited; executionNum counts within the turn, from 0; finalModelOutput needs message = true; and there is no modelName, lastUserInput or continuationActive.",
    ),
];

pub const REMOTE: Keys = &[
    (
        "name",
        "Your name for the other machine. Its events have it as their host. Required.",
    ),
    (
        "run",
        "The command that runs agy-hookd there, as in \"ssh box agy-hookd\" or \"docker exec -i dev agy-hookd\". The daemon adds the arguments. It must not ask for a password. Required.",
    ),
];
