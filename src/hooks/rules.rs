//! Whether a hook wants an event.

use crate::config::Hook;
use crate::event::{Event, Kind};

/// The config key that keeps this hook from running on this event, if one does.
pub fn skipping_key(hook: &Hook, event: &Event) -> Option<&'static str> {
    let mut triggers = hook.on.iter().filter(|(kind, _)| *kind == event.kind);
    let is_dialog = matches!(event.kind, Kind::Waiting | Kind::Answered);
    let in_workspace = |path: &std::path::PathBuf| {
        hook.workspaces
            .iter()
            .any(|workspace| workspace.covers(path))
    };
    let checks = [
        (
            "on",
            triggers.any(|(_, only)| only.is_none() || *only == event.reason),
        ),
        (
            "reason",
            hook.reasons.is_empty()
                || event
                    .reason
                    .is_none_or(|reason| hook.reasons.contains(&reason)),
        ),
        ("nested", hook.nested || !event.nested),
        (
            "subagents",
            hook.subagents || event.parent_id.is_none() || is_dialog,
        ),
        (
            "workspace",
            hook.workspaces.is_empty() || event.workspace().is_some_and(in_workspace),
        ),
        (
            "background",
            hook.background
                .zip(event.background)
                .is_none_or(|(wanted, is)| wanted == is),
        ),
        (
            "min_duration",
            hook.min_duration
                .zip(event.duration)
                .is_none_or(|(least, is)| is >= least),
        ),
    ];
    checks
        .into_iter()
        .find(|&(_, passes)| !passes)
        .map(|(key, _)| key)
}
