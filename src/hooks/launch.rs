//! Starts the command of one run, and says how it ended or why it could not start.

use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::job::Job;
use crate::agy::stop_hooks;
use crate::config::{self, Hook, OWN_PROGRAM, Payload};
use crate::model::outcome::{Outcome, Record};
use crate::model::{Event, FIELDS};
use crate::platform::files;
use crate::platform::places::show;
use crate::platform::process::{Exit, Logging, OWN_PATH, Process};
use crate::text;

const SHELL: &str = "/bin/sh";

/// `environment` adds to the daemon's own.
pub fn spawn(job: &Job, environment: &[(String, String)]) -> Result<Process, String> {
    let (hook, event) = (&job.hook, job.own_event());
    let mut command = command(hook, &event, environment)?;
    let in_json = |text: &String| {
        serde_json::to_string(text)
            .unwrap_or_default()
            .trim_matches('"')
            .to_owned()
    };
    let message = event.message.as_ref().filter(|_| job.is_real());
    let logging = Logging {
        label: format!("{} {}", hook.name, event.conversation.short()),
        secrets: message
            .into_iter()
            .flat_map(|text| [text.trim().to_owned(), in_json(text)])
            .collect(),
    };
    Process::spawn(
        &mut command,
        &input(hook, &event),
        Some(logging),
        hook.timeout,
    )
    .map_err(|error| explain(&command, &error))
}

/// `is_stopping` says that the daemon's end, and not the hook's timeout, may have stopped it.
pub fn outcome(job: &Job, exit: Exit, is_stopping: bool) -> Record {
    // A test shows the whole output.
    let last_line = exit
        .output
        .lines()
        .rfind(|line| !line.is_empty() && job.is_real());
    let last_words = last_line
        .map(|line| format!(" ({})", text::shorten(line, 200)))
        .unwrap_or_default();
    let (outcome, why) = match exit.status.map(|status| (status.code(), status.signal())) {
        Some((Some(0), _)) => (Outcome::Ok, None),
        Some((Some(code), _)) => (
            Outcome::Failed,
            Some(format!("exit code {code}{last_words}")),
        ),
        Some((None, signal)) => (
            Outcome::Failed,
            Some(format!(
                "killed by signal {}{last_words}",
                signal.unwrap_or(0)
            )),
        ),
        None if is_stopping && exit.took < job.hook.timeout => {
            (Outcome::TimedOut, Some("the daemon stopped".to_owned()))
        }
        None => {
            let limit = text::duration(job.hook.timeout);
            (
                Outcome::TimedOut,
                Some(format!(
                    "stopped after {limit}{last_words}; raise its `timeout` if it needs longer"
                )),
            )
        }
    };
    Record {
        duration_ms: exit.took.as_millis().try_into().ok(),
        output: if job.is_real() {
            String::new()
        } else {
            exit.output
        },
        ..Record::new(&job.name, outcome, why.as_deref())
    }
}

fn command(
    hook: &Hook,
    event: &Event,
    environment: &[(String, String)],
) -> Result<Command, String> {
    let cwd = match &hook.cwd {
        Some(cwd) => match cwd.fields().find(|field| field.text(event).is_empty()) {
            Some(field) => {
                return Err(format!(
                    "`cwd` needs {{{}}}, which this event lacks",
                    field.name
                ));
            }
            None => hook.folder.join(cwd.fill(event)),
        },
        None => hook.folder.clone(),
    };
    let mut command = Command::new(program(hook, &cwd));
    match &hook.command {
        config::Command::Run { arguments, .. } => {
            command.args(arguments.iter().map(|argument| argument.fill(event)))
        }
        config::Command::Shell(script) => command.args(["-c", "--", script]),
    };
    // These two are about the daemon's own place under systemd.
    command
        .envs(environment.iter().cloned())
        .current_dir(&cwd)
        .env("PWD", &cwd)
        .env_remove("NOTIFY_SOCKET")
        .env_remove("JOURNAL_STREAM");
    command.envs(
        FIELDS
            .iter()
            .map(|field| (field.variable(), field.text(event))),
    );
    command
        .env(stop_hooks::ID_VARIABLE, &event.conversation.id)
        .envs(hook.env.iter().cloned());
    Ok(command)
}

