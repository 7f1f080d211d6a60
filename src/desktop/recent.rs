//! Remembers the last few hundred notes that something happened to, by topic and time.

use std::collections::VecDeque;

use jiff::Timestamp;

use super::notifications::note::{Note, is_same_time};

const REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Recent(VecDeque<(String, Timestamp)>);

impl Recent {
    pub fn remember(&mut self, topic: &str, time: Timestamp) {
        if self.0.len() == REMEMBERED {
            self.0.pop_front();
        }
        self.0.push_back((topic.to_owned(), time));
    }

    pub fn has(&self, note: &Note) -> bool {
        self.0
            .iter()
            .any(|(topic, time)| is_same_time(*time, note.time) && *topic == note.topic)
    }
}
