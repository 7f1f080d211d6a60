//! Work on other threads, for which the helper must stay: it could leave a child or a script behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crossbeam_channel::{Receiver, Sender};

use crate::platform::threads;

#[derive(Clone)]
pub struct Errands {
    open: Arc<AtomicUsize>,
    ends: Sender<()>,
}

/// It is open until it is dropped.
pub struct Errand(Errands);

impl Errands {
    /// The receiver hears when one has ended.
    pub fn new() -> (Self, Receiver<()>) {
        let (ends, ended) = crossbeam_channel::bounded(1);
        let open = Arc::default();
        (Self { open, ends }, ended)
    }

    pub fn begin(&self) -> Errand {
        self.open.fetch_add(1, Ordering::SeqCst);
        Errand(self.clone())
    }

    pub fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let errand = self.begin();
        let _ = threads::run(|| {
            work();
            drop(errand);
        });
    }

    pub fn are_done(&self) -> bool {
        self.open.load(Ordering::SeqCst) == 0
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        self.0.open.fetch_sub(1, Ordering::SeqCst);
        let _ = self.0.ends.try_send(());
    }
}
