//! Which file a finished tool has changed, if any.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use prost::Message;
use rusqlite::{Connection, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::agy::blob::{METADATA, PAYLOAD};
use crate::agy::codes::{CallMetadata, EDIT_TOOLS};
use crate::agy::layout::{MAX_PATH, is_artifact, path_of_uri};
use crate::tracker::observation::Edit;

const FILE_EDIT_TYPE: &[u8] = b".FileEdit";

/// For a tool's step that has succeeded.
pub fn read(sql: &Connection, conversation: &str, at: i64) -> Result<Edit> {
    Ok(match recorded(sql, at)? {
        Edit::File(path) if is_artifact(&path, conversation) => Edit::None,
        edit => edit,
    })
}

/// The tool's result names the file best, and else its call.
fn recorded(sql: &Connection, at: i64) -> Result<Edit> {
    let Some(metadata) = METADATA.decode::<CallMetadata>(sql, at)? else {
        return Ok(Edit::Unknown);
    };
    let payload: Payload = PAYLOAD.decode(sql, at)?.unwrap_or_default();
    let call = metadata.call.unwrap_or_default();
    let result = payload.file_edit();
    if result.is_none() && !EDIT_TOOLS.contains(&&*call.tool()) {
        return Ok(Edit::None);
    }
    if payload.is_agys_own() {
        return Ok(Edit::None);
    }
    if let Some(path) = result.and_then(|edit| whole_path(&edit.path)) {
        return Ok(Edit::File(path.into()));
    }
    let arguments: Arguments = call.parse().unwrap_or_default();
    if arguments.is_artifact == true {
        return Ok(Edit::None);
    }
    let named = arguments.target_file.as_str().or(arguments.path.as_str());
    let path = named.and_then(|path| whole_path(path.as_bytes()));
    Ok(path.map_or(Edit::Unknown, |path| Edit::File(path.into())))
}

/// `None` for a relative path: the store does not say where it starts.
fn whole_path(text: &[u8]) -> Option<PathBuf> {
    let from_uri = path_of_uri(text);
    let path = Path::new(from_uri.as_deref().unwrap_or(OsStr::from_bytes(text)));
    let is_usable = path.is_absolute() && path.as_os_str().len() <= MAX_PATH && !text.contains(&0);
    // Without `.` and doubled slashes, one file has one spelling.
    is_usable.then(|| path.components().collect())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Arguments {
    target_file: Value,
    path: Value,
    is_artifact: Value,
}

impl Payload {
    fn file_edit(&self) -> Option<&FileEdit> {
        let typed = self.tool.as_ref()?.result.as_ref()?.typed.as_ref()?;
        let is_edit = typed.type_name.ends_with(FILE_EDIT_TYPE);
        typed.value.as_ref().filter(|_| is_edit)
    }

    /// Whether the file is a plan, a note or the like.
    fn is_agys_own(&self) -> bool {
        match (self.file_edit(), &self.code_action) {
            (Some(edit), _) => edit.is_artifact,
            (None, Some(action)) => action.is_artifact || action.is_knowledge,
            (None, None) => false,
        }
    }
}

#[derive(Message)]
struct Payload {
    /// An edit in older versions of agy, and in the engine.
    #[prost(message, optional, tag = "10")]
    code_action: Option<CodeAction>,
    #[prost(message, optional, tag = "140")]
    tool: Option<Tool>,
}

#[derive(Message)]
struct CodeAction {
    #[prost(bool, tag = "21")]
    is_artifact: bool,
    #[prost(bool, tag = "24")]
    is_knowledge: bool,
}

#[derive(Message)]
struct Tool {
    #[prost(message, optional, tag = "2")]
    result: Option<ToolResult>,
}

#[derive(Message)]
struct ToolResult {
    #[prost(message, optional, tag = "6")]
    typed: Option<TypedResult>,
}

/// Protobuf's `Any`. Its value means nothing unless the name is that of a file edit.
#[derive(Message)]
struct TypedResult {
    #[prost(bytes = "vec", tag = "1")]
    type_name: Vec<u8>,
    #[prost(message, optional, tag = "2")]
    value: Option<FileEdit>,
}

#[derive(Message)]
struct FileEdit {
    #[prost(bytes = "vec", tag = "2")]
    path: Vec<u8>,
    #[prost(bool, tag = "6")]
    is_artifact: bool,
}
