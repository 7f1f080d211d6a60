//! The text of the systemd unit.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::platform::lasting;
use crate::platform::paths::{self, show};
use crate::platform::process::OWN_PATH;

/// The first line of a unit that we wrote, and so may replace or remove.
pub const MARK: &str = "# Written by `agy-hookd service install`, which replaces it. Change it with `systemctl --user edit agy-hookd`.";
/// The Debian package's unit. Ours differs in these lines: only the package installs man pages.
const PACKAGED: &str = include_str!("agy-hookd.service");
const PACKAGED_START: &str = "ExecStart=/usr/bin/agy-hookd run --service";
const PACKAGED_MANUAL: &str = "Documentation=man:agy-hookd(1) man:agy-hookd.toml(5)\n";

/// The paths are the absolute ones of `--config` and `--data-dir`.
pub fn text(config: Option<&Path>, data_dirs: &[PathBuf]) -> Result<String> {
    let program: &Path = &OWN_PATH;
    let is_special = |byte: &u8| byte.is_ascii_control() || b"\"'\\".contains(byte);
    ensure!(
        !program
            .as_os_str()
            .as_encoded_bytes()
            .iter()
            .any(is_special),
        "systemd cannot start {}, for the quote or backslash in its path. Install it elsewhere",
        show(program)
    );

    let mut lines = format!("ExecStart={} run", quote(program.as_os_str()));
    if let Some(config) = config {
        write!(lines, " --config {}", argument(config))?;
    }
    for data_dir in data_dirs {
        write!(lines, " --data-dir {}", argument(data_dir))?;
    }
    lines += " --service";
    for (name, value) in variables() {
        if value.to_str().is_some_and(|value| !value.is_empty()) {
            let assignment = [OsStr::new(name), &value].join(OsStr::new("="));
            write!(lines, "\nEnvironment={}", quote(&assignment))?;
        }
    }
    Ok(format!(
        "{MARK}\n{}",
        PACKAGED
            .replace(PACKAGED_MANUAL, "")
            .replace(PACKAGED_START, &lines)
    ))
}

/// A service has neither the shell's PATH nor its XDG folders.
fn variables() -> Vec<(&'static str, OsString)> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = Vec::new();
    for folder in env::split_paths(&path).filter(|folder| folder.is_absolute()) {
        let folder = lasting::folder(&folder);
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    let mut variables = vec![("PATH", env::join_paths(folders).unwrap_or(path))];
    for name in ["XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
        if let Some(folder) = paths::xdg_variable(name) {
            variables.push((name, folder.into_os_string()));
        }
    }
    variables
}

/// Only in arguments does systemd expand variables.
fn argument(path: &Path) -> String {
    quote(path.as_os_str()).replace('$', "$$")
}

/// One word, as systemd.syntax(7) and systemd.unit(5) read it.
fn quote(word: &OsStr) -> String {
    let mut quoted = String::new();
    for chunk in word.as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' => quoted.extend(['\\', c]),
                '%' => quoted.push_str("%%"),
                c if c.is_ascii_control() => quoted += &format!("\\x{:02x}", c as u8),
                c => quoted.push(c),
            }
        }
        quoted.extend(chunk.invalid().iter().map(|byte| format!("\\x{byte:02x}")));
    }
    let is_plain = quoted
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-:=".contains(c));
    if is_plain {
        quoted
    } else {
        format!("\"{quoted}\"")
    }
}
