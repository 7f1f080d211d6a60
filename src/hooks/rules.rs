//! Whether a hook wants an event.

use crate::config::Hook;
use crate::model::{Event, Kind, Reason};
use crate::text;

/// The config key that keeps this hook from running on this event, if one does, with its value.
pub fn skip(hook: &Hook, event: &Event) -> Option<(&'static str, String)> {
    let is_trigger = |&(kind, only): &(Kind, Option<Reason>)| {
        kind == event.kind && (only.is_none() || only == event.reason)
    };
    let is_dialog = matches!(event.kind, Kind::Waiting | Kind::Answered);
    if !hook.on.iter().any(is_trigger) {
        return Some(("on", any_of(hook.triggers())));
    }
    if !hook.reasons.is_empty()
        && event
            .reason
            .is_some_and(|reason| !hook.reasons.contains(&reason))
    {
        return Some(("reason", any_of(hook.reasons.iter())));
    }
    if event.nested && !hook.nested {
        return Some(("nested", "false".to_owned()));
    }
    if event.parent_id.is_some() && !is_dialog && !hook.subagents {
        return Some(("subagents", "no subagent".to_owned()));
    }
    for (key, globs, text) in [
        ("host", &hook.hosts, &event.host),
        ("tool", &hook.tools, &event.tool),
        ("detail", &hook.details, &event.detail),
    ] {
        if !globs.pass(text.as_deref()) {
            return Some((key, any_of(globs.texts())));
        }
    }
    if !hook.workspaces.is_empty() && !is_in_workspace(hook, event) {
        return Some(("workspace", any_of(hook.workspaces.iter())));
    }
    if let (Some(wanted), Some(is)) = (hook.background, event.background)
        && wanted != is
    {
        return Some(("background", wanted.to_string()));
    }
    match (hook.min_duration, event.duration) {
        (Some(least), Some(is)) if is < least => Some(("min_duration", text::duration(least))),
        _ => None,
    }
}

fn is_in_workspace(hook: &Hook, event: &Event) -> bool {
    let Some(path) = event.workspace() else {
        return false;
    };
    let is_local = event.conversation.remote.is_none();
    hook.workspaces
        .iter()
        .any(|workspace| workspace.covers(path) || (is_local && workspace.covers_really(path)))
}

fn any_of(values: impl Iterator<Item = impl ToString>) -> String {
    values
        .map(|value| value.to_string())
        .collect::<Vec<_>>()
        .join(" or ")
}
