//! An event as one line of JSON, written from the table of fields and read back as untrusted text.

use jiff::Timestamp;
use serde::de::Error;
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value as Json};

use super::event::Event;
use super::fields::FIELDS;
use super::names::{Kind, Reason};
use super::value::Member;

/// The longest line that is read as an event, in bytes. `files` and `tool_input` can be long.
pub const MAX_LINE: usize = 8 << 20;
const VERSION: u32 = 1;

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
        for field in FIELDS {
            map.serialize_entry(field.name, &(field.get)(self))?;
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
    #[serde(flatten)]
    members: Map<String, Json>,
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut line = Line::deserialize(from)?;
        if let Some(v) = line.v.filter(|&v| v != VERSION) {
            return Err(Error::custom(format!(
                "the line has version {v}; upgrade agy-hookd on this machine"
            )));
        }
        let kind = Kind::parse(&line.event).ok_or_else(|| Error::custom("unknown event"))?;
        if line.conversation_id.is_empty() {
            return Err(Error::custom("conversation_id is empty"));
        }
        let mut event = Self::new(kind, &line.conversation_id, Timestamp::now());
        event.reason = line.reason.and_then(|name| reason(kind, &name));
        for field in FIELDS {
            match line.members.remove(field.name) {
                None | Some(Json::Null) => {}
                Some(member) => (field.set)(&mut event, Member(member)).map_err(Error::custom)?,
            }
        }
        Ok(event)
    }
}

/// A reason from a newer release is an unknown one to this release.
fn reason(kind: Kind, name: &str) -> Option<Reason> {
    let is_possible = |reason: &Reason| kind.reasons().contains(reason);
    let named = Reason::parse(name).filter(is_possible);
    named.or(Some(Reason::Unknown).filter(is_possible))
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
            r#""transcript":"/d/t","late":true,"needs_review":false,"message":"Done.","#,
            r#""headless":false,"files":["/w/app/a.rs"],"quota":true,"resets_at":"2026-01-03T00:00:00Z","#,
            r#""model":"m","input_tokens":7,"output_tokens":8,"tool_input":{"CommandLine":"ls"},"#,
            r#""branch":"main"}"#,
        );
        assert_eq!(serde_json::from_str::<Event>(line).unwrap().to_json(), line);
    }
}
