//! `service`: the systemd user unit.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::options::Options;
use super::unit;
use crate::control;
use crate::desktop::Request;
use crate::desktop::client;
use crate::platform::places::{self, show};
use crate::platform::process;
use crate::store::StateDir;

const UNIT: &str = "agy-hookd.service";
const SEE_LOG: &str = "journalctl --user -u agy-hookd";

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Action {
    /// Write the unit, enable it and start it
    ///
    /// The unit has this binary's path, the given --config and --data-dir, and this shell's PATH.
    /// Run it again after any of those changes, or after an upgrade.
    Install,
    /// Stop the service, and remove what install wrote; the config and the history stay
    Uninstall,
    /// Say whether the service is installed and running; exit 1 if it is not running
    Status,
    /// Print the unit that install would write
    Print,
}

pub fn run(options: &Options, action: Action) -> Result<ExitCode> {
    match action {
        Action::Install => install(options)?,
        Action::Uninstall => uninstall()?,
        Action::Print => io::stdout().write_all(unit::text(options)?.as_bytes())?,
        Action::Status => {
            let condition = condition()?;
            writeln!(io::stdout(), "{}", condition.describe())?;
            return Ok(if condition == Condition::Running {
                ExitCode::SUCCESS
            } else {
                ExitCode::FAILURE
            });
        }
    }
    Ok(ExitCode::SUCCESS)
}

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

fn install(options: &Options) -> Result<()> {
    // A service that cannot start helps nobody, so the config is checked first.
    options.settings()?;
    let (file, text, mut out) = (unit_file()?, unit::text(options)?, io::stdout());
    ensure_ours(&file)?;
    create_parent(&file)
        .and_then(|()| fs::write(&file, text))
        .with_context(|| format!("cannot write {}", show(&file)))?;
    writeln!(out, "wrote {}", show(&file))?;

    if let Err(why) = systemctl(&["daemon-reload"]) {
        let link = wants_link(&file);
        let enabled = link.is_symlink()
            || create_parent(&link)
                .and_then(|()| symlink(&file, &link))
                .is_ok();
        let done = if enabled {
            "written and enabled for the next login under systemd"
        } else {
            "written, not enabled"
        };
        bail!(
            "no systemd user manager answers ({why}). The unit is {done}, and not started. To run without systemd, start `agy-hookd run` from your session's autostart or in tmux"
        );
    }
    let step = |verb: &str| {
        systemctl(&[verb, UNIT]).map_err(|why| {
            anyhow::anyhow!(
                "the unit is written, but `systemctl --user {verb}` failed: {why}. See `{SEE_LOG}`"
            )
        })
    };
    step("enable")?;
    if let Some(pid) = control::daemon_pid(&StateDir::locate()?)
        .filter(|_| systemctl(&["is-active", UNIT]).is_err())
    {
        bail!(
            "the service is enabled and not started, as a daemon already runs with pid {pid}. Stop that one, and run this again"
        );
    }
    step("restart")?;
    writeln!(out, "the service is enabled and running")?;
    writeln!(out, "  try it:                agy-hookd test turn_end")?;
    writeln!(out, "  see its log:           {SEE_LOG} -f")?;
    Ok(writeln!(
        out,
        "  keep it after logout:  loginctl enable-linger"
    )?)
}

fn uninstall() -> Result<()> {
    let (file, mut out) = (unit_file()?, io::stdout());
    ensure_ours(&file)?;
    let was_installed = file.exists();
    let stopped = systemctl(&["disable", "--now", UNIT]);
    // An older release wrote the unit where the shell pointed, whether or not systemd looked there.
    let stray = Some(shell_unit_file()?).filter(|stray| ensure_ours(stray).is_ok());
    for path in &[&file]
        .into_iter()
        .chain(&stray)
        .flat_map(|unit| [wants_link(unit), unit.clone()])
        .collect::<Vec<_>>()
    {
        match fs::remove_file(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                bail!("cannot remove {}: {error}", show(path))
            }
            _ => {}
        }
    }
    let _ = systemctl(&["reset-failed", UNIT]);
    let _ = systemctl(&["daemon-reload"]);
    if was_installed {
        // No daemon is left to take them down.
        client::tell(&StateDir::locate()?, &Request::Clear, &[]);
    }
    Ok(match (was_installed, stopped) {
        (true, Ok(_)) => writeln!(
            out,
            "stopped the service and removed {}. The config and the history stay",
            show(&file)
        ),
        (true, Err(why)) => writeln!(
            out,
            "removed {}, but systemd could not stop it ({why}). If a daemon still runs, `agy-hookd doctor` has its pid",
            show(&file)
        ),
        (false, _) => writeln!(out, "the service is not installed"),
    }?)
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

/// Where the user manager looks, which a variable that only the shell has does not change.
fn unit_file() -> Result<PathBuf> {
    let folders = shell_words::split(
        &systemctl(&["show", "--property=UnitPath", "--value"]).unwrap_or_default(),
    )
    .unwrap_or_default();
    match folders
        .first()
        .and_then(|first| first.strip_suffix("/user.control"))
    {
        Some(systemd) => Ok(Path::new(systemd).join("user").join(UNIT)),
        None => shell_unit_file(),
    }
}

fn shell_unit_file() -> Result<PathBuf> {
    Ok(places::config_home()?.join("systemd/user").join(UNIT))
}

fn wants_link(unit: &Path) -> PathBuf {
    unit.with_file_name("default.target.wants").join(UNIT)
}

fn create_parent(file: &Path) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)
}

/// The first line that it printed, either way.
fn systemctl(arguments: &[&str]) -> Result<String, String> {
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
