//! Which events a hook takes.
//!
//! A new filter is a row in `keys.rs`, and here a member of [`Filter`] with its line in `parse` and
//! its test in `check_fields`.

use std::path::{Path, PathBuf};
use std::slice;
use std::time::Duration;

use super::patterns::{FileGlob, Globs, Workspace};
use super::trigger::{reason, trigger};
use super::value::{Problem, Table};
use crate::model::outcome::{Outcome, Record};
use crate::model::{Event, Kind, Reason};
use crate::text;

#[derive(Debug, Default)]
pub struct Filter {
    /// Each event, with the one reason that `event:reason` ties it to.
    on: Vec<(Kind, Option<Reason>)>,
    /// Empty for any.
    reasons: Vec<Reason>,
    workspaces: Vec<Workspace>,
    tools: Globs,
    details: Globs,
    hosts: Globs,
    files: Vec<FileGlob>,
    /// The command has `{files}`, so it is no use without any.
    needs_files: bool,
    only_here: Option<OnlyHere>,
    min_duration: Option<Duration>,
    background: Option<bool>,
    quota: Option<bool>,
    headless: Option<bool>,
    late: Option<bool>,
    subagents: bool,
    nested: bool,
}

/// Keeps other machines' events from a hook that would look for their paths on this one.
#[derive(Debug)]
struct OnlyHere {
    /// The field that the hook uses as a path.
    field: &'static str,
    this_host: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    /// With the index of the event's workspace that matched, or 0.
    Run {
        workspace: usize,
    },
    Skip(Skip),
    /// No workspace matches as it is written, and one may through a symlink.
    NeedsRealPaths,
}

/// The key that keeps a hook from running on an event, and what it asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct Skip {
    pub key: &'static str,
    pub wanted: String,
}

impl Skip {
    pub fn new(key: &'static str, wanted: impl ToString) -> Self {
        Self {
            key,
            wanted: wanted.to_string(),
        }
    }

    /// As the history has it, for the hook of this name.
    pub fn into_record(self, hook: &str) -> Record {
        Record {
            wanted: Some(self.wanted),
            ..Record::new(hook, Outcome::Skipped, Some(self.key))
        }
    }

    fn any_of(key: &'static str, values: impl IntoIterator<Item = impl ToString>) -> Self {
        let values = Vec::from_iter(values.into_iter().map(|value| value.to_string()));
        Self::new(key, values.join(" or "))
    }
}

impl Filter {
    pub(super) fn of_events(
        on: Vec<(Kind, Option<Reason>)>,
        min_duration: Option<Duration>,
    ) -> Self {
        Self {
            on,
            min_duration,
            ..Self::default()
        }
    }

    pub(super) fn parse(
        table: &Table<'_>,
        folder: &Path,
        warnings: &mut Vec<Problem>,
    ) -> Result<Self, Problem> {
        let mut on = Vec::new();
        for value in table.list("on")? {
            on.push(trigger(value.text()?).map_err(|why| value.problem(why))?);
        }
        if on.is_empty() {
            return Err(table.problem("this hook has no `on`. Add one, such as on = \"turn_end\""));
        }
        let kinds = Vec::from_iter(on.iter().map(|&(kind, _)| kind));
        let mut reasons = Vec::new();
        for value in table.list("reason")? {
            reasons.push(reason(value.text()?, &kinds).map_err(|why| value.problem(why))?);
        }
        let mut workspaces = Vec::new();
        for value in table.list("workspace")? {
            workspaces.push(Workspace::parse(value, folder)?);
        }
        let files = table.list("files")?.into_iter().map(FileGlob::parse);
        let filter = Self {
            on,
            reasons,
            workspaces,
            tools: Globs::parse(table.list("tool")?)?,
            details: Globs::parse(table.list("detail")?)?,
            hosts: Globs::parse(table.list("host")?)?,
            files: files.collect::<Result<_, _>>()?,
            needs_files: false,
            only_here: None,
            min_duration: table.duration("min_duration", Duration::ZERO)?,
            background: table.flag("background")?,
            quota: table.flag("quota")?,
            headless: table.flag("headless")?,
            late: table.flag("late")?,
            subagents: table.flag("subagents")?.unwrap_or(false),
            nested: table.flag("nested")?.unwrap_or(false),
        };
        filter.warn_of_dead_ends(table, warnings)?;
        Ok(filter)
    }

