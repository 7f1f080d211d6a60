//! Checks of the running daemon, its service and its links.

use anyhow::Result;
use jiff::Timestamp;

use super::finding::Finding::{self, Fail, Ok as Fine, Warn};
use super::finding::Findings;
use crate::config::{Config, Remote};
use crate::platform::service::{self, Condition};
use crate::runtime::control::{self, About};
use crate::sources::remote::works_from_here;
use crate::state::StateDir;

pub fn daemon(state: &StateDir, about: &Result<Option<About>>) -> Finding {
    match (control::daemon_pid(state), about) {
        (None, Err(error)) => Fail(error.to_string()),
        (None, Ok(_)) => Warn(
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
        (Some(pid), Ok(None)) => Fail(format!("pid {pid} does not answer. Restart it")),
        (Some(pid), Err(error)) => Fail(format!("pid {pid}: {error}")),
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

pub fn remotes(config: &Config, daemon: Option<&About>) -> Findings {
    let finding = |it| ("remote", remote(it, daemon));
    config.remotes.iter().map(finding).collect()
}

fn remote(remote: &Remote, daemon: Option<&About>) -> Finding {
    let mut links = daemon.into_iter().flat_map(|about| &about.links);
    let Some(link) = links.find(|link| link.name == remote.name) else {
        return Warn(format!(
            "{}: only a running daemon keeps a link to it",
            remote.name
        ));
    };
    let state = link.describe(Timestamp::now());
    if link.is_up {
        return Fine(state);
    }
    let Some(error) = &link.last_error else {
        return Warn(state);
    };
    if error.starts_with("agy-hookd: ") {
        Fail(format!(
            "{state}. That is from agy-hookd on the remote, so mend it there"
        ))
    } else if works_from_here(remote) {
        Fail(format!(
            "{state}. It works in this shell only, so the daemon lacks something that the shell has, most likely its ssh agent. Run `systemctl --user import-environment SSH_AUTH_SOCK`"
        ))
    } else {
        Fail(format!(
            "{state}. Its `run` with `--version` added must work with no password"
        ))
    }
}
