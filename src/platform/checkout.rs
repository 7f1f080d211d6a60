//! What git's files say of a folder. git itself is not run. A dead mount can hang all of this.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::paths::home;
use crate::text::clean_some;

const MAX_FILE: u64 = 8192;
const SHORT_COMMIT: usize = 7;

/// The top folder of the git checkout that holds a folder. A repository of dotfiles in the home
/// folder does not count for the projects below it.
pub fn checkout_of(folder: &Path) -> Option<&Path> {
    let home = home().ok().filter(|home| home != folder);
    let mut folders = folder
        .ancestors()
        .take_while(|it| Some(*it) != home.as_deref());
    folders.find(|it| it.join(".git").exists())
}

/// With no branch checked out, the start of the commit's id.
pub fn branch_of(workspace: &Path) -> Option<String> {
    let checkout = checkout_of(workspace)?;
    let mut git = checkout.join(".git");
    // In a worktree or a submodule, it is a file that names the real folder.
    if git.is_file() {
        git = checkout.join(first_line(&git)?.strip_prefix("gitdir: ")?);
    }
    let head = first_line(&git.join("HEAD"))?;
    match head.strip_prefix("ref: refs/heads/") {
        // A repository in the reftable format keeps its branch elsewhere.
        Some(".invalid") => None,
        Some(branch) => clean_some(branch),
        None => {
            let is_commit = head.bytes().all(|byte| byte.is_ascii_hexdigit());
            head.get(..SHORT_COMMIT)
                .filter(|_| is_commit)
                .map(str::to_owned)
        }
    }
}

fn first_line(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(MAX_FILE)
        .read_to_end(&mut bytes)
        .ok()?;
    Some(String::from_utf8_lossy(&bytes).lines().next()?.to_owned())
}
