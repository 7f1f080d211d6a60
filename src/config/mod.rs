//! TOML in, validated hooks out. What loads here cannot be wrong in form later.

mod command;
mod error;
mod filter;
mod hook;
pub mod keys;
mod remote;
mod template;
mod text;
mod value;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use toml::de::DeTable;

pub use command::{Command, OWN_PROGRAM};
pub use error::Error;
pub use filter::{Globs, Workspace};
pub use hook::{Hook, Payload, trigger};
pub use remote::Remote;
pub use template::Template;
use value::{Problem, Value};
pub use value::{duration as parse_duration, suggest};

use crate::agy::layout::DEFAULT_DATA_DIR;
use crate::platform::places;
use crate::text::count;

pub const BUILT_IN: &str = include_str!("../../config.example.toml");
const MAX_HOOKS: usize = 256;
const MAX_REMOTES: usize = 32;

#[derive(Debug)]
pub struct Config {
    /// `None` for the built-in config.
    pub file: Option<PathBuf>,
    pub data_dirs: Vec<PathBuf>,
    pub max_parallel: usize,
    pub poll_interval: Option<Duration>,
    pub history_days: u32,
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
            path: named.map_or_else(places::config_file, places::absolute)?,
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
            None => Config::parse(BUILT_IN, None),
        }
    }
}

impl Config {
    pub fn parse(text: &str, file: Option<&Path>) -> Result<Self, Error> {
        let name = file.unwrap_or(Path::new("the built-in config"));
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
            .or(places::home().ok())
            .unwrap_or_else(|| "/".into());
        let mut config = Self {
            file: file.map(Path::to_owned),
            data_dirs: places::expand(Path::new(DEFAULT_DATA_DIR))
                .into_iter()
                .collect(),
            max_parallel: 8,
            poll_interval: None,
            history_days: 30,
            hooks: Vec::new(),
            remotes: Vec::new(),
            warnings: Vec::new(),
            text: text.to_owned(),
        };
        let mut warnings = Vec::new();
        for value in Value::entries(table.get_ref()) {
            config.set(value, &folder, &mut warnings).map_err(locate)?;
        }
        if config.hooks.is_empty() {
            warnings.push(Problem::new(0, "there is no [[hook]], so nothing will run. Add one, or delete the file and restart the daemon for the built-in notifications"));
        }
        config.warnings = warnings
            .into_iter()
            .map(|warning| locate(warning).to_string())
            .collect();
        Ok(config)
    }

    fn set(
        &mut self,
        value: Value<'_>,
        folder: &Path,
        warnings: &mut Vec<Problem>,
    ) -> Result<(), Problem> {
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
            "hook" => {
                for (at, table) in value.tables()? {
                    let mut hook = Hook::parse(table, at, self.hooks.len() + 1, folder, warnings)?;
                    while self.hooks.iter().any(|other| other.key == hook.key) {
                        hook.key.push('+');
                    }
                    if self.hooks.iter().any(|other| other.name == hook.name) {
                        return Err(Problem::new(
                            at,
                            format!("two hooks are named {:?}. Rename this one", hook.name),
                        ));
                    }
                    if self.hooks.len() == MAX_HOOKS {
                        return Err(Problem::new(
                            at,
                            format!(
                                "more than {MAX_HOOKS} hooks. Let one script do the work of several"
                            ),
                        ));
                    }
                    self.hooks.push(Arc::new(hook));
                }
            }
            "remote" => {
                for (at, table) in value.tables()? {
                    let remote = Remote::parse(&table, at, folder)?;
                    if self.remotes.iter().any(|other| other.name == remote.name) {
                        return Err(Problem::new(
                            at,
                            format!("two remotes are named {:?}. Rename this one", remote.name),
                        ));
                    }
                    if self.remotes.len() == MAX_REMOTES {
                        return Err(Problem::new(
                            at,
                            format!("more than {MAX_REMOTES} remotes. Remove some"),
                        ));
                    }
                    self.remotes.push(remote);
                }
            }
            key if keys::names(keys::HOOK).any(|name| name == key) => {
                return Err(value.key_problem(format!(
                    "`{key}` belongs to a hook. Put a [[hook]] line above it"
                )));
            }
            _ => return Err(value.unknown_key(keys::names(keys::TOP).chain(["hook", "remote"]))),
        }
        Ok(())
    }

    /// Its file, or that it is built in.
    pub fn name(&self) -> String {
        self.file
            .as_deref()
            .map_or_else(|| "the built-in config".to_owned(), places::show)
    }

    /// Such as `2 hooks from ~/.config/agy-hookd/config.toml`.
    pub fn summary(&self) -> String {
        format!("{} from {}", count(self.hooks.len(), "hook"), self.name())
    }

    pub fn wants_messages(&self) -> bool {
        self.hooks.iter().any(|hook| hook.message)
    }

    pub fn has_text_of(&self, other: &Self) -> bool {
        (&self.file, &self.text) == (&other.file, &other.text)
    }
}
