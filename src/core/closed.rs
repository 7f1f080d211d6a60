//! The closed conversations, in the order in which they are forgotten.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::{Conversation, ConversationId, Event, Reason, State};

/// A closed conversation is kept for a while, as its end may be unseen or on the screen.
const MAX_CLOSED: usize = 256;
/// The same for those whose turns ended in a gap, which can be a great many at once.
const MAX_CLOSED_IN_A_GAP: usize = 2048;
const CLOSED_KEPT: SignedDuration = SignedDuration::from_hours(24);
const LISTED_KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);

/// By the number of each one's latest event, with when that came.
type Oldest = BTreeMap<(u64, ConversationId), Timestamp>;

#[derive(Default)]
pub struct Closed {
    unseen_from_a_gap: Oldest,
    /// The others that `status` lists.
    listed: Oldest,
    unlisted: Oldest,
}

impl Closed {
    /// One that is open is left out.
    pub fn insert(&mut self, conversation: &Conversation) {
        if conversation.state() == State::Closed {
            let received = conversation.latest().received;
            self.list_of(conversation)
                .insert(key(conversation), received);
        }
    }

    pub fn remove(&mut self, conversation: &Conversation) {
        self.list_of(conversation).remove(&key(conversation));
    }

    /// Takes out one that is too old, or one too many.
    pub fn remove_old(&mut self, now: Timestamp) -> Option<ConversationId> {
        let is_crowded = self.listed.len() + self.unlisted.len() > MAX_CLOSED;
        let is_gap_crowded = self.unseen_from_a_gap.len() > MAX_CLOSED_IN_A_GAP;
        let lists = [
            (&mut self.unlisted, CLOSED_KEPT, is_crowded),
            (&mut self.listed, LISTED_KEPT, is_crowded),
            (&mut self.unseen_from_a_gap, LISTED_KEPT, is_gap_crowded),
        ];
        lists.into_iter().find_map(|(list, kept, is_crowded)| {
            let oldest = list.first_entry()?;
            let must_go = is_crowded || now.duration_since(*oldest.get()) > kept;
            let ((_, id), _) = must_go.then(|| oldest.remove_entry())?;
            Some(id)
        })
    }

    fn list_of(&mut self, conversation: &Conversation) -> &mut Oldest {
        let is_from_a_gap = |end: &Event| end.late && end.reason != Some(Reason::Exited);
        if !conversation.is_listed() {
            &mut self.unlisted
        } else if conversation
            .end()
            .is_some_and(|end| is_from_a_gap(&end.event))
        {
            &mut self.unseen_from_a_gap
        } else {
            &mut self.listed
        }
    }
}

fn key(conversation: &Conversation) -> (u64, ConversationId) {
    let latest = conversation.latest();
    (latest.seq, latest.conversation.clone())
}
