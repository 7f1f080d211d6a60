//! The options that every command takes, and the settings that they lead to.

use std::path::PathBuf;

use anyhow::Result;
use log::warn;

use crate::config::{BUILT_IN, Config, Origin};
use crate::control;
use crate::daemon::{Settings, read_memory};
use crate::model::memory::Memory;
use crate::platform::places;
use crate::sources::local::Feed;
use crate::store::StateDir;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Options {
    /// The config, instead of $XDG_CONFIG_HOME/agy-hookd/config.toml or the built-in one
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

    /// For commands that need only the data directories. While the config is being edited and is
    /// wrong, those are the ones that the daemon goes on with.
    pub fn reader_settings(&self) -> Result<Settings> {
        self.settings().or_else(|refusal| {
            let Some(about) = control::about(&StateDir::locate()?).filter(|_| !self.are_given())
            else {
                return Err(refusal);
            };
            warn!("{refusal:#} (the daemon's data directories are used)");
            let data_dirs = about.data_dirs.into_iter().map(PathBuf::from).collect();
            Ok(Settings::new(
                Config::parse(BUILT_IN, None)?,
                None,
                data_dirs,
            ))
        })
    }
}

/// Has a feed start from what the daemon has saved, and so know when each turn began and which
/// rows another agy has written over.
pub fn inform(feed: &mut Feed, settings: &Settings, state: &StateDir) -> Memory {
    let memory = read_memory(state, settings.data_dirs());
    feed.set_data_dirs(settings.data_dirs(), &memory);
    memory
}
