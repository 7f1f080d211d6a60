//! Starts threads, and keeps a few between short jobs.
//!
//! A new thread takes a tenth of a millisecond, and the allocator gives it a heap of its own that is
//! never freed. One event has several jobs, so they go to the same few threads each time.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::Sender;
use parking_lot::Mutex;

const MAX_IDLE: usize = 8;

static IDLE: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

type Job = Box<dyn FnOnce() + Send>;

/// A thread that waits for a job. It ends if this is dropped.
pub struct Worker(Sender<(Job, Worker)>);

impl Worker {
    /// An idle one, or else a new one. So no job ever waits for another.
    pub fn take() -> io::Result<Self> {
        if let Some(idle) = IDLE.lock().pop() {
            return Ok(idle);
        }
        let (sender, jobs) = crossbeam_channel::bounded::<(Job, Self)>(1);
        start("worker", move || {
            for (job, this) in jobs {
                job();
                let mut idle = IDLE.lock();
                if idle.len() < MAX_IDLE {
                    idle.push(this);
                }
            }
        })?;
        Ok(Self(sender))
    }

    pub fn run(self, job: impl FnOnce() + Send + 'static) {
        let _ = self.0.clone().send((Box::new(job), self));
    }
}

/// Runs a short job on a [`Worker`].
pub fn run(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    Worker::take().map(|worker| worker.run(job))
}

/// The result of a job that may hang. `None` if it takes longer than `limit`.
pub fn within<T: Send + 'static>(
    limit: Duration,
    job: impl FnOnce() -> Option<T> + Send + 'static,
) -> Option<T> {
    let (done, result) = crossbeam_channel::bounded(1);
    run(move || drop(done.send(job()))).ok()?;
    result.recv_timeout(limit).ok()?
}

/// A thread of its own, for work that lasts.
pub fn start<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    thread::Builder::new().name(name.to_owned()).spawn(work)
}
