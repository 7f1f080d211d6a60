//! `run`: the daemon.

use anyhow::{Result, bail};
use log::{info, warn};
use sd_notify::NotifyState;

use super::Options;
use crate::daemon::{Daemon, Input, control, relay};
use crate::os::places::show;
use crate::state::{Claim, StateDir};

#[derive(clap::Args)]
pub struct Arguments {
    /// Take events from standard input, as `watch --json` prints them, instead of from agy's files
    ///
    /// This can run beside the daemon, and ends when the input and its hooks have. A line that is bad or over
    /// 64 KiB is logged and skipped. The fields pid, tty, tmux_pane and tmux_socket are dropped.
    #[arg(long, value_name = "-", value_parser = ["-"], hide_possible_values = true)]
    events: Option<String>,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let (settings, state) = (options.settings()?, StateDir::locate()?);
    let (mut _lock, mut server) = (None, None);
    let input = if arguments.events.is_some() {
        Input::Relay(relay::from_stdin()?)
    } else {
        match state.claim() {
            Ok(Claim::Taken { pid }) => bail!(
                "a daemon is already running for {}, with pid {pid}. Stop it first, or set another XDG_STATE_HOME",
                show(state.path())
            ),
            Ok(Claim::Ours(lock)) => {
                _lock = Some(lock);
                server = control::Server::start(&state)
                    .inspect_err(|error| {
                        warn!("no control socket, so `test` will run outside the daemon: {error}")
                    })
                    .ok();
            }
            Err(error) => warn!(
                "cannot use the state folder {}: {error}. Hooks still run; set XDG_STATE_HOME to a folder that you can write",
                show(state.path())
            ),
        }
        Input::Files
    };

    let calls = server.as_ref().map(|server| server.calls.clone());
    let mut daemon = Daemon::start(settings, input, Some(state.clone()), calls)?;
    let config = &daemon.settings().config;
    config
        .warnings
        .iter()
        .for_each(|warning| warn!("{warning}"));
    state.pause().into_iter().for_each(|pause| warn!("{pause}"));
    info!(
        "watching {}, with {}",
        daemon.describe_input(),
        config.summary()
    );
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        warn!("cannot tell systemd that we are ready: {error}");
    }
    daemon.run();
    Ok(())
}