    /// Warns of the keys that let none of the hook's events through.
    fn warn_of_dead_ends(
        &self,
        table: &Table<'_>,
        warnings: &mut Vec<Problem>,
    ) -> Result<(), Problem> {
        for (value, &(kind, only)) in table.list("on")?.into_iter().zip(&self.on) {
            let passes = |reason: &Reason| {
                kind.reasons().contains(reason) && only.is_none_or(|only| only == *reason)
            };
            let has_no_say = self.reasons.is_empty() || kind.reasons().is_empty();
            if !has_no_say && !self.reasons.iter().any(passes) {
                warnings.push(value.problem(format!("`reason` never lets {} through. Tie each reason to its event instead, as in on = [\"waiting\", \"turn_end:denied\"]", value.text()?)));
            }
        }
        let ends_by = |reason| self.takes(Kind::TurnEnd, reason);
        let has_tool = self.takes_kind(Kind::Waiting)
            || self.takes_kind(Kind::Answered)
            || ends_by(Reason::Denied);
        let has_detail = has_tool || ends_by(Reason::Error) || ends_by(Reason::Completed);
        let dead_ends = [
            (
                "tool",
                !self.tools.is_empty() && !has_tool,
                "only waiting, answered and turn_end:denied have a tool",
            ),
            (
                "detail",
                !self.details.is_empty() && !has_detail,
                "only a dialog, a deny, an error and a plan to review have a detail",
            ),
            (
                "files",
                !self.files.is_empty() && !self.takes_kind(Kind::TurnEnd),
                "only turn_end has files",
            ),
            (
                "quota",
                self.quota == Some(true) && !ends_by(Reason::Error),
                "only turn_end:error can be a used-up quota",
            ),
        ];
        for (key, is_dead_end, why) in dead_ends {
            if is_dead_end {
                let message = format!(
                    "`{key}` never lets an event through, as {why}. Change `on`, or remove `{key}`"
                );
                warnings.push(table.problem_at(key, message));
            }
        }
        Ok(())
    }

    /// A hook that names its hosts has chosen for itself.
    pub(super) fn keep_to_this_machine(&mut self, field: &'static str, this_host: Option<&str>) {
        if self.hosts.is_empty() {
            self.only_here = Some(OnlyHere {
                field,
                this_host: this_host.map(str::to_owned),
            });
        }
    }

    pub(super) fn require_files(&mut self) {
        self.needs_files = true;
    }

    /// `on`, as it is best written.
    pub fn triggers(&self) -> impl Iterator<Item = String> {
        self.on.iter().map(|(kind, only)| match only {
            Some(reason) => format!("{kind}:{reason}"),
            None => kind.to_string(),
        })
    }

    pub fn reasons(&self) -> &[Reason] {
        &self.reasons
    }

    pub fn workspaces(&self) -> &[Workspace] {
        &self.workspaces
    }

    pub fn hosts(&self) -> &Globs {
        &self.hosts
    }

    pub fn tools(&self) -> &Globs {
        &self.tools
    }

