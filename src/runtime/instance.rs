//! Being a state folder's one daemon, even while that folder is gone.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use crossbeam_channel::Receiver;
use log::{info, warn};

use super::control::{self, Call, Server};
use crate::platform::paths::show;
use crate::platform::procfs::{self, identity};
use crate::state::{Claim, StateDir};

const HANDOVER: Duration = Duration::from_secs(2);

pub struct Instance {
    state: StateDir,
    server: Server,
    lock: Option<File>,
}

impl Instance {
    /// Fails if another daemon runs.
    pub fn claim(state: &StateDir) -> Result<Self> {
        let mut instance = Self {
            state: state.clone(),
            server: Server::default(),
            lock: None,
        };
        // A daemon that was killed while it started a hook leaves its socket in that child for a moment.
        let until = Instant::now() + HANDOVER;
        let is_alive = |pid| procfs::start_ticks(pid).is_some();
        let mut named = instance.server.listen_by_name(state);
        while named.is_err()
            && Instant::now() < until
            && !control::daemon_pid(state).is_some_and(is_alive)
        {
            thread::sleep(HANDOVER / 200);
            named = instance.server.listen_by_name(state);
        }
        match named {
            Err(error)
                if error.kind() == ErrorKind::AddrInUse
                    && let Some(pid) = control::daemon_pid(state) =>
            {
                return Err(instance.taken(pid));
            }
            Err(error) => warn!(
                "cannot take the name of our socket: {error}. If the state folder is deleted, a second daemon can start"
            ),
            Ok(()) => {}
        }
        instance.lock_folder(true)?;
        Ok(instance)
    }

    pub fn calls(&self) -> &Receiver<Call> {
        &self.server.calls
    }

    /// Makes the lock and the socket again if they are gone. Fails if another daemon has the folder now.
    pub fn repair(&mut self) -> Result<()> {
        let at_path = fs::metadata(self.state.lock())
            .ok()
            .map(|file| identity(&file));
        let ours = self
            .lock
            .as_ref()
            .and_then(|lock| lock.metadata().ok())
            .map(|file| identity(&file));
        if ours.is_none() || ours != at_path {
            self.lock_folder(false)?;
            if self.lock.is_some() {
                info!(
                    "the state folder {} is in use again",
                    show(self.state.path())
                );
            }
        } else if !control::socket_file(&self.state).exists() {
            // Commands reach us by name as well.
            let _ = self.server.listen_at_file(&self.state);
        }
        Ok(())
    }

    fn lock_folder(&mut self, complains: bool) -> Result<()> {
        self.lock = None;
        match self.state.claim() {
            Ok(Claim::Taken { pid }) => bail!(self.taken(pid)),
            Ok(Claim::Ours(lock)) => {
                self.lock = Some(lock);
                let _ = self.server.listen_at_file(&self.state);
            }
            Err(error) if complains => warn!(
                "cannot use the state folder {}: {error}. Hooks still run; set XDG_STATE_HOME to a folder that you can write",
                show(self.state.path())
            ),
            Err(_) => {}
        }
        Ok(())
    }

    fn taken(&self, pid: i32) -> anyhow::Error {
        anyhow::anyhow!(
            "a daemon is already running for {}, with pid {pid}. Stop it first, or set another XDG_STATE_HOME",
            show(self.state.path())
        )
    }
}
