//! The names of events and reasons, as `on` and `reason` take them.

use super::value::suggest;
use crate::model::{Kind, Reason};

/// An event with the one reason, if any, that `event:reason` ties it to.
pub fn trigger(text: &str) -> Result<(Kind, Option<Reason>), String> {
    /// What other programs call our events, and what people guess.
    const OTHER_NAMES: [(&str, &str); 8] = [
        ("deny", "turn_end:denied"),
        ("esc", "turn_end:interrupted"),
        ("notification", "waiting"),
        ("permissionrequest", "waiting:permission"),
        ("sessionend", "conversation_close"),
        ("sessionstart", "conversation_open"),
        ("userpromptsubmit", "turn_start"),
        ("stop", "turn_end"),
    ];
    if text.contains(',') {
        return Err(
            "give several events as a list, as in on = [\"waiting\", \"turn_end\"]".to_owned(),
        );
    }
    let (name, only) = text
        .split_once(':')
        .map_or((text, None), |(name, only)| (name, Some(only)));
    if let Some(kind) = Kind::parse(name) {
        return Ok((kind, only.map(|only| reason(only, &[kind])).transpose()?));
    }
    let plain = name.trim().replace(['_', '-', ' '], "").to_lowercase();
    let owner = Reason::parse(name).and_then(|reason| {
        Kind::ALL
            .iter()
            .copied()
            .rfind(|kind| kind.reasons().contains(&reason))
    });
    Err(
        match (OTHER_NAMES.iter().find(|(other, _)| *other == plain), owner) {
            (Some((_, ours)), _) => format!("unknown event `{name}`: did you mean `{ours}`?"),
            (None, Some(kind)) => {
                format!("unknown event `{name}`, which is a reason: did you mean `{kind}:{name}`?")
            }
            (None, None) => suggest("event", name, Kind::ALL.iter().copied().map(Kind::name)),
        },
    )
}

pub(super) fn reason(name: &str, kinds: &[Kind]) -> Result<Reason, String> {
    let possible: Vec<Reason> = Reason::ALL
        .iter()
        .copied()
        .filter(|reason| kinds.iter().any(|kind| kind.reasons().contains(reason)))
        .collect();
    let names = || possible.iter().map(|reason| reason.name());
    let events = kinds
        .iter()
        .map(|kind| kind.name())
        .collect::<Vec<_>>()
        .join(" or ");
    Err(match Reason::parse(name) {
        Some(reason) if possible.contains(&reason) => return Ok(reason),
        _ if possible.is_empty() => format!("{events} never has a reason. Remove `{name}`"),
        Some(reason) => format!(
            "{events} never has the reason `{reason}`. Use one of: {}",
            names().collect::<Vec<_>>().join(", ")
        ),
        None => suggest("reason", name, names()),
    })
}
