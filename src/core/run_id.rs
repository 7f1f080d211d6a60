//! What tells one run from all others: its hook and its event.

use crate::model::ConversationId;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId {
    pub seq: u64,
    /// The hook's key.
    pub hook: String,
    pub conversation: ConversationId,
}
