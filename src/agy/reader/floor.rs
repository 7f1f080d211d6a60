//! The mark of all the conversations that have none of their own.
//!
//! It starts at our first start ever, and rises only when a conversation is forgotten, to agy's time
//! for that one's last step. So no step of the clock can uncover what has been told.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Floor {
    /// What was made after this is news.
    time: Timestamp,
    /// The newest of agy's times that it must cover: of the rows at our first start, and of those
    /// that we have forgotten.
    must_cover: Timestamp,
    /// When the last look began that left nothing unread. It only dates what agy has not dated.
    pub read_until: Timestamp,
}

impl Floor {
    pub fn at_first_start(now: Timestamp) -> Self {
        Self {
            time: now,
            must_cover: Timestamp::UNIX_EPOCH,
            read_until: now,
        }
    }

    /// From [`Self::saved`], or from the time until which versions 0.1 to 0.3 had read.
    pub fn restored(text: &str) -> Option<Self> {
        match text.parse() {
            Ok(time) => Some(Self {
                time,
                must_cover: time,
                read_until: time,
            }),
            Err(_) => serde_json::from_str(text).ok(),
        }
    }

    pub fn saved(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }

    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// Notes a row that was there at our first start.
    pub fn note_old_row(&mut self, time: Timestamp) {
        self.must_cover = self.must_cover.max(time.min(self.time));
    }

    pub fn note_forgotten(&mut self, told_until: Timestamp) {
        self.must_cover = self.must_cover.max(told_until);
        self.time = self.time.max(told_until);
    }

    /// If the clock has been set back behind our first start, that time no longer means anything.
    pub fn note_clock(&mut self, now: Timestamp) {
        if self.time > now {
            self.time = self.must_cover;
        }
    }
}
