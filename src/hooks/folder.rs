//! The folder that one run starts in.

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::config::{Cwd, Hook, Template};
use crate::model::Event;
use crate::platform::paths::{real, show};

/// The fields that the user or the model wrote, and that must stay out of the log.
const UNLOGGED_FIELDS: [&str; 4] = ["title", "detail", "message", "tool_input"];
const GIT_CEILING: &str = "GIT_CEILING_DIRECTORIES";
/// These would point git at one repository, wherever the hook runs.
const GIT_PLACES: [&str; 3] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"];

pub struct Folder {
    path: PathBuf,
    /// For the log and the history.
    shown: String,
    origin: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Config,
    /// An empty folder, in place of a config's folder that has been moved or deleted.
    Spare,
    Workspace,
    Given,
}

impl Folder {
    /// Where a hook should run for an event. This touches no path.
    pub fn of(hook: &Hook, event: &Event) -> Result<Self, String> {
        // Files of another machine say nothing of where to run on this one.
        let is_elsewhere = hook.filter.hosts.owner_of_paths(event).is_some();
        let has_no_place = is_elsewhere && hook.filter.workspaces.is_empty();
        match &hook.cwd {
            Cwd::ConfigFolder => Ok(Self::new(hook.folder.clone(), Origin::Config)),
            Cwd::Workspace if has_no_place => Ok(Self::new(hook.folder.clone(), Origin::Config)),
            Cwd::Workspace => match event.workspace() {
                Some(workspace) => Ok(Self::new(hook.folder.join(workspace), Origin::Workspace)),
                None => Err("it runs in the workspace, and this event has none".to_owned()),
            },
            Cwd::Given(cwd) => Self::given(cwd, hook, event),
        }
    }

    /// `None` if it depends on the event.
    pub fn without_event(hook: &Hook) -> Option<Self> {
        match &hook.cwd {
            Cwd::ConfigFolder => Some(Self::new(hook.folder.clone(), Origin::Config)),
            Cwd::Workspace => None,
            Cwd::Given(cwd) => Some(Self::new(hook.folder.join(cwd.literal()?), Origin::Given)),
        }
    }

    fn new(path: PathBuf, origin: Origin) -> Self {
        Self {
            shown: show(&path),
            path,
            origin,
        }
    }

    fn given(cwd: &Template, hook: &Hook, event: &Event) -> Result<Self, String> {
        if let Some(field) = cwd.fields().find(|field| field.text(event).is_empty()) {
            return Err(format!(
                "`cwd` needs {{{}}}, which this event lacks",
                field.name
            ));
        }
        let mut folder = Self::new(hook.folder.join(cwd.fill(event)), Origin::Given);
        if UNLOGGED_FIELDS.iter().any(|field| cwd.has(field)) {
            folder.shown = show(Path::new(&cwd.to_string()));
        }
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path that may lie in this folder, for the log.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.path) {
            Ok(rest) => show(&Path::new(&self.shown).join(rest)),
            Err(_) => show(path),
        }
    }

    /// Fails unless a process could start here.
    ///
    /// On a dead mount this hangs, as it should: a child that hung on its way into the folder would
    /// hold a copy of each of the daemon's descriptors, its lock among them.
    pub fn check(&self) -> Result<(), String> {
        let shown = &self.shown;
        if !self.path.is_dir() {
            return Err(match self.origin {
                Origin::Workspace => format!(
                    "the workspace {shown} is not a folder on this machine. Set `cwd` to run the hook elsewhere"
                ),
                _ => format!(
                    "its working directory {shown} is not a folder. Make it, or change `cwd`"
                ),
            });
        }
        // What `is_dir` says can come from a cache, and an open asks the server.
        let _ = File::open(&self.path);
        Ok(())
    }

    /// This folder, or a spare one if the config's folder has gone while its hooks are in force.
    pub fn or_spare(self) -> Result<Self, String> {
        match self.check() {
            Ok(()) => Ok(self),
            Err(why) if self.origin != Origin::Config => Err(why),
            Err(_) => {
                let spare = tempfile::Builder::new()
                    .prefix("agy-hookd-")
                    .permissions(fs::Permissions::from_mode(0o700))
                    .tempdir();
                let spare = spare.map_err(|error| {
                    format!("the config's folder {} is gone, and no other can be made: {error}. Move it back", self.shown)
                })?;
                Ok(Self::new(spare.keep(), Origin::Spare))
            }
        }
    }

    /// Makes it the folder of a command.
    pub fn enter(&self, command: &mut Command) {
        command.current_dir(&self.path).env("PWD", &self.path);
        for name in GIT_PLACES {
            command.env_remove(name);
        }
        if matches!(self.origin, Origin::Config | Origin::Spare) {
            self.confine_git(command);
        }
    }

    /// Keeps git from finding a repository above this folder, such as the user's dotfiles.
    fn confine_git(&self, command: &mut Command) {
        // git climbs from the real folder, and stops below a ceiling.
        let folder = real(&self.path);
        let Some(parent) = folder.parent() else {
            return;
        };
        if parent.as_os_str().as_encoded_bytes().contains(&b':') {
            // The list of ceilings cannot hold a colon.
            command.env("GIT_DIR", folder.join(".git"));
            return;
        }
        let mut ceilings = OsString::from(parent);
        if let Some(inherited) = env::var_os(GIT_CEILING) {
            ceilings.push(":");
            ceilings.push(inherited);
        }
        command.env(GIT_CEILING, ceilings);
    }

    /// What to add to a failure in a spare folder.
    pub fn hint(&self, hook: &Hook) -> Option<String> {
        let (shown, gone) = (&self.shown, show(&hook.folder));
        let hint =
            || format!("It ran in the empty folder {shown}, as the config's folder {gone} is gone");
        (self.origin == Origin::Spare).then(hint)
    }

    /// Removes a spare folder, unless the hook has left something in it.
    pub fn leave(&self) {
        if self.origin == Origin::Spare {
            let _ = fs::remove_dir(&self.path);
        }
    }
}
