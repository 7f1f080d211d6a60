//! One `[[hook]]`.

use std::hash::Hasher;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::command::Command;
use super::files::Paths;
use super::filter::{Choice, Filter, Match, Skip};
use super::keys;
use super::notifications::Notifications;
use super::template::Template;
use super::value::{Problem, Table, Value, suggest};
use crate::model::{Event, Field, Focus, Kind, PrivateFields, Reason};
use crate::text::clean;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// For a workspace hook, which may build or test a project.
const WORKSPACE_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_AGE: Duration = Duration::from_secs(600);
/// For a workspace hook, since the user may have edited the checkout meanwhile.
const WORKSPACE_MAX_AGE: Duration = Duration::from_secs(60);
const SHORTEST_REPEAT: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub struct Hook {
    pub name: String,
    /// What a saved run finds its hook by. A default name would not do: it changes when a hook
    /// above this one is removed.
    pub key: String,
    /// In the config, from 1. The built-in notifications have 0.
    pub place: usize,
    pub filter: Filter,
    pub command: Command,
    pub timeout: Duration,
    /// The config's folder, where a relative `cwd` starts.
    pub folder: PathBuf,
    pub cwd: Cwd,
    pub env: Vec<(String, String)>,
    pub delay: Delay,
    /// As written. [`Self::repeat_for`] says whether one event repeats.
    pub repeat: Option<Duration>,
    /// How sure we must be that the user is looking, to skip it.
    pub unless_focused: Option<Focus>,
    pub unless_seen: bool,
    pub private: PrivateFields,
    pub notify_failure: bool,
    pub ignore_pause: bool,
    pub payload: Payload,
}

/// Where a hook runs.
#[derive(Debug)]
pub enum Cwd {
    /// The default, since a workspace may hold code that nobody has approved.
    ConfigFolder,
    /// The default for a hook that names its workspaces, or takes files.
    Workspace,
    Given(Template),
}

/// What a run waits for, by `after`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delay {
    None,
    For(Duration),
    /// Until the event's `resets_at`.
    QuotaReset,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload {
    Event,
    Agy,
}

impl Hook {
    /// Whether it stands for the notifications that need no config.
    pub fn is_built_in(&self) -> bool {
        self.place == 0
    }

    /// Whether it is built in, or is exactly `agy-hookd notify`. It then runs no command.
    pub fn shows_notification(&self) -> bool {
        self.command.is_notification()
    }

    /// Whether it runs in the workspace, or takes the turn's files.
    pub fn is_workspace_hook(&self) -> bool {
        self.filter.needs_checkout
    }

    pub fn takes_files(&self) -> bool {
        self.is_workspace_hook() && self.filter.needs_files
    }

    /// Whether it may run only on the state that its event left.
    pub fn can_be_superseded(&self) -> bool {
        self.is_workspace_hook() && !self.filter.takes_any_age()
    }

    /// Whether it takes no completed turns, and so may be there to undo the others.
    pub fn may_be_a_revert(&self) -> bool {
        !self.filter.takes(Kind::TurnEnd, Reason::Completed)
    }

    /// Whether its next run gets the files that one has missed. A revert must never get another
    /// turn's files.
    pub fn inherits_files(&self) -> bool {
        self.takes_files() && !self.may_be_a_revert()
    }

    /// How long after its time a run may still start. `None` for no limit.
    pub fn max_age(&self) -> Option<Duration> {
        if self.filter.takes_any_age() || self.delay == Delay::QuotaReset {
            None
        } else if self.is_workspace_hook() {
            Some(WORKSPACE_MAX_AGE)
        } else {
            Some(MAX_AGE)
        }
    }

    /// `None` also for an event after which nothing would end the repeat.
    pub fn repeat_for(&self, event: &Event) -> Option<Duration> {
        let is_last = event.kind == Kind::TurnEnd && event.reason == Some(Reason::Exited);
        if is_last && !self.unless_seen {
            return None;
        }
        self.repeat
    }

    /// Whether it wants an event, as far as that can be told without touching a path.
    pub fn choose(&self, event: &Event) -> Choice {
        match self.check_timing(event) {
            Ok(()) => self.filter.choose(event),
            Err(skip) => match self.filter.choose(event) {
                Choice::Skip(earlier) => Choice::Skip(earlier),
                _ => Choice::Skip(skip),
            },
        }
    }

    /// It follows symlinks, so a dead mount can hang it.
    pub fn choose_by_real_paths(&self, event: &Event) -> Result<Match, Skip> {
        let found = self.filter.choose_by(event, Paths::Real)?;
        self.check_timing(event)?;
        Ok(found)
    }

    /// For the sample event of `test`, whose times are made up and so hold nothing back.
    pub fn choose_sample(&self, event: &Event) -> Result<Match, Skip> {
        self.filter.choose_by(event, Paths::OfSample)
    }

