//! Decodes the protobuf values in a conversation's store, at any size.
//!
//! A message type declares only the fields that its reader needs. In a large value the others are
//! skipped, and never loaded. Text is declared as bytes, since prost refuses a string that is not UTF-8.

use jiff::Timestamp;
use prost::Message;
use prost::bytes::{Buf, Bytes};
use rusqlite::blob::Blob;
use rusqlite::{Connection, MAIN_DB, OptionalExtension, Result};

/// A value of up to this many bytes is loaded whole, and a larger one this much at a time.
const WINDOW: usize = 16 << 10;
/// One text is cut at this many bytes, so that a damaged length cannot claim all memory.
const MAX_TEXT: usize = 16 << 20;

/// A column whose values are protobuf messages. Its table's key is `idx`.
#[derive(Clone, Copy)]
pub struct Column {
    table: &'static str,
    name: &'static str,
}

pub const METADATA: Column = Column::new("steps", "metadata");
pub const PAYLOAD: Column = Column::new("steps", "step_payload");
pub const ERROR_DETAILS: Column = Column::new("steps", "error_details");
pub const EXECUTION: Column = Column::new("executor_metadata", "data");

enum Value<'a, M> {
    Decoded(Option<M>),
    Large(Blob<'a>),
}

impl Column {
    const fn new(table: &'static str, name: &'static str) -> Self {
        Self { table, name }
    }

    /// The message in a row. `None` if there is no such row, or its value is not such a message.
    pub fn decode<M: Message + Default>(self, sql: &Connection, at: i64) -> Result<Option<M>> {
        match self.open(sql, at)? {
            Value::Decoded(message) => Ok(message),
            Value::Large(blob) => {
                let mut stream = Stream::new(blob);
                let message = M::decode(&mut stream).ok();
                stream.error.map_or(Ok(message), Err)
            }
        }
    }

    /// Like [`Self::decode`], but of a large value only the fields at its start. To get past a
    /// field, SQLite must read each of its pages. agy writes fields in the order of their numbers.
    pub fn decode_start<M>(self, sql: &Connection, at: i64) -> Result<Option<M>>
    where
        M: Message + Default,
    {
        match self.open(sql, at)? {
            Value::Decoded(message) => Ok(message),
            Value::Large(blob) => {
                let mut start = [0; 256];
                blob.read_at_exact(&mut start, 0)?;
                let mut message = M::default();
                // This fails at the field that is cut, and keeps those before it.
                let _ = message.merge(start.as_slice());
                Ok(Some(message))
            }
        }
    }

    fn open<M: Message + Default>(self, sql: &Connection, at: i64) -> Result<Value<'_, M>> {
        let Self { table, name } = self;
        let query = format!(
            "SELECT iif(octet_length({name}) <= ?2, {name}, NULL), iif(octet_length({name}) > ?2, rowid, NULL)
             FROM {table} WHERE idx = ?1"
        );
        let read = |row: &rusqlite::Row<'_>| match row.get(1)? {
            Some(rowid) => sql
                .blob_open(MAIN_DB, table, name, rowid, true)
                .map(Value::Large),
            None => {
                let bytes = row.get_ref(0)?.as_bytes().ok();
                Ok(Value::Decoded(
                    bytes.and_then(|bytes| M::decode(bytes).ok()),
                ))
            }
        };
        let value = sql
            .prepare_cached(&query)?
            .query_row([at, WINDOW as i64], read);
        Ok(value.optional()?.unwrap_or(Value::Decoded(None)))
    }
}

/// A large value as prost reads it. After an error it reads as zeros, which end the decoding.
struct Stream<'a> {
    blob: Blob<'a>,
    size: usize,
    position: usize,
    /// The bytes from `window_start` on. They include `position`, unless that is the end.
    window: Vec<u8>,
    window_start: usize,
    error: Option<rusqlite::Error>,
}

impl<'a> Stream<'a> {
    fn new(blob: Blob<'a>) -> Self {
        let mut stream = Self {
            size: blob.len(),
            blob,
            position: 0,
            window: Vec::new(),
            window_start: 0,
            error: None,
        };
        stream.window = stream.load(WINDOW);
        stream
    }

    /// Up to this many bytes from the position on.
    fn load(&mut self, most: usize) -> Vec<u8> {
        let mut bytes = vec![0; most.min(self.remaining())];
        if self.error.is_none() {
            self.error = self.blob.read_at_exact(&mut bytes, self.position).err();
        }
        bytes
    }
}

impl Buf for Stream<'_> {
    fn remaining(&self) -> usize {
        self.size - self.position
    }

    fn chunk(&self) -> &[u8] {
        &self.window[self.position - self.window_start..]
    }

    fn advance(&mut self, count: usize) {
        self.position += count.min(self.remaining());
        if self.position >= self.window_start + self.window.len() {
            self.window = self.load(WINDOW);
            self.window_start = self.position;
        }
    }

    /// prost takes each text through this.
    fn copy_to_bytes(&mut self, count: usize) -> Bytes {
        let text = self.load(count.min(MAX_TEXT));
        self.advance(count);
        text.into()
    }
}

/// A time as protobuf writes it.
#[derive(Clone, Copy, Message)]
pub struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

impl Time {
    /// `None` for a time that was never set.
    pub fn timestamp(self) -> Option<Timestamp> {
        let time = Timestamp::new(self.seconds, self.nanos).ok()?;
        (time > Timestamp::UNIX_EPOCH).then_some(time)
    }
}
