//! Writes another machine's paths as `box:/home/me/api`, so that none can name a file of this one.

use std::ffi::OsString;
use std::path::PathBuf;

use serde_json::Value as Json;

use crate::model::Event;

/// A tool's argument whose name has one of these is a path. Others may hold a file's text.
const PATH_WORDS: [&str; 6] = ["path", "file", "dir", "cwd", "uri", "url"];

/// `owner` is the machine or container on which the paths mean something.
pub fn mark_paths(event: &mut Event, owner: &str) {
    let mark = |path: &mut PathBuf| {
        let mut marked = OsString::from(format!("{owner}:"));
        marked.push(&*path);
        *path = marked.into();
    };
    event.workspaces.iter_mut().for_each(mark);
    event.files.iter_mut().flatten().for_each(mark);
    // We read a container's data directory by a path of our own.
    if !event.conversation.is_local() {
        event.data_dir.iter_mut().for_each(mark);
        event.transcript.iter_mut().for_each(mark);
    }
    if let Some(detail) = &mut event.detail {
        mark_text(detail, owner);
    }
    if let Some(input) = &mut event.tool_input {
        mark_arguments(input, false, owner);
    }
}

fn mark_arguments(json: &mut Json, is_path: bool, owner: &str) {
    match json {
        Json::String(text) if is_path => mark_text(text, owner),
        Json::Array(items) => {
            for item in items {
                mark_arguments(item, is_path, owner);
            }
        }
        Json::Object(members) => {
            for (name, member) in members {
                let name = name.to_lowercase();
                let is_path = name == "target" || PATH_WORDS.iter().any(|word| name.contains(word));
                mark_arguments(member, is_path, owner);
            }
        }
        _ => {}
    }
}

fn mark_text(text: &mut String, owner: &str) {
    if text.starts_with('/') || text.starts_with("file://") {
        text.insert_str(0, &format!("{owner}:"));
    }
}
