//! The config in force, and its reloading.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use log::{error, info, warn};

use crate::config::{Config, Error, Origin};

/// An editor saves in several steps. We read once it has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);

pub struct Settings {
    pub config: Config,
    /// `None` for a config that has no file to reload from.
    pub origin: Option<Origin>,
    /// From `--data-dir`, which overrides the config's.
    data_dirs: Vec<PathBuf>,
    reload_at: Option<Instant>,
    /// Why the file as it is now cannot be loaded.
    pub refusal: Option<String>,
    /// False until a first config has loaded, and `config` is an empty one until then.
    pub is_loaded: bool,
}

impl Settings {
    pub fn new(config: Config, origin: Option<Origin>, data_dirs: Vec<PathBuf>) -> Self {
        Self {
            config,
            origin,
            data_dirs,
            reload_at: None,
            refusal: None,
            is_loaded: true,
        }
    }

    /// For a service, which waits for its config to be mended.
    pub fn refused(
        refusal: &Error,
        origin: Origin,
        data_dirs: Vec<PathBuf>,
    ) -> Result<Self, Error> {
        error!("{refusal} (no hook runs until this is mended)");
        let empty = Self::new(Config::parse("", None)?, Some(origin), data_dirs);
        Ok(Self {
            refusal: Some(refusal.to_string()),
            is_loaded: false,
            ..empty
        })
    }

    pub fn data_dirs(&self) -> &[PathBuf] {
        if self.data_dirs.is_empty() {
            &self.config.data_dirs
        } else {
            &self.data_dirs
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.reload_at
    }

    pub fn note_touched(&mut self, now: Instant) {
        // With a short `poll_interval` it is never quiet, so a planned reload is not put off.
        match self.config.poll_interval {
            Some(_) => drop(self.reload_at.get_or_insert(now + QUIET)),
            None => self.reload_at = Some(now + QUIET),
        }
    }

    /// Returns whether another config is in force now. A reload that was `asked` for always reports.
    pub fn reload(&mut self, asked: bool) -> bool {
        self.reload_at = None;
        let Some(origin) = &self.origin else {
            return false;
        };
        // A file that has gone is a fault, and no wish for the built-in hooks.
        let origin = Origin {
            is_explicit: origin.is_explicit || self.config.file.is_some(),
            ..origin.clone()
        };
        match origin.load() {
            Ok(config) if !asked && self.refusal.is_none() && config.has_text_of(&self.config) => {
                false
            }
            Ok(config) => {
                info!("reloaded: {}", config.summary());
                for warning in &config.warnings {
                    warn!("{warning}");
                }
                (self.config, self.refusal, self.is_loaded) = (config, None, true);
                true
            }
            Err(refusal) => {
                if self.refusal.replace(refusal.to_string()) != self.refusal || asked {
                    let meanwhile = if self.is_loaded {
                        "the old hooks stay in force"
                    } else {
                        "no hook runs until this is mended"
                    };
                    error!("{refusal} ({meanwhile})");
                }
                false
            }
        }
    }
}
