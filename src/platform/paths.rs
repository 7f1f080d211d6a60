//! Where our own files are, by the XDG rules, and paths as people write them.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};

use crate::text::{clean_some, printable};

pub fn this_host() -> Option<String> {
    clean_some(&nix::unistd::gethostname().ok()?.to_string_lossy())
}

pub fn home() -> Result<PathBuf> {
    env::home_dir()
        .filter(|home| home.is_absolute())
        .context("no home folder is known: set HOME")
}

/// The XDG rules ignore a variable that is empty or relative.
pub fn xdg_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
}

pub fn config_home() -> Result<PathBuf> {
    xdg_variable("XDG_CONFIG_HOME").map_or_else(|| Ok(home()?.join(".config")), Ok)
}

pub fn config_file() -> Result<PathBuf> {
    Ok(config_home()?.join("agy-hookd/config.toml"))
}

pub fn state_dir() -> Result<PathBuf> {
    let base = xdg_variable("XDG_STATE_HOME")
        .map_or_else(|| home().map(|home| home.join(".local/state")), Ok);
    Ok(base?.join("agy-hookd"))
}

/// Expands a leading `~`, and nothing else.
pub fn expand(path: &Path) -> Result<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Ok(home()?.join(rest).components().collect()),
        Err(_) => Ok(path.to_owned()),
    }
}

/// A path from the command line, made absolute. Symlinks stay, so that they can be followed later.
pub fn absolute(path: &Path) -> Result<PathBuf> {
    let absolute =
        path::absolute(expand(path)?).with_context(|| format!("cannot resolve {path:?}"))?;
    Ok(absolute.components().collect())
}

/// With symlinks resolved, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (Err(_), Some(parent), Some(name)) => real(parent).join(name),
        _ => path.to_owned(),
    }
}

/// A path for people: safe to print, with `~` for the home folder.
pub fn show(path: &Path) -> String {
    let within_home = home()
        .ok()
        .filter(|home| home.parent().is_some())
        .and_then(|home| path.strip_prefix(home).ok());
    printable(
        &within_home
            .map_or_else(|| path.to_owned(), |rest| Path::new("~").join(rest))
            .to_string_lossy(),
    )
}
