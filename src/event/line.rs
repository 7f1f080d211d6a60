//! An event as one line of JSON, written from the table of fields and read back as untrusted text.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::Error;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::edge::{Event, Terminal};
use super::fields::FIELDS;
use super::names::{Kind, Reason};
use crate::text::clean_some;

/// The longest line that is read as an event, in bytes.
pub const MAX_LINE: usize = 64 * 1024;
const VERSION: u32 = 1;
const MAX_PATH: usize = 4096;

impl Event {
    /// The line, without its newline.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("v", &VERSION)?;
        for field in &FIELDS {
            map.serialize_entry(field.name, &field.value(self))?;
        }
        map.end()
    }
}

#[derive(Deserialize)]
struct Line {
    v: Option<u32>,
    event: String,
    reason: Option<String>,
    conversation_id: String,
    parent_id: Option<String>,
    title: Option<String>,
    step_count: Option<i64>,
    workspace: Option<String>,
    time: Option<Timestamp>,
    duration_ms: Option<u64>,
    background: Option<bool>,
    tool: Option<String>,
    detail: Option<String>,
    pid: Option<i32>,
    tty: Option<String>,
    tmux_pane: Option<String>,
    tmux_socket: Option<String>,
    nested: Option<bool>,
    host: Option<String>,
    data_dir: Option<String>,
    transcript: Option<String>,
    late: Option<bool>,
    needs_review: Option<bool>,
    message: Option<String>,
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let line = Line::deserialize(from)?;
        if let Some(v) = line.v.filter(|&v| v != VERSION) {
            return Err(Error::custom(format!(
                "the line has version {v}; upgrade agy-hookd on this machine"
            )));
        }
        let kind = Kind::parse(&line.event).ok_or_else(|| Error::custom("unknown event"))?;
        if line.conversation_id.is_empty() {
            return Err(Error::custom("conversation_id is empty"));
        }
        // A reason from a newer release is an unknown one to this release.
        let known = |reason: &Reason| kind.reasons().contains(reason);
        let reason = line.reason.and_then(|name| {
            Reason::parse(&name)
                .filter(known)
                .or(Some(Reason::Unknown).filter(known))
        });
        let text = |text: Option<String>| clean_some(&text?);
        let path = |path: Option<String>| {
            path.filter(|path| (1..=MAX_PATH).contains(&path.len()) && !path.contains('\0'))
                .map(PathBuf::from)
        };
        Ok(Self {
            reason,
            parent_id: text(line.parent_id),
            title: text(line.title),
            step_count: line.step_count,
            workspaces: path(line.workspace).into_iter().collect(),
            duration: line.duration_ms.map(Duration::from_millis),
            background: line.background,
            tool: text(line.tool),
            detail: text(line.detail),
            terminal: Terminal {
                pid: line.pid,
                tty: path(line.tty),
                tmux_pane: text(line.tmux_pane),
                tmux_socket: path(line.tmux_socket),
            },
            nested: line.nested.unwrap_or(false),
            host: text(line.host),
            data_dir: path(line.data_dir),
            transcript: path(line.transcript),
            late: line.late.unwrap_or(false),
            needs_review: line.needs_review,
            message: text(line.message),
            ..Self::new(
                kind,
                &line.conversation_id,
                line.time.unwrap_or_else(Timestamp::now),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_pinned_and_every_field_comes_back() {
        let line = concat!(
            r#"{"v":1,"event":"turn_end","reason":"denied","conversation_id":"c","parent_id":"p","#,
            r#""title":"T","step_count":4,"workspace":"/w/app","project":"app","#,
            r#""time":"2026-01-02T03:04:05.000006Z","duration_ms":72000,"duration":"1m 12s","#,
            r#""background":true,"tool":"run_command","detail":"ls","pid":7,"tty":"/dev/pts/1","#,
            r#""tmux_pane":"%1","tmux_socket":"/s","nested":true,"host":"h","data_dir":"/d","#,
            r#""transcript":"/d/t","late":true,"needs_review":false,"message":"Done."}"#,
        );
        assert_eq!(serde_json::from_str::<Event>(line).unwrap().to_json(), line);
    }
}
