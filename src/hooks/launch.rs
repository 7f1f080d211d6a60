//! Builds the command for one run, and names the true cause when it cannot start.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, io};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use crate::agy::stop_hooks;
use crate::config::{self, Hook, OWN_PROGRAM, Payload};
use crate::event::{Event, FIELDS};
use crate::os::places::show;

const SHELL: &str = "/bin/sh";

/// Read once, early: after an upgrade the kernel's answer ends in ` (deleted)`.
pub static OWN_PATH: LazyLock<PathBuf> =
    LazyLock::new(|| env::current_exe().unwrap_or_else(|_| OWN_PROGRAM.into()));

pub fn command(hook: &Hook, event: &Event) -> Result<Command, String> {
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
        .env(stop_hooks::ID_VARIABLE, &event.conversation_id)
        .envs(hook.env.iter().cloned());
    Ok(command)
}

pub fn input(hook: &Hook, event: &Event) -> String {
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
pub fn explain(command: &Command, error: &io::Error) -> String {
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
