//! The options that every command takes, and the settings that they lead to.

use std::path::{Path, PathBuf};

use anyhow::Result;
use log::warn;

use crate::config::{Config, Origin};
use crate::platform::paths;
use crate::runtime::Settings;
use crate::runtime::control::{self, About};
use crate::sources::local::Feed;
use crate::state::{self, Saved, StateDir};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The config, instead of the running daemon's or $XDG_CONFIG_HOME/agy-hookd/config.toml
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// agy's data directory, instead of the running daemon's or the config's; repeat it for several
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Vec<PathBuf>,
}

/// The config and the data directories that a command is about.
pub struct InForce {
    pub origin: Origin,
    /// They override the config's, unless there are none.
    pub data_dirs: Vec<PathBuf>,
    /// What the daemon says of itself, if it runs with this config.
    pub daemon: Result<Option<About>>,
}

impl Options {
    pub fn are_given(&self) -> bool {
        self.config.is_some() || !self.data_dir.is_empty()
    }

    pub fn origin(&self) -> Result<Origin> {
        Origin::new(self.config.as_deref())
    }

    pub fn data_dirs(&self) -> Result<Vec<PathBuf>> {
        self.data_dir
            .iter()
            .map(|dir| paths::absolute(dir))
            .collect()
    }

    /// The running daemon's, unless a flag says otherwise.
    pub fn in_force(&self) -> Result<InForce> {
        let mut in_force = self.without_daemon()?;
        let origin = &mut in_force.origin;
        let is_meant =
            |about: &About| !origin.is_explicit || origin.path == Path::new(&about.config_file);
        in_force.daemon = control::about(&StateDir::locate()?).map(|it| it.filter(is_meant));
        if let Ok(Some(about)) = &in_force.daemon {
            // A daemon that has read its config from a pipe names none.
            if !about.config_file.is_empty() {
                origin.path = about.config_file.clone().into();
            }
            if in_force.data_dirs.is_empty() {
                in_force.data_dirs = about.data_dirs.iter().map(PathBuf::from).collect();
            }
        }
        Ok(in_force)
    }

    /// For what starts a daemon, or reads for one on another machine.
    pub fn without_daemon(&self) -> Result<InForce> {
        Ok(InForce {
            origin: self.origin()?,
            data_dirs: self.data_dirs()?,
            daemon: Ok(None),
        })
    }
}

impl InForce {
    pub fn settings(&self) -> Result<Settings> {
        let config = self.origin.load()?;
        // A pipe can be read only once.
        let can_reload = self.origin.path.is_file() || !self.origin.path.exists();
        let origin = can_reload.then(|| self.origin.clone());
        Ok(Settings::new(config, origin, self.data_dirs.clone()))
    }

    /// For commands that need only the data directories. While the config is being edited and is
    /// wrong, those are the ones that the daemon goes on with.
    pub fn reader_settings(self) -> Result<Settings> {
        match self.settings() {
            Err(refusal) if matches!(self.daemon, Ok(Some(_))) => {
                warn!("{refusal:#} (the daemon's data directories are used)");
                Ok(Settings::new(
                    Config::parse("", None)?,
                    None,
                    self.data_dirs,
                ))
            }
            settings => settings,
        }
    }
}

/// Has a feed start from what the daemon has saved, and so know when each turn began and which
/// rows another agy has written over.
pub fn resume_feed(feed: &mut Feed, settings: &Settings, state: &StateDir) -> Saved {
    let (saved, sources) = state::read_saved(state, settings.data_dirs());
    feed.set_data_dirs(settings.data_dirs(), &sources);
    saved
}
