//! One `[[hook]]`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use glob::{MatchOptions, Pattern};

use super::command::Command;
use super::keys;
use super::template::Template;
use super::value::{Problem, Value, suggest};
use crate::event::{Kind, Reason};
use crate::text::clean;

#[derive(Debug)]
pub struct Hook {
    pub name: String,
    /// Each event, with the one reason that `event:reason` ties it to.
    pub on: Vec<(Kind, Option<Reason>)>,
    /// Empty for any.
    pub reasons: Vec<Reason>,
    pub workspaces: Vec<Workspace>,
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
    pub unless_focused: bool,
    pub ignore_pause: bool,
    pub payload: Payload,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload {
    Event,
    Agy,
}

/// A folder or a glob. It matches what is below it too.
#[derive(Debug)]
pub struct Workspace {
    /// As written, since a folder's name may hold brackets.
    folder: PathBuf,
    pattern: Pattern,
}

impl Hook {
    /// `place` counts from 1, and `at` is the offset of the `[[hook]]` line.
    pub(super) fn parse(
        entries: Vec<Value<'_>>,
        at: usize,
        place: usize,
        folder: &Path,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        if let Some(stray) = entries
            .iter()
            .find(|entry| !keys::names(keys::HOOK).any(|name| name == entry.key))
        {
            return Err(match keys::names(keys::TOP).any(|name| name == stray.key) {
                true => stray.key_problem(format!(
                    "`{}` is not a hook's key. Move it above the first [[hook]]",
                    stray.key
                )),
                false => stray.unknown_key(keys::names(keys::HOOK)),
            });
        }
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
        let on: Vec<_> = on
            .list()?
            .into_iter()
            .map(trigger)
            .collect::<Result<_, _>>()?;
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
        Ok(Self {
            name: get("name").map_or_else(
                || Ok(clean(&format!("{place}-{}", command.label()))),
                |name| name.text().map(clean),
            )?,
            reasons: list("reason")?
                .into_iter()
                .map(|value| reason(value, value.text()?, &kinds))
                .collect::<Result<_, _>>()?,
            workspaces: list("workspace")?
                .into_iter()
                .map(|value| Workspace::parse(value, folder))
                .collect::<Result<_, _>>()?,
            timeout: duration("timeout", Duration::from_millis(1))?
                .unwrap_or(Duration::from_secs(30)),
            folder: folder.to_owned(),
            cwd: get("cwd")
                .map(|cwd| Template::parse(cwd.text()?).map_err(|why| cwd.problem(why)))
                .transpose()?,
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
            unless_focused: flag("unless_focused")?.unwrap_or(false),
            ignore_pause: flag("ignore_pause")?.unwrap_or(false),
            payload: get("payload").map_or(Ok(Payload::Event), payload)?,
            on,
            command,
        })
    }
}

fn trigger(value: Value<'_>) -> Result<(Kind, Option<Reason>), Problem> {
    let text = value.text()?;
    if text.contains(',') {
        return Err(
            value.problem("give several events as a list, as in on = [\"waiting\", \"turn_end\"]")
        );
    }
    let (name, only) = text
        .split_once(':')
        .map_or((text, None), |(name, only)| (name, Some(only)));
    let kind = Kind::parse(name).ok_or_else(|| {
        let owner = Reason::parse(name).and_then(|reason| {
            Kind::ALL
                .into_iter()
                .rev()
                .find(|kind| kind.reasons().contains(&reason))
        });
        value.problem(match owner {
            Some(kind) => {
                format!("unknown event `{name}`, which is a reason: did you mean `{kind}:{name}`?")
            }
            None => suggest("event", name, Kind::ALL.into_iter().map(Kind::name)),
        })
    })?;
    Ok((
        kind,
        only.map(|only| reason(value, only, &[kind])).transpose()?,
    ))
}

fn reason(value: Value<'_>, name: &str, kinds: &[Kind]) -> Result<Reason, Problem> {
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
    Err(value.problem(match Reason::parse(name) {
        Some(reason) if possible.contains(&reason) => return Ok(reason),
        _ if possible.is_empty() => format!("{events} never has a reason. Remove `{name}`"),
        Some(reason) => format!(
            "{events} never has the reason `{reason}`. Use one of: {}",
            names().collect::<Vec<_>>().join(", ")
        ),
        None => suggest("reason", name, names()),
    }))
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

impl Workspace {
    fn parse(value: Value<'_>, config_folder: &Path) -> Result<Self, Problem> {
        let (text, folder) = (value.text()?, value.path(config_folder)?);
        // The part that we add is literal, and a pattern that starts with a wildcard fits anywhere.
        let (base, glob) = match text.strip_prefix('~') {
            Some(rest) => (crate::os::places::home().unwrap_or_default(), rest),
            None if text.starts_with('/') => (PathBuf::new(), text),
            None if text.starts_with('*') => (PathBuf::new(), &*format!("/**/{text}")),
            None => return Err(value.problem(format!("`workspace` needs a whole path. Write \"~/{text}\", or \"**/{text}\" for any folder of that name"))),
        };
        let pattern = Pattern::escape(&base.to_string_lossy()) + glob.trim_end_matches('/');
        let pattern = Pattern::new(&pattern).map_err(|error| {
            value.problem(format!(
                "`workspace` is not a glob: {}. Write [*] for a literal *",
                error.msg
            ))
        })?;
        Ok(Self { folder, pattern })
    }

    pub fn covers(&self, path: &Path) -> bool {
        let options = MatchOptions {
            require_literal_separator: true,
            ..MatchOptions::new()
        };
        path.starts_with(&self.folder)
            || path.ancestors().any(|folder| {
                self.pattern
                    .matches_with(&folder.to_string_lossy(), options)
            })
    }
}
