//! Whether a whole log has come and gone unseen, where file times cannot tell.
//!
//! A closing writer often checkpoints and deletes its log within one tick of the clock. A second
//! log could hide in that same tick. The caller knows from file events how many logs were made, so
//! the table is scanned only if one of those is unaccounted for.

use std::mem;

use crate::platform::files::Identity;

#[derive(Default)]
pub struct Trail {
    /// Since the last scan, we have taken such a tick to hide nothing.
    has_assumed: bool,
    /// The logs made since the last read, as far as we are told.
    new_logs: u32,
    lost_events: bool,
    /// The file that accounted for the last new log.
    accounted: Option<Identity>,
}

impl Trail {
    pub fn note_new_log(&mut self) {
        self.new_logs = self.new_logs.saturating_add(1);
    }

    pub fn note_lost_events(&mut self) {
        self.lost_events = true;
    }

    pub(super) fn note_same_tick(&mut self) {
        self.has_assumed = true;
    }

    /// `present` is the log that a read has just found.
    pub(super) fn may_have_missed_a_log(&mut self, present: Option<Identity>) -> bool {
        let is_accounted = match mem::take(&mut self.new_logs) {
            0 => true,
            count => {
                mem::replace(&mut self.accounted, present) != present
                    && present.is_some()
                    && count == 1
            }
        };
        (mem::take(&mut self.lost_events) || !is_accounted) && mem::take(&mut self.has_assumed)
    }
}
