//! Tries a hook's `workspace` and `files` on real paths, which hangs on a dead mount.
//!
//! Each hook and workspace has one thread at most. So a dead folder holds up only the runs that
//! need it, and costs one thread however many events come.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use crossbeam_channel::Sender;
use parking_lot::Mutex;

use crate::config::Hook;
use crate::core::{Input, RunId};
use crate::model::Event;
use crate::platform::threads;

/// Beyond this the oldest are forgotten. The core has given up on them long before.
const MAX_WAITING: usize = 16_384;

type Subject = (String, Vec<PathBuf>);
type Lookup = (RunId, Arc<Hook>, Arc<Event>);

/// A subject is in the map while it has a thread.
#[derive(Clone, Default)]
pub struct Lookups(Arc<Mutex<HashMap<Subject, VecDeque<Lookup>>>>);

impl Lookups {
    pub fn start(&self, run: RunId, hook: Arc<Hook>, event: Arc<Event>, answers: &Sender<Input>) {
        let subject = (hook.key.clone(), event.workspaces.clone());
        let mut all = self.0.lock();
        if !all.contains_key(&subject) {
            let (lookups, own, answers) = (self.clone(), subject.clone(), answers.clone());
            let work = move || lookups.work_off(&own, &answers);
            if threads::run(work).is_err() {
                return;
            }
        }
        let waiting = all.entry(subject).or_default();
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back((run, hook, event));
    }

    fn work_off(&self, subject: &Subject, answers: &Sender<Input>) {
        while let Some((run, hook, event)) = self.next(subject) {
            let workspace = hook.choose_by_real_paths(&event);
            let _ = answers.send(Input::Matched { run, workspace });
        }
    }

    fn next(&self, subject: &Subject) -> Option<Lookup> {
        let mut all = self.0.lock();
        let next = all.get_mut(subject)?.pop_front();
        if next.is_none() {
            all.remove(subject);
        }
        next
    }
}
