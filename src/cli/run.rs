//! `run`: the daemon.

use std::io::{self, IsTerminal};

use anyhow::Result;
use log::{info, warn};
use sd_notify::NotifyState;

use super::options::Options;
use crate::config;
use crate::daemon::{Daemon, Input, Keeper, Settings, Tenancy, signals, tell_of_bad_config};
use crate::sources::remote;
use crate::store::StateDir;

#[derive(clap::Args)]
pub struct Arguments {
    /// Take events from standard input, as `watch --json` prints them, instead of from agy's files
    ///
    /// This can run beside the daemon, reads no faster than its hooks can follow, and ends when the
    /// input and its hooks have. A line that is bad or over 64 KiB is logged and skipped. The fields
    /// pid, tty, tmux_pane and tmux_socket are dropped. For another machine, a [[remote]] does more.
    #[arg(long, value_name = "-", value_parser = ["-"], hide_possible_values = true)]
    events: Option<String>,
    /// Run as the systemd user service, whose unit gives this flag
    ///
    /// With a bad config it then waits for a good one instead of exiting, and hooks get DISPLAY,
    /// WAYLAND_DISPLAY and the desktop's other variables from the user manager as they are at the time.
    #[arg(long, conflicts_with = "events")]
    service: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    let settings = match options.settings() {
        Ok(settings) => settings,
        Err(error) => match error.downcast_ref::<config::Error>() {
            Some(refusal) if arguments.service => {
                Settings::refused(refusal, options.origin()?, options.data_dirs()?)?
            }
            Some(refusal) if arguments.events.is_none() && !io::stderr().is_terminal() => {
                // Nobody reads what an autostart prints.
                tell_of_bad_config(&state, &refusal.to_string());
                return Err(error);
            }
            _ => return Err(error),
        },
    };
    let signals = signals::listen()?;
    let (input, keeper) = if arguments.events.is_some() {
        (
            Input::Relay(remote::from_stdin()?),
            Keeper::of_relay(state.clone(), &options.origin()?.path)?,
        )
    } else {
        let tenancy = Tenancy::claim(&state)?;
        (
            Input::Daemon {
                tenancy,
                is_service: arguments.service,
            },
            Keeper::of_daemon(state.clone(), settings.data_dirs())?,
        )
    };
    let mut daemon = Daemon::start(settings, input, Some(keeper), signals)?;
    daemon.take_first_look();

    let Settings {
        config, is_loaded, ..
    } = daemon.settings();
    if *is_loaded {
        for warning in &config.warnings {
            warn!("{warning}");
        }
        if let Some(pause) = state.pause() {
            warn!("{pause}");
        }
        info!(
            "watching {}, with {}",
            daemon.describe_input(),
            config.summary()
        );
    }
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        warn!("cannot tell systemd that we are ready: {error}");
    }
    daemon.run()
}