    /// Its `files` as they are now, given the index of the workspace that matched. A dead mount can
    /// hang it.
    pub fn files(&self, event: &Event, workspace: usize, is_sample: bool) -> Option<Vec<PathBuf>> {
        let paths = if is_sample {
            Paths::OfSample
        } else {
            Paths::Real
        };
        self.filter.files(event, workspace, paths)
    }

    fn check_timing(&self, event: &Event) -> Result<(), Skip> {
        self.filter.check_lateness(event)?;
        if !self.is_built_in() || event.reason == Some(Reason::Completed) {
            self.filter.check_duration(event)?;
        }
        if self.delay == Delay::QuotaReset && event.resets_at.is_none() {
            let wanted = "an error that says when the quota comes back";
            return Err(Skip::new("after", wanted));
        }
        Ok(())
    }

    /// The built-in notifications, as a hook.
    pub(super) fn built_in(name: String, key: String, table: &Notifications) -> Self {
        // After a deny or Esc the user is there, and knows.
        let ends = [
            Reason::Completed,
            Reason::Error,
            Reason::Limit,
            Reason::Exited,
            Reason::Unknown,
        ];
        let mut on = vec![(Kind::Waiting, None)];
        on.extend(ends.map(|reason| (Kind::TurnEnd, Some(reason))));
        Self {
            name,
            key,
            place: 0,
            filter: Filter::of_events(on, table.min_duration),
            command: Command::BuiltInNotification,
            timeout: DEFAULT_TIMEOUT,
            folder: PathBuf::from("/"),
            cwd: Cwd::ConfigFolder,
            env: Vec::new(),
            delay: Delay::None,
            repeat: None,
            unless_focused: Some(Focus::Certain),
            unless_seen: false,
            private: PrivateFields {
                message: table.message,
                tool_input: false,
            },
            notify_failure: false,
            ignore_pause: false,
            payload: Payload::Event,
        }
    }

    /// `place` counts from 1, and `folder` is the config's.
    pub(super) fn parse(
        table: &Table<'_>,
        place: usize,
        folder: &Path,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        keys::check(table, keys::HOOK, "[[hook]]")?;
        let mut filter = Filter::parse(table, folder, warnings)?;
        let mut command = command(table, warnings)?;
        // Only a process can have the variables of `env`.
        if command.is_exactly_notify() && table.get("env").is_none() {
            command = Command::BuiltInNotification;
        }
        let reads = |field| Field::named(field).is_some_and(|it| command.reads_variable(it));
        if command.has_placeholder("files") || reads("files") {
            filter.needs_files = true;
        }
        let cwd = cwd(table, &filter, &command)?;
        if command.is_notification() {
            // It cannot start an agy, and so cannot loop.
            filter.nested = true;
        } else if filter.needs_files || is_in_workspace(&cwd, &filter, folder) {
            filter.needs_checkout = true;
        }
        let is_asked_for = |field: &str| -> Result<bool, Problem> {
            let in_cwd = matches!(&cwd, Cwd::Given(cwd) if cwd.has(field));
            Ok(table.flag(field)? == Some(true) || command.has_placeholder(field) || in_cwd)
        };
        let private = PrivateFields {
            message: is_asked_for("message")?,
            tool_input: is_asked_for("tool_input")?,
        };
        for (field, is_given) in [
            ("message", private.message),
            ("tool_input", private.tool_input),
        ] {
            if reads(field) && !is_given {
                let variable = field.to_uppercase();
                warnings.push(table.problem(format!(
                    "$AGY_{variable} is empty in this hook, as that field is private. Add {field} = true"
                )));
            }
        }
        let (name, key) = match table.get("name") {
            Some(name) => {
                let name = clean(name.text()?);
                (name.clone(), name)
            }
            None => {
                let name = clean(&format!("{place}-{}", command.label()));
                (name, fingerprint(table)?)
            }
        };
        let variables = table.get("env").map_or(Ok(Vec::new()), Value::variables)?;
        let timeout = table.duration("timeout", Duration::from_millis(1))?;
        let default_timeout = if filter.needs_checkout {
            WORKSPACE_TIMEOUT
        } else {
            DEFAULT_TIMEOUT
        };
        // A notification fails only for want of a desktop, where a second one would not show either.
        let notify_failure = table
            .flag("notify_failure")?
            .unwrap_or(!command.is_notification());
        let hook = Self {
            name,
            key,
            place,
            filter,
            command,
            timeout: timeout.unwrap_or(default_timeout),
            folder: folder.to_owned(),
            cwd,
            env: variables
                .into_iter()
                .map(variable)
                .collect::<Result<_, _>>()?,
            delay: table.get("after").map_or(Ok(Delay::None), delay)?,
            repeat: table.duration("repeat", SHORTEST_REPEAT)?,
            unless_focused: table.get("unless_focused").map_or(Ok(None), focus)?,
            unless_seen: table.flag("unless_seen")?.unwrap_or(false),
            private,
            notify_failure,
            ignore_pause: table.flag("ignore_pause")?.unwrap_or(false),
            payload: table.get("payload").map_or(Ok(Payload::Event), payload)?,
        };
        hook.check_waiting(table, warnings)?;
        Ok(hook)
    }