    /// The field for whose sake it takes only this machine's events.
    pub fn local_path(&self) -> Option<&'static str> {
        self.only_here.as_ref().map(|rule| rule.field)
    }

    /// Whether `on` and `reason` let this event through.
    pub(super) fn takes(&self, kind: Kind, reason: Reason) -> bool {
        self.check_name(kind, Some(reason)).is_ok()
    }

    pub(super) fn takes_kind(&self, kind: Kind) -> bool {
        match kind.reasons() {
            [] => self.check_name(kind, None).is_ok(),
            reasons => reasons.iter().any(|&reason| self.takes(kind, reason)),
        }
    }

    /// An event that it asks for, and that is the last of its conversation.
    pub(super) fn last_event(&self) -> Option<&'static str> {
        let takes_another = |kind: Kind| match kind {
            Kind::TurnEnd => kind
                .reasons()
                .iter()
                .any(|&reason| reason != Reason::Exited && self.takes(kind, reason)),
            _ => self.takes_kind(kind),
        };
        if self.takes_kind(Kind::ConversationClose) {
            Some("conversation_close")
        } else if self.subagents && self.takes_kind(Kind::TurnEnd) {
            Some("a subagent's turn_end")
        } else if self.takes(Kind::TurnEnd, Reason::Exited)
            && !Kind::ALL.into_iter().any(takes_another)
        {
            Some("turn_end:exited")
        } else {
            None
        }
    }

    /// By every key but `late` and `min_duration`, and touching no path.
    pub(super) fn choose(&self, event: &Event) -> Choice {
        match self.choose_with(event, Workspace::covers) {
            Ok(workspace) => Choice::Run { workspace },
            Err(skip) if skip.key == "workspace" && has_local_workspace(event) => {
                Choice::NeedsRealPaths
            }
            Err(skip) => Choice::Skip(skip),
        }
    }

    pub(super) fn choose_by_real_paths(&self, event: &Event) -> Result<usize, Skip> {
        match self.choose(event) {
            Choice::Run { workspace } => Ok(workspace),
            Choice::Skip(skip) => Err(skip),
            Choice::NeedsRealPaths => self.choose_with(event, Workspace::covers_really),
        }
    }

    fn choose_with(
        &self,
        event: &Event,
        covers: fn(&Workspace, &Path) -> bool,
    ) -> Result<usize, Skip> {
        self.check_name(event.kind, event.reason)?;
        self.check_fields(event)?;
        if self.workspaces.is_empty() {
            return self.check_files(event, 0).map(|()| 0);
        }
        let mut skip = Skip::any_of("workspace", &self.workspaces);
        for (index, path) in event.workspaces.iter().enumerate() {
            if self.workspaces.iter().any(|wanted| covers(wanted, path)) {
                match self.check_files(event, index) {
                    Ok(()) => return Ok(index),
                    Err(no_files) => skip = no_files,
                }
            }
        }
        Err(skip)
    }

    fn check_name(&self, kind: Kind, reason: Option<Reason>) -> Result<(), Skip> {
        if !self.on.contains(&(kind, None)) && !self.on.contains(&(kind, reason)) {
            return Err(Skip::any_of("on", self.triggers()));
        }
        if !self.reasons.is_empty() && reason.is_some_and(|reason| !self.reasons.contains(&reason))
        {
            return Err(Skip::any_of("reason", &self.reasons));
        }
        Ok(())
    }

    fn check_fields(&self, event: &Event) -> Result<(), Skip> {
        if event.nested && !self.nested {
            return Err(Skip::new("nested", false));
        }
        let is_dialog = matches!(event.kind, Kind::Waiting | Kind::Answered);
        if event.parent_id.is_some() && !is_dialog && !self.subagents {
            return Err(Skip::new("subagents", "no subagent"));
        }
        if let Some(rule) = &self.only_here
            && !rule.passes(event)
        {
            let field = rule.field;
            let wanted = format!(
                "this machine, as the hook uses the {field} as a local path (set `host` to take others)"
            );
            return Err(Skip::new("host", wanted));
        }
        let texts = [
            ("host", &self.hosts, &event.host),
            ("tool", &self.tools, &event.tool),
            ("detail", &self.details, &event.detail),
        ];
        for (key, globs, text) in texts {
            if !globs.pass(text.as_deref()) {
                return Err(Skip::any_of(key, globs.texts()));
            }
        }
        // An event with no `background` passes either way. For the others, no value means false.
        let flags = [
            ("background", self.background, event.background),
            ("quota", self.quota, event.quota.or(Some(false))),
            ("headless", self.headless, event.headless.or(Some(false))),
        ];
        for (key, wanted, found) in flags {
            if let (Some(wanted), Some(found)) = (wanted, found)
                && wanted != found
            {
                return Err(Skip::new(key, wanted));
            }
        }
        Ok(())
    }

    fn check_files(&self, event: &Event, workspace: usize) -> Result<(), Skip> {
        let is_indifferent = self.files.is_empty() && !self.needs_files;
        if is_indifferent || self.matching_files(event, workspace).next().is_some() {
            Ok(())
        } else if self.files.is_empty() {
            Err(Skip::new("files", "a changed file for {files}"))
        } else {
            Err(Skip::any_of("files", &self.files))
        }
    }

    /// The event's files that `files` lets through. `workspace` is the index of the one that matched.
    pub fn matching_files<'a>(
        &'a self,
        event: &'a Event,
        workspace: usize,
    ) -> impl Iterator<Item = &'a PathBuf> {
        let names_workspaces = !self.workspaces.is_empty();
        let workspaces = match event.workspaces.get(workspace) {
            Some(matched) if names_workspaces => slice::from_ref(matched),
            _ => &event.workspaces[..],
        };
        event.files.iter().flatten().filter(move |file| {
            let matches = |glob: &FileGlob| glob.matches(file, workspaces, names_workspaces);
            self.files.is_empty() || self.files.iter().any(matches)
        })
    }

    /// Whether it has `late = true`.
    pub(super) fn takes_any_age(&self) -> bool {
        self.late == Some(true)
    }

    pub(super) fn check_lateness(&self, event: &Event) -> Result<(), Skip> {
        if self.late == Some(false) && event.late {
            return Err(Skip::new("late", "an event that is on time"));
        }
        Ok(())
    }

    pub(super) fn check_duration(&self, event: &Event) -> Result<(), Skip> {
        match (self.min_duration, event.duration) {
            (Some(least), Some(found)) if found < least => {
                Err(Skip::new("min_duration", text::duration(least)))
            }
            _ => Ok(()),
        }
    }
}

impl OnlyHere {
    /// A line of `run --events` is this machine's if it names this machine, or none.
    fn passes(&self, event: &Event) -> bool {
        match &event.conversation.remote {
            None => true,
            Some(host) => host.is_empty() || Some(host) == self.this_host.as_ref(),
        }
    }
}

fn has_local_workspace(event: &Event) -> bool {
    event.conversation.is_local() && !event.workspaces.is_empty()
}
