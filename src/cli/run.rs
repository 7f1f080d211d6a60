//! `run`: the daemon.

use std::io::{self, IsTerminal};

use anyhow::Result;
use log::{info, warn};
use sd_notify::NotifyState;

use super::options::Options;
use crate::config;
use crate::console::describe_pauses;
use crate::desktop::{self, Request};
use crate::platform::session::Session;
use crate::runtime::{self, Daemon, Settings};
use crate::state::StateDir;

#[derive(clap::Args)]
pub struct Arguments {
    /// Take events from standard input, as `watch --json` prints them, instead of from agy's files
    ///
    /// This can run beside the daemon. It reads no faster than its hooks run, and exits when the
    /// input and the hooks have ended. A line that is bad or over 8 MiB is logged and skipped. pid,
    /// tty and the tmux fields are dropped, and a line with no host is this machine's.
    #[arg(long, value_name = "-", value_parser = ["-"], hide_possible_values = true)]
    events: Option<String>,
    /// Run as the user service; `service install` sets this flag
    ///
    /// It then waits for a bad config to be mended, and gives hooks the desktop's current
    /// variables, such as DISPLAY.
    #[arg(long, conflicts_with = "events")]
    service: bool,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    let settings = match options.without_daemon()?.settings() {
        Ok(settings) => settings,
        Err(error) => match error.downcast_ref::<config::Error>() {
            Some(refusal) if arguments.service => {
                Settings::refused(refusal, options.origin()?, options.data_dirs()?)
            }
            Some(refusal) if arguments.events.is_none() && !io::stderr().is_terminal() => {
                // Nobody reads what an autostart prints.
                let note = runtime::bad_config(&refusal.to_string());
                desktop::call(&state, Request::Show(Box::new(note)));
                return Err(error);
            }
            _ => return Err(error),
        },
    };
    let mut daemon = if arguments.events.is_some() {
        Daemon::relay(settings, state.clone(), &options.origin()?.path)?
    } else if arguments.service {
        Daemon::claim(settings, state.clone(), Session::of_service())?
    } else {
        Daemon::claim(settings, state.clone(), Session::default())?
    };
    daemon.read_first();

    if daemon.settings().is_loaded() {
        let config = daemon.settings().config();
        for warning in config
            .warnings
            .iter()
            .chain(&describe_pauses(state.pauses()))
        {
            warn!("{warning}");
        }
        info!(
            "watching {}, with {}",
            daemon.describe_source(),
            config.summary()
        );
    }
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        warn!("cannot tell systemd that we are ready: {error}");
    }
    daemon.run()
}
