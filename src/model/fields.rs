//! The one table of fields. It gives each its variable, its placeholder and its JSON member.
//!
//! A new field is a member of [`Event`], a row here, the code that fills it in, and an entry in
//! `man/agy-hookd.toml.5`.

use std::ffi::OsString;
use std::time::Duration;

use super::event::Event;
use super::value::{Member, Value, path};
use crate::text;

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub(super) get: fn(&Event) -> Option<Value<'_>>,
    /// Takes it from a line of JSON.
    pub(super) set: fn(&mut Event, Member) -> serde_json::Result<()>,
}

/// For a field that is made from others, or that `line.rs` needs before there is an event.
fn ignore(_: &mut Event, _: Member) -> serde_json::Result<()> {
    Ok(())
}

pub static FIELDS: &[Field] = &[
    Field {
        name: "event",
        get: |e| Some(Value::borrowed(e.kind.name())),
        set: ignore,
    },
    Field {
        name: "reason",
        get: |e| e.reason.map(|reason| Value::borrowed(reason.name())),
        set: ignore,
    },
    Field {
        name: "conversation_id",
        get: |e| Some(Value::borrowed(&e.conversation.id)),
        set: ignore,
    },
    Field {
        name: "parent_id",
        get: |e| e.parent_id.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.parent_id),
    },
    Field {
        name: "title",
        get: |e| e.title.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.title),
    },
    Field {
        name: "step_count",
        get: |e| e.step_count.map(Value::Number),
        set: |e, member| member.into(&mut e.step_count),
    },
    Field {
        name: "workspace",
        get: |e| e.workspace().map(Value::borrowed),
        set: |e, member| {
            member.convert_into(&mut e.workspaces, |text: String| Vec::from_iter(path(text)))
        },
    },
    Field {
        name: "project",
        get: |e| e.workspace()?.file_name().map(Value::borrowed),
        set: ignore,
    },
    Field {
        name: "time",
        get: |e| Some(Value::owned(format!("{:.6}", e.time))),
        set: |e, member| member.into(&mut e.time),
    },
    Field {
        name: "duration_ms",
        get: |e| e.duration?.as_millis().try_into().ok().map(Value::Number),
        set: |e, member| member.convert_into(&mut e.duration, |ms| Some(Duration::from_millis(ms))),
    },
    Field {
        name: "duration",
        get: |e| e.duration.map(text::duration).map(Value::owned),
        set: ignore,
    },
    Field {
        name: "background",
        get: |e| e.background.map(Value::Flag),
        set: |e, member| member.into(&mut e.background),
    },
    Field {
        name: "tool",
        get: |e| e.tool.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.tool),
    },
    Field {
        name: "detail",
        get: |e| e.detail_line().map(Value::owned),
        set: |e, member| member.into_lines(&mut e.detail),
    },
    Field {
        name: "pid",
        get: |e| e.terminal.pid.map(|pid| Value::Number(pid.into())),
        set: |e, member| member.into(&mut e.terminal.pid),
    },
    Field {
        name: "tty",
        get: |e| e.terminal.tty.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.terminal.tty),
    },
    Field {
        name: "tmux_pane",
        get: |e| e.terminal.tmux_pane.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.terminal.tmux_pane),
    },
    Field {
        name: "tmux_socket",
        get: |e| e.terminal.tmux_socket.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.terminal.tmux_socket),
    },
    Field {
        name: "nested",
        get: |e| Some(Value::Flag(e.nested)),
        set: |e, member| member.into(&mut e.nested),
    },
    Field {
        name: "host",
        get: |e| e.host.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.host),
    },
    Field {
        name: "data_dir",
        get: |e| e.data_dir.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.data_dir),
    },
    Field {
        name: "transcript",
        get: |e| e.transcript.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.transcript),
    },
    Field {
        name: "late",
        get: |e| Some(Value::Flag(e.late)),
        set: |e, member| member.into(&mut e.late),
    },
    Field {
        name: "needs_review",
        get: |e| e.needs_review.map(Value::Flag),
        set: |e, member| member.into(&mut e.needs_review),
    },
    Field {
        name: "message",
        get: |e| e.message.as_deref().map(text::clean).map(Value::owned),
        set: |e, member| member.into_lines(&mut e.message),
    },
    Field {
        name: "headless",
        get: |e| e.headless.map(Value::Flag),
        set: |e, member| member.into(&mut e.headless),
    },
    Field {
        name: "files",
        get: |e| e.files.as_deref().map(Value::Paths),
        set: |e, member| {
            member.convert_into(&mut e.files, |all: Vec<String>| {
                Some(all.into_iter().filter_map(path).collect())
            })
        },
    },
    Field {
        name: "quota",
        get: |e| e.quota.map(Value::Flag),
        set: |e, member| member.into(&mut e.quota),
    },
    Field {
        name: "resets_at",
        get: |e| e.resets_at.map(|time| Value::owned(format!("{time:.0}"))),
        set: |e, member| member.into(&mut e.resets_at),
    },
    Field {
        name: "model",
        get: |e| e.model.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.model),
    },
    Field {
        name: "input_tokens",
        get: |e| e.input_tokens.map(Value::Number),
        set: |e, member| member.into(&mut e.input_tokens),
    },
    Field {
        name: "output_tokens",
        get: |e| e.output_tokens.map(Value::Number),
        set: |e, member| member.into(&mut e.output_tokens),
    },
    Field {
        name: "tool_input",
        get: |e| e.tool_input.as_ref().map(Value::Json),
        set: |e, member| member.into(&mut e.tool_input),
    },
    Field {
        name: "branch",
        get: |e| e.branch.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.branch),
    },
];

impl Field {
    pub fn named(name: &str) -> Option<&'static Self> {
        FIELDS.iter().find(|field| field.name == name)
    }

    pub fn variable(&self) -> String {
        format!("AGY_{}", self.name.to_ascii_uppercase())
    }

    /// The value for the environment or a command: empty where the field does not apply.
    pub fn text(&self, event: &Event) -> OsString {
        (self.get)(event).map(Value::into_text).unwrap_or_default()
    }
}
