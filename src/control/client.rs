//! A command's end.

use std::io::{BufReader, Write};
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;

use super::protocol::{About, Request, Snapshot};
use super::server::{CLIENT_TIMEOUT, ROLE, with_short_path};
use crate::platform::socket;
use crate::store::StateDir;

/// `None` if no daemon listens.
pub fn ask<T: DeserializeOwned>(state: &StateDir, request: &Request) -> Result<Option<T>> {
    let by_file = |_| with_short_path(state, UnixStream::connect);
    let Ok(mut stream) = socket::connect(&state.socket_name(ROLE)).or_else(by_file) else {
        return Ok(None);
    };
    let is_quick = matches!(request, Request::About | Request::Snapshot { unless: None });
    stream.set_read_timeout(is_quick.then_some(CLIENT_TIMEOUT))?;
    let exchange = || -> Result<T> {
        // A closed pipe here is not our own output's.
        stream
            .write_all((serde_json::to_string(request)? + "\n").as_bytes())
            .map_err(|error| anyhow!("{error}"))?;
        Ok(serde_json::from_reader(BufReader::new(stream))?)
    };
    exchange()
        .map(Some)
        .context("the daemon does not answer. Restart it")
}

/// `None` if no daemon answers.
pub fn about(state: &StateDir) -> Option<About> {
    ask(state, &Request::About).ok()?
}

/// The daemon's table, as soon as its version is not `unless`. `None` if no daemon answers.
pub fn snapshot(state: &StateDir, unless: Option<u64>) -> Option<Snapshot> {
    ask(state, &Request::Snapshot { unless }).ok()?
}

/// The daemon must not call this: it would drop its own lock.
pub fn daemon_pid(state: &StateDir) -> Option<i32> {
    state
        .daemon()
        .or_else(|| socket::own_peer(&socket::connect(&state.socket_name(ROLE)).ok()?))
}
