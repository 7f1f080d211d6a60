//! The control socket, through which `test` and `doctor` reach the daemon's own environment.
//!
//! One line of JSON each way. Each client has a thread, so none can stall the loop or another.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::event::{Event, MAX_LINE};
use crate::hooks::Record;
use crate::state::StateDir;

const NAME: &str = "control.sock";
const CLIENT_PATIENCE: Duration = Duration::from_secs(2);
/// One more client puts out the oldest.
const MAX_CLIENTS: usize = 32;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    About,
    /// Answered with a record for each hook, once all have ended.
    Test(Box<Event>),
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub version: String,
    pub config_file: OsString,
    pub data_dirs: Vec<OsString>,
    pub path: OsString,
    pub bus_address: Option<String>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Response {
    About(About),
    Test(Vec<Record>),
}

pub type Call = (Request, Sender<Response>);

/// Removes the socket when it is dropped.
pub struct Server {
    pub calls: Receiver<Call>,
    path: PathBuf,
}

/// A socket's path may have 107 bytes. One through the open folder is short wherever that is.
fn with_short_path<T>(
    state: &StateDir,
    use_path: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(state.path())?;
    use_path(format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd()).into())
}

impl Server {
    /// The caller holds the state folder's lock, so any socket there is a dead daemon's.
    pub fn start(state: &StateDir) -> io::Result<Self> {
        let path = state.path().join(NAME);
        let _ = fs::remove_file(&path);
        let listener = with_short_path(state, UnixListener::bind)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        let (sender, calls) = crossbeam_channel::bounded(MAX_CLIENTS);
        thread::Builder::new()
            .name("control".into())
            .spawn(move || accept(&listener, &sender))?;
        Ok(Self { calls, path })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn accept(listener: &UnixListener, calls: &Sender<Call>) {
    let mut clients: VecDeque<Weak<UnixStream>> = VecDeque::new();
    for stream in listener.incoming() {
        let Ok(stream) = stream.map(Arc::new) else {
            // Out of descriptors, most likely. The client stays queued.
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        if !getsockopt(&*stream, PeerCredentials)
            .is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw())
        {
            continue;
        }
        clients.retain(|client| client.strong_count() > 0);
        if clients.len() == MAX_CLIENTS {
            let _ = clients
                .pop_front()
                .and_then(|oldest| oldest.upgrade())
                .map(|oldest| oldest.shutdown(Shutdown::Both));
        }
        clients.push_back(Arc::downgrade(&stream));
        let calls = calls.clone();
        // A client that fails to speak the protocol is hung up on, and that is all.
        let _ = thread::Builder::new()
            .name("client".into())
            .spawn(move || serve(&stream, &calls).ok());
    }
}

fn serve(mut stream: &UnixStream, calls: &Sender<Call>) -> Result<()> {
    stream.set_read_timeout(Some(CLIENT_PATIENCE))?;
    stream.set_write_timeout(Some(CLIENT_PATIENCE))?;
    let mut line = Vec::new();
    BufReader::new(stream.take(MAX_LINE as u64)).read_until(b'\n', &mut line)?;
    let (reply, response) = crossbeam_channel::bounded(1);
    calls
        .send((serde_json::from_slice(&line)?, reply))
        .ok()
        .context("the daemon has stopped")?;
    Ok(stream.write_all(&serde_json::to_vec(&response.recv()?)?)?)
}

/// Asks the daemon. `None` if none listens.
pub fn ask<T: DeserializeOwned>(state: &StateDir, request: &Request) -> Result<Option<T>> {
    let Ok(mut stream) = with_short_path(state, UnixStream::connect) else {
        return Ok(None);
    };
    stream.set_read_timeout(matches!(request, Request::About).then_some(CLIENT_PATIENCE))?;
    let exchange = || -> Result<T> {
        stream
            .write_all((serde_json::to_string(request)? + "\n").as_bytes())
            .map_err(|error| anyhow::anyhow!("{error}"))?;
        Ok(serde_json::from_reader(BufReader::new(stream))?)
    };
    exchange()
        .map(Some)
        .context("the daemon does not answer. Restart it")
}
