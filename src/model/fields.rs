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
        about: "Why it happened, for the events that have a reason.",
        get: |e| e.reason.map(|reason| Value::borrowed(reason.name())),
        set: ignore,
    },
    Field {
        name: "conversation_id",
        about: "agy's id of the conversation. The variable ANTIGRAVITY_CONVERSATION_ID holds it too.",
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
        about: "The conversation's title, which is often empty. Never the prompt.",
        get: |e| e.title.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.title),
    },
    Field {
        name: "step_count",
        about: "How many prompts, replies and tool calls the conversation has, as agy counts them.",
        get: |e| e.step_count.map(Value::Number),
        set: |e, member| member.into(&mut e.step_count),
    },
    Field {
        name: "workspace",
        about: "The folder that agy works in: its first workspace, or else its working directory. A hook with the key workspace gets the one that matched.",
        get: |e| e.workspace().map(Value::borrowed),
        set: |e, member| {
            member.convert_into(&mut e.workspaces, |text: String| Vec::from_iter(path(text)))
        },
    },
    Field {
        name: "project",
        about: "The workspace's folder name, without its path.",
        get: |e| e.workspace()?.file_name().map(Value::borrowed),
        set: ignore,
    },
    Field {
        name: "time",
        about: "When the event fired, in RFC 3339 and UTC. For a late event, when it happened.",
        get: |e| Some(Value::owned(format!("{:.6}", e.time))),
        set: |e, member| member.into(&mut e.time),
    },
    Field {
        name: "duration_ms",
        about: "How many milliseconds the turn, dialog or conversation that has just ended took. Empty when agy's files do not show its start. For a hook on waiting that runs later, as with after or repeat, how long the dialog has waited so far.",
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
        about: "For a dialog or a deny, the tool that agy called. Also on turn_end:unknown, if agy stopped at a dialog that nobody could answer, as agy -p does.",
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
        about: "The id of the agy process. This and the next three are still set after agy has exited, and never for a remote.",
        get: |e| e.terminal.pid.map(|pid| Value::Number(pid.into())),
        set: |e, member| member.into(&mut e.terminal.pid),
    },
    Field {
        name: "tty",
        about: "agy's terminal, such as /dev/pts/3. For an agy in a container, this and the next two are set only if it shares them with this machine.",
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
        about: "The socket of that tmux server, for tmux -S.",
        get: |e| e.terminal.tmux_socket.as_ref().map(Value::borrowed),
        set: |e, member| member.into_path(&mut e.terminal.tmux_socket),
    },
    Field {
        name: "nested",
        about: "True when a run of a hook started this agy. One that you start later, in a tmux server or a terminal that a hook started, is not nested. An agy -p that is given to such a server as its command is, so that a hook cannot loop.",
        get: |e| Some(Value::Flag(e.nested)),
        set: |e, member| member.into(&mut e.nested),
    },
    Field {
        name: "host",
        about: "The name of the machine where agy runs: for a [[remote]], its name.",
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
        about: "True when the event comes late, because the daemon was not running or was suspended, or its remote was out of reach.",
        get: |e| Some(Value::Flag(e.late)),
        set: |e, member| member.into(&mut e.late),
    },
    Field {
        name: "needs_review",
        about: "On turn_end, true when agy has written a plan and waits for your review. detail is then the plan's file.",
        get: |e| e.needs_review.map(Value::Flag),
        set: |e, member| member.into(&mut e.needs_review),
    },
    Field {
        name: "message",
        about: "On waiting, why agy asks. On a deny, what you typed with it. On any other turn_end, the start of agy's last reply. It is private: only a hook with message = true or {message} gets it, and it is never logged or stored.",
        get: |e| e.message.as_deref().map(text::clean).map(Value::owned),
        set: |e, member| member.into_lines(&mut e.message),
    },
    Field {
        name: "headless",
        about: "True when agy runs one prompt with no user interface, as agy -p does.",
        get: |e| e.headless.map(Value::Flag),
        set: |e, member| member.into(&mut e.headless),
    },
    Field {
        name: "files",
        about: "On turn_end, the files that agy and its subagents changed with their edit tools in that turn, as absolute paths. Files that a shell command changed are not among them. The variable has one to a line. JSON has a list, or null if agy's files do not show them.",
        get: |e| e.files.as_deref().map(Value::Paths),
        set: |e, member| {
            member.convert_into(&mut e.files, |all: Vec<String>| {
                Some(all.into_iter().filter_map(path).collect())
            })
        },
    },
    Field {
        name: "quota",
        about: "On turn_end:error, true when the error is a used-up quota.",
        get: |e| e.quota.map(Value::Flag),
        set: |e, member| member.into(&mut e.quota),
    },
    Field {
        name: "resets_at",
        about: "When that quota comes back, in RFC 3339 and UTC, if the error says.",
        get: |e| e.resets_at.map(|time| Value::owned(format!("{time:.0}"))),
        set: |e, member| member.into(&mut e.resets_at),
    },
    Field {
        name: "model",
        about: "On turn_end, the model that gave the turn's last reply.",
        get: |e| e.model.as_ref().map(Value::borrowed),
        set: |e, member| member.into_text(&mut e.model),
    },
    Field {
        name: "input_tokens",
        about: "On turn_end, how many tokens the turn sent to the model, cached ones included.",
        get: |e| e.input_tokens.map(Value::Number),
        set: |e, member| member.into(&mut e.input_tokens),
    },
    Field {
        name: "output_tokens",
        about: "On turn_end, how many tokens the model wrote in that turn, its thinking included.",
        get: |e| e.output_tokens.map(Value::Number),
        set: |e, member| member.into(&mut e.output_tokens),
    },
    Field {
        name: "tool_input",
        about: "For a dialog or a deny, the tool's arguments as agy stored them: an object in JSON, and JSON text elsewhere. It is private: only a hook with tool_input = true or {tool_input} gets it, and it is never logged or stored.",
        get: |e| e.tool_input.as_ref().map(Value::Json),
        set: |e, member| member.into(&mut e.tool_input),
    },
    Field {
        name: "branch",
        about: "The workspace's git branch, or with none the first 7 characters of the commit. A workspace hook gets it as it is when the hook starts. Elsewhere it is as it was read a moment before, as agy worked, so a workspace's first event and a late one may lack it.",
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
