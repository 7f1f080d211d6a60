//! Asks and commands the user's systemd, through `systemctl`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::platform::{paths, process};

pub const UNIT: &str = "agy-hookd.service";
pub const SEE_LOG: &str = "journalctl --user -u agy-hookd";

#[derive(PartialEq)]
pub enum Condition {
    Running,
    NotInstalled,
    NoManager,
    /// With systemd's word for its state.
    Stopped(String),
}

impl Condition {
    pub fn describe(&self) -> String {
        match self {
            Self::Running => format!("installed and running (active). Its log: {SEE_LOG}"),
            Self::NotInstalled => "not installed. Run `agy-hookd service install`".to_owned(),
            Self::NoManager => {
                "installed, but no systemd user manager answers. Start `agy-hookd run` yourself"
                    .to_owned()
            }
            Self::Stopped(state) => format!(
                "installed, but not running ({state}). See `{SEE_LOG}`, then run `agy-hookd service install`"
            ),
        }
    }
}

pub fn condition() -> Result<Condition> {
    let state = systemctl(&["is-active", UNIT]).unwrap_or_else(|words| words);
    Ok(match state.as_str() {
        "active" | "reloading" => Condition::Running,
        _ if !unit_file()?.exists() => Condition::NotInstalled,
        "inactive" | "failed" | "activating" | "deactivating" => Condition::Stopped(state),
        _ => Condition::NoManager,
    })
}

/// Where the user manager looks, which a variable that only the shell has does not change.
pub fn unit_file() -> Result<PathBuf> {
    let search_path = systemctl(&["show", "--property=UnitPath", "--value"]).unwrap_or_default();
    let folders = shell_words::split(&search_path).unwrap_or_default();
    let own_folder = match folders
        .first()
        .and_then(|first| first.strip_suffix("/user.control"))
    {
        Some(folder) => Path::new(folder).to_owned(),
        None => paths::config_home()?.join("systemd"),
    };
    Ok(own_folder.join("user").join(UNIT))
}

/// The first line that it printed, either way.
pub fn systemctl(arguments: &[&str]) -> Result<String, String> {
    let exit = process::run(
        Command::new("systemctl").arg("--user").args(arguments),
        Duration::from_secs(30),
    );
    let exit = exit.map_err(|error| format!("cannot run systemctl: {error}"))?;
    // What it did on disk comes before the reason why it failed.
    let is_news =
        |line: &&str| !line.starts_with("Removed ") && !line.starts_with("Created symlink ");
    let words = exit
        .output
        .lines()
        .find(is_news)
        .unwrap_or_default()
        .to_owned();
    if exit.succeeded() {
        Ok(words)
    } else {
        Err(words)
    }
}
