//! The command line. Its comments are the help and the man page. Each subcommand has a file.

mod check;
mod demo;
mod doctor;
mod history;
mod import;
mod init;
mod notify;
mod pause;
mod run;
mod service;
mod status;
mod test;
mod unit;
mod wait;
mod watch;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use log::{LevelFilter, warn};

use crate::config::{BUILT_IN, Config, Origin};
use crate::daemon::Settings;
use crate::daemon::control::{self, About, Request};
use crate::daemon::feed::Feed;
use crate::os::places;
use crate::state::{StateDir, recall};
use crate::{screen, standin};

/// Run your commands when a turn of Google's Antigravity CLI (agy) ends, waits, is denied or exits
#[derive(Parser)]
#[command(
    name = "agy-hookd",
    version,
    after_help = "To begin: `agy-hookd demo`, then `agy-hookd service install`."
)]
pub struct Cli {
    #[command(flatten)]
    options: Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Options {
    /// The config, instead of $XDG_CONFIG_HOME/agy-hookd/config.toml or the built-in one
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// agy's data directory, instead of the config's; repeat it for several
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Vec<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Watch agy and run the hooks, in the foreground
    ///
    /// There is one daemon for each state folder, and a second exits 1. It reloads the config when
    /// that is saved, and on SIGHUP; a bad one is logged, and the old one stays. On SIGTERM or SIGINT
    /// it takes no new events, gives its hooks 5 seconds, and then stops them as at a timeout. It
    /// sends READY=1 to $NOTIFY_SOCKET once its first look is done.
    Run(run::Arguments),
    /// Print events as they happen, and run nothing
    Watch(watch::Arguments),
    /// Play a short scripted agy through the real watcher and runner
    ///
    /// It needs no agy, and works in a temporary folder. With --config it runs your hooks.
    Demo,
    /// Write a commented config, never over an existing one
    Init,
    /// Validate the config
    Check,
    /// List the open conversations, those that wait first
    Status(status::Arguments),
    /// Block until the running turn, or the next one, ends
    ///
    /// Exits 0 if it completed or its reason is unknown, 3 if denied, 4 if interrupted, 5 for any
    /// other reason, and 124 if the time ran out. A subagent's turn counts only if you give its id.
    Wait(wait::Arguments),
    /// Run the matching hooks on a sample event, and show their output
    ///
    /// They run inside the daemon if there is one, since its environment is the one that matters.
    /// The sample's workspace is the current folder. A pause, min_duration, after and unless_focused
    /// hold nothing back. Exits 1 if a hook fails.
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
    /// Each conversation has one notification. The next replaces it, and an answered event takes it
    /// down. A dialog or an error is urgent. A click goes to agy's tmux pane. With no desktop it rings
    /// agy's terminal, and with neither it exits 1.
    Notify,
    /// Mute the hooks, except those with ignore_pause
    ///
    /// It is in force when it returns, and outlasts a restart. Events are still logged.
    Pause(pause::Arguments),
    /// End a pause
    Resume,
    /// Print a config that runs agy's Stop hooks after a deny, an Esc and an exit in mid-turn
    ///
    /// Those are the ends at which agy does not run them itself. What is skipped is named on
    /// standard error. agy's files are not changed.
    Import(import::Arguments),
    /// Manage the systemd user service
    #[command(subcommand)]
    Service(service::Action),
    /// Print a completion script
    Completions {
        /// The shell to complete for
        shell: clap_complete::Shell,
    },
    /// The process that `notify` leaves behind for a click
    #[command(hide = true)]
    NotifyAndStay,
    /// The process behind `standin::Agy`
    #[command(hide = true)]
    Standin,
}

impl Cli {
    pub fn run(self) -> Result<ExitCode> {
        let is_talkative = matches!(
            self.command,
            Command::Run(_) | Command::Watch(_) | Command::Demo
        );
        let is_reporting = matches!(self.command, Command::Doctor | Command::Test(_));
        let level = if is_talkative {
            LevelFilter::Info
        } else if is_reporting {
            LevelFilter::Off
        } else {
            LevelFilter::Warn
        };
        screen::start_log(level, matches!(self.command, Command::Demo));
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
            Command::History(arguments) => history::run(&arguments)?,
            Command::Notify => notify::run()?,
            Command::NotifyAndStay => notify::stay()?,
            Command::Pause(arguments) => pause::pause(&arguments)?,
            Command::Resume => pause::resume()?,
            Command::Import(arguments) => import::run(&arguments)?,
            Command::Completions { shell } => io::stdout().write_all(&completions(shell))?,
            Command::Standin => standin::serve()?,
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

/// What marks a line as an error, if stderr is the journal.
pub fn error_prefix() -> &'static str {
    if screen::is_journal() { "<3>" } else { "" }
}

impl Options {
    fn origin(&self) -> Result<Origin> {
        Origin::new(self.config.as_deref())
    }

    fn data_dirs(&self) -> Result<Vec<PathBuf>> {
        self.data_dir
            .iter()
            .map(|dir| places::absolute(dir))
            .collect()
    }

    fn settings(&self) -> Result<Settings> {
        let origin = self.origin()?;
        let config = origin.load()?;
        // A pipe can be read only once.
        let can_reload = origin.path.is_file() || !origin.path.exists();
        Ok(Settings::new(
            config,
            can_reload.then_some(origin),
            self.data_dirs()?,
        ))
    }

    /// For commands that need only the data directories. While the config is being edited and is
    /// wrong, those are the ones that the daemon goes on with.
    fn reader_settings(&self) -> Result<Settings> {
        self.settings().or_else(|refusal| {
            let daemon = control::ask::<About>(&StateDir::locate()?, &Request::About)
                .ok()
                .flatten();
            let Some(about) = daemon.filter(|_| self.config.is_none() && self.data_dir.is_empty())
            else {
                return Err(refusal);
            };
            warn!("{refusal:#} (the daemon's data directories are used)");
            let data_dirs = about.data_dirs.into_iter().map(PathBuf::from).collect();
            Ok(Settings::new(
                Config::parse(BUILT_IN, None)?,
                None,
                data_dirs,
            ))
        })
    }

    /// A feed that starts from what the daemon has saved, and so knows when each turn began and
    /// which rows another agy has written over.
    fn informed_feed(settings: &Settings) -> Result<Feed> {
        let (state, mut feed) = (StateDir::locate()?, Feed::new(None));
        feed.set_data_dirs(settings.data_dirs(), |dir| recall::open_pairs(&state, dir));
        Ok(feed)
    }
}
