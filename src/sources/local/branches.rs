//! Gives events the git branch of their workspace.
//!
//! A workspace can be on a mount that hangs, so another thread reads it, and an event gets the last
//! answer. It is read again as agy works, so a turn's end has the branch that the turn has left.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, TryRecvError};

use crate::model::{Event, Update};
use crate::platform::checkout::branch_of;
use crate::platform::threads;

/// While a turn runs with no event, its workspace is read no more often than this.
const BETWEEN_READS: Duration = Duration::from_millis(250);
/// How long a command with no loop of its own waits for the answers.
const PATIENCE: Duration = Duration::from_millis(200);
const MAX_WORKSPACES: usize = 1024;

#[derive(Default)]
pub struct Branches {
    known: HashMap<PathBuf, Known>,
    /// At most one for each workspace, so one that hangs costs one thread.
    reads: HashMap<PathBuf, Receiver<Option<String>>>,
}

struct Known {
    branch: Option<String>,
    asked: Instant,
}

impl Branches {
    /// Starts to read the workspaces of these updates. `waker` hears of a branch that has changed.
    pub fn ask(&mut self, updates: &[Update], waker: &Sender<()>) {
        if self.known.len() > MAX_WORKSPACES {
            self.known.clear();
        }
        for update in updates {
            let about = update.snapshot.pairs.last();
            let Some(workspace) = about.and_then(local_workspace) else {
                continue;
            };
            let is_fresh = |known: &Known| known.asked.elapsed() < BETWEEN_READS;
            let is_due =
                !update.events.is_empty() || !self.known.get(workspace).is_some_and(is_fresh);
            if is_due && !self.reads.contains_key(workspace) {
                self.start_read(workspace, waker.clone());
            }
        }
    }

    fn start_read(&mut self, workspace: &Path, waker: Sender<()>) {
        let before = self.known.remove(workspace).and_then(|known| known.branch);
        let known = Known {
            branch: before.clone(),
            asked: Instant::now(),
        };
        self.known.insert(workspace.to_owned(), known);
        let (sender, answer) = crossbeam_channel::bounded(1);
        self.reads.insert(workspace.to_owned(), answer);
        let workspace = workspace.to_owned();
        // With no thread to be had, the sender is dropped, and the read counts as over.
        let _ = threads::run(move || {
            let branch = branch_of(&workspace);
            if branch != before {
                let _ = sender.send(branch);
                let _ = waker.try_send(());
            }
        });
    }

    /// Takes the answers that have come, and returns the workspaces whose branch has changed.
    pub fn take_answers(&mut self) -> Vec<PathBuf> {
        let mut changed = Vec::new();
        self.reads.retain(|workspace, read| match read.try_recv() {
            Ok(branch) => {
                if let Some(known) = self.known.get_mut(workspace) {
                    known.branch = branch;
                }
                changed.push(workspace.clone());
                false
            }
            Err(error) => error == TryRecvError::Empty,
        });
        changed
    }

    /// Sleeps until each read has its answer, or for a moment at most.
    pub fn await_answers(&self) {
        let deadline = Instant::now() + PATIENCE;
        for read in self.reads.values() {
            let mut select = crossbeam_channel::Select::new();
            select.recv(read);
            let _ = select.ready_deadline(deadline);
        }
    }

    pub fn fill_in(&self, updates: &mut [Update]) {
        for update in updates {
            for event in update.events.iter_mut().chain(&mut update.snapshot.pairs) {
                let known = local_workspace(event).and_then(|it| self.known.get(it));
                event.branch = known.and_then(|known| known.branch.clone());
            }
        }
    }
}

fn local_workspace(event: &Event) -> Option<&PathBuf> {
    event.workspace().filter(|_| !event.terminal.in_container)
}
