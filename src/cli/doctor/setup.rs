//! Checks of our own parts: the daemon, the service, the hooks, the links and the desktop.

use std::time::Duration;
use std::{env, thread};

use anyhow::Result;
use jiff::Timestamp;

use super::finding::Finding::{self, Fail, Ok as Fine, Warn};
use super::finding::Findings;
use crate::cli::service::{self, Condition};
use crate::config::Config;
use crate::control::{self, About};
use crate::desktop::bus::Bus;
use crate::desktop::windows::WindowSystem;
use crate::hooks::find_program;
use crate::state::StateDir;

const DESKTOP_TIMEOUT: Duration = Duration::from_secs(3);

pub fn daemon(state: &StateDir, about: &Result<Option<About>>) -> Finding {
    match (control::daemon_pid(state), about) {
        (None, _) => Warn(
            "not running, so no hook fires. Run `agy-hookd service install`, or `agy-hookd run`"
                .to_owned(),
        ),
        (Some(pid), Ok(Some(about))) if about.dropped_log_lines > 0 => Warn(format!(
            "running, with pid {pid}. It has dropped {} lines of its log, as nothing read its standard error",
            about.dropped_log_lines
        )),
        (Some(pid), Ok(Some(about))) if about.version == env!("CARGO_PKG_VERSION") => {
            Fine(format!("running, with pid {pid}"))
        }
        (Some(pid), Ok(Some(about))) => Warn(format!(
            "pid {pid} is version {}. Restart it with `agy-hookd service install`",
            about.version
        )),
        (Some(pid), _) => Fail(format!("pid {pid} does not answer. Restart it")),
    }
}

pub fn service() -> Result<Finding> {
    let condition = service::condition()?;
    Ok(match condition {
        Condition::Running => Fine(condition.describe()),
        Condition::NotInstalled | Condition::NoManager => Warn(condition.describe()),
        Condition::Stopped(_) => Fail(condition.describe()),
    })
}

pub fn hooks(config: &Config, daemon: Option<&About>) -> Findings {
    let path = daemon
        .map(|about| about.path.clone())
        .or(env::var_os("PATH"))
        .unwrap_or_default();
    let whose = if daemon.is_some() {
        "the daemon's"
    } else {
        "this shell's"
    };

    let programs = config
        .hooks
        .iter()
        .map(|hook| match find_program(hook, &path) {
            Ok(()) => (
                "hook",
                Fine(format!("{}: can start, with {whose} PATH", hook.name)),
            ),
            Err(why) => ("hook", Fail(format!("{}: {why}", hook.name))),
        });
    [("config", Fine(config.summary()))]
        .into_iter()
        .chain(
            config
                .warnings
                .iter()
                .map(|warning| ("config", Warn(warning.clone()))),
        )
        .chain(programs)
        .collect()
}

pub fn remotes(config: &Config, daemon: Option<&About>) -> Findings {
    let finding = |name: &String| match daemon
        .and_then(|about| about.links.iter().find(|link| link.name == *name))
    {
        None => Warn(format!("{name}: only a running daemon keeps a link to it")),
        Some(link) if link.is_up && !link.is_plain => Fine(link.describe(Timestamp::now())),
        Some(link) if link.is_up || link.last_error.is_none() => {
            Warn(link.describe(Timestamp::now()))
        }
        Some(link) => Fail(format!(
            "{}. Its `run` with `--version` added must work with no password",
            link.describe(Timestamp::now())
        )),
    };
    config
        .remotes
        .iter()
        .map(|remote| ("remote", finding(&remote.name)))
        .collect()
}

/// A desktop can hang, and we must not.
fn within_time<T: Send + 'static>(ask: impl FnOnce() -> Result<T> + Send + 'static) -> Option<T> {
    let (done, answer) = crossbeam_channel::bounded(1);
    thread::spawn(move || done.send(ask()).is_ok());
    answer.recv_timeout(DESKTOP_TIMEOUT).ok()?.ok()
}

pub fn desktop(config: &Config, daemon: Option<About>) -> Finding {
    let address = daemon.and_then(|about| about.bus_address);
    match within_time(move || Bus::connect(address.as_deref())?.product()) {
        Some(name) => Fine(format!("{name} shows notifications, over D-Bus")),
        None if config.hooks.iter().any(|hook| hook.command.notifies()) => {
            Warn("no notification service on D-Bus, so `notify` rings agy's terminal instead. On a desktop, start one, such as dunst".to_owned())
        }
        None => Fine("no notification service on D-Bus, and no hook uses `agy-hookd notify`".to_owned()),
    }
}

pub fn windows() -> Finding {
    const TMUX_ONLY: &str = "a click and `jump` only select agy's tmux pane, and `unless_focused` needs tmux with `set -g focus-events on`";
    let system = within_time(|| {
        let mut system = WindowSystem::of(std::process::id().cast_signed())?;
        system.windows().map(|_| system.name())
    });
    let is_wayland = env::var_os("WAYLAND_DISPLAY").is_some_and(|name| !name.is_empty());
    Fine(match system {
        Some(name) if name == "sway" || !is_wayland => format!(
            "{name}: a click and `jump` raise agy's window, and `unless_focused` knows the focused one"
        ),
        _ if is_wayland => format!(
            "this Wayland desktop lets no program see or raise another's window, so {TMUX_ONLY}"
        ),
        _ => format!("no X11 and no sway in this shell, so {TMUX_ONLY}"),
    })
}
