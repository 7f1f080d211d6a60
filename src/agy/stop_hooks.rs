//! agy's own Stop hooks: the file that lists them, and the payload that they read.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::codes::termination_name;
use super::layout::Layout;
use crate::model::{Event, Kind, Reason};

/// The ends of a turn for which agy runs no Stop hook.
pub const ENDS_WITHOUT_STOP: [Reason; 3] = [Reason::Denied, Reason::Interrupted, Reason::Exited];
pub const ID_VARIABLE: &str = "ANTIGRAVITY_CONVERSATION_ID";
const STOP: &str = "Stop";
const DEFAULT_TIMEOUT_S: f64 = 30.0;

/// What agy would have sent a Stop hook for this event, on one line.
pub fn payload(event: &Event) -> String {
    let text = |path: Option<&PathBuf>| {
        path.map(|path| path.to_string_lossy().into_owned())
            .unwrap_or_default()
    };
    let artifacts = event
        .data_dir
        .clone()
        .and_then(|dir| Layout(dir).artifacts(&event.conversation.id));
    let mut payload = json!({
        "conversationId": event.conversation.id,
        "workspacePaths": event.workspaces.iter().map(Some).map(text).collect::<Vec<_>>(),
        "transcriptPath": text(event.transcript.as_ref()),
        "artifactDirectoryPath": text(artifacts.as_ref()),
        "terminationReason": termination_name(event.reason, event.record.code),
        "error": event.detail_line().filter(|_| event.reason == Some(Reason::Error)).unwrap_or_default(),
        "fullyIdle": event.background != Some(true),
        "executionNum": event.record.continuations,
        "hookEventName": STOP,
        "cwd": text(event.workspace()),
    });
    // On a deny, the message is what the user typed.
    let is_reply = event.kind == Kind::TurnEnd && event.reason != Some(Reason::Denied);
    if let Some(reply) = event.message.as_deref().filter(|_| is_reply) {
        payload["finalModelOutput"] = reply.into();
    }
    payload.to_string()
}

#[derive(Default)]
pub struct Listing {
    pub hooks: Vec<StopHook>,
    /// What was left out, and why.
    pub skipped: Vec<String>,
}

pub struct StopHook {
    pub group: String,
    pub command: String,
    pub timeout_s: f64,
}

/// Reads the text of a `hooks.json`.
pub fn list(file: &Path, text: &str) -> anyhow::Result<Listing> {
    let file = file.display();
    let groups: serde_json::Map<String, Value> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            anyhow::anyhow!(
                "{file} is not a JSON object of hooks: {error}. Mend it, or name another file"
            )
        })?;
    let mut listing = Listing::default();
    for (group, events) in groups {
        match events.as_object() {
            None => listing
                .skipped
                .push(format!("{group}: not a group of hooks")),
            Some(events) if events.get("enabled") == Some(&json!(false)) => {
                listing.skipped.push(format!("{group}: disabled"))
            }
            Some(events) => {
                for (event, hooks) in events.iter().filter(|(key, _)| *key != "enabled") {
                    if event.eq_ignore_ascii_case(STOP) {
                        listing.add(&group, hooks);
                    } else {
                        listing.skipped.push(format!(
                            "{group}: {event} is not a Stop hook, and stays with agy"
                        ));
                    }
                }
            }
        }
    }
    Ok(listing)
}

impl Listing {
    fn add(&mut self, group: &str, hook: &Value) {
        if let Some(hooks) = hook.as_array().or(hook["hooks"].as_array()) {
            return hooks.iter().for_each(|hook| self.add(group, hook));
        }
        let command = hook["command"]
            .as_str()
            .filter(|command| !command.trim().is_empty() && !command.contains('\0'));
        match (hook["type"].as_str().unwrap_or("command"), command) {
            _ if hook["enabled"] == false => {
                self.skipped.push(format!("{group}: a disabled Stop hook"))
            }
            ("command", Some(command)) => self.hooks.push(StopHook {
                group: group.to_owned(),
                command: command.to_owned(),
                timeout_s: hook["timeout"]
                    .as_f64()
                    .filter(|&seconds| seconds > 0.0)
                    .unwrap_or(DEFAULT_TIMEOUT_S),
            }),
            ("command", None) => self
                .skipped
                .push(format!("{group}: a Stop hook with no command")),
            (kind, _) => self.skipped.push(format!(
                "{group}: a Stop hook of type {kind}, which is not a command"
            )),
        }
    }
}
