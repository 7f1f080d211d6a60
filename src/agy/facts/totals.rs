//! The fields of `turn_end` that add up over the turn's steps: its files, its model and its tokens.

use std::collections::HashSet;
use std::path::PathBuf;

use prost::Message;
use rusqlite::{Connection, Result};

use super::edit::{self, Edit};
use crate::agy::blob::METADATA;
use crate::agy::codes::step_status;
use crate::agy::step::Head;
use crate::model::Event;
use crate::observation::StepKind;
use crate::text::clean_some;

/// What one step adds to its turn.
#[derive(Clone, Default)]
pub struct Share {
    edit: Edit,
    model: Option<String>,
    input_tokens: Option<i64>,
    output_tokens: Option<i64>,
}

impl Share {
    pub fn read(sql: &Connection, conversation: &str, head: Head) -> Result<Self> {
        let mut share = Self::default();
        match head.step_kind() {
            StepKind::Tool if head.status == step_status::DONE => {
                share.edit = edit::read(sql, conversation, head.at)?;
            }
            StepKind::Reply => {
                let metadata: Metadata = METADATA.decode(sql, head.at)?.unwrap_or_default();
                share.model = metadata.model.and_then(Model::name);
                share.input_tokens = metadata.tokens.and_then(Tokens::input);
                share.output_tokens = metadata.tokens.and_then(Tokens::output);
            }
            _ => {}
        }
        Ok(share)
    }
}

/// Whether the end of a turn has its totals. It keeps them when it is read again for its private fields.
pub fn are_in(event: &Event) -> bool {
    event.files.is_some()
}

/// Gives the end of a turn the sum of its steps' shares, which come oldest first.
pub fn fill_in(event: &mut Event, shares: &[&Share]) {
    if shares.is_empty() {
        return;
    }
    event.files = files(shares);
    event.model = shares.iter().rev().find_map(|share| share.model.clone());
    event.input_tokens = sum(shares.iter().map(|share| share.input_tokens));
    event.output_tokens = sum(shares.iter().map(|share| share.output_tokens));
}

/// `None` rather than an empty list if a file that we cannot name may have changed.
fn files(shares: &[&Share]) -> Option<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    let mut is_whole = true;
    for share in shares {
        match &share.edit {
            Edit::File(path) if seen.insert(path.as_os_str()) => files.push(path.clone()),
            Edit::File(_) | Edit::None => {}
            Edit::Unknown => is_whole = false,
        }
    }
    (is_whole || !files.is_empty()).then_some(files)
}

/// `None` if no step has a count.
fn sum(counts: impl Iterator<Item = Option<i64>>) -> Option<i64> {
    counts.flatten().reduce(i64::saturating_add)
}

impl Tokens {
    fn input(self) -> Option<i64> {
        self.uncached_input
            .checked_add(self.cached_input)?
            .try_into()
            .ok()
    }

    fn output(self) -> Option<i64> {
        self.output_with_thinking.try_into().ok()
    }
}

impl Model {
    fn name(self) -> Option<String> {
        let names = [self.name, self.display_name];
        names
            .iter()
            .find_map(|name| clean_some(&String::from_utf8_lossy(name)))
    }
}

#[derive(Message)]
struct Metadata {
    #[prost(message, optional, tag = "9")]
    tokens: Option<Tokens>,
    #[prost(message, optional, tag = "24")]
    model: Option<Model>,
}

#[derive(Clone, Copy, Message)]
struct Tokens {
    #[prost(uint64, tag = "2")]
    uncached_input: u64,
    #[prost(uint64, tag = "3")]
    output_with_thinking: u64,
    #[prost(uint64, tag = "5")]
    cached_input: u64,
}

#[derive(Message)]
struct Model {
    #[prost(bytes = "vec", tag = "8")]
    name: Vec<u8>,
    #[prost(bytes = "vec", tag = "20")]
    display_name: Vec<u8>,
}
