//! How every child is cut off from the daemon, and reaped once nobody waits for it.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use nix::fcntl::OFlag;
use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};

use super::threads;

/// These are about the daemon's own place under systemd.
const OWN_VARIABLES: [&str; 2] = ["NOTIFY_SOCKET", "JOURNAL_STREAM"];

static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| {
    let flags = OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
    let terminal = File::options()
        .read(true)
        .custom_flags(flags.bits())
        .open("/dev/tty");
    terminal.is_ok()
});

/// Makes the child the leader of a process group of its own, with no controlling terminal and
/// without the variables of the daemon's service. Do not also call `process_group`.
pub fn without_terminal(command: &mut Command) -> &mut Command {
    for name in OWN_VARIABLES {
        command.env_remove(name);
    }
    // A new session needs `fork`, which is slower than `posix_spawn`, so a service does without.
    if *HAS_TERMINAL {
        let unused = CommandWrap::with_new("", |_| {});
        if ProcessSession.pre_spawn(command, &unused).is_ok() {
            return command;
        }
    }
    command.process_group(0)
}

/// Starts a process that may outlive us, and that keeps none of our output or folders open.
pub fn detach(command: &mut Command) -> io::Result<()> {
    command
        .current_dir("/")
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    abandon(without_terminal(command).spawn()?);
    Ok(())
}

/// Reaps a child whenever it ends, without holding up the caller.
pub fn abandon(mut child: Child) {
    if matches!(child.try_wait(), Ok(None)) {
        // With no thread to be had, it stays a zombie until we exit.
        let _ = threads::run(move || drop(child.wait()));
    }
}
