//! What in a config does not fit this machine or agy, for `check` and `doctor`. It looks at folders,
//! so the daemon does not ask.

use std::sync::Arc;

use super::hook::Hook;
use super::hosts::{CONTAINER, LOCALHOST};
use super::remote::Remote;
use crate::platform::paths::this_host;
use crate::text::printable;

/// What other agents call their tools, and agy's name for each.
const OTHER_TOOLS: [(&str, &str); 20] = [
    ("Bash", "run_command"),
    ("shell", "run_command"),
    ("run_shell_command", "run_command"),
    ("Write", "write_to_file"),
    ("write_file", "write_to_file"),
    ("Edit", "replace_file_content"),
    ("replace", "replace_file_content"),
    ("apply_patch", "replace_file_content"),
    ("MultiEdit", "multi_replace_file_content"),
    ("Read", "view_file"),
    ("read_file", "view_file"),
    ("Grep", "grep_search"),
    ("Glob", "find_by_name"),
    ("LS", "list_dir"),
    ("WebFetch", "read_url_content"),
    ("web_fetch", "read_url_content"),
    ("WebSearch", "search_web"),
    ("google_web_search", "search_web"),
    ("AskUserQuestion", "ask_question"),
    ("ask_user", "ask_question"),
];

/// One warning for each.
pub fn doubts(hooks: &[Arc<Hook>], remotes: &[Remote]) -> Vec<String> {
    let mut all = Vec::new();
    for hook in hooks {
        let found = [workspaces(hook, remotes), hosts(hook, remotes), tools(hook)];
        for doubt in found.concat() {
            all.push(printable(&format!("hook {}: {doubt}", hook.name)));
        }
    }
    for remote in remotes.iter().filter(|remote| lacks_our_program(remote)) {
        all.push(format!(
            "remote {}: its `run` does not name agy-hookd. End it with the program, as in \"ssh box agy-hookd\"",
            remote.name
        ));
    }
    all
}

fn workspaces(hook: &Hook, remotes: &[Remote]) -> Vec<String> {
    let is_local = hook.is_workspace_hook() && hook.filter.hosts.globs.is_empty();
    let advice = match remotes {
        [] => "Check its spelling",
        _ if is_local => "If it is a remote's, give the hook `cwd` or `host`",
        _ => "That is right only if it is a remote's",
    };
    let missing = hook
        .filter
        .workspaces
        .iter()
        .filter(|workspace| workspace.is_missing());
    missing
        .map(|workspace| format!("the workspace {workspace} does not exist. {advice}"))
        .collect()
}

fn hosts(hook: &Hook, remotes: &[Remote]) -> Vec<String> {
    let here = this_host();
    let mut known = Vec::from_iter(here.as_deref());
    known.extend(remotes.iter().map(|remote| remote.name.as_str()));
    known.extend([LOCALHOST, CONTAINER]);
    let unknown = hook.filter.hosts.globs.matching_none_of(&known);
    let describe = |host| {
        format!(
            "`host` names {host}, which is neither this machine nor a [[remote]]. Use one of: {}",
            known.join(", ")
        )
    };
    unknown.into_iter().map(describe).collect()
}

fn tools(hook: &Hook) -> Vec<String> {
    let mut doubts = Vec::new();
    for tool in hook.filter.tools.texts() {
        let plain = tool.split(['(', '*', '|']).next().unwrap_or_default();
        let is_other = |(other, _): &&(&str, &str)| {
            // `read*` fits tools of agy's own, and `Read*` fits none.
            let is_own_style = plain != tool && plain == plain.to_lowercase();
            other.eq_ignore_ascii_case(plain) && !is_own_style
        };
        if let Some((_, ours)) = OTHER_TOOLS.iter().find(is_other) {
            doubts.push(format!(
                "agy has no tool {tool}, which is another agent's name. Write tool = \"{ours}\""
            ));
        } else if tool.contains('|') {
            doubts.push(format!(
                "`tool` takes globs, so {tool} matches nothing. Give several tools as a list"
            ));
        }
    }
    doubts
}

fn lacks_our_program(remote: &Remote) -> bool {
    let only_carries = ["ssh", "docker", "podman"]
        .iter()
        .any(|name| remote.program == **name);
    let names_us = |word: &std::ffi::OsString| word.to_string_lossy().contains("agy");
    only_carries && !remote.arguments.iter().any(names_us)
}
