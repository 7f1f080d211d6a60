//! Our `.desktop` file and icon, by which a desktop lists us by name with settings of our own.
//!
//! The entry has no `NoDisplay`: with it, Plasma would keep our notifications out of its history.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use crate::platform::paths;
use crate::platform::process::OWN_PATH;

/// The entry's name, as a notification's `desktop-entry` hint gives it.
pub const NAME: &str = "agy-hookd";
const ENTRY: &str = include_str!("agy-hookd.desktop");
const ENTRY_FILE: &str = "applications/agy-hookd.desktop";
const ICON: &str = include_str!("agy-hookd.svg");
const ICON_FILE: &str = "icons/hicolor/scalable/apps/agy-hookd.svg";
const STOCK_ICON: &str = "utilities-terminal";

/// Writes both for this user.
pub fn install() -> Result<()> {
    let folder = data_home()?;
    // A desktop ignores an entry whose program is not on the desktop's own PATH.
    let program = OWN_PATH
        .to_str()
        .filter(|path| !path.contains(char::is_control))
        .context("a .desktop file cannot name this program's path. Move it to a plainer one")?;
    let entry = ENTRY.replace("Exec=agy-hookd", &format!("Exec={}", quote(program)));
    write(&folder.join(ICON_FILE), ICON)?;
    write(&folder.join(ENTRY_FILE), &entry)
}

pub fn uninstall() -> Result<()> {
    let folder = data_home()?;
    for file in [folder.join(ENTRY_FILE), folder.join(ICON_FILE)] {
        if let Err(error) = fs::remove_file(&file)
            && error.kind() != ErrorKind::NotFound
        {
            return Err(error).with_context(|| format!("cannot remove {}", paths::show(&file)));
        }
    }
    Ok(())
}

/// Our icon's path if it is installed, since not every desktop looks names up there. Else a stock name.
pub fn icon() -> String {
    let shared = env::var("XDG_DATA_DIRS").unwrap_or_default();
    let shared = shared.split(':').chain(["/usr/local/share", "/usr/share"]);
    data_home()
        .into_iter()
        .chain(shared.map(PathBuf::from))
        .map(|folder| folder.join(ICON_FILE))
        .filter(|file| file.is_absolute() && file.is_file())
        .find_map(|file| file.into_os_string().into_string().ok())
        .unwrap_or_else(|| STOCK_ICON.to_owned())
}

fn data_home() -> Result<PathBuf> {
    match paths::xdg_variable("XDG_DATA_HOME") {
        Some(folder) => Ok(folder),
        None => Ok(paths::home()?.join(".local/share")),
    }
}

fn write(file: &Path, content: &str) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(file, content))
        .with_context(|| format!("cannot write {}", paths::show(file)))
}

/// One argument of `Exec`. Its backslashes are read twice: as a string's, and as an argument's.
fn quote(argument: &str) -> String {
    let mut quoted = String::from('"');
    for c in argument.chars() {
        match c {
            '\\' => quoted += r"\\\\",
            '"' | '`' | '$' => quoted.extend(['\\', '\\', c]),
            '%' => quoted += "%%",
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_one_argument() {
        assert_eq!(super::quote(r#"/a b/$x"\5%"#), r#""/a b/\\$x\\"\\\\5%%""#);
    }
}
