//! TOML in, validated hooks out. What loads here cannot be wrong in form later.

mod command;
mod doubts;
mod error;
mod files;
mod filter;
mod hook;
mod hosts;
pub mod keys;
mod notifications;
mod patterns;
mod remote;
mod template;
mod text;
mod trigger;
mod value;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toml::de::DeTable;

pub use command::{Command, OWN_PROGRAM};
pub use doubts::doubts;
pub use error::Error;
pub use filter::{Choice, Match, Skip};
pub use hook::{Cwd, Delay, Hook, Payload};
pub use notifications::Notifications;
pub use remote::Remote;
pub use template::Template;
pub use trigger::trigger;
use value::{Problem, Table, Value};
pub use value::{duration as parse_duration, suggest};

use crate::agy::layout::DEFAULT_DATA_DIR;
use crate::model::PrivateFields;
use crate::platform::paths;
use crate::text::count;

const BUILT_IN_NAME: &str = "notifications";
const MAX_HOOKS: usize = 256;
const MAX_REMOTES: usize = 32;

#[derive(Debug)]
pub struct Config {
    /// `None` for the default config.
    pub file: Option<PathBuf>,
    pub data_dirs: Vec<PathBuf>,
    pub max_parallel: usize,
    pub poll_interval: Option<Duration>,
    pub history_days: u32,
    pub notifications: Notifications,
    /// The built-in notifications. `None` when they are turned off, or when a hook shows its own.
    pub built_in: Option<Arc<Hook>>,
    /// The user's own.
    pub hooks: Vec<Arc<Hook>>,
    pub remotes: Vec<Remote>,
    /// What is allowed and probably not meant, each with its file and line.
    pub warnings: Vec<String>,
    text: String,
}

/// Where the config comes from.
#[derive(Clone, Debug)]
pub struct Origin {
    pub path: PathBuf,
    /// The user named this file, so it must exist.
    pub is_explicit: bool,
}

impl Origin {
    pub fn new(named: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self {
            path: named.map_or_else(paths::config_file, paths::absolute)?,
            is_explicit: named.is_some(),
        })
    }

    pub fn load(&self) -> Result<Config, Error> {
        match text::read(&self.path)? {
            Some(text) => Config::parse(&text, Some(&self.path)),
            None if self.is_explicit || self.path.is_symlink() => Err(Error::at(
                &self.path,
                None,
                "no such file. Check the path, or write one with `agy-hookd init`",
            )),
            None => Config::parse("", None),
        }
    }
}

impl Config {
    /// It watches nothing and runs nothing, until a config has loaded.
    pub fn empty() -> Self {
        Self {
            file: None,
            data_dirs: Vec::new(),
            max_parallel: 8,
            poll_interval: None,
            history_days: 30,
            notifications: Notifications::default(),
            built_in: None,
            hooks: Vec::new(),
            remotes: Vec::new(),
            warnings: Vec::new(),
            text: String::new(),
        }
    }

    pub fn parse(text: &str, file: Option<&Path>) -> Result<Self, Error> {
        let name = file.unwrap_or(Path::new("the default config"));
        let locate = |problem: Problem| {
            Error::at(
                name,
                Some(text::line_at(text.as_bytes(), problem.at)),
                &problem.message,
            )
        };
        let table = DeTable::parse(text).map_err(|error| locate(text::explain(text, &error)))?;
        let folder = file
            .and_then(Path::parent)
            .map(Path::to_owned)
            .or(paths::home().ok())
            .unwrap_or_else(|| "/".into());
        let mut config = Self {
            file: file.map(Path::to_owned),
            data_dirs: paths::expand(Path::new(DEFAULT_DATA_DIR))
                .into_iter()
                .collect(),
            text: text.to_owned(),
            ..Self::empty()
        };
        let entries = Value::entries(table.get_ref());
        let warnings = config.fill(&entries, &folder).map_err(locate)?;
        config.warnings = warnings
            .into_iter()
            .map(|warning| locate(warning).to_string())
            .collect();
        Ok(config)
    }

