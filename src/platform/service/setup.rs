//! Puts the unit in place and starts it, and takes it away again.

use std::fmt;
use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::control_group::{ControlGroup, Survivor};
use super::manager::{SEE_LOG, UNIT, systemctl, unit_file};
use super::unit;
use crate::platform::paths::show;

/// Returns the file.
pub fn write_unit(text: &str) -> Result<PathBuf> {
    let file = unit_file()?;
    ensure_ours(&file)?;
    create_parent(&file)
        .and_then(|()| fs::write(&file, text))
        .with_context(|| format!("cannot write {}", show(&file)))?;
    Ok(file)
}

/// Has the unit in this file start at each login.
pub fn enable(file: &Path) -> Result<()> {
    let Err(why) = systemctl(&["daemon-reload"]) else {
        return command("enable");
    };
    let link = wants_link(file);
    let make_link = || create_parent(&link).and_then(|()| symlink(file, &link));
    let done = if link.is_symlink() || make_link().is_ok() {
        "written and enabled for the next login under systemd"
    } else {
        "written, not enabled"
    };
    bail!(
        "no systemd user manager answers ({why}). The unit is {done}, and not started. To run without systemd, start `agy-hookd run` from your session's autostart or in tmux"
    );
}

pub fn is_active() -> bool {
    systemctl(&["is-active", UNIT]).is_ok()
}

pub fn restart() -> Result<()> {
    command("restart")
}

fn command(verb: &str) -> Result<()> {
    systemctl(&[verb, UNIT]).map(drop).map_err(|why| {
        anyhow!("the unit is written, but `systemctl --user {verb}` failed: {why}. See `{SEE_LOG}`")
    })
}

/// What [`uninstall`] has done.
pub enum Removal {
    NotInstalled,
    Stopped {
        file: PathBuf,
        survivors: Vec<Survivor>,
    },
    NotStopped {
        file: PathBuf,
        why: String,
    },
}

/// `after_stop` is called once an installed service has been told to stop, while the daemon's
/// helpers still run.
pub fn uninstall(after_stop: impl FnOnce()) -> Result<Removal> {
    let file = unit_file()?;
    ensure_ours(&file)?;
    let was_installed = file.exists();
    let group = ControlGroup::of_service();
    let stopped = systemctl(&["disable", "--now", UNIT]);
    if was_installed {
        after_stop();
    }
    let group = group.filter(|_| stopped.is_ok());
    if let Some(group) = &group {
        group.end_helpers();
    }
    remove(&wants_link(&file))?;
    remove(&file)?;
    let _ = systemctl(&["reset-failed", UNIT]);
    let _ = systemctl(&["daemon-reload"]);
    if group.as_ref().is_some_and(ControlGroup::remove_if_empty) {
        // systemd has missed the end of the last process, and now looks again.
        let _ = systemctl(&["daemon-reload"]);
    }
    Ok(match stopped {
        _ if !was_installed => Removal::NotInstalled,
        Ok(_) => Removal::Stopped {
            file,
            survivors: group.iter().flat_map(ControlGroup::survivors).collect(),
        },
        Err(why) => Removal::NotStopped { file, why },
    })
}

impl fmt::Display for Removal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotInstalled => write!(f, "the service is not installed"),
            Self::Stopped { file, survivors } => {
                write!(
                    f,
                    "stopped the service and removed {}. The config and the history stay",
                    show(file)
                )?;
                if survivors.is_empty() {
                    return Ok(());
                }
                let names = Vec::from_iter(survivors.iter().map(Survivor::to_string));
                write!(
                    f,
                    "\nwhat your hooks left in the background still runs, and systemd lists the unit until it ends: {}",
                    names.join(", ")
                )
            }
            Self::NotStopped { file, why } => write!(
                f,
                "removed {}, but systemd could not stop it ({why}). If a daemon still runs, `agy-hookd doctor` has its pid",
                show(file)
            ),
        }
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            bail!("cannot remove {}: {error}", show(path))
        }
        _ => Ok(()),
    }
}

fn ensure_ours(file: &Path) -> Result<()> {
    let is_ours = fs::read(file).map_or(true, |text| text.starts_with(unit::MARK.as_bytes()));
    ensure!(
        is_ours,
        "{} was not written by agy-hookd, and is left as it is. Move it away first",
        show(file)
    );
    Ok(())
}

fn wants_link(unit: &Path) -> PathBuf {
    unit.with_file_name("default.target.wants").join(UNIT)
}

fn create_parent(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}
