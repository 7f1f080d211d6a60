//! The command line. Its comments are the help and the man page. Each subcommand has a file.

mod check;
mod demo;
mod doctor;
mod history;
mod import;
mod init;
mod jump;
mod manual;
mod notify;
mod options;
mod overview;
mod pause;
mod presence;
mod run;
mod service;
mod status;
mod test;
mod wait;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use log::LevelFilter;

use crate::desktop::sender;
use crate::screen::{self, LogTo};
use crate::standin;
use options::Options;

/// Run your commands when a turn of Google's Antigravity CLI (agy) ends, waits, is denied or exits
#[derive(Parser)]
#[command(
    name = "agy-hookd",
    version,
    after_help = "To begin: `agy-hookd demo`, then `agy-hookd service install`. For all the rest: `agy-hookd manual`."
)]
pub struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch agy and run the hooks, in the foreground
    ///
    /// There is one daemon for each state folder, and a second exits 1. It reloads the config when
    /// that is saved, and on SIGHUP; after a bad one it notifies you, and the old one stays. It sends
    /// READY=1 to $NOTIFY_SOCKET once it has read agy's files. On SIGTERM or SIGINT it takes no new
    /// events, starts queued hooks for 3 more seconds, and gives each 5 seconds to end. The manual's RESTARTS
    /// says what the next start makes up for.
    Run(run::Arguments),
    /// Print events as they happen, and run nothing
    Watch(watch::Arguments),
    /// Play a short scripted agy, and show the events and hooks that it fires
    ///
    /// It needs no agy, and works in a temporary folder. With --config it runs your hooks.
    Demo,
    /// Write a commented config, never over an existing one
    Init,
    /// Validate the config, show where each hook runs, and warn of likely mistakes
    Check,
    /// List the open conversations, those that wait first
    ///
    /// Each is waiting, running or idle. An idle one is unseen if you were not looking at it when its
    /// last turn ended, and have not since prompted, jumped to it or clicked its notification. Your own
    /// deny or Esc counts as seen. Remotes and their links are listed while the daemon runs.
    Status(status::Arguments),
    /// Go to agy's tmux pane and window: a command for a key binding
    ///
    /// With no id it picks the dialog that has waited longest, or else the oldest unseen end, and
    /// with neither it exits 1. A remote's come last, as it can only name them. An end that it has named
    /// counts as seen, even if it could not go there. It raises the window on X11 and sway. GNOME and Plasma on Wayland
    /// give no way to do that, so there it only selects the pane.
    Jump(jump::Arguments),
    /// Block until the running turn on this machine, or the next one, ends
    ///
    /// Exits 0 if it completed or its reason is unknown, 3 if denied, 4 if interrupted, 5 for any
    /// other reason, and 124 if the time ran out. A subagent's turn counts only if you give its id.
    Wait(wait::Arguments),
    /// Run the matching hooks on a sample event, and show their output
    ///
    /// They run inside the daemon if there is one, since its environment is the one that matters.
    /// The sample's workspace is the current folder. A pause, min_duration, after and unless_focused
    /// hold nothing back, and nothing repeats. Exits 1 if a hook fails, or if a hook calls it.
    Test(test::Arguments),
    /// Show recent events, and why each hook ran, failed or was skipped
    History(history::Arguments),
    /// Check all that can go wrong, and give each remedy
    ///
    /// The output has no titles and no prompts, so it is safe in a bug report. Exits 1 if something
    /// is broken.
    Doctor,
    /// Show the event on standard input as a desktop notification: a command for a hook
    ///
    /// Each conversation has one notification, and the next takes its place. A dialog's goes when the
    /// dialog closes, and an end's at the next turn or when you click it or jump there. A dialog or an
    /// error is urgent. A click does what jump does. With no desktop, and over SSH, it rings agy's
    /// terminal. If it can do neither, it exits 1.
    Notify,
    /// Mute the hooks, except those with ignore_pause
    ///
    /// It is in force when it returns, and outlasts a restart. Events are still recorded. When it
    /// ends, the hooks that it skipped run for each dialog that still waits.
    Pause(pause::Arguments),
    /// End a pause
    Resume,
    /// Print a config that runs agy's Stop hooks after a deny, an Esc and an exit in mid-turn
    ///
    /// Those are the ends at which agy does not run them itself. What is skipped is named on
    /// standard error. agy's files are not changed.
    Import(import::Arguments),
    /// Install, remove or check the user service
    #[command(subcommand)]
    Service(service::Action),
    /// Show the manual
    Manual(manual::Arguments),
    /// Print a completion script
    Completions {
        /// bash, elvish, fish, powershell or zsh
        #[arg(hide_possible_values = true)]
        shell: clap_complete::Shell,
    },
    /// The one process that shows notifications
    #[command(hide = true)]
    SendNotifications,
    /// The daemon's questions about the user, each in a process that can be killed
    #[command(hide = true, subcommand)]
    Presence(presence::Question),
    /// The process behind `standin::Agy`
    #[command(hide = true)]
    Standin {
        /// Ignored: they only give the process a command line like agy's
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        agy_arguments: Vec<std::ffi::OsString>,
    },
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        match self.command {
            Command::Run(_) => screen::start_log(LevelFilter::Info, LogTo::QueuedStderr),
            Command::Watch(_) => screen::start_log(LevelFilter::Info, LogTo::Stderr),
            Command::Demo => screen::start_log(LevelFilter::Info, LogTo::Stdout),
            Command::Doctor | Command::Test(_) => {
                screen::start_log(LevelFilter::Off, LogTo::Stderr)
            }
            _ => screen::start_log(LevelFilter::Warn, LogTo::Stderr),
        }
        let options = &self.options;
        match self.command {
            Command::Wait(arguments) => return wait::run(options, &arguments),
            Command::Test(arguments) => return test::run(options, &arguments),
            Command::Doctor => return doctor::run(options),
            Command::Service(action) => return service::run(options, action),
            Command::Run(arguments) => run::run(options, &arguments)?,
            Command::Watch(arguments) => watch::run(options, &arguments)?,
            Command::Demo => demo::run(options)?,
            Command::Init => init::run(options)?,
            Command::Check => check::run(options)?,
            Command::Status(arguments) => status::run(options, &arguments)?,
            Command::History(arguments) => history::run(options, &arguments)?,
            Command::Notify => notify::run()?,
            Command::SendNotifications => sender::serve()?,
            Command::Presence(question) => return presence::run(question),
            Command::Jump(arguments) => jump::run(options, &arguments)?,
            Command::Manual(arguments) => manual::run(&arguments)?,
            Command::Pause(arguments) => pause::pause(options, &arguments)?,
            Command::Resume => pause::resume()?,
            Command::Import(arguments) => import::run(&arguments)?,
            Command::Completions { shell } => io::stdout().write_all(&completions(shell))?,
            Command::Standin { .. } => standin::serve()?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    // The generator offers hidden subcommands too, so it is given a command without them.
    let all = Cli::command();
    let public = clap::Command::new("agy-hookd")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments());
    let mut script = Vec::new();
    clap_complete::generate(
        shell,
        &mut public.subcommands(
            all.get_subcommands()
                .filter(|command| !command.is_hide_set()),
        ),
        "agy-hookd",
        &mut script,
    );
    script
}
