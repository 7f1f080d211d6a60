//! The config in force, and its reloading.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use log::{error, info, warn};

use crate::config::{Config, Origin};

/// An editor saves in several steps. We read once it has been quiet for this long.
const QUIET: Duration = Duration::from_millis(100);

pub struct Settings {
    pub config: Config,
    /// `None` for a config that has no file to reload from.
    pub origin: Option<Origin>,
    /// From `--data-dir`, which overrides the config's.
    data_dirs: Vec<PathBuf>,
    reload_at: Option<Instant>,
    last_refusal: Option<String>,
}

impl Settings {
    pub fn new(config: Config, origin: Option<Origin>, data_dirs: Vec<PathBuf>) -> Self {
        Self {
            config,
            origin,
            data_dirs,
            reload_at: None,
            last_refusal: None,
        }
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
        match (Origin {
            is_explicit: self.config.file.is_some(),
            ..origin.clone()
        })
        .load()
        {
            Ok(config)
                if !asked
                    && self.last_refusal.take().is_none()
                    && config.has_text_of(&self.config) =>
            {
                false
            }
            Ok(config) => {
                info!("reloaded: {}", config.summary());
                config
                    .warnings
                    .iter()
                    .for_each(|warning| warn!("{warning}"));
                (self.config, self.last_refusal) = (config, None);
                true
            }
            Err(refusal) => {
                if self.last_refusal.replace(refusal.to_string()) != self.last_refusal || asked {
                    error!("{refusal} (the old hooks stay in force)");
                }
                false
            }
        }
    }
}
