//! The options that every command takes, and the settings that they lead to.

use std::path::{Path, PathBuf};

use anyhow::Result;
use log::warn;

use crate::config::{Config, Origin};
use crate::control::{self, About};
use crate::platform::places;
use crate::runtime::Settings;
use crate::sources::local::Feed;
use crate::store::{self, Saved, StateDir};

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The config, instead of $XDG_CONFIG_HOME/agy-hookd/config.toml
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// agy's data directory, instead of the config's; repeat it for several
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Vec<PathBuf>,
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
            .map(|dir| places::absolute(dir))
            .collect()
    }

    pub fn settings(&self) -> Result<Settings> {
        let origin = self.origin()?;
        let config = origin.load()?;
        // A pipe can be read only once.
        let can_reload = origin.path.is_file() || !origin.path.exists();
        Ok(Settings::new(
            config,
            can_reload.then_some(origin),
            self.data_dirs()?,
        ))
    }

    /// The config that the daemon uses, with what that says of itself, unless the user names another.
    pub fn daemons_config(&self, state: &StateDir) -> Result<(Config, Option<About>)> {
        let mut origin = self.origin()?;
        let is_meant =
            |about: &About| !origin.is_explicit || origin.path == Path::new(&about.config_file);
        let daemon = control::about(state)?.filter(is_meant);
        if let Some(about) = &daemon {
            origin.path = about.config_file.clone().into();
        }
        Ok((origin.load()?, daemon))
    }

    /// For commands that need only the data directories. While the config is being edited and is
    /// wrong, those are the ones that the daemon goes on with.
    pub fn reader_settings(&self) -> Result<Settings> {
        self.settings().or_else(|refusal| {
            let Some(about) = control::about(&StateDir::locate()?)
                .ok()
                .flatten()
                .filter(|_| !self.are_given())
            else {
                return Err(refusal);
            };
            warn!("{refusal:#} (the daemon's data directories are used)");
            let data_dirs = about.data_dirs.into_iter().map(PathBuf::from).collect();
            Ok(Settings::new(Config::parse("", None)?, None, data_dirs))
        })
    }
}

/// Has a feed start from what the daemon has saved, and so know when each turn began and which
/// rows another agy has written over.
pub fn resume_feed(feed: &mut Feed, settings: &Settings, state: &StateDir) -> Saved {
    let (saved, sources) = store::read_saved(state, settings.data_dirs());
    feed.set_data_dirs(settings.data_dirs(), &sources);
    saved
}
