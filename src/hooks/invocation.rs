//! What one run's command is given: its arguments, its variables and its standard input.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::Value as Json;

use super::folder::Folder;
use super::{foreign, program};
use crate::agy::stop_hooks;
use crate::config::{self, Hook, Payload};
use crate::model::{Event, FIELDS, Field};
use crate::platform::checkout::branch_of;
use crate::platform::session::Session;
use crate::platform::supervise::{Logging, SHORTEST_QUOTE, Secret};
use crate::text;

/// The most that the system takes for one variable, with its name and two more bytes.
const MAX_VARIABLE: usize = 128 * 1024;
/// How many of the texts inside a `tool_input` are looked for in the output, each on its own.
const MAX_SECRETS: usize = 64;

/// One run of a hook.
#[derive(Clone)]
pub struct Launch {
    pub hook: Arc<Hook>,
    /// The hook's name in the history. One with no name of its own gets another when it is moved.
    pub name: String,
    pub event: Event,
    /// The index of the event's workspace that the hook's filter matched.
    pub workspace: usize,
    pub is_test: bool,
    pub session: Session,
}

/// What a run would start, and where.
#[derive(Debug)]
pub struct Preview {
    pub words: Vec<OsString>,
    pub folder: PathBuf,
}

/// Fails where the run would fail to start. Nothing is started.
pub fn preview(launch: &Launch) -> Result<Preview, String> {
    let invocation = Invocation::of(launch.clone());
    let folder = invocation.folder()?;
    folder.check()?;
    let command = invocation.command(&folder)?;
    let mut words = vec![program::name(&launch.hook).to_owned()];
    words.extend(command.get_args().map(OsString::from));
    Ok(Preview {
        words,
        folder: folder.path().to_owned(),
    })
}

/// A launch whose event holds only what its hook may have.
pub struct Invocation(Launch);

impl Invocation {
    /// For a workspace hook, a dead mount can hang it.
    pub fn of(mut launch: Launch) -> Self {
        let hook = &launch.hook;
        let mut event = launch.event.with_only(hook.private);
        event.files = hook.files(&launch.event, launch.workspace, launch.is_test);
        if let Some(owner) = hook.filter.hosts.stranger(&launch.event) {
            foreign::mark_paths(&mut event, owner);
        }
        event.prefer_workspace(launch.workspace);
        if hook.is_workspace_hook() && hook.filter.hosts.owner_of_paths(&event).is_none() {
            event.branch = event.workspace().and_then(|it| branch_of(it));
        }
        launch.event = event;
        Self(launch)
    }

    /// The files that it gets, if its hook takes files.
    pub fn files(&self) -> &[PathBuf] {
        match &self.0.event.files {
            Some(files) if self.0.hook.takes_files() => files,
            _ => &[],
        }
    }

    /// Whether all its files have gone since its event.
    pub fn lacks_files(&self) -> bool {
        self.0.hook.takes_files() && self.files().is_empty()
    }

    pub fn folder(&self) -> Result<Folder, String> {
        Folder::of(&self.0.hook, &self.0.event)
    }

    pub fn command(&self, folder: &Folder) -> Result<Command, String> {
        let Launch {
            hook,
            event,
            session,
            ..
        } = &self.0;
        let path = env::var_os("PATH").unwrap_or_else(|| program::DEFAULT_PATH.into());
        let mut command = Command::new(program::find(hook, Some(folder), &path)?);
        command.args(self.arguments());
        session.apply(&mut command);
        folder.enter(&mut command);
        for field in FIELDS {
            match self.variable(field)? {
                Some(value) => command.env(field.variable(), value),
                None => command.env_remove(field.variable()),
            };
        }
        command.env(stop_hooks::ID_VARIABLE, &event.conversation.id);
        command.envs(hook.env.iter().cloned());
        Ok(command)
    }

    fn arguments(&self) -> Vec<OsString> {
        let Launch { hook, event, .. } = &self.0;
        let templates = match &hook.command {
            config::Command::Shell(script) => return vec!["-c".into(), "--".into(), script.into()],
            config::Command::BuiltInNotification => return vec!["notify".into()],
            config::Command::Run { arguments, .. } => arguments,
        };
        let mut arguments = Vec::new();
        for template in templates {
            if template.is_only("files") {
                arguments.extend(event.files.iter().flatten().map(OsString::from));
            } else {
                arguments.push(template.fill(event));
            }
        }
        arguments
    }

    /// `None` for a value that a variable cannot hold whole. Standard input still has it.
    fn variable(&self, field: &Field) -> Result<Option<OsString>, String> {
        let Launch { hook, event, .. } = &self.0;
        let value = field.text(event);
        let fits = field.variable().len() + value.len() + 2 <= MAX_VARIABLE;
        if field.name != "files" {
            return Ok(fits.then_some(value));
        }
        let has_line_end = |file: &PathBuf| file.as_os_str().as_encoded_bytes().contains(&b'\n');
        let obstacle = if !fits {
            "the list of files is over 128 KiB"
        } else if event.files.iter().flatten().any(has_line_end) {
            "a file has a line end in its name"
        } else {
            return Ok(Some(value));
        };
        // Given no files, a command such as a formatter would take the whole folder.
        if hook.command.reads_variable(field) {
            return Err(format!(
                "{obstacle}, so AGY_FILES cannot hold it. Use {{files}} in `run`, or read `files` from the JSON on standard input"
            ));
        }
        Ok(None)
    }

    pub fn input(&self) -> String {
        let Launch { hook, event, .. } = &self.0;
        let line = match hook.payload {
            Payload::Agy => stop_hooks::payload(event),
            Payload::Event => event.to_json(),
        };
        line + "\n"
    }

    pub fn logging(&self) -> Logging {
        let Launch {
            hook,
            event,
            is_test,
            ..
        } = &self.0;
        Logging {
            label: format!("{} {}", hook.name, event.conversation.short()),
            secrets: if *is_test { Vec::new() } else { secrets(event) },
        }
    }
}

/// The event's private text, in each form in which the hook has it.
fn secrets(event: &Event) -> Vec<Secret> {
    let mut secrets = Vec::new();
    let mut add = |name, text: &str| {
        let text = text.trim().to_owned();
        if !text.is_empty() {
            secrets.push(Secret { name, text });
        }
    };
    if let Some(message) = &event.message {
        for form in [&text::clean(message), message] {
            let quoted = Json::from(form.as_str()).to_string();
            add("message", &quoted[1..quoted.len() - 1]);
            add("message", form);
        }
    }
    if let Some(input) = &event.tool_input {
        add("tool_input", &input.to_string());
        let mut texts = Vec::new();
        collect_texts(input, &mut texts);
        for text in texts.into_iter().take(MAX_SECRETS) {
            let quoted = Json::from(text).to_string();
            add("tool_input", &quoted[1..quoted.len() - 1]);
            add("tool_input", text);
        }
    }
    secrets
}

fn collect_texts<'a>(json: &'a Json, texts: &mut Vec<&'a str>) {
    match json {
        Json::String(text) if text.len() >= SHORTEST_QUOTE => texts.push(text),
        Json::Array(items) => items.iter().for_each(|item| collect_texts(item, texts)),
        Json::Object(members) => members.values().for_each(|item| collect_texts(item, texts)),
        _ => {}
    }
}
