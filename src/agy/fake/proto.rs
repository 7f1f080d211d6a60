//! Writes protobuf messages field by field.
//!
//! The fake agy shares no message type with the readers, so a wrong field number in one of them
//! fails a test.

use std::fmt::Write as _;

use jiff::Timestamp;

/// A run of zeros this long is written as `zeroblob`, which keeps a large value's SQL short.
const ZEROS: [u8; 256] = [0; 256];

#[derive(Clone, Debug, Default)]
pub struct Proto(Vec<u8>);

impl Proto {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn time(time: Timestamp) -> Self {
        Self::new()
            .number(1, time.as_second())
            .number(2, time.subsec_nanosecond().into())
    }

    /// As in agy's files, a zero is left out.
    pub fn number(mut self, field: u64, value: i64) -> Self {
        if value != 0 {
            self.varint(field << 3);
            self.varint(value.cast_unsigned());
        }
        self
    }

    pub fn flag(self, field: u64, value: bool) -> Self {
        self.number(field, value.into())
    }

    /// As in agy's files, an empty text is left out.
    pub fn text(self, field: u64, text: impl AsRef<[u8]>) -> Self {
        match text.as_ref() {
            [] => self,
            bytes => self.delimited(field, bytes),
        }
    }

    pub fn message(self, field: u64, message: &Self) -> Self {
        self.delimited(field, &message.0)
    }

    /// A field of this many bytes, which no reader needs.
    pub fn filler(self, field: u64, size: usize) -> Self {
        self.text(field, vec![0; size])
    }

    /// Adds the fields of another message.
    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend(&other.0);
        self
    }

    /// An SQL expression for these bytes.
    pub fn sql(&self) -> String {
        let mut sql = String::from("CAST(x'");
        let mut rest = self.0.as_slice();
        while let [byte, after @ ..] = rest {
            let blocks = rest.chunks(ZEROS.len());
            let zeros = blocks.take_while(|block| *block == ZEROS).count() * ZEROS.len();
            if zeros > 0 {
                let _ = write!(sql, "' || zeroblob({zeros}) || x'");
                rest = &rest[zeros..];
            } else {
                let _ = write!(sql, "{byte:02x}");
                rest = after;
            }
        }
        sql + "' AS blob)"
    }

    fn delimited(mut self, field: u64, bytes: &[u8]) -> Self {
        self.varint(field << 3 | 2);
        self.varint(bytes.len() as u64);
        self.0.extend(bytes);
        self
    }

    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}
