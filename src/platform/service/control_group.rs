//! What is still in the service's control group after the daemon has stopped.
//!
//! systemd lists a unit for as long as its group holds a process. And if the last one ends while
//! systemd reloads, as it must at an uninstall, it can miss that and never remove the group.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::manager::{UNIT, systemctl};
use crate::platform::procfs;

const GROUPS: &str = "/sys/fs/cgroup";
/// How long a helper gets to end by itself, and again after it has been killed.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(20);

pub struct ControlGroup(PathBuf);

pub struct Survivor {
    pid: Pid,
    name: String,
}

impl ControlGroup {
    /// `None` if the service has none, or if no systemd answers.
    pub fn of_service() -> Option<Self> {
        let path = systemctl(&["show", "--property=ControlGroup", "--value", UNIT]).ok()?;
        let path = Path::new(GROUPS).join(path.strip_prefix('/')?);
        path.ends_with(UNIT).then_some(Self(path))
    }

    /// Without this process, which a hook may have started.
    pub fn survivors(&self) -> Vec<Survivor> {
        let list = fs::read_to_string(self.0.join("cgroup.procs")).unwrap_or_default();
        let pids = list
            .lines()
            .filter_map(|line| line.parse().ok())
            .map(Pid::from_raw);
        // A process of another namespace of pids is listed as 0.
        let others = pids.filter(|&pid| pid.as_raw() > 0 && pid != Pid::this());
        others.filter_map(Survivor::of).collect()
    }

    /// Ends the processes of our own program. Whatever else the user's hooks have started may be an
    /// editor or an agy, and is left alone.
    pub fn end_helpers(&self) {
        for helper in self.await_helpers() {
            let _ = kill(helper.pid, Signal::SIGKILL);
        }
        self.await_helpers();
    }

    /// Returns those that have not ended in time.
    fn await_helpers(&self) -> Vec<Survivor> {
        let limit = Instant::now() + PATIENCE;
        loop {
            let mut helpers = self.survivors();
            helpers.retain(Survivor::is_ours);
            if helpers.is_empty() || Instant::now() >= limit {
                return helpers;
            }
            thread::sleep(POLL);
        }
    }

    /// Returns whether the group was there and empty. The kernel refuses to remove one in use.
    pub fn remove_if_empty(&self) -> bool {
        fs::remove_dir(&self.0).is_ok()
    }
}

impl Survivor {
    fn of(pid: Pid) -> Option<Self> {
        let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
        let name = crate::text::printable(String::from_utf8_lossy(&name).trim_end());
        Some(Self { pid, name })
    }

    /// By the file that it runs. A process's own name may be that of a user's script.
    fn is_ours(&self) -> bool {
        program_name(self.pid).is_some_and(|name| Some(name) == program_name(Pid::this()))
    }
}

/// Without its folder, which differs for a helper from before an upgrade.
fn program_name(pid: Pid) -> Option<String> {
    let file = fs::read_link(procfs::executable(pid.as_raw())).ok()?;
    let name = file.file_name()?.to_string_lossy();
    Some(name.trim_end_matches(" (deleted)").to_owned())
}

impl fmt::Display for Survivor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.pid)
    }
}
