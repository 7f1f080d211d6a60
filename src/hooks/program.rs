//! Finds a hook's program, and says why one cannot start.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, io};

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access};

use super::folder::Folder;
use crate::config::{Command, Cwd, Hook, OWN_PROGRAM};
use crate::platform::files;
use crate::platform::paths::show;
use crate::platform::process::OWN_PATH;

const SHELL: &str = "/bin/sh";
/// What the C library searches when there is no `PATH`.
pub const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// The program as the config names it.
pub fn name(hook: &Hook) -> &OsStr {
    match &hook.command {
        Command::Shell(_) => OsStr::new(SHELL),
        Command::Run { program, .. } => program,
        Command::BuiltInNotification => OsStr::new(OWN_PROGRAM),
    }
}

/// Checks that a hook's program could start, given the daemon's `PATH`.
pub fn find_program(hook: &Hook, path: &OsStr) -> Result<(), String> {
    let folder = Folder::without_event(hook);
    match &folder {
        Some(folder) => folder.check()?,
        // It is looked for in a folder that only an event names.
        None if is_relative_path(name(hook)) => return Ok(()),
        None => {}
    }
    find(hook, folder.as_ref(), path).map(drop)
}

/// The file to execute. Like [`Folder::check`], this hangs on a dead mount so that no child does.
pub fn find(hook: &Hook, folder: Option<&Folder>, daemon_path: &OsStr) -> Result<PathBuf, String> {
    let name = name(hook);
    if name == OWN_PROGRAM {
        return Ok(OWN_PATH.clone());
    }
    let cwd = folder.map_or(hook.folder.as_path(), Folder::path);
    let shown = |file: &Path| folder.map_or_else(|| show(file), |folder| folder.show(file));
    let is_path = name.as_encoded_bytes().contains(&b'/');
    let folders: Vec<PathBuf> = if !is_path {
        let own_path = hook.env.iter().find(|(name, _)| name == "PATH");
        let path = own_path.map_or(daemon_path, |(_, path)| OsStr::new(path));
        env::split_paths(path).map(|it| cwd.join(it)).collect()
    } else if matches!(hook.cwd, Cwd::Workspace) {
        // A script beside the config is the user's own, and a workspace's file must not replace it.
        vec![hook.folder.clone(), cwd.to_owned()]
    } else {
        vec![cwd.to_owned()]
    };

    let mut not_executable = None;
    for file in folders.iter().map(|it| it.join(name)) {
        if !file.is_file() {
            continue;
        }
        if access(&file, AccessFlags::X_OK).is_ok() {
            let _ = File::open(&file);
            return Ok(file);
        }
        not_executable.get_or_insert(file);
        if is_path {
            break;
        }
    }
    Err(match not_executable {
        Some(file) => format!("{} is not executable. Run `chmod +x` on it", shown(&file)),
        None if is_relative_path(name) && matches!(hook.cwd, Cwd::ConfigFolder) => format!(
            "the program {} is not found. Check its path, or add cwd = \"{{workspace}}\" if it is in the project",
            shown(&cwd.join(name))
        ),
        None if is_path => {
            format!(
                "the program {} is not found. Check its path",
                shown(&cwd.join(name))
            )
        }
        None => format!(
            "the program {} is not found on the daemon's PATH. Install it, or give its whole path",
            show(Path::new(name))
        ),
    })
}

fn is_relative_path(name: &OsStr) -> bool {
    name.as_encoded_bytes().contains(&b'/') && Path::new(name).is_relative()
}

/// Why a program that was found did not start.
pub fn explain(shown: &str, error: &io::Error) -> String {
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EMFILE) => files::NO_DESCRIPTORS.to_owned(),
        Some(Errno::ENOEXEC) => format!("{shown} has no #! line. Start it with #!/bin/sh"),
        Some(Errno::ENOENT) => format!(
            "the interpreter on the #! line of {shown} is missing. Check that line, and that it does not end in CRLF"
        ),
        Some(Errno::E2BIG) => format!(
            "the arguments for {shown} are more than the system allows. Read the files or tool_input from the JSON on standard input instead"
        ),
        _ => format!("cannot start {shown}: {error}"),
    }
}
