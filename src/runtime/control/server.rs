//! The daemon's end. Each client has a thread, so none can stall the loop or another.

use std::collections::VecDeque;
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};

use super::protocol::{Request, Response};
use crate::lines;
use crate::platform::{socket, threads};
use crate::state::StateDir;

pub const ROLE: &str = "daemon";
const FILE: &str = "control.sock";
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST: u64 = 1 << 20;
/// One more client puts out the oldest.
const MAX_CLIENTS: usize = 32;

pub type Call = (Request, Sender<Response>);

/// Removes the socket's file when it is dropped.
pub struct Server {
    pub calls: Receiver<Call>,
    sender: Sender<Call>,
    file: Option<(Arc<UnixListener>, PathBuf)>,
}

pub fn socket_file(state: &StateDir) -> PathBuf {
    state.path().join(FILE)
}

/// A socket's path may have 107 bytes. One through the open folder is short wherever that is.
pub fn with_short_path<T>(
    state: &StateDir,
    use_path: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    let folder = File::open(state.path())?;
    use_path(format!("/proc/self/fd/{}/{FILE}", folder.as_raw_fd()).into())
}

impl Default for Server {
    fn default() -> Self {
        let (sender, calls) = crossbeam_channel::bounded(MAX_CLIENTS);
        Self {
            calls,
            sender,
            file: None,
        }
    }
}

impl Server {
    /// Only one process can have the name, so this is also a lock that needs no file.
    pub fn listen_by_name(&self, state: &StateDir) -> io::Result<()> {
        self.listen(Arc::new(socket::bind(&state.socket_name(ROLE))?))
    }

    /// The caller holds the state folder's lock, so any socket there is a dead daemon's.
    pub fn listen_at_file(&mut self, state: &StateDir) -> io::Result<()> {
        if let Some((old, _)) = self.file.take() {
            socket::hang_up(&old);
        }
        let path = socket_file(state);
        let _ = fs::remove_file(&path);
        let listener = Arc::new(with_short_path(state, UnixListener::bind)?);
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        self.file = Some((Arc::clone(&listener), path));
        self.listen(listener)
    }

    fn listen(&self, listener: Arc<UnixListener>) -> io::Result<()> {
        let calls = self.sender.clone();
        threads::start("control", move || accept(&listener, &calls)).map(drop)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.file {
            let _ = fs::remove_file(path);
        }
    }
}

fn accept(listener: &UnixListener, calls: &Sender<Call>) {
    let mut clients: VecDeque<Weak<UnixStream>> = VecDeque::new();
    for stream in socket::own_callers(listener).map(Arc::new) {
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
        let _ = threads::run(move || drop(serve(&stream, &calls)));
    }
}

fn serve(stream: &UnixStream, calls: &Sender<Call>) -> Result<()> {
    stream.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    stream.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let request = lines::read(stream.take(MAX_REQUEST))
        .next()
        .context("no request")?;
    let (reply, response) = crossbeam_channel::bounded(1);
    calls
        .send((request, reply))
        .ok()
        .context("the daemon has stopped")?;
    Ok(lines::write(stream, &response.recv()?)?)
}
