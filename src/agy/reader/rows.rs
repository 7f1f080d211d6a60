//! When the summaries are read: the slices of a scan, and the retries after a failure.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use log::{info, warn};

use crate::agy::busy_retry::BusyRetry;
use crate::agy::summaries::{Found, Interest, Reading, Summaries};
use crate::backoff::Backoff;
use crate::sqlite;
use crate::tracker::observation::RowRead;

/// A failed read may be a passing fault that no file event ends, such as a lack of descriptors.
const AFTER_FAILURE_MS: &[u64] = &[50, 250, 1000];
/// Lets the hooks of an event start before a scan takes the processor.
const BEFORE_SCAN: Duration = Duration::from_millis(2);

pub struct Rows {
    summaries: Summaries,
    /// When the file was touched, or when its writer may be out of the way.
    next_read: Option<Instant>,
    /// When to read the next slice of a scan of the whole table.
    next_slice: Option<Instant>,
    /// The first scan has yet to finish.
    is_starting: bool,
    busy: BusyRetry,
    /// Set while the summaries cannot be read.
    failure: Option<Backoff>,
    has_named_missing_columns: bool,
}

impl Rows {
    pub fn new(path: PathBuf, now: Instant) -> Self {
        Self {
            summaries: Summaries::new(path),
            next_read: Some(now),
            next_slice: Some(now),
            is_starting: true,
            busy: BusyRetry::default(),
            failure: None,
            has_named_missing_columns: false,
        }
    }

    pub fn respell(&mut self, path: PathBuf) {
        self.summaries.respell(path);
    }

    pub fn hint(&mut self, now: Instant) {
        self.next_read = Some(now);
    }

    pub fn deadline(&self) -> Option<Instant> {
        let retry = self.failure.and_then(|failure| failure.deadline());
        let deadlines = [self.next_read, self.next_slice, retry];
        deadlines.into_iter().flatten().min()
    }

    pub fn is_starting(&self) -> bool {
        self.is_starting
    }

    /// Whether every row that has changed has been given out.
    pub fn is_complete(&self) -> bool {
        self.failure.is_none() && self.next_read.is_none() && !self.summaries.is_scanning()
    }

    /// While the summaries cannot be read, each row that is asked for is given as missing or failed.
    /// The error says when a writer may be out of the way.
    pub fn read(&mut self, interest: &Interest, now: Instant) -> Result<Reading, Instant> {
        let is_slice_due = self.next_slice.take_if(|at| *at <= now).is_some();
        if let Some(failure) = &mut self.failure {
            failure.take_due(now);
        }
        let result = self.summaries.read(interest, is_slice_due);
        self.next_read = self.busy.retry(&result, now).map(|pause| now + pause);
        if let Some(retry_at) = self.next_read {
            return Err(retry_at);
        }
        if matches!(result, Err(sqlite::Error::Behind)) {
            self.next_read = Some(now);
        }

        if result.is_ok() && self.summaries.is_scanning() {
            let at = if is_slice_due { now } else { now + BEFORE_SCAN };
            self.next_slice.get_or_insert(at);
        } else {
            self.next_slice = None;
            self.is_starting = false;
        }
        match result {
            Ok(reading) => {
                self.note_success();
                Ok(reading)
            }
            Err(error) => {
                let found = Found::plain(self.note_failure(&error, now));
                let rows = interest
                    .asked
                    .iter()
                    .map(|&id| (id.to_owned(), found.clone()));
                Ok(Reading {
                    rows: rows.collect(),
                    newest: None,
                })
            }
        }
    }

    fn note_success(&mut self) {
        let path = self.summaries.path().display();
        if self.failure.take().is_some() {
            info!("{path} can be read again");
        }
        let missing = self.summaries.missing_columns();
        if !missing.is_empty() && !self.has_named_missing_columns {
            let columns = missing.join(", ");
            warn!("{path} has no column {columns}: events will carry less detail");
            self.has_named_missing_columns = true;
        }
    }

    fn note_failure(&mut self, error: &sqlite::Error, now: Instant) -> RowRead {
        if matches!(error, sqlite::Error::Missing) {
            self.failure = None;
            return RowRead::Missing;
        }
        if self.failure.is_none() {
            warn!(
                "cannot read {}: {error}. No turn is seen until it changes; `agy-hookd doctor` says more",
                self.summaries.path().display()
            );
            self.failure = Some(Backoff::start(AFTER_FAILURE_MS, now));
        }
        RowRead::Failed
    }
}
