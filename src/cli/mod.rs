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

use crate::agy::fake;
use crate::console::{self, LogTo};
use crate::desktop::helper;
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
    /// Run the daemon in the foreground
    ///
    /// It reloads the config when you save it and on SIGHUP, unless it has a mistake. It sends
    /// READY=1 to $NOTIFY_SOCKET once it has read agy's files. A second daemon for one state folder
    /// exits 1.
    ///
    /// On SIGTERM or SIGINT it starts queued hooks for 3 more seconds, and gives each 5 to end. The
    /// rest run at the next start.
    Run(run::Arguments),
    /// Print events as they happen, and run nothing
    Watch(watch::Arguments),
    /// Play a short scripted conversation, and show its events and hooks
    ///
    /// It needs no agy, and works in a temporary folder. With --config it runs your hooks.
    Demo,
    /// Write a config with examples to uncomment, unless you have one
    Init,
    /// Find mistakes in the config, and show where each hook runs and which notifications you get
    Check,
    /// List the conversations, with those that need you first
    ///
    /// Each is waiting, running or idle. With a daemon it adds links, failed hooks and running ones
    /// (workspace hooks at once, others after a second).
    ///
    /// Two more states are listed for up to 7 days. `unreachable`: its link was lost during a turn.
    /// `closed`: agy exited in mid-turn or while the daemon was away, and its end is unseen.
    Status(status::Arguments),
    /// Go to the agy that needs you: a command for a key binding
    ///
    /// It selects the pane, tab and window of the dialog that has waited longest, or else of the
    /// oldest unseen end. With neither it exits 1. Press it again for the next. Remotes come last,
    /// and are only named. The end counts as seen even if it cannot go there.
    Jump(jump::Arguments),
    /// Wait until the running turn on this machine, or the next one, ends
    ///
    /// Exits 0 if it completed, 3 if denied, 4 if interrupted, 5 for any other reason, and 124 on a
    /// timeout. An unknown id or folder is an error. If a subagent still runs, it also waits for a
    /// turn that starts within 3 seconds of that subagent's end.
    Wait(wait::Arguments),
    /// Show a sample notification, or run your hooks on a sample event
    ///
    /// Hooks run inside the daemon if there is one: once each, without delay, whatever a pause,
    /// min_duration or unless_focused says. Exits 1 if anything fails, or a hook calls `test`.
    ///
    /// The sample is not recorded, and its workspace is an empty temporary folder. Workspace hooks,
    /// and those whose cwd is in a git checkout, are only shown, for the current folder.
    Test(test::Arguments),
    /// Show recent events, and why each hook ran, failed or was skipped
    History(history::Arguments),
    /// Check the whole set-up, and say how to mend each fault
    ///
    /// Run it in agy's terminal, to learn whether focus and jump work there. Its output has no
    /// titles or prompts, so it is safe in a bug report. Exits 1 if something is broken.
    Doctor,
    /// Show the event on standard input as a notification: a command for a hook
    ///
    /// A hook that is exactly `run = "agy-hookd notify"`, with no env, replaces the built-in
    /// notifications. Its filters choose the events, and message, sound and urgent under
    /// [notifications] apply.
    ///
    /// Any other call leaves the built-in ones on, and what both show appears once. An answered
    /// event takes its dialog's notification down. Exits 1 if there is no desktop and no terminal
    /// to ring.
    Notify,
    /// Skip your hooks and the notifications for a while, or only the notifications
    ///
    /// It outlasts a restart, and events are still recorded. When it ends, each dialog that still
    /// waits gets its notification and hooks. Repeats and hooks with after = "reset" go on too, and
    /// the other skipped hooks never run.
    Pause(pause::Arguments),
    /// End any pause, and say how many runs of your hooks it skipped
    Resume,
    /// Print a config that runs agy's Stop hooks where agy does not: after a deny, an Esc or an
    /// exit in mid-turn
    ///
    /// It names any hook that it cannot import on standard error, and changes none of agy's files.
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
    /// The process behind `fake::Agy`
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
            Command::Run(_) => console::start_log(LevelFilter::Info, LogTo::QueuedStderr),
            Command::Watch(_) => console::start_log(LevelFilter::Info, LogTo::Stderr),
            Command::Demo => console::start_log(LevelFilter::Info, LogTo::Stdout),
            Command::Doctor | Command::Test(_) => {
                console::start_log(LevelFilter::Off, LogTo::Stderr)
            }
            _ => console::start_log(LevelFilter::Warn, LogTo::Stderr),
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
            Command::FakeAgy { .. } => fake::serve()?,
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