fn input(hook: &Hook, event: &Event) -> String {
    let line = match hook.payload {
        Payload::Event => event.to_json(),
        Payload::Agy => stop_hooks::payload(event),
    };
    line + "\n"
}

fn program(hook: &Hook, cwd: &Path) -> PathBuf {
    match &hook.command {
        config::Command::Shell(_) => SHELL.into(),
        config::Command::Run { program, .. } if program == OWN_PROGRAM => OWN_PATH.clone(),
        config::Command::Run { program, .. } if program.as_encoded_bytes().contains(&b'/') => {
            cwd.join(program)
        }
        config::Command::Run { program, .. } => program.into(),
    }
}

/// Checks that a hook's program could start, given the daemon's `PATH`.
pub fn find_program(hook: &Hook, path: &OsStr) -> Result<(), String> {
    let cwd = match &hook.cwd {
        Some(cwd) => cwd.literal().map(|cwd| hook.folder.join(cwd)),
        None => Some(hook.folder.clone()),
    };
    // Where `cwd` comes from the event, a relative program cannot be checked before there is one.
    let program = program(hook, cwd.as_deref().unwrap_or(Path::new("")));
    if cwd.is_none() && program.is_relative() && program.components().count() > 1 {
        return Ok(());
    }
    let path = hook
        .env
        .iter()
        .find(|(name, _)| name == "PATH")
        .map_or(path, |(_, path)| OsStr::new(path));
    inspect(&program, cwd.as_deref(), path).map(drop)
}

fn inspect(program: &Path, cwd: Option<&Path>, path: &OsStr) -> Result<PathBuf, String> {
    if let Some(cwd) = cwd.filter(|cwd| !cwd.is_dir()) {
        return Err(format!(
            "its working directory {} is not a folder. Make it, or change `cwd`",
            show(cwd)
        ));
    }
    let candidates: Vec<PathBuf> = env::split_paths(path)
        .map(|folder| folder.join(program))
        .filter(|file| file.is_file())
        .collect();
    match (
        candidates
            .iter()
            .find(|file| access(*file, AccessFlags::X_OK).is_ok()),
        candidates.first(),
    ) {
        (Some(file), _) => Ok(file.clone()),
        (None, Some(file)) => Err(format!(
            "{} is not executable. Run `chmod +x` on it",
            show(file)
        )),
        (None, None) if program.is_absolute() => Err(format!(
            "the program {} is not found. Check its path",
            show(program)
        )),
        (None, None) => Err(format!(
            "the program {} is not found on the daemon's PATH. Install it, or give its whole path",
            show(program)
        )),
    }
}

/// The kernel gives one error for a missing program, a missing `cwd` and a missing interpreter.
fn explain(command: &Command, error: &io::Error) -> String {
    let own_path = command
        .get_envs()
        .find(|(name, _)| *name == "PATH")
        .and_then(|(_, path)| path.map(OsStr::to_owned));
    let path = own_path.or(env::var_os("PATH")).unwrap_or_default();
    match (
        inspect(
            Path::new(command.get_program()),
            command.get_current_dir(),
            &path,
        ),
        error.raw_os_error().map(Errno::from_raw),
    ) {
        (_, Some(Errno::EMFILE)) => files::NO_DESCRIPTORS.to_owned(),
        (Err(cause), _) => cause,
        (Ok(file), Some(Errno::ENOEXEC)) => {
            format!("{} has no #! line. Start it with #!/bin/sh", show(&file))
        }
        (Ok(file), Some(Errno::ENOENT)) => format!(
            "the interpreter on the #! line of {} is missing. Check that line, and that it does not end in CRLF",
            show(&file)
        ),
        (Ok(file), _) => format!("cannot start {}: {error}", show(&file)),
    }
}
