//! Snapshots for a sender that gives only events, as `watch --json` does.

use std::collections::BTreeMap;

use crate::model::{ConversationId, Event, Snapshot, State, Update};

/// A sender that opens more conversations than this, and closes none, makes us forget some.
const MAX_OPEN: usize = 4096;

#[derive(Default)]
pub struct Inferred(BTreeMap<ConversationId, Snapshot>);

impl Inferred {
    pub fn update_for(&mut self, event: Event) -> Update {
        let conversation = event.conversation.clone();
        let mut snapshot = self.0.remove(&conversation).unwrap_or_default();
        snapshot.infer_from(&event);
        self.set(conversation.clone(), snapshot.clone());
        Update {
            conversation,
            events: vec![event],
            snapshot,
        }
    }

    fn set(&mut self, conversation: ConversationId, snapshot: Snapshot) {
        if self.0.len() == MAX_OPEN {
            self.0.pop_first();
        }
        if snapshot.state() == State::Closed {
            self.0.remove(&conversation);
        } else {
            self.0.insert(conversation, snapshot);
        }
    }
}