    /// Checks that `after`, `repeat` and `unless_seen` make sense with the hook's events.
    fn check_waiting(&self, table: &Table<'_>, warnings: &mut Vec<Problem>) -> Result<(), Problem> {
        if self.unless_seen && self.delay == Delay::None && self.repeat.is_none() {
            return Err(table.problem_at(
                "unless_seen",
                "`unless_seen` needs time in which you can see it. Add `after` or `repeat`, as in after = \"5m\"",
            ));
        }
        if self.delay == Delay::QuotaReset && !self.filter.takes(Kind::TurnEnd, Reason::Error) {
            warnings.push(table.problem_at(
                "after",
                "this hook never runs, as only an error says when the quota comes back. Write on = \"turn_end:error\"",
            ));
        }
        if self.repeat.is_some()
            && !self.unless_seen
            && let Some(last) = self.filter.last_event()
        {
            return Err(table.problem_at(
                "repeat",
                format!("this `repeat` would never stop: it stops at the conversation's next event, and none follows {last}. Leave that event out, or remove `repeat`, or add unless_seen = true"),
            ));
        }
        Ok(())
    }
}

fn command(table: &Table<'_>, warnings: &mut Vec<Problem>) -> Result<Command, Problem> {
    match (table.get("run"), table.get("shell")) {
        (Some(run), None) => Command::run(run, warnings),
        (None, Some(shell)) => Command::shell(shell, warnings),
        (Some(_), Some(shell)) => {
            Err(shell.problem("this hook has both `run` and `shell`. Keep one"))
        }
        (None, None) => Err(table.problem("this hook has no command. Add `run` or `shell`")),
    }
}

fn cwd(table: &Table<'_>, filter: &Filter, command: &Command) -> Result<Cwd, Problem> {
    let Some(value) = table.get("cwd") else {
        // A notification uses no folder, and must come for a remote's workspace too.
        let is_about_a_project = !filter.workspaces.is_empty() || filter.needs_files;
        if !is_about_a_project || command.is_notification() {
            return Ok(Cwd::ConfigFolder);
        }
        return Ok(Cwd::Workspace);
    };
    let template = Template::parse(value.text()?).map_err(|why| value.problem(why))?;
    if template.has("files") {
        return Err(value.problem("`cwd` is one folder, and {files} is a list. Try {workspace}"));
    }
    Ok(Cwd::Given(template))
}

fn is_in_workspace(cwd: &Cwd, filter: &Filter, config_folder: &Path) -> bool {
    let template = match cwd {
        Cwd::ConfigFolder => return false,
        Cwd::Workspace => return true,
        Cwd::Given(template) => template,
    };
    match template.literal().map(|cwd| config_folder.join(cwd)) {
        Some(cwd) => cwd != config_folder && filter.workspaces.iter().any(|it| it.covers(&cwd)),
        // A folder such as ~/code/{project} is the workspace by another name.
        None => template.has("workspace") || template.has("project"),
    }
}

/// The key of a hook with no name. Saved runs hold it, so the way it is made must not change.
fn fingerprint(table: &Table<'_>) -> Result<String, Problem> {
    let mut hasher = fnv::FnvHasher::default();
    for key in ["on", "run", "shell"] {
        for value in table.list(key)? {
            hasher.write(value.scalar()?.as_bytes());
        }
    }
    Ok(format!("#{:x}", hasher.finish()))
}

fn delay(value: Value<'_>) -> Result<Delay, Problem> {
    if value.is_word("reset") {
        return Ok(Delay::QuotaReset);
    }
    match value.duration(Duration::ZERO) {
        Ok(Duration::ZERO) => Ok(Delay::None),
        Ok(duration) => Ok(Delay::For(duration)),
        Err(problem) => Err(value.problem(format!("{}, or else \"reset\"", problem.message))),
    }
}

fn focus(value: Value<'_>) -> Result<Option<Focus>, Problem> {
    if value.is_word("certain") {
        return Ok(Some(Focus::Certain));
    }
    match value.flag() {
        Ok(is_on) => Ok(is_on.then_some(Focus::Likely)),
        Err(problem) => Err(value.problem(format!("{}, or \"certain\"", problem.message))),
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
