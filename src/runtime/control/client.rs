//! A command's end.

use std::io::Read;
use std::os::unix::net::UnixStream;

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;

use super::protocol::{About, Overview, PROTOCOL, Release, Request, Sample};
use super::server::{CLIENT_TIMEOUT, ROLE, with_short_path};
use crate::lines;
use crate::model::outcome::Record;
use crate::platform::socket;
use crate::state::StateDir;

/// Each of these gives `None` if no daemon listens.
pub fn about(state: &StateDir) -> Result<Option<About>> {
    let about: Option<About> = ask(state, &Request::About)?;
    match about {
        Some(about) if about.protocol != PROTOCOL => Err(other_release(&about.version)),
        about => Ok(about),
    }
}

/// It comes as soon as its version is not `unless`.
pub fn overview(state: &StateDir, unless: Option<u64>) -> Result<Option<Overview>> {
    ask(state, &Request::Overview { unless })
}

pub fn try_sample(state: &StateDir, sample: Sample) -> Result<Option<Vec<Record>>> {
    ask(state, &Request::Sample(Box::new(sample)))
}

/// The daemon must not call this: it would drop its own lock.
pub fn daemon_pid(state: &StateDir) -> Option<i32> {
    state
        .daemon()
        .or_else(|| socket::own_peer(&socket::connect(&state.socket_name(ROLE)).ok()?))
}

fn ask<T: DeserializeOwned>(state: &StateDir, request: &Request) -> Result<Option<T>> {
    let error = match exchange(state, request) {
        Ok(answer) => return Ok(answer),
        Err(error) => error,
    };
    // A daemon that hangs up, or says something else, may be of another release.
    if !error.is_io()
        && let Ok(Some(release)) = exchange::<Release>(state, &Request::About)
        && release.protocol != Some(PROTOCOL)
    {
        return Err(other_release(&release.version));
    }
    Err(anyhow!("the daemon does not answer. Restart it"))
}

fn exchange<T: DeserializeOwned>(
    state: &StateDir,
    request: &Request,
) -> serde_json::Result<Option<T>> {
    let by_file = |_| with_short_path(state, UnixStream::connect);
    let Ok(mut stream) = socket::connect(&state.socket_name(ROLE)).or_else(by_file) else {
        return Ok(None);
    };
    let is_quick = matches!(request, Request::About | Request::Overview { unless: None });
    let mut answer = Vec::new();
    stream
        .set_read_timeout(is_quick.then_some(CLIENT_TIMEOUT))
        .and_then(|()| lines::write(&stream, request))
        .and_then(|()| stream.read_to_end(&mut answer))
        .map_err(serde_json::Error::io)?;
    serde_json::from_slice(&answer).map(Some)
}

fn other_release(version: &str) -> anyhow::Error {
    anyhow!(
        "the daemon that is running is version {}, and this is {}. Restart it: run `agy-hookd service install`, or stop it and start `agy-hookd run` again",
        crate::text::clean(version),
        env!("CARGO_PKG_VERSION")
    )
}
