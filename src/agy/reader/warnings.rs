//! Logs each kind of fault once, however often we meet it.

use std::collections::BTreeSet;

use log::warn;

const MAX_KINDS: usize = 32;

#[derive(Default)]
pub struct Warnings {
    kinds: BTreeSet<String>,
}

impl Warnings {
    pub fn warn_once(&mut self, kind: &str, message: &str) {
        if self.kinds.len() < MAX_KINDS && self.kinds.insert(kind.to_owned()) {
            warn!("{message}");
        }
    }
}