    /// Returns the warnings.
    fn fill(&mut self, entries: &[Value<'_>], folder: &Path) -> Result<Vec<Problem>, Problem> {
        let mut warnings = Vec::new();
        let mut hooks = Vec::new();
        for &value in entries {
            match value.key {
                "hook" => hooks = value.tables()?,
                _ => self.set(value, folder)?,
            }
        }
        for table in &hooks {
            let hook = Hook::parse(table, self.hooks.len() + 1, folder, &mut warnings)?;
            self.add_hook(hook, table)?;
        }

        let table = entries.iter().find(|value| value.key == "notifications");
        match (self.notifications.enabled, self.own_notifier(), table) {
            (true, None, _) => self.add_built_in(),
            (true, Some(hook), Some(table)) if self.notifications.min_duration.is_some() => warnings.push(table.key_problem(format!(
                "`min_duration` under [notifications] has no effect, as the hook {} chooses the events. Move it to that hook",
                hook.name
            ))),
            (false, _, Some(table)) if self.hooks.is_empty() => warnings.push(table.key_problem(
                "notifications are off and there is no [[hook]], so nothing will run".to_owned(),
            )),
            _ => {}
        }
        Ok(warnings)
    }

    fn add_hook(&mut self, mut hook: Hook, table: &Table<'_>) -> Result<(), Problem> {
        if self.hooks.iter().any(|other| other.name == hook.name) {
            let name = &hook.name;
            return Err(table.problem(format!("two hooks are named {name:?}. Rename this one")));
        }
        if self.hooks.len() == MAX_HOOKS {
            return Err(table.problem(format!(
                "more than {MAX_HOOKS} hooks. Let one script do the work of several"
            )));
        }
        hook.key = self.unused_key(hook.key);
        self.hooks.push(Arc::new(hook));
        Ok(())
    }

    fn add_built_in(&mut self) {
        let mut name = BUILT_IN_NAME.to_owned();
        while self.hooks.iter().any(|hook| hook.name == name) {
            name = format!("built-in-{name}");
        }
        let key = self.unused_key(format!("#{BUILT_IN_NAME}"));
        self.built_in = Some(Arc::new(Hook::built_in(name, key, &self.notifications)));
    }

    fn unused_key(&self, mut key: String) -> String {
        while self.hooks.iter().any(|hook| hook.key == key) {
            key.push('+');
        }
        key
    }

    fn add_remote(&mut self, table: &Table<'_>, folder: &Path) -> Result<(), Problem> {
        let remote = Remote::parse(table, folder)?;
        if self.remotes.iter().any(|other| other.name == remote.name) {
            let name = &remote.name;
            return Err(table.problem(format!("two remotes are named {name:?}. Rename this one")));
        }
        if self.remotes.len() == MAX_REMOTES {
            return Err(table.problem(format!("more than {MAX_REMOTES} remotes. Remove some")));
        }
        self.remotes.push(remote);
        Ok(())
    }

    fn set(&mut self, value: Value<'_>, folder: &Path) -> Result<(), Problem> {
        match value.key {
            "data_dir" => {
                self.data_dirs = value
                    .list()?
                    .into_iter()
                    .map(|dir| dir.path(folder))
                    .collect::<Result<_, _>>()?
            }
            "max_parallel" => self.max_parallel = value.number(1..=256)? as usize,
            "poll_interval" if value.is_off() => self.poll_interval = None,
            "poll_interval" => {
                self.poll_interval = Some(value.duration(Duration::from_millis(10))?)
            }
            "history_days" => self.history_days = value.number(0..=36500)?,
            "notifications" => self.notifications = Notifications::parse(&value.table()?)?,
            "remote" => {
                for table in value.tables()? {
                    self.add_remote(&table, folder)?;
                }
            }
            key if keys::HOOK.contains(&key) => {
                return Err(value.key_problem(format!(
                    "`{key}` belongs to a hook. Put a [[hook]] line above it"
                )));
            }
            key if keys::NOTIFICATIONS.contains(&key) => {
                return Err(value.key_problem(format!(
                    "`{key}` belongs to the notifications. Put a [notifications] line above it"
                )));
            }
            _ => {
                let tables = ["hook", "remote", "notifications"];
                return Err(value.unknown_key(keys::TOP.iter().copied().chain(tables)));
            }
        }
        Ok(())
    }

    /// Its file, or that there is none.
    pub fn name(&self) -> String {
        self.file
            .as_deref()
            .map_or_else(|| "the default config".to_owned(), paths::show)
    }

    /// Such as `2 hooks from ~/.config/agy-hookd/config.toml`.
    pub fn summary(&self) -> String {
        format!("{} from {}", count(self.hooks.len(), "hook"), self.name())
    }

    /// The built-in notifications, and then the user's hooks.
    pub fn all_hooks(&self) -> impl Iterator<Item = &Arc<Hook>> {
        self.built_in.iter().chain(&self.hooks)
    }

    /// Whether some hook starts a process.
    pub fn has_commands(&self) -> bool {
        self.hooks.iter().any(|hook| !hook.shows_notification())
    }

    /// The hook with this key, if it is there and its failures are notified.
    pub fn notified_hook(&self, key: &str) -> Option<&Hook> {
        let mut hooks = self.hooks.iter().map(Arc::as_ref);
        hooks.find(|hook| hook.key == key && hook.notify_failure)
    }

    /// The private fields that some hook has asked for.
    pub fn private_fields(&self) -> PrivateFields {
        PrivateFields {
            message: self.all_hooks().any(|hook| hook.private.message),
            tool_input: self.all_hooks().any(|hook| hook.private.tool_input),
        }
    }

    /// Which notifications apply, to follow `notifications: `.
    pub fn describe_notifications(&self) -> String {
        let own = self.hooks.iter().filter(|hook| hook.shows_notification());
        let names = Vec::from_iter(own.map(|hook| hook.name.as_str()));
        match names[..] {
            [] => self.notifications.to_string(),
            [name] => format!("from your hook {name}, in place of the built-in ones"),
            _ => format!(
                "from your hooks {}, in place of the built-in ones",
                names.join(", ")
            ),
        }
    }

    /// The first of the user's hooks that is exactly `agy-hookd notify`.
    fn own_notifier(&self) -> Option<&Arc<Hook>> {
        self.hooks.iter().find(|hook| hook.shows_notification())
    }

    pub fn has_text_of(&self, other: &Self) -> bool {
        (&self.file, &self.text) == (&other.file, &other.text)
    }
}
