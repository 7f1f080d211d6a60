//! The agy process that has a conversation open.

use std::ffi::OsString;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Serialised for a trace, which has no paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// Clock ticks from boot to its start, which tell it from a later process with its pid.
    pub ticks: u64,
    pub started: Option<Timestamp>,
    #[serde(skip)]
    pub cwd: Option<OsString>,
    #[serde(skip)]
    pub tty: Option<OsString>,
    #[serde(skip)]
    pub tmux_pane: Option<String>,
    #[serde(skip)]
    pub tmux_socket: Option<OsString>,
    /// A hook started it.
    pub nested: bool,
    /// It is in a container, and its folder is not the one of that path here.
    #[serde(default)]
    pub in_container: bool,
    /// It runs one prompt with no user interface. `None` if its command line cannot be read.
    pub headless: Option<bool>,
}

impl Process {
    pub fn is(&self, other: &Self) -> bool {
        self.pid == other.pid && self.ticks == other.ticks
    }
}
