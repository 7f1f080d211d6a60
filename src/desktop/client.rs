//! Reaches the sender of notifications, and starts it if need be.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::note::Request;
use super::shown;
use crate::platform::process::{self, OWN_PATH};
use crate::platform::socket;
use crate::store::StateDir;

/// The sender may be of another release than ours. A change of [`Request`] needs a new name.
const ROLE: &str = "notifications-2";
/// A desktop that has not shown it by then counts as absent.
const DESKTOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Never waits. `environment` adds to ours, for a sender that must be started.
pub fn tell(state: &StateDir, request: &Request, environment: &[(String, String)]) {
    if let Err(error) = send(state, request, environment) {
        log::debug!("cannot reach the sender of notifications: {error}");
    }
}

/// Returns once the desktop has done it.
pub fn ask(state: &StateDir, request: &Request) -> Result<()> {
    // A sender that has nothing up may end just as we reach it.
    for _ in 0..5 {
        let stream = match send(state, request, &[]) {
            Ok(Some(stream)) => stream,
            Ok(None) => return Ok(()),
            Err(error) if is_hang_up(&error) => continue,
            Err(error) => bail!("cannot reach the sender of notifications: {error}"),
        };
        stream.set_read_timeout(Some(DESKTOP_TIMEOUT))?;
        let mut answer = String::new();
        match BufReader::new(stream).read_line(&mut answer) {
            Ok(0) => {}
            Ok(_) => {
                return serde_json::from_str::<Result<(), String>>(&answer)?
                    .map_err(|why| anyhow!(why));
            }
            Err(error) if is_hang_up(&error) => {}
            Err(error) => return Err(error).context("the desktop does not answer"),
        }
    }
    bail!("the sender of notifications ends at once")
}

/// The topics that had a dialog up, and all others, when a sender last wrote them down.
pub fn topics(state: &StateDir) -> Vec<(String, bool)> {
    shown::load(state)
        .into_iter()
        .map(|(topic, posted)| (topic, posted.is_dialog))
        .collect()
}

/// `None` if there is no sender, and nothing for one to do.
fn send(
    state: &StateDir,
    request: &Request,
    environment: &[(String, String)],
) -> io::Result<Option<UnixStream>> {
    let name = state.socket_name(ROLE);
    let mut stream = match socket::connect(&name) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            if !matches!(request, Request::Show(_)) && !state.notifications().exists() {
                return Ok(None);
            }
            start(&name, environment)?
        }
        stream => stream?,
    };
    // It is far shorter than a socket's buffer.
    stream.write_all((serde_json::to_string(request)? + "\n").as_bytes())?;
    Ok(Some(stream))
}

/// Whoever binds the name starts the sender, and hands it the socket. So there is never a second.
fn start(name: &str, environment: &[(String, String)]) -> io::Result<UnixStream> {
    let listener = match socket::bind(name) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => return socket::connect(name),
        listener => listener?,
    };
    let stream = socket::connect(name)?;
    let mut sender = Command::new(&*OWN_PATH);
    sender
        .arg("send-notifications")
        .envs(environment.iter().cloned())
        .stdin(OwnedFd::from(listener));
    // It outlives the hook that starts it, and must not keep that one's event.
    for field in crate::model::FIELDS {
        sender.env_remove(field.variable());
    }
    process::detach(&mut sender)?;
    Ok(stream)
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::ConnectionRefused
    )
}
