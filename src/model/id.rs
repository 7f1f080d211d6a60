//! What tells one conversation from all others.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ConversationId {
    /// The other machine that it is on. `None` for this one.
    pub remote: Option<String>,
    /// A name for its data directory that stays the same however the path is spelled.
    pub data_dir: String,
    /// agy's own id.
    pub id: String,
}

impl ConversationId {
    pub fn is_local(&self) -> bool {
        self.remote.is_none()
    }

    /// The start of agy's id: enough for a person to tell two apart.
    pub fn short(&self) -> String {
        self.id.chars().take(8).collect()
    }

    /// Whether a user who types this means this conversation.
    pub fn is_called(&self, typed: &str) -> bool {
        typed == self.id || typed == self.short()
    }
}
