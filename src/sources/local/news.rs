//! What one poll has found.

use crate::model::saved_state::StateChange;
use crate::model::{ConversationId, Event, Update};

#[derive(Default)]
pub struct News {
    /// One for each read of a conversation, in the order in which their events must fire.
    pub updates: Vec<Update>,
    /// What to save before the events fire, so that none fires twice.
    pub changes: Vec<StateChange>,
    /// Those that were asked for with `Feed::read_again`, and have now been read.
    pub up_to_date: Vec<ConversationId>,
}

impl News {
    pub fn has_events(&self) -> bool {
        self.updates.iter().any(|update| !update.events.is_empty())
    }

    pub fn into_events(self) -> impl Iterator<Item = Event> {
        self.updates.into_iter().flat_map(|update| update.events)
    }
}
