//! The key `host`: whose events a hook takes, and whose paths it gets as they are.

use super::patterns::Globs;
use crate::model::Event;

/// As a `host`, this machine under any name.
pub const LOCALHOST: &str = "localhost";
/// What stands for a container of this machine, as a `host` and before its paths.
pub const CONTAINER: &str = "container";

#[derive(Debug, Default)]
pub struct Hosts {
    pub globs: Globs,
}

impl Hosts {
    pub(super) fn pass(&self, event: &Event) -> bool {
        let is_this_machine = remote(event).is_none();
        self.globs.pass(event.host.as_deref())
            || (is_this_machine && self.names(LOCALHOST))
            || self.owner_of_paths(event).is_some_and(|it| self.names(it))
    }

    /// The machine or container on which the event's paths mean something. `None` for this one.
    pub fn owner_of_paths<'a>(&self, event: &'a Event) -> Option<&'a str> {
        let container = event.terminal.in_container.then_some(CONTAINER);
        remote(event).or(container)
    }

    /// The same, unless the hook has named it, and so knows that the paths are not this machine's.
    pub fn stranger<'a>(&self, event: &'a Event) -> Option<&'a str> {
        self.owner_of_paths(event).filter(|it| !self.names(it))
    }

    fn names(&self, host: &str) -> bool {
        !self.globs.is_empty() && self.globs.pass(Some(host))
    }
}

/// A line of `run --events` that comes from this machine has a remote with no name.
fn remote(event: &Event) -> Option<&str> {
    event
        .conversation
        .remote
        .as_deref()
        .filter(|name| !name.is_empty())
}
