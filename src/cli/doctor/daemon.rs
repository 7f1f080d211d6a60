//! Checks of the running daemon and its links.

use anyhow::Result;
use jiff::Timestamp;

use super::finding::Finding::{self, Fail, Ok as Fine, Warn};
use super::finding::Findings;
use crate::config::Config;
use crate::control::{self, About};
use crate::store::StateDir;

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
