//! Reads the summaries, and notes how their rows came to be there and whether the read failed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use log::{info, warn};

use super::agenda::{Agenda, ReportWhen};
use super::followed::Followed;
use super::leftovers::Leftovers;
use super::warnings::Warnings;
use crate::agy::busy_retry::BusyRetry;
use crate::agy::refill::{Arrival, Refill};
use crate::agy::row::Entry;
use crate::agy::summaries::{Interest, Reading, Summaries};
use crate::backoff::Backoff;
use crate::observation::{NEW_ROW_DELAY, RowRead};
use crate::sqlite;

/// A failed read may be a passing fault that no file event ends, such as a lack of descriptors.
const AFTER_FAILURE_MS: &[u64] = &[50, 250, 1000];
/// Lets the hooks of an event start before a scan takes the processor.
const BEFORE_SCAN: Duration = Duration::from_millis(2);

pub struct Rows {
    summaries: Summaries,
    refill: Refill,
    /// When to read the next slice of a scan of the whole table.
    next_slice: Option<Instant>,
    /// How the rows that the scan in progress finds came to be there.
    scan_arrival: Arrival,
    busy: BusyRetry,
    /// Set while the summaries cannot be read.
    failure: Option<Backoff>,
    warnings: Warnings,
}

impl Rows {
    pub fn new(path: PathBuf) -> Self {
        Self {
            summaries: Summaries::new(path),
            refill: Refill::default(),
            next_slice: None,
            scan_arrival: Arrival::FirstLook,
            busy: BusyRetry::default(),
            failure: None,
            warnings: Warnings::default(),
        }
    }

    pub fn respell(&mut self, path: PathBuf) {
        self.summaries.respell(path);
    }

    pub fn note_new_log(&mut self) {
        self.summaries.trail().note_new_log();
    }

    pub fn note_lost_events(&mut self) {
        self.summaries.trail().note_lost_events();
    }

    pub fn deadline(&self) -> Option<Instant> {
        let retry = self.failure.and_then(|failure| failure.deadline());
        [self.next_slice, retry].into_iter().flatten().min()
    }

    /// Returns whether a slice of a scan or a retry is due. A read must then follow.
    pub fn take_due(&mut self, now: Instant) -> bool {
        let failure = self.failure.as_mut();
        let is_retry_due = failure.is_some_and(|failure| failure.take_due(now));
        is_retry_due || self.next_slice.is_some_and(|at| at <= now)
    }

    /// Whether the first scan has yet to finish.
    pub fn is_starting(&self) -> bool {
        self.scan_arrival == Arrival::FirstLook
    }

    pub fn is_unread(&self) -> bool {
        self.is_starting() && self.next_slice.is_none()
    }

    /// Whether every row that has changed has been given out.
    pub fn is_complete(&self) -> bool {
        self.failure.is_none() && !self.summaries.is_scanning()
    }

    /// The rows that are due, or may have changed since `since`. Each is put on the agenda.
    /// `None` if a writer is in the way.
    pub fn read(
        &mut self,
        agenda: &mut Agenda,
        followed: &Followed,
        leftovers: &Leftovers,
        since: Option<Timestamp>,
        now: Instant,
    ) -> Option<BTreeMap<String, RowRead>> {
        let is_slice_due = self.next_slice.take_if(|at| *at <= now).is_some();
        // A deleted row leaves no rowid behind, so those in a turn are always asked for.
        let in_turn = followed.iter().filter(|(_, it)| it.wanted().in_turn);
        let asked = Vec::from_iter(agenda.due_ids().chain(in_turn.map(|(id, _)| id)));
        let mut known = Vec::from_iter(followed.iter().map(|(id, _)| id).chain(leftovers.ids()));
        known.sort();
        let earliest = since.map(|since| since.checked_sub(NEW_ROW_DELAY).unwrap_or(since));
        let interest = Interest {
            asked: &asked,
            followed: &known,
            recent: earliest.map(|earliest| earliest..Timestamp::now()),
        };
        let result = self.summaries.read(&interest, is_slice_due);
        if let Some(pause) = self.busy.retry(&result, now) {
            agenda.look_at(now + pause);
            return None;
        }

        let mut arrival = if self.is_starting() {
            Arrival::FirstLook
        } else {
            Arrival::Written
        };
        let rows = match result {
            Ok(reading) => {
                self.note_success(reading.replaced);
                arrival = arrival.max(self.refill.note(&reading, now));
                self.scan_arrival = self.scan_arrival.max(arrival);
                self.plan_reads(reading, arrival, agenda, followed, now)
            }
            Err(error) => {
                let row = self.note_failure(&error, now);
                self.plan_reads_without_rows(&row, arrival, agenda, followed)
            }
        };
        self.plan_scan(is_slice_due || arrival != Arrival::Written, now);
        Some(rows)
    }

    fn plan_reads(
        &self,
        mut reading: Reading,
        arrival: Arrival,
        agenda: &mut Agenda,
        followed: &Followed,
        now: Instant,
    ) -> BTreeMap<String, RowRead> {
        for id in &reading.inserted {
            agenda.add(id, ReportWhen::AnythingChanged);
            agenda.note_row(id, self.refill.of_new_rows(now), None);
        }
        let mut rows = BTreeMap::new();
        for (id, entry) in reading.entries {
            let row = match entry {
                Entry::Row(row) => RowRead::Found(row),
                Entry::Mirrored if !followed.contains(&id) => {
                    agenda.take(&id);
                    continue;
                }
                Entry::Missing | Entry::Mirrored => RowRead::Missing,
            };
            let arrival = self.arrival_of(&id, arrival, followed);
            agenda.note_row(&id, arrival, reading.roots.remove(&id));
            rows.insert(id, row);
        }
        rows
    }

    /// Locks and stores are still read while the summaries cannot be.
    fn plan_reads_without_rows(
        &self,
        row: &RowRead,
        arrival: Arrival,
        agenda: &mut Agenda,
        followed: &Followed,
    ) -> BTreeMap<String, RowRead> {
        let ids = agenda.due_ids().chain(followed.iter().map(|(id, _)| id));
        let rows = BTreeMap::from_iter(ids.map(|id| (id.to_owned(), row.clone())));
        for id in rows.keys() {
            agenda.note_row(id, self.arrival_of(id, arrival, followed), None);
        }
        rows
    }

    /// A followed row is read with each change. Any other may be one that a scan has only now reached.
    fn arrival_of(&self, id: &str, of_this_read: Arrival, followed: &Followed) -> Arrival {
        if followed.contains(id) {
            of_this_read
        } else {
            self.scan_arrival
        }
    }

    fn plan_scan(&mut self, at_once: bool, now: Instant) {
        if self.summaries.is_scanning() {
            let at = if at_once { now } else { now + BEFORE_SCAN };
            self.next_slice.get_or_insert(at);
        } else {
            self.next_slice = None;
            self.scan_arrival = Arrival::Written;
        }
    }

    fn note_success(&mut self, is_new_file: bool) {
        let path = self.summaries.path().display();
        if self.failure.take().is_some() {
            info!("{path} can be read again");
        }
        if is_new_file && !self.summaries.missing_columns().is_empty() {
            let columns = self.summaries.missing_columns().join(", ");
            let message = format!("{path} has no column {columns}: events will carry less detail");
            self.warnings.warn_once("columns", &message);
        }
    }

    fn note_failure(&mut self, error: &sqlite::Error, now: Instant) -> RowRead {
        let is_missing = matches!(error, sqlite::Error::Missing);
        self.refill.note_failure(is_missing);
        if is_missing {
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
