//! The text of the systemd unit.

use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, iter};

use anyhow::{Result, ensure};

use super::options::Options;
use crate::platform::places::{self, show};
use crate::platform::process::OWN_PATH;

/// The first line of a unit that we wrote, and so may replace or remove.
pub const MARK: &str = "# Written by `agy-hookd service install`, which replaces it. Change it with `systemctl --user edit agy-hookd`.";
/// The Debian package's unit. Ours differs in these lines: only the package installs man pages.
const PACKAGED: &str = include_str!("agy-hookd.service");
const PACKAGED_START: &str = "ExecStart=/usr/bin/agy-hookd run --service";
const PACKAGED_MANUAL: &str = "Documentation=man:agy-hookd(1) man:agy-hookd.toml(5)\n";

pub fn text(options: &Options) -> Result<String> {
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
    let config = options
        .config
        .as_deref()
        .map(places::absolute)
        .transpose()?;
    for (flag, path) in iter::repeat("--config")
        .zip(config)
        .chain(iter::repeat("--data-dir").zip(options.data_dirs()?))
    {
        // Only in arguments does systemd expand variables.
        write!(
            lines,
            " {flag} {}",
            quote(path.as_os_str()).replace('$', "$$")
        )?;
    }
    lines += " --service";
    // A service has neither the shell's PATH nor its XDG folders.
    let path = env::var_os("PATH").and_then(|path| {
        env::join_paths(env::split_paths(&path).filter(|folder| folder.is_absolute())).ok()
    });
    let folders = ["XDG_CONFIG_HOME", "XDG_STATE_HOME"].map(|name| {
        (
            name,
            places::xdg_variable(name).map(PathBuf::into_os_string),
        )
    });
    for (name, value) in iter::once(("PATH", path)).chain(folders) {
        if let Some(value) =
            value.filter(|value| value.to_str().is_some_and(|value| !value.is_empty()))
        {
            write!(
                lines,
                "\nEnvironment={}",
                quote(&[OsStr::new(name), &value].join(OsStr::new("=")))
            )?;
        }
    }
    Ok(format!(
        "{MARK}\n{}",
        PACKAGED
            .replace(PACKAGED_MANUAL, "")
            .replace(PACKAGED_START, &lines)
    ))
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
