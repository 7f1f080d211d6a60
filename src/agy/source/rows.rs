//! Reads the summaries, and notes how their rows came to be there and whether the read failed.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use log::{info, warn};

use super::{Due, ReportWhen, Source};
use crate::agy::refill::Arrival;
use crate::agy::row::Entry;
use crate::agy::summaries::Interest;
use crate::backoff::Backoff;
use crate::observation::RowRead;
use crate::sqlite;

/// A failed read may be a passing fault that no file event ends, such as a lack of descriptors.
const AFTER_FAILURE_MS: &[u64] = &[50, 250, 1000];
/// Lets the hooks of an event start before a scan takes the processor.
const BEFORE_SCAN: Duration = Duration::from_millis(2);

impl Source {
    /// The rows that are due or have changed. `None` if a writer is in the way.
    pub(super) fn read_rows(
        &mut self,
        scan: bool,
        since: Option<Timestamp>,
        now: Instant,
    ) -> Option<BTreeMap<String, RowRead>> {
        // A deleted row leaves no rowid behind, so those in a turn are always asked for.
        let in_turn = self
            .followed
            .iter()
            .filter(|(_, followed)| followed.wanted.in_turn)
            .map(|(id, _)| id);
        let asked: Vec<&str> = self.due.keys().chain(in_turn).map(String::as_str).collect();
        let followed: Vec<&str> = self.followed.keys().map(String::as_str).collect();
        let result = self.summaries.read(
            &Interest {
                asked: &asked,
                followed: &followed,
                recent: since
                    .filter(|_| self.scan_arrival == Arrival::Written)
                    .map(|since| since..Timestamp::now()),
            },
            scan,
        );
        if let Some(pause) = self.busy.retry(&result, now) {
            self.look_at(now + pause);
            return None;
        }

        let mut arrival = if self.scan_arrival == Arrival::FirstLook {
            Arrival::FirstLook
        } else {
            Arrival::Written
        };
        let (mut rows, mut roots) = (BTreeMap::new(), BTreeMap::new());
        match result {
            Ok(reading) => {
                self.note_success(reading.replaced);
                arrival = arrival.max(self.refill.note(&reading, now));
                self.scan_arrival = self.scan_arrival.max(arrival);
                roots = reading.roots;
                for id in reading.inserted {
                    let due = self.due.entry(id).or_default();
                    due.arrival = due.arrival.max(self.refill.of_new_rows(now));
                }
                for (id, entry) in reading.entries {
                    match entry {
                        Entry::Row(row) => rows.insert(id, RowRead::Found(row)),
                        Entry::Mirrored if !self.followed.contains_key(&id) => {
                            self.due.remove(&id).and(None)
                        }
                        Entry::Missing | Entry::Mirrored => rows.insert(id, RowRead::Missing),
                    };
                }
            }
            Err(error) => {
                let row = self.note_failure(&error, now);
                rows.extend(
                    self.due
                        .keys()
                        .chain(self.followed.keys())
                        .map(|id| (id.clone(), row.clone())),
                );
            }
        }
        for id in rows.keys() {
            let arrival = if self.followed.contains_key(id) {
                arrival
            } else {
                self.scan_arrival
            };
            let due = self.due.entry(id.clone()).or_insert(Due {
                tell: ReportWhen::IfRowChanged,
                ..Due::default()
            });
            (due.arrival, due.root) = (due.arrival.max(arrival), roots.remove(id));
        }
        if self.summaries.is_scanning() {
            self.next_slice
                .get_or_insert(if scan || arrival != Arrival::Written {
                    now
                } else {
                    now + BEFORE_SCAN
                });
        } else {
            (self.next_slice, self.scan_arrival) = (None, Arrival::Written);
        }
        Some(rows)
    }

    fn note_success(&mut self, new_file: bool) {
        if self.failure.take().is_some() {
            info!("{} can be read again", self.summaries.path().display());
        }
        if new_file && !self.summaries.missing_columns().is_empty() {
            let (path, columns) = (
                self.summaries.path().display(),
                self.summaries.missing_columns().join(", "),
            );
            let message = format!("{path} has no column {columns}: events will carry less detail");
            self.warn_once("columns", &message);
        }
    }

    fn note_failure(&mut self, error: &sqlite::Error, now: Instant) -> RowRead {
        let missing = matches!(error, sqlite::Error::Missing);
        self.refill.note_failure(missing);
        if missing {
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
