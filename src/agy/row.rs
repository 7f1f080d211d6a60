//! Reads rows of `conversation_summaries`, whichever of its optional columns exist.

use std::ffi::OsString;

use jiff::Timestamp;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OptionalExtension, Result};
use serde::Deserialize;
use serde::de::{Deserializer, Visitor};

use super::codes::row_status;
use super::layout::{Layout, path_of_uri};
use crate::text::{MAX_CHARS, clean_some};
use crate::tracker::observation::{Progress, Row, Status};

const REQUIRED: [&str; 2] = ["conversation_id", "status"];
/// In the order in which [`decode`] takes them. `preview`, the user's prompt, is never read.
const OPTIONAL: [&str; 7] = [
    "step_count",
    "last_modified_time",
    "not_fully_idle",
    "title",
    "parent_conversation_id",
    "workspace_uris",
    "app_data_dir",
];
/// A longer value counts as absent, in bytes.
const MAX_VALUE: usize = 1 << 20;
const MAX_WORKSPACES: usize = 32;

/// The table as one version of agy lays it out.
pub struct Table {
    select: String,
    /// The start of a query for an id, a status, a time and a rowid, which is 0 if there are none.
    pub brief: String,
    pub has_rowids: bool,
    pub missing_columns: Vec<&'static str>,
}

pub enum Schema {
    /// No tables yet: agy is making the file.
    Empty,
    Unknown(String),
    Known(Table),
}

impl Schema {
    pub fn read(sql: &Connection) -> Result<Self> {
        if !sql.prepare("SELECT 1 FROM sqlite_schema")?.exists([])? {
            return Ok(Self::Empty);
        }
        let mut query = sql.prepare("PRAGMA table_info(conversation_summaries)")?;
        let columns = query
            .query_map([], |row| row.get(1))?
            .collect::<Result<Vec<String>>>()?;
        let has = |name: &str| {
            columns
                .iter()
                .any(|column| column.eq_ignore_ascii_case(name))
        };
        if let Some(name) = REQUIRED.into_iter().find(|name| !has(name)) {
            return Ok(Self::Unknown(format!(
                "unknown schema: no table conversation_summaries with a column {name}"
            )));
        }
        let column = |name| {
            if has(name) {
                format!("iif(octet_length({name}) <= {MAX_VALUE}, {name}, NULL)")
            } else {
                "NULL".to_owned()
            }
        };
        let has_rowids = sql
            .prepare("SELECT rowid FROM conversation_summaries")
            .is_ok();
        let rowid = if has_rowids { "rowid" } else { "0" };
        Ok(Self::Known(Table {
            brief: format!(
                "SELECT conversation_id, status, {}, {rowid} FROM conversation_summaries",
                column("last_modified_time"),
            ),
            select: format!(
                "SELECT status, {}, {rowid} FROM conversation_summaries WHERE conversation_id = ?1",
                OPTIONAL.map(column).join(", ")
            ),
            has_rowids,
            missing_columns: OPTIONAL.into_iter().filter(|name| !has(name)).collect(),
        }))
    }
}

/// A conversation's row, if it has one.
pub enum Entry {
    /// With its rowid.
    Row(Row, i64),
    Missing,
    /// A copy of a row that another Antigravity program keeps in its own folder.
    Mirrored,
}

impl Table {
    pub fn entry(&self, sql: &Connection, layout: &Layout, id: &str) -> Result<Entry> {
        Ok(sql
            .prepare_cached(&self.select)?
            .query_row([id], |row| decode(row, layout, id))
            .optional()?
            .unwrap_or(Entry::Missing))
    }
}

/// The id in a column, unless it is too long or not text.
pub fn id(value: ValueRef<'_>) -> Option<&str> {
    value
        .as_str()
        .ok()
        .filter(|id| (1..=MAX_CHARS).contains(&id.len()))
}

pub fn status(value: ValueRef<'_>) -> Status {
    match value.as_str() {
        Ok(row_status::RUNNING | row_status::BUSY | row_status::CANCELING) => Status::Running,
        Ok(row_status::IDLE) => Status::Idle,
        _ => Status::Other,
    }
}

fn decode(row: &rusqlite::Row<'_>, layout: &Layout, own_id: &str) -> Result<Entry> {
    let bytes = |column: usize| {
        row.get_ref(column)
            .map(|value| value.as_bytes().unwrap_or_default())
    };
    let number = |column: usize| row.get_ref(column).map(|value| value.as_i64().ok());
    if layout.is_mirrored(&String::from_utf8_lossy(bytes(7)?), own_id) {
        return Ok(Entry::Mirrored);
    }
    let decoded = Row {
        status: status(row.get_ref(0)?),
        progress: Progress {
            steps: number(1)?,
            modified: time(bytes(2)?),
        },
        background: number(3)?.map(|flag| flag != 0),
        title: clean_some(&String::from_utf8_lossy(bytes(4)?)),
        parent: id(row.get_ref(5)?).map(str::to_owned),
        workspaces: workspaces(bytes(6)?),
    };
    Ok(Entry::Row(decoded, row.get(8)?))
}

/// `2026-10-16 08:04:16.1661826+00:00`, with any offset. Year 1 means "never".
pub fn time(text: &[u8]) -> Option<Timestamp> {
    str::from_utf8(text)
        .ok()?
        .parse()
        .ok()
        .filter(|&time| time > Timestamp::UNIX_EPOCH)
}

/// The paths in a JSON list of `file://` URIs.
fn workspaces(list: &[u8]) -> Vec<OsString> {
    let uris: Vec<RawString> = serde_json::from_slice(list).unwrap_or_default();
    uris.into_iter()
        .filter_map(|RawString(uri)| path_of_uri(&uri))
        .take(MAX_WORKSPACES)
        .collect()
}

/// A JSON string that need not be UTF-8, as a path need not be.
struct RawString(Vec<u8>);

impl<'de> Deserialize<'de> for RawString {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = RawString;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<RawString, E> {
                Ok(RawString(bytes.to_vec()))
            }
        }
        from.deserialize_bytes(Bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::time;

    #[test]
    fn times_have_any_decimals_and_offset_and_year_one_is_never() {
        let read = |text: &str| time(text.as_bytes()).map(|time| time.to_string());
        assert_eq!(
            read("2026-10-16 08:04:16.1661826+00:00").unwrap(),
            "2026-10-16T08:04:16.1661826Z"
        );
        assert_eq!(
            read("2026-10-16 10:04:16+02:00").unwrap(),
            "2026-10-16T08:04:16Z"
        );
        assert_eq!(read("0001-01-01 00:00:00+00:00"), None);
        assert_eq!(read("soon"), None);
    }
}
