//! What commands ask of the daemon, and its answers.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use crate::model::Event;
use crate::model::outcome::Record;
use crate::sources::remote::LinkState;
use crate::table::StoredEntry;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    About,
    /// Answered with a record for each hook, once all have ended.
    Test(Box<Event>),
    /// Answered once the snapshot's version is not this one.
    Snapshot {
        unless: Option<u64>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct About {
    pub version: String,
    pub config_file: OsString,
    pub data_dirs: Vec<OsString>,
    pub path: OsString,
    pub bus_address: Option<String>,
    // An older daemon, which may still run after an upgrade, sends none of these.
    #[serde(default)]
    pub links: Vec<LinkState>,
    #[serde(default)]
    pub dropped_log_lines: u64,
    /// Why it cannot load its config as that is now.
    #[serde(default)]
    pub refusal: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Snapshot {
    pub version: u64,
    pub entries: Vec<StoredEntry>,
    pub links: Vec<LinkState>,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Response {
    About(About),
    Test(Vec<Record>),
    Snapshot(Snapshot),
}
