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

use crate::desktop::helper;
use crate::fake_agy;
use crate::screen::{self, LogTo};
use options::Options;

/// Get a notification, or run your own commands, when Google's Antigravity CLI (agy) waits or stops
#[derive(Parser)]
#[command(
    name = "agy-hookd",
    version,
    after_help = "To begin: `agy-hookd service install`, then `agy-hookd test`. For everything else: `agy-hookd manual`."
)]
pub struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon in the foreground: watch agy, notify you and run your hooks
    ///
    /// Only one daemon runs for each state folder, and a second exits 1. It reloads the config when you
    /// save it, and on SIGHUP. If the new config has a mistake, it notifies you and keeps the old one.
    /// It sends READY=1 to $NOTIFY_SOCKET once it has read agy's files.
    ///
    /// On SIGTERM or SIGINT it takes no new events, starts queued hooks for 3 more seconds, and gives
    /// each 5 seconds to end. The rest run at the next start.
    Run(run::Arguments),
    /// Print events as they happen, and run nothing
    Watch(watch::Arguments),
    /// Play a short scripted conversation, and show its events and hooks
    ///
    /// It needs no agy, and works in a temporary folder. With --config it runs your hooks.
    Demo,
    /// Write a config with examples to uncomment, unless you have one
    Init,
    /// Find mistakes in the config, and show where each hook runs, which are workspace hooks, and
    /// which notifications you get
    Check,
    /// List the conversations, with those that need you first
    ///
    /// Each is waiting, running or idle, and shows what agy asks, the tool that it is running, or how
    /// its last turn ended. An end that you have not seen yet is marked unseen. While the daemon
    /// runs, the list also has the remotes with the state of each connection, and the hooks that are
    /// running or have failed. Only a workspace hook is listed in its first second.
    ///
    /// A conversation is unreachable if it was in a turn when the connection to its remote was lost. It
    /// is closed if agy has left it, and you have not seen that agy died in mid-turn or finished during
    /// a restart or an outage. Those stay listed for at most 7 days.
    Status(status::Arguments),
    /// Go to the agy that needs you: a command for a key binding
    ///
    /// It selects agy's pane and tab, and raises its window, as far as your desktop allows. It picks
    /// the dialog that has waited longest, or else the oldest unseen end that `status` lists, and with
    /// neither it exits 1. Press it again for the next one. A remote's conversations come last, since
    /// it can only print their names. The end that it picks counts as seen, even if it could not go
    /// there.
    Jump(jump::Arguments),
    /// Wait until the running turn on this machine, or the next one, ends
    ///
    /// Exits 0 if the turn completed, 3 if denied, 4 if interrupted, 5 for any other reason, and 124 if
    /// the time ran out. Given an id, it also exits 5 if that conversation closes or is not open. An id
    /// or a folder that does not exist is an error. A subagent's turn counts only if you give its id.
    /// While a subagent runs, the wait goes on to the turn that its end starts, or for 3 seconds past it.
    Wait(wait::Arguments),
    /// Show a sample notification, or run your hooks on a sample event
    ///
    /// The hooks run inside the daemon if there is one, so that they get its environment, and their
    /// output is shown here. Each runs once, in turn and with no delay, whatever a pause, min_duration,
    /// after, repeat or unless_focused says. Exits 1 if a hook fails, if the sample notification cannot
    /// be shown, or if a hook calls it.
    ///
    /// Without --hook it touches no checkout. The sample's workspace is an empty temporary folder.
    /// Workspace hooks, and hooks whose cwd is in a git checkout, are only shown, as they would run
    /// from the current folder.
    Test(test::Arguments),
    /// Show recent events, and why each hook ran, failed or was skipped
    History(history::Arguments),
    /// Check the whole set-up, and say how to mend each fault
    ///
    /// Run it in the terminal where you use agy: it also says whether focus and jump work there. The
    /// output has no titles and no prompts, so it is safe in a bug report. Exits 1 if something is
    /// broken.
    Doctor,
    /// Show the event on standard input as a notification: a command for a hook
    ///
    /// A hook that is exactly `run = "agy-hookd notify"`, with no env, takes the place of the built-in
    /// notifications, so that its filters choose the events. The daemon then shows them itself.
    ///
    /// Any other hook or script can call it too. That leaves the built-in ones on, and an event that
    /// both show at once appears once. Given an answered event, it takes the dialog's notification
    /// down. Exits 1 if there is no desktop to show it and no terminal to ring.
    Notify,
    /// Skip your hooks and the notifications for a while, or only the notifications
    ///
    /// Hooks with ignore_pause still run. The pause starts at once and outlasts a restart, and events
    /// are still recorded. When it ends, each dialog that still waits gets its notification and its
    /// hooks, repeats go on, and hooks with after = "reset" run. Other hooks that were due during the
    /// pause never run.
    Pause(pause::Arguments),
    /// End any pause, and say how many runs of your hooks it skipped
    Resume,
    /// Print a config that runs agy's Stop hooks after a deny, an Esc and an exit in mid-turn
    ///
    /// agy does not run them itself in those cases. Any hook that cannot be imported is named on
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
    /// The one process that talks to the desktop
    #[command(hide = true)]
    DesktopHelper,
    /// The process behind `fake_agy::Agy`
    #[command(hide = true)]
    FakeAgy {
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
            Command::Notify => notify::run(options)?,
            Command::DesktopHelper => helper::serve()?,
            Command::Jump(arguments) => jump::run(options, &arguments)?,
            Command::Manual(arguments) => manual::run(&arguments)?,
            Command::Pause(arguments) => pause::pause(options, &arguments)?,
            Command::Resume => pause::resume()?,
            Command::Import(arguments) => import::run(&arguments)?,
            Command::Completions { shell } => io::stdout().write_all(&completions(shell))?,
            Command::FakeAgy { .. } => fake_agy::serve()?,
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
