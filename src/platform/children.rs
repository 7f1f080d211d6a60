//! How every child is cut off from the daemon, and reaped once nobody waits for it.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::thread;

use nix::fcntl::OFlag;
use nix::unistd::{Pid, getpgid};
use process_wrap::std::{CommandWrap, CommandWrapper, ProcessSession};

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
        let _ = small_thread("reap", move || drop(child.wait()));
    }
}

/// Whether a process of this group still runs, or may. A zombie does not count: in a container
/// nobody may ever reap it.
pub fn has_live_member(group: Pid) -> bool {
    let Ok(processes) = fs::read_dir("/proc") else {
        return true;
    };
    let is_live = |pid: Pid| {
        let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
        let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        !stat.is_empty() && !after_name.starts_with(b" Z")
    };
    processes
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
        .any(|pid| getpgid(Some(pid)) == Ok(group) && is_live(pid))
}

pub fn small_thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new()
        .name(name.to_owned())
        .stack_size(512 * 1024);
    builder.spawn(work).map(drop)
}
