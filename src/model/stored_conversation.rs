//! A conversation as the journal keeps it, and as the daemon sends it to `status`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::conversation::{Conversation, LastEnd, Seen};
use super::event::Event;
use super::snapshot::{End, Snapshot};
use super::stored::Stored;

#[derive(Serialize, Deserialize)]
pub struct StoredConversation {
    pairs: Vec<Stored>,
    last_end: Option<End>,
    latest: Stored,
    end: Option<(Stored, Seen)>,
}

impl StoredConversation {
    /// `keep` makes of each event what is to be stored of it.
    pub fn new(conversation: &Conversation, keep: impl Fn(&Event) -> Event) -> Self {
        let store = |event: &Event| Stored::from(&keep(event));
        Self {
            pairs: conversation.snapshot().pairs.iter().map(store).collect(),
            last_end: conversation.snapshot().last_end,
            latest: store(conversation.latest()),
            end: conversation.end().map(|end| (store(&end.event), end.seen)),
        }
    }
}

impl From<StoredConversation> for Conversation {
    fn from(stored: StoredConversation) -> Self {
        let snapshot = Snapshot {
            pairs: stored.pairs.into_iter().map(Event::from).collect(),
            last_end: stored.last_end,
        };
        let end = stored.end.map(|(event, seen)| LastEnd {
            event: Arc::new(event.into()),
            seen,
        });
        Self::new(snapshot, Arc::new(stored.latest.into()), end)
    }
}
