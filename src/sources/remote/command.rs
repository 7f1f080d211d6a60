//! The command that reaches a box. Where it is ssh, it must leave the user's own ssh alone.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use crate::config::Remote;
use crate::platform::process;

/// They go first, as ssh keeps the first value that it is given of each.
const SSH_OPTIONS: [&str; 8] = [
    // We may use a master that the user has opened. If we became it, our end would end their sessions.
    "ControlMaster=no",
    // With a display, ssh would open a password dialog at every retry.
    "BatchMode=yes",
    // What the user has set up for a login on that host is not for a link.
    "RequestTTY=no",
    "RemoteCommand=none",
    "PermitLocalCommand=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
];
const TRIAL_TIMEOUT: Duration = Duration::from_secs(10);

/// It runs agy-hookd there, with no arguments yet.
pub fn reach(remote: &Remote) -> Command {
    let mut command = Command::new(&remote.program);
    if Path::new(&remote.program).file_name() == Some("ssh".as_ref()) {
        for option in SSH_OPTIONS {
            command.args(["-o", option]);
        }
    }
    command.args(&remote.arguments);
    // This also reaches the ssh of a jump host, or one inside a script.
    command.env("SSH_ASKPASS_REQUIRE", "never");
    if remote.folder.is_dir() {
        command.current_dir(&remote.folder);
    }
    command
}

/// Whether agy-hookd answers there when it is called with this process's environment.
pub fn works_from_here(remote: &Remote) -> bool {
    let mut command = reach(remote);
    command.args(["watch", "--help"]);
    let exit = process::run(&mut command, TRIAL_TIMEOUT);
    exit.is_ok_and(|exit| exit.succeeded() && exit.output.contains("--link"))
}
