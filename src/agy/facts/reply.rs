//! The text of a turn's last reply.

use std::ops::Range;

use prost::Message;
use rusqlite::{Connection, Result};

use crate::agy::blob::PAYLOAD;
use crate::agy::codes::step_type;
use crate::agy::step::last_of;
use crate::text::{MAX_CHARS, clean_lines, shorten};

/// Many replies hold only a call of a tool. This many are searched for one with text.
const MAX_REPLIES: usize = 64;

/// The start of the last reply among these steps that has any text.
pub fn last(sql: &Connection, mut steps: Range<i64>) -> Result<Option<String>> {
    for _ in 0..MAX_REPLIES {
        let Some(at) = last_of(sql, step_type::REPLY, steps.clone())? else {
            break;
        };
        let payload: Payload = PAYLOAD.decode(sql, at)?.unwrap_or_default();
        if let Some(text) = payload.reply.and_then(|reply| as_message(&reply.text)) {
            return Ok(Some(text));
        }
        steps.end = at;
    }
    Ok(None)
}

/// A text as the field `message` holds it.
pub fn as_message(text: &[u8]) -> Option<String> {
    clean_lines(&shorten(String::from_utf8_lossy(text).trim(), MAX_CHARS))
}

#[derive(Message)]
struct Payload {
    #[prost(message, optional, tag = "20")]
    reply: Option<Reply>,
}

/// Its field 3, the model's thinking, is never decoded.
#[derive(Message)]
struct Reply {
    #[prost(bytes = "vec", tag = "1")]
    text: Vec<u8>,
}
