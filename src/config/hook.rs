//! One `[[hook]]`.

use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::Command;
use super::filter::{Globs, Workspace};
use super::keys;
use super::template::Template;
use super::value::{Problem, Value, suggest};
use crate::model::{Focus, Kind, Reason};
use crate::text::clean;

#[derive(Debug)]
pub struct Hook {
    pub name: String,
    /// What an owed run finds it by. A default name would pass to another hook when one above goes.
    pub key: String,
    /// In the config, from 1.
    pub place: usize,
    /// Each event, with the one reason that `event:reason` ties it to.
    pub on: Vec<(Kind, Option<Reason>)>,
    /// Empty for any.
    pub reasons: Vec<Reason>,
    pub workspaces: Vec<Workspace>,
    pub tools: Globs,
    pub details: Globs,
    pub hosts: Globs,
    pub command: Command,
    pub timeout: Duration,
    /// The config's folder, where a relative `cwd` starts.
    pub folder: PathBuf,
    pub cwd: Option<Template>,
    pub env: Vec<(String, String)>,
    pub min_duration: Option<Duration>,
    pub background: Option<bool>,
    pub subagents: bool,
    pub nested: bool,
    pub after: Duration,
    pub repeat: Option<Duration>,
    /// How sure we must be that the user is looking, to skip it.
    pub unless_focused: Option<Focus>,
    pub message: bool,
    pub notify_failure: bool,
    pub ignore_pause: bool,
    pub payload: Payload,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload {
    Event,
    Agy,
}

impl Hook {
    /// `on`, as it is best written.
    pub fn triggers(&self) -> impl Iterator<Item = String> {
        self.on
            .iter()
            .map(|(kind, only)| only.map_or(kind.to_string(), |reason| format!("{kind}:{reason}")))
    }

