//! `service`: the daemon as a user service, which starts at each login.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use log::warn;

use super::options::Options;
use crate::config::Config;
use crate::desktop::{self, Request, app_entry};
use crate::platform::paths::{self, show};
use crate::platform::service::{self, Condition};
use crate::runtime::control;
use crate::state::StateDir;

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Action {
    /// Start the daemon now, and at each login
    ///
    /// The service gets the path by which you called agy-hookd, any --config and --data-dir, and
    /// this shell's PATH. Run it again when those change, and after an upgrade, or the old version
    /// runs until your next login.
    Install,
    /// Stop the service, and remove what install wrote; the config and the history stay
    Uninstall,
    /// Say whether the service is installed and running; exit 1 if it is not running
    Status,
    /// Print the unit file that install would write
    Print,
}

pub fn run(options: &Options, action: Action) -> Result<ExitCode> {
    match action {
        Action::Install => install(options)?,
        Action::Uninstall => uninstall()?,
        Action::Print => io::stdout().write_all(unit_text(options)?.as_bytes())?,
        Action::Status => {
            let condition = service::condition()?;
            writeln!(io::stdout(), "{}", condition.describe())?;
            if condition != Condition::Running {
                return Ok(ExitCode::FAILURE);
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn unit_text(options: &Options) -> Result<String> {
    let config = options.config.as_deref().map(paths::absolute).transpose()?;
    service::unit_text(config.as_deref(), &options.data_dirs()?)
}

fn install(options: &Options) -> Result<()> {
    // A service that cannot start helps nobody, so the config is checked first.
    let config = options.origin()?.load()?;
    let mut out = io::stdout();
    let file = service::write_unit(&unit_text(options)?)?;
    writeln!(out, "wrote {}", show(&file))?;
    if let Err(error) = app_entry::install() {
        warn!("{error:#}. Notifications still come, but the desktop's settings will not list them");
    }
    service::enable(&file)?;
    if let Some(pid) = control::daemon_pid(&StateDir::locate()?)
        && !service::is_active()
    {
        bail!(
            "the service is enabled and not started, as a daemon already runs with pid {pid}. Stop that one, and run this again"
        );
    }
    service::restart()?;
    writeln!(out, "the service is enabled and running")?;
    writeln!(out, "  try it:                {}", harmless_trial(&config))?;
    writeln!(
        out,
        "  see its log:           journalctl --user -u agy-hookd -f"
    )?;
    writeln!(out, "  keep it after logout:  loginctl enable-linger")?;
    Ok(())
}

/// A command that shows a notification, and runs none of the user's other hooks.
fn harmless_trial(config: &Config) -> String {
    match config.all_hooks().find(|hook| hook.shows_notification()) {
        Some(hook) => format!(
            "agy-hookd test turn_end --hook {}",
            shell_words::quote(&hook.name)
        ),
        None => "agy-hookd test turn_end --dry-run".to_owned(),
    }
}

fn uninstall() -> Result<()> {
    let state = StateDir::locate()?;
    let removal = service::uninstall(|| {
        // No daemon is left to take the notifications down.
        desktop::call(&state, Request::Clear);
    })?;
    app_entry::uninstall()?;
    Ok(writeln!(io::stdout(), "{removal}")?)
}
