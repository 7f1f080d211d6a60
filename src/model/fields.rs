//! The one table of fields. It gives each its variable, its placeholder, its JSON member and its
//! entry in the manual.
//!
//! A new field is a member of [`Event`], a row here, and the code that fills it in.

use std::ffi::OsString;
use std::time::Duration;

use super::event::Event;
use super::value::{Member, Value, path};
use crate::text;

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub about: &'static str,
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
        about: "The event's name.",
        get: |e| Some(Value::borrowed(e.kind.name())),
        set: ignore,
    },
    Field {
        name: "reason",
        about: "Its reason, if it has one.",
        get: |e| e.reason.map(|reason| Value::borrowed(reason.name())),
        set: ignore,
    },
    Field {
        name: "conversation_id",
        about: "agy's id of the conversation, also in ANTIGRAVITY_CONVERSATION_ID.",
        get: |e| Some(Value::borrowed(&e.conversation.id)),
        set: ignore,
    },
    Field {
        name: "parent_id",
        about: "For a subagent, the conversation that started it.",
        get: |e| e.parent_id.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.parent_id),
    },
    Field {
        name: "title",
        about: "The conversation's title, often empty. Never the prompt.",
        get: |e| e.title.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.title),
    },
    Field {
        name: "step_count",
        about: "agy's count of the conversation's prompts, replies and tool calls.",
        get: |e| e.step_count.map(Value::Number),
        set: |e, member| member.into(&mut e.step_count),
    },
    Field {
        name: "workspace",
        about: "agy's first workspace, or else its working directory.",
        get: |e| e.workspace().map(Value::borrowed),
        set: |e, member| {
            member.convert_into(&mut e.workspaces, |text: String| Vec::from_iter(path(text)))
        },
    },
    Field {
        name: "project",
        about: "The workspace's folder name.",
        get: |e| e.workspace()?.file_name().map(Value::borrowed),
        set: ignore,
    },
    Field {
        name: "time",
        about: "When the event fired, in RFC 3339 and UTC. A late event has agy's own time.",
        get: |e| Some(Value::owned(format!("{:.6}", e.time))),
        set: |e, member| member.into(&mut e.time),
    },
    Field {
        name: "duration_ms",
        about: "How long the turn, dialog or conversation took. In a delayed hook on waiting, how long the dialog has waited.",
        get: |e| e.duration?.as_millis().try_into().ok().map(Value::Number),
        set: |e, member| member.convert_into(&mut e.duration, |ms| Some(Duration::from_millis(ms))),
    },
    Field {
        name: "duration",
        about: "The same, written like 1m 12s.",
        get: |e| e.duration.map(text::duration).map(Value::owned),
        set: ignore,
    },
    Field {
        name: "background",
        about: "On turn_end, true when a background command or a subagent still runs.",
        get: |e| e.background.map(Value::Flag),
        set: |e, member| member.into(&mut e.background),
    },
    Field {
        name: "tool",
        about: "The tool of a dialog or a deny. Also on turn_end:unknown, if agy -p stopped at a dialog that nobody could answer.",
        get: |e| e.tool.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.tool),
    },
    Field {
        name: "detail",
        about: "That tool's command, file, folder, URL, search or question. For an MCP call, server/tool. For an error, its text.",
        get: |e| e.detail_line().map(Value::owned),
        set: |e, member| member.into_lines(&mut e.detail),
    },
    Field {
        name: "pid",
        about: "agy's process id. This and the next three stay set after agy exits, and are never set for a remote.",
        get: |e| e.terminal.pid.map(|pid| Value::Number(pid.into())),
        set: |e, member| member.into(&mut e.terminal.pid),
    },
    Field {
        name: "tty",
        about: "agy's terminal, such as /dev/pts/3. A container has this and the next two only if it shares them with this machine.",
        get: |e| e.terminal.tty.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.terminal.tty),
    },
    Field {
        name: "tmux_pane",
        about: "agy's tmux pane, such as %4.",
        get: |e| e.terminal.tmux_pane.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.terminal.tmux_pane),
    },
    Field {
        name: "tmux_socket",
        about: "That server's socket, for tmux -S.",
        get: |e| e.terminal.tmux_socket.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.terminal.tmux_socket),
    },
    Field {
        name: "nested",
        about: "True when a hook started this agy, or gave it to its tmux server as an agy -p command. One that you start later in a hook's server or terminal is not nested.",
        get: |e| Some(Value::Flag(e.nested)),
        set: |e, member| member.into(&mut e.nested),
    },
    Field {
        name: "host",
        about: "The name of agy's machine or [[remote]].",
        get: |e| e.host.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.host),
    },
    Field {
        name: "data_dir",
        about: "agy's data directory.",
        get: |e| e.data_dir.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.data_dir),
    },
    Field {
        name: "transcript",
        about: "The path of the conversation's transcript_full.jsonl.",
        get: |e| e.transcript.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.transcript),
    },
    Field {
        name: "late",
        about: "True when the event was missed during a restart or an outage, or a stall or suspend held it up for over a minute.",
        get: |e| Some(Value::Flag(e.late)),
        set: |e, member| member.into(&mut e.late),
    },
    Field {
        name: "needs_review",
        about: "On turn_end, true when a plan waits for your review. detail is then its file.",
        get: |e| e.needs_review.map(Value::Flag),
        set: |e, member| member.into(&mut e.needs_review),
    },
    Field {
        name: "message",
        about: "Private. On waiting, why agy asks; on a deny, what you typed with it; on any other turn_end, the start of agy's last reply.",
        get: |e| e.message.as_deref().map(text::clean).map(Value::owned),
        set: |e, member| member.into_lines(&mut e.message),
    },
    Field {
        name: "headless",
        about: "True when agy runs with no user interface, as agy -p does.",
        get: |e| e.headless.map(Value::Flag),
        set: |e, member| member.into(&mut e.headless),
    },
    Field {
        name: "files",
        about: "On turn_end, the absolute paths that agy and its subagents changed with edit tools, and not with shell commands. The variable has one to a line, and JSON a list.",
        get: |e| e.files.as_deref().map(Value::Paths),
        set: |e, member| {
            member.convert_into(&mut e.files, |all: Vec<String>| {
                Some(all.into_iter().filter_map(path).collect())
            })
        },
    },
    Field {
        name: "quota",
        about: "On turn_end:error, true for a used-up quota.",
        get: |e| e.quota.map(Value::Flag),
        set: |e, member| member.into(&mut e.quota),
    },
    Field {
        name: "resets_at",
        about: "When that quota comes back, in RFC 3339 and UTC.",
        get: |e| e.resets_at.map(|time| Value::owned(format!("{time:.0}"))),
        set: |e, member| member.into(&mut e.resets_at),
    },
    Field {
        name: "model",
        about: "On turn_end, the model of the last reply.",
        get: |e| e.model.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.model),
    },
    Field {
        name: "input_tokens",
        about: "On turn_end, the tokens sent to the model, cached ones included.",
        get: |e| e.input_tokens.map(Value::Number),
        set: |e, member| member.into(&mut e.input_tokens),
    },
    Field {
        name: "output_tokens",
        about: "On turn_end, the tokens that the model wrote, thinking included.",
        get: |e| e.output_tokens.map(Value::Number),
        set: |e, member| member.into(&mut e.output_tokens),
    },
    Field {
        name: "tool_input",
        about: "Private. For a dialog or a deny, the tool's arguments as a JSON object, which can hold a whole file.",
        get: |e| e.tool_input.as_ref().map(Value::Json),
        set: |e, member| member.into(&mut e.tool_input),
    },
    Field {
        name: "branch",
        about: "The workspace's git branch, or else 7 characters of its commit. A workspace hook reads it as it starts; other hooks may lack it on a late event or a workspace's first.",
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
