//! The one table of fields. It gives each its variable, its placeholder, its JSON member and its
//! entry in the manual.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};

use serde::{Serialize, Serializer};

use super::edge::Event;
use crate::text;

#[derive(Debug)]
pub struct Field {
    pub name: &'static str,
    pub about: &'static str,
    get: fn(&Event) -> Option<Value<'_>>,
}

pub(super) enum Value<'a> {
    Text(Cow<'a, OsStr>),
    Number(i64),
    Flag(bool),
}

fn lend<T: AsRef<OsStr> + ?Sized>(text: &T) -> Value<'_> {
    Value::Text(Cow::Borrowed(text.as_ref()))
}

fn own(text: String) -> Value<'static> {
    Value::Text(Cow::Owned(text.into()))
}

pub static FIELDS: [Field; 25] = [
    Field {
        name: "event",
        about: "The event's name.",
        get: |e| Some(lend(e.kind.name())),
    },
    Field {
        name: "reason",
        about: "Why it happened, for the events that have a reason.",
        get: |e| e.reason.map(|reason| lend(reason.name())),
    },
    Field {
        name: "conversation_id",
        about: "agy's id of the conversation. ANTIGRAVITY_CONVERSATION_ID holds it too.",
        get: |e| Some(lend(&e.conversation_id)),
    },
    Field {
        name: "parent_id",
        about: "For a subagent, the conversation that started it.",
        get: |e| e.parent_id.as_ref().map(lend),
    },
    Field {
        name: "title",
        about: "The conversation's title, which is often empty. Never the prompt.",
        get: |e| e.title.as_ref().map(lend),
    },
    Field {
        name: "step_count",
        about: "How many prompts, replies and tool calls the conversation has, as agy counts them.",
        get: |e| e.step_count.map(Value::Number),
    },
    Field {
        name: "workspace",
        about: "The first workspace as a path, or else agy's working directory.",
        get: |e| e.workspace().map(lend),
    },
    Field {
        name: "project",
        about: "The last component of the workspace.",
        get: |e| e.workspace()?.file_name().map(lend),
    },
    Field {
        name: "time",
        about: "When the event fired, in RFC 3339 and UTC.",
        get: |e| Some(own(format!("{:.6}", e.time))),
    },
    Field {
        name: "duration_ms",
        about: "On a closing event, milliseconds since its opening event. Empty when the files do not show the start. For a waiting hook that runs later, by after, repeat or the end of a pause, how long the dialog has waited.",
        get: |e| e.duration?.as_millis().try_into().ok().map(Value::Number),
    },
    Field {
        name: "duration",
        about: "The same, written like 1m 12s.",
        get: |e| e.duration.map(text::duration).map(own),
    },
    Field {
        name: "background",
        about: "On turn_end, true when a background command or a subagent still runs.",
        get: |e| e.background.map(Value::Flag),
    },
    Field {
        name: "tool",
        about: "For a dialog or a deny, the tool that agy called.",
        get: |e| e.tool.as_ref().map(lend),
    },
    Field {
        name: "detail",
        about: "That tool's command, file, folder, URL, search or question. For an error, its text.",
        get: |e| e.detail.as_ref().map(lend),
    },
    Field {
        name: "pid",
        about: "The agy process. Like the next three, it is remembered after agy has gone.",
        get: |e| e.terminal.pid.map(|pid| Value::Number(pid.into())),
    },
    Field {
        name: "tty",
        about: "agy's terminal, such as /dev/pts/3.",
        get: |e| e.terminal.tty.as_ref().map(lend),
    },
    Field {
        name: "tmux_pane",
        about: "agy's tmux pane, such as %4.",
        get: |e| e.terminal.tmux_pane.as_ref().map(lend),
    },
    Field {
        name: "tmux_socket",
        about: "The socket of that tmux server, for tmux -S.",
        get: |e| e.terminal.tmux_socket.as_ref().map(lend),
    },
    Field {
        name: "nested",
        about: "True when a hook started this agy.",
        get: |e| Some(Value::Flag(e.nested)),
    },
    Field {
        name: "host",
        about: "The name of the machine where agy runs: for a [[remote]], its name.",
        get: |e| e.host.as_ref().map(lend),
    },
    Field {
        name: "data_dir",
        about: "agy's data directory.",
        get: |e| e.data_dir.as_ref().map(lend),
    },
    Field {
        name: "transcript",
        about: "The path of the conversation's transcript_full.jsonl.",
        get: |e| e.transcript.as_ref().map(lend),
    },
    Field {
        name: "late",
        about: "True when it is told late: it happened while the daemon was not running, or while the link to its host was down or held up.",
        get: |e| Some(Value::Flag(e.late)),
    },
    Field {
        name: "needs_review",
        about: "On turn_end, true when agy has written a plan and waits for your review. detail is then the plan's file.",
        get: |e| e.needs_review.map(Value::Flag),
    },
    Field {
        name: "message",
        about: "On turn_end, the start of agy's last reply in that turn. It is private: only a hook with message = true or {message} gets it, and it is never logged or stored.",
        get: |e| e.message.as_ref().map(lend),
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
        match self.value(event) {
            None => OsString::new(),
            Some(Value::Text(text)) => text.into_owned(),
            Some(Value::Number(number)) => number.to_string().into(),
            Some(Value::Flag(flag)) => flag.to_string().into(),
        }
    }

    pub(super) fn value<'a>(&self, event: &'a Event) -> Option<Value<'a>> {
        (self.get)(event)
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            // JSON cannot hold a path that is not UTF-8. The environment has its true bytes.
            Self::Text(text) => to.serialize_str(&text.to_string_lossy()),
            Self::Number(number) => to.serialize_i64(*number),
            Self::Flag(flag) => to.serialize_bool(*flag),
        }
    }
}
