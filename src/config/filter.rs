//! Which events a hook takes.
//!
//! A new filter is a key in `keys.rs` and the manual, and here a member of [`Filter`] with its line
//! in `parse` and its test in `check_fields`.

use std::path::{Path, PathBuf};
use std::slice;
use std::time::Duration;

use super::files::{FileGlobs, Paths};
use super::hosts::Hosts;
use super::patterns::{Globs, Workspace};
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
    pub reasons: Vec<Reason>,
    pub workspaces: Vec<Workspace>,
    pub tools: Globs,
    details: Globs,
    pub hosts: Hosts,
    files: FileGlobs,
    /// The hook takes files, so it is no use without any.
    pub(super) needs_files: bool,
    /// It is a workspace hook's, which must not take another machine's folder for one of ours.
    pub(super) needs_checkout: bool,
    min_duration: Option<Duration>,
    background: Option<bool>,
    quota: Option<bool>,
    headless: Option<bool>,
    late: Option<bool>,
    subagents: bool,
    pub(super) nested: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Choice {
    Run(Match),
    Skip(Skip),
    /// It depends on symlinks, or on which files exist.
    NeedsRealPaths,
}

/// Where an event has passed a filter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Match {
    /// The index of the event's workspace that matched, or 0.
    pub workspace: usize,
    /// For a workspace hook on `turn_end`, that workspace in the one spelling that all runs share.
    pub checkout: Option<PathBuf>,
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
            nested: true,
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
        let files = FileGlobs::parse(table.list("files")?)?;
        let filter = Self {
            on,
            reasons,
            workspaces,
            tools: Globs::parse(table.list("tool")?)?,
            details: Globs::parse(table.list("detail")?)?,
            hosts: Hosts {
                globs: Globs::parse(table.list("host")?)?,
            },
            needs_files: !files.written().is_empty(),
            files,
            needs_checkout: false,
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
                self.needs_files && !self.takes_kind(Kind::TurnEnd),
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
        if self.min_duration.is_some() && !self.on.iter().any(|(kind, _)| kind.closes()) {
            warnings.push(table.problem_at(
                "min_duration",
                "`min_duration` has no effect, as only answered, turn_end and conversation_close have a duration. To put the hook off, use `after`",
            ));
        }
        Ok(())
    }

    /// `on`, as it is best written.
    pub fn triggers(&self) -> impl Iterator<Item = String> {
        self.on.iter().map(|(kind, only)| match only {
            Some(reason) => format!("{kind}:{reason}"),
            None => kind.to_string(),
        })
    }

    /// The keys that say where it acts, as one text that changes when they do.
    pub fn scope(&self) -> String {
        let mut keys = Vec::from_iter(self.workspaces.iter().map(Workspace::to_string));
        keys.extend(self.hosts.globs.texts().map(str::to_owned));
        keys.extend_from_slice(self.files.written());
        keys.join("\n")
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
            && !Kind::ALL.iter().copied().any(takes_another)
        {
            Some("turn_end:exited")
        } else {
            None
        }
    }

    /// By every key but `late` and `min_duration`, and touching no path.
    pub(super) fn choose(&self, event: &Event) -> Choice {
        if let Err(skip) = self.check_all_but_paths(event) {
            return Choice::Skip(skip);
        }
        let is_here = self.hosts.owner_of_paths(event).is_none();
        if is_here && (self.needs_files || self.takes_checkout_alone(event)) {
            return Choice::NeedsRealPaths;
        }
        match self.find_match(event, Paths::AsWritten) {
            Ok(found) => Choice::Run(found),
            Err(_) if is_here && !event.workspaces.is_empty() => Choice::NeedsRealPaths,
            Err(skip) => Choice::Skip(skip),
        }
    }

    pub(super) fn choose_by(&self, event: &Event, paths: Paths) -> Result<Match, Skip> {
        match self.choose(event) {
            Choice::Run(found) => Ok(found),
            Choice::Skip(skip) => Err(skip),
            Choice::NeedsRealPaths => self.find_match(event, paths),
        }
    }

    /// Whether the run must have its workspace to itself.
    fn takes_checkout_alone(&self, event: &Event) -> bool {
        self.needs_checkout && event.kind == Kind::TurnEnd
    }

    fn check_all_but_paths(&self, event: &Event) -> Result<(), Skip> {
        self.check_name(event.kind, event.reason)?;
        self.check_fields(event)?;
        if self.needs_files && event.files.as_ref().is_none_or(Vec::is_empty) {
            return Err(self.no_files());
        }
        Ok(())
    }

    fn find_match(&self, event: &Event, paths: Paths) -> Result<Match, Skip> {
        let workspace = self.find_workspace(event, paths)?;
        let alone = event.workspaces.get(workspace);
        let alone = alone.filter(|_| self.takes_checkout_alone(event));
        let checkout = alone.map(|path| match self.hosts.owner_of_paths(event) {
            Some(owner) => format!("{owner}:{}", path.display()).into(),
            None => paths.of_folder(path),
        });
        Ok(Match {
            workspace,
            checkout,
        })
    }

    /// The first workspace that passes. For a hook that takes files, the first that has any.
    fn find_workspace(&self, event: &Event, paths: Paths) -> Result<usize, Skip> {
        if self.workspaces.is_empty() && !self.needs_files {
            return Ok(0);
        }
        let covers = |wanted: &Workspace, path: &Path| {
            wanted.covers(path) || (paths != Paths::AsWritten && wanted.covers_really(path))
        };
        let files = event.files.as_deref().unwrap_or_default();
        let mut has_passed = self.workspaces.is_empty();
        for (index, path) in event.workspaces.iter().enumerate() {
            if !self.workspaces.is_empty() && !self.workspaces.iter().any(|it| covers(it, path)) {
                continue;
            }
            has_passed = true;
            let alone = slice::from_ref(path);
            if !self.needs_files || !self.files.select(files, alone, paths).is_empty() {
                return Ok(index);
            }
        }
        if has_passed {
            return Err(self.no_files());
        }
        Err(Skip::any_of("workspace", &self.workspaces))
    }

    /// The skip of a hook that takes files, and gets none.
    pub fn no_files(&self) -> Skip {
        match self.files.written() {
            [] => Skip::new("files", "a changed file in the workspace"),
            globs => Skip::any_of("files", globs),
        }
    }

    /// The files that the hook gets. `workspace` is the index of the one that matched.
    pub(super) fn files(
        &self,
        event: &Event,
        workspace: usize,
        paths: Paths,
    ) -> Option<Vec<PathBuf>> {
        if !self.needs_files {
            return event.files.clone();
        }
        let workspaces = match event.workspaces.get(workspace) {
            Some(matched) if !self.workspaces.is_empty() => slice::from_ref(matched),
            _ => &event.workspaces[..],
        };
        let paths = match self.hosts.owner_of_paths(event) {
            Some(_) => Paths::AsWritten,
            None => paths,
        };
        let files = event.files.as_deref().unwrap_or_default();
        Some(self.files.select(files, workspaces, paths))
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
        if !self.hosts.pass(event) {
            return Err(Skip::any_of("host", self.hosts.globs.texts()));
        }
        if self.needs_checkout
            && let Some(owner) = self.hosts.stranger(event)
        {
            let wanted =
                format!("a folder of this machine (to take this one, set host = {owner:?})");
            return Err(Skip::new("host", wanted));
        }
        let texts = [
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
