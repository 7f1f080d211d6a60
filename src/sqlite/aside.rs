//! Indexes a long log on a thread of its own, so that no other database waits for it.

use std::fs::File;
use std::io;
use std::thread::{self, JoinHandle};

use super::error::Error;
use super::wal::{Header, Wal};
use crate::platform::files::Identity;

/// About a millisecond of checksums.
const LONG: u64 = 2 << 20;

#[derive(Default)]
pub struct Aside {
    job: Option<JoinHandle<(Identity, Wal)>>,
    /// Where the last job began. If the index is still there, all beyond is one open transaction.
    began: Option<(Header, u32)>,
}

impl Aside {
    pub fn is_needed(&self, wal: &Wal, file: &File) -> io::Result<bool> {
        Ok(self.began != Some((wal.header, wal.frames())) && wal.lags_by(file, LONG)?)
    }

    /// If no thread can be had, the next read does the work.
    pub fn begin(&mut self, log: Identity, mut wal: Wal, file: File) {
        self.began = Some((wal.header, wal.frames()));
        let index = move || {
            // The next read meets the same error, and reports it.
            let _ = wal.advance(&file, |_| {});
            (log, wal)
        };
        self.job = thread::Builder::new()
            .name("index".into())
            .spawn(index)
            .ok();
    }

    /// The index of a job that has finished.
    pub fn take(&mut self) -> Result<Option<(Identity, Wal)>, Error> {
        if self.job.as_ref().is_some_and(|job| !job.is_finished()) {
            return Err(Error::Indexing);
        }
        Ok(self.job.take().and_then(|job| job.join().ok()))
    }
}
