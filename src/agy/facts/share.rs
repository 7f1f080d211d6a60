//! What one step adds to the totals of its turn: a file, a model's name, tokens.

use prost::Message;
use rusqlite::{Connection, Result};

use super::edit;
use crate::agy::blob::METADATA;
use crate::agy::codes::step_status;
use crate::agy::step::Head;
use crate::text::clean_some;
use crate::tracker::observation::{Share, StepKind};

pub fn share(sql: &Connection, conversation: &str, head: Head) -> Result<Share> {
    let mut share = Share::default();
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