    /// `place` counts from 1, and `at` is the offset of the `[[hook]]` line.
    pub(super) fn parse(
        entries: Vec<Value<'_>>,
        at: usize,
        place: usize,
        folder: &Path,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        keys::check(&entries, keys::HOOK, "hook")?;
        let get = |key: &str| entries.iter().copied().find(|entry| entry.key == key);
        let list = |key| get(key).map_or(Ok(Vec::new()), Value::list);
        let flag = |key| get(key).map(Value::flag).transpose();
        let duration = |key, least| get(key).map(|value| value.duration(least)).transpose();

        let on = get("on").ok_or_else(|| {
            Problem::new(
                at,
                "this hook has no `on`. Add one, such as on = \"turn_end\"",
            )
        })?;
        let triggers = on.list()?;
        let parse = |value: &Value<'_>| trigger(value.text()?).map_err(|why| value.problem(why));
        let on: Vec<_> = triggers.iter().map(parse).collect::<Result<_, _>>()?;
        let kinds: Vec<Kind> = on.iter().map(|&(kind, _)| kind).collect();
        let command = match (get("run"), get("shell")) {
            (Some(run), None) => Command::run(run, warnings)?,
            (None, Some(shell)) => Command::shell(shell, warnings)?,
            (Some(_), Some(shell)) => {
                return Err(shell.problem("this hook has both `run` and `shell`. Keep one"));
            }
            (None, None) => {
                return Err(Problem::new(
                    at,
                    "this hook has no command. Add `run` or `shell`",
                ));
            }
        };
        let reasons: Vec<_> = list("reason")?
            .into_iter()
            .map(|value| reason(value.text()?, &kinds).map_err(|why| value.problem(why)))
            .collect::<Result<_, _>>()?;
        for (value, &(kind, only)) in triggers.iter().zip(&on) {
            let passes = |reason: &Reason| {
                kind.reasons().contains(reason) && only.is_none_or(|only| only == *reason)
            };
            if !(reasons.is_empty() || kind.reasons().is_empty() || reasons.iter().any(passes)) {
                warnings.push(value.problem(format!("`reason` never lets {} through. Tie each reason to its event instead, as in on = [\"waiting\", \"turn_end:denied\"]", value.text()?)));
            }
        }
        let has_calls = kinds
            .iter()
            .any(|kind| matches!(kind, Kind::Waiting | Kind::Answered | Kind::TurnEnd));
        if let (Some(filter), false) = (get("tool").or(get("detail")), has_calls) {
            warnings.push(filter.problem("this never lets an event through, as only waiting, answered and turn_end have a tool or a detail"));
        }
        let cwd = get("cwd")
            .map(|cwd| Template::parse(cwd.text()?).map_err(|why| cwd.problem(why)))
            .transpose()?;
        let name = get("name").map(|name| name.text().map(clean)).transpose()?;
        let mut fingerprint = fnv::FnvHasher::default();
        for value in ["on", "run", "shell"]
            .into_iter()
            .map(list)
            .collect::<Result<Vec<_>, _>>()?
            .concat()
        {
            fingerprint.write(value.scalar()?.as_bytes());
        }
        Ok(Self {
            key: name
                .clone()
                .unwrap_or_else(|| format!("#{:x}", fingerprint.finish())),
            name: name.unwrap_or_else(|| clean(&format!("{place}-{}", command.label()))),
            place,
            reasons,
            tools: Globs::parse(list("tool")?)?,
            details: Globs::parse(list("detail")?)?,
            hosts: Globs::parse(list("host")?)?,
            repeat: duration("repeat", Duration::from_millis(100))?,
            message: flag("message")?.unwrap_or(false)
                || command
                    .templates()
                    .iter()
                    .chain(&cwd)
                    .flat_map(Template::placeholders)
                    .any(|name| name == "message"),
            notify_failure: flag("notify_failure")?.unwrap_or(false),
            workspaces: list("workspace")?
                .into_iter()
                .map(|value| Workspace::parse(value, folder))
                .collect::<Result<_, _>>()?,
            timeout: duration("timeout", Duration::from_millis(1))?
                .unwrap_or(Duration::from_secs(30)),
            folder: folder.to_owned(),
            cwd,
            env: get("env")
                .map_or(Ok(Vec::new()), Value::table)?
                .into_iter()
                .map(variable)
                .collect::<Result<_, _>>()?,
            min_duration: duration("min_duration", Duration::ZERO)?,
            background: flag("background")?,
            subagents: flag("subagents")?.unwrap_or(false),
            nested: flag("nested")?.unwrap_or(false),
            after: duration("after", Duration::ZERO)?.unwrap_or_default(),
            unless_focused: get("unless_focused").map_or(Ok(None), focus)?,
            ignore_pause: flag("ignore_pause")?.unwrap_or(false),
            payload: get("payload").map_or(Ok(Payload::Event), payload)?,
            on,
            command,
        })
    }
}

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
            .into_iter()
            .rfind(|kind| kind.reasons().contains(&reason))
    });
    Err(
        match (OTHER_NAMES.iter().find(|(other, _)| *other == plain), owner) {
            (Some((_, ours)), _) => format!("unknown event `{name}`: did you mean `{ours}`?"),
            (None, Some(kind)) => {
                format!("unknown event `{name}`, which is a reason: did you mean `{kind}:{name}`?")
            }
            (None, None) => suggest("event", name, Kind::ALL.into_iter().map(Kind::name)),
        },
    )
}

fn reason(name: &str, kinds: &[Kind]) -> Result<Reason, String> {
    let possible: Vec<Reason> = Reason::ALL
        .into_iter()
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

fn focus(value: Value<'_>) -> Result<Option<Focus>, Problem> {
    match (value.flag(), value.string()) {
        (Ok(is_on), _) => Ok(is_on.then_some(Focus::Likely)),
        (_, Ok(text)) if text.trim().eq_ignore_ascii_case("certain") => Ok(Some(Focus::Certain)),
        _ => {
            Err(value
                .problem("`unless_focused` must be true or false, without quotes, or \"certain\""))
        }
    }
}

fn variable(value: Value<'_>) -> Result<(String, String), Problem> {
    if value.key.is_empty() || value.key.contains(['=', '\0']) {
        return Err(value.key_problem(format!(
            "{:?} cannot be a variable's name. Use letters, digits and _",
            value.key
        )));
    }
    Ok((value.key.to_owned(), value.scalar()?))
}

fn payload(value: Value<'_>) -> Result<Payload, Problem> {
    match value.text()? {
        "event" => Ok(Payload::Event),
        "agy" => Ok(Payload::Agy),
        other => Err(value.problem(suggest("payload", other, ["agy", "event"].into_iter()))),
    }
}
