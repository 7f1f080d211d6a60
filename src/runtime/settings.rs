//! The config in force, and its reloading.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use log::{error, info, warn};

use crate::config::{Config, Error, Origin};
use crate::platform::files::Stamp;

pub struct Settings {
    config: Arc<Config>,
    /// `None` for a config that has no file to reload from.
    origin: Option<Origin>,
    /// From `--data-dir`, which overrides the config's.
    data_dirs: Vec<PathBuf>,
    /// Why the file as it is now cannot be loaded.
    refusal: Option<String>,
    /// False until a first config has loaded, and `config` is an empty one until then.
    is_loaded: bool,
}

impl Settings {
    pub fn new(config: Config, origin: Option<Origin>, data_dirs: Vec<PathBuf>) -> Self {
        Self {
            config: Arc::new(config),
            origin,
            data_dirs,
            refusal: None,
            is_loaded: true,
        }
    }

    /// For a service, which waits for its config to be mended.
    pub fn refused(refusal: &Error, origin: Origin, data_dirs: Vec<PathBuf>) -> Self {
        error!("{refusal} (no hook runs until this is mended)");
        Self {
            refusal: Some(refusal.to_string()),
            is_loaded: false,
            ..Self::new(Config::empty(), Some(origin), data_dirs)
        }
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn file(&self) -> Option<&Path> {
        Some(&self.origin.as_ref()?.path)
    }

    pub fn refusal(&self) -> Option<&str> {
        self.refusal.as_deref()
    }

    pub fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    pub fn data_dirs(&self) -> &[PathBuf] {
        if self.data_dirs.is_empty() {
            &self.config.data_dirs
        } else {
            &self.data_dirs
        }
    }

    /// It changes with each write. `None` if there is no file.
    pub(super) fn stamp(&self) -> Option<Stamp> {
        Stamp::of(&self.file()?.metadata().ok()?).ok()
    }

    /// The file as it is now. `None` if there is none to reload from.
    pub(super) fn read(&self) -> Option<Result<Config, Error>> {
        let mut origin = self.origin.clone()?;
        // A file that has gone is a fault, and no wish for the defaults.
        origin.is_explicit |= self.config.file.is_some();
        Some(origin.load())
    }

    /// Returns whether another config is in force now. A reload that `was_asked_for` always logs its result.
    pub(super) fn adopt(&mut self, read: Result<Config, Error>, was_asked_for: bool) -> bool {
        match read {
            Ok(config)
                if !was_asked_for && self.refusal.is_none() && config.has_text_of(&self.config) =>
            {
                false
            }
            Ok(config) => {
                info!("reloaded: {}", config.summary());
                for warning in &config.warnings {
                    warn!("{warning}");
                }
                self.config = Arc::new(config);
                self.refusal = None;
                self.is_loaded = true;
                true
            }
            Err(refusal) => {
                let refusal = refusal.to_string();
                if was_asked_for || self.refusal.as_ref() != Some(&refusal) {
                    let meanwhile = if self.is_loaded {
                        "the old hooks stay in force"
                    } else {
                        "no hook runs until this is mended"
                    };
                    error!("{refusal} ({meanwhile})");
                }
                self.refusal = Some(refusal);
                false
            }
        }
    }
}
