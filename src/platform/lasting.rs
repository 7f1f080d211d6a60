//! Paths that still hold after an upgrade and a reboot.

use std::path::{self, Component, Path, PathBuf};
use std::{env, fs};

use super::paths;

/// As many as the kernel follows.
const MAX_SYMLINKS: usize = 40;

/// The path by which this program was called. A package manager keeps that one, as a symlink to a
/// folder that its next upgrade removes.
pub fn own_path() -> PathBuf {
    let Ok(real) = env::current_exe() else {
        return "agy-hookd".into();
    };
    let called = PathBuf::from(env::args_os().next().unwrap_or_default());
    let candidates = if called.components().count() > 1 {
        vec![called]
    } else {
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path);
        folders.map(|folder| folder.join(&called)).collect()
    };
    // A caller can give us any name, so it counts only if it leads to us.
    let found = candidates.iter().find_map(|file| {
        let file = path::absolute(file).ok()?;
        let file = folder(file.parent()?).join(file.file_name()?);
        (file.canonicalize().ok()? == real).then_some(file)
    });
    found.unwrap_or(real)
}

/// Where a folder leads, if it is reached through one that may go. Tools such as fnm put a symlink
/// for each shell in the runtime folder. Other symlinks stay, as upgrades move them.
pub fn folder(path: &Path) -> PathBuf {
    let mut path = without_way_back(path);
    for _ in 0..MAX_SYMLINKS {
        let links = path
            .ancestors()
            .filter(|it| is_transient(it) && it.is_symlink());
        match links.last().and_then(|link| follow(link, &path)) {
            Some(target) => path = without_way_back(&target),
            None => break,
        }
    }
    path
}

fn follow(link: &Path, path: &Path) -> Option<PathBuf> {
    let target = link.parent()?.join(fs::read_link(link).ok()?);
    Some(target.join(path.strip_prefix(link).ok()?))
}

/// `a/../b` holds only while `a` exists.
fn without_way_back(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        plain.push(part);
        if part == Component::ParentDir {
            plain = paths::real(&plain);
        }
    }
    plain
}

fn is_transient(path: &Path) -> bool {
    let runtime = paths::xdg_variable("XDG_RUNTIME_DIR").unwrap_or_else(|| "/run/user".into());
    path.starts_with(runtime) && !paths::home().is_ok_and(|home| path.starts_with(home))
}
