//! What commands ask of the daemon, and its answers.

use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::outcome::Record;
use crate::model::{ConversationId, HookState, LinkState, Stored, StoredConversation};

/// It rises with each change to this file. After an upgrade the old daemon may still be running.
pub const PROTOCOL: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    About,
    /// Answered with a record for each hook, once all have ended.
    Sample(Box<Sample>),
    /// Answered once the overview's version is not this one.
    Overview {
        unless: Option<u64>,
    },
}

/// A made-up event from `test`.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub event: Stored,
    pub hooks: Hooks,
}

/// Which hooks are tried on a sample.
#[derive(Clone, Serialize, Deserialize)]
pub enum Hooks {
    All,
    Named(String),
    /// None of the config's, and the built-in notification whether or not it is in use.
    NotificationOnly,
}

/// Every release answers `About` with at least this.
#[derive(Deserialize)]
pub struct Release {
    pub version: String,
    pub protocol: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub version: String,
    pub protocol: u32,
    pub config_file: OsString,
    pub data_dirs: Vec<OsString>,
    pub path: OsString,
    pub bus_address: Option<String>,
    pub links: Vec<LinkState>,
    pub dropped_log_lines: u64,
    /// Why it cannot load its config as that is now.
    pub refusal: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub version: u64,
    /// False while it follows no files, for want of a good config.
    pub is_watching: bool,
    /// Those that `status` lists, and those with an unseen end on a remote.
    pub conversations: Vec<StoredConversation>,
    /// When the user saw each last end of this machine that they have seen.
    pub seen: Vec<(ConversationId, Timestamp)>,
    pub links: Vec<LinkState>,
    /// Those that are running or have failed.
    #[serde(default)]
    pub hooks: Vec<HookState>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Response {
    About(About),
    Sample(Vec<Record>),
    Overview(Overview),
}
