//! The conversations that the tracker follows: what it wants of each, and what we last read.

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use jiff::Timestamp;

use super::agenda::Agenda;
use crate::agy::layout::Layout;
use crate::agy::store_reader::{Attempt, StoreReader};
use crate::model::{Event, PrivateFields};
use crate::observation::{
    NextRead, Observation, Opener, PAGE, Row, RowRead, Selection, Start, Step,
};

/// Each connection to a store takes some 100 KB, and connecting again a fraction of a millisecond.
const MAX_CONNECTED: usize = 12;

pub struct Followed {
    layout: Layout,
    conversations: BTreeMap<String, Conversation>,
    /// The stores that were read last, oldest first. Only they keep their connections.
    connected: VecDeque<String>,
}

pub struct Conversation {
    wanted: NextRead,
    /// As the tracker last saw it.
    row: Option<Row>,
    /// The conversation whose lock counts: itself, or a subagent's first ancestor.
    root: String,
    /// `None` while it is at rest.
    store: Option<Box<StoreReader>>,
    last_opener: Option<Opener>,
}

impl Conversation {
    pub fn wanted(&self) -> &NextRead {
        &self.wanted
    }

    pub fn row(&self) -> Option<&Row> {
        self.row.as_ref()
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    /// Whether it is only a bookmark from before a restart, which need not be read unless it has news.
    pub fn is_unread_bookmark(&self) -> bool {
        self.wanted.at_rest && self.row.is_none()
    }
}

impl Followed {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            conversations: BTreeMap::new(),
            connected: VecDeque::new(),
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn respell(&mut self, layout: Layout) {
        self.layout = layout;
        for conversation in self.conversations.values_mut() {
            conversation.store = None;
        }
    }

    pub fn get(&self, id: &str) -> Option<&Conversation> {
        self.conversations.get(id)
    }

    pub fn contains(&self, id: &str) -> bool {
        self.conversations.contains_key(id)
    }

    /// In the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Conversation)> {
        self.conversations.iter().map(|(id, it)| (id.as_str(), it))
    }

    pub fn follow(&mut self, id: &str, wanted: NextRead) {
        if let Some(conversation) = self.conversations.get_mut(id) {
            conversation.wanted = wanted;
            return;
        }
        let conversation = Conversation {
            wanted,
            row: None,
            root: id.to_owned(),
            store: None,
            last_opener: None,
        };
        self.conversations.insert(id.to_owned(), conversation);
    }

    /// Begins with one that the tracker does not know yet. Its steps after `since` are of interest.
    pub fn follow_from(&mut self, id: &str, since: Option<Timestamp>) {
        let wanted = NextRead {
            steps: Selection {
                start: since.map_or(Start::LastTurn, Start::Time),
                page: Some(PAGE),
                ..Selection::default()
            },
            ..NextRead::default()
        };
        self.follow(id, wanted);
    }

    /// Returns its last row.
    pub fn forget(&mut self, id: &str) -> Option<Row> {
        self.conversations.remove(id)?.row
    }

    /// The tracker is about to get this observation. Returns whether its store has a new opener.
    pub fn note_observed(&mut self, id: &str, root: &str, observation: &Observation) -> bool {
        let Some(conversation) = self.conversations.get_mut(id) else {
            return false;
        };
        if observation.row != RowRead::Failed {
            conversation.row = observation.row.found().cloned();
            root.clone_into(&mut conversation.root);
        }
        let view = observation.store.view();
        let Some(opener) = view.and_then(|view| view.steps.iter().rev().find_map(Step::opener))
        else {
            return false;
        };
        conversation.last_opener.replace(opener) != Some(opener)
    }

    /// Reads what the tracker wants of a store. `None` for a conversation that is not followed.
    pub fn read_store(&mut self, id: &str, now: Instant) -> Option<Attempt> {
        let selection = self.get(id)?.wanted.steps.clone();
        Some(self.connect(id)?.read(&selection, now))
    }

    pub fn fill_in(&mut self, event: &mut Event, private: PrivateFields) {
        let id = event.conversation.id.clone();
        match self.connect(&id) {
            Some(store) => store.fill_in(event, private),
            None => StoreReader::new(&self.layout, &id).fill_in(event, private),
        }
    }

    fn connect(&mut self, id: &str) -> Option<&mut StoreReader> {
        self.connected.retain(|other| other != id);
        if self.connected.len() >= MAX_CONNECTED
            && let Some(oldest) = self.connected.pop_front()
            && let Some(conversation) = self.conversations.get_mut(&oldest)
            && let Some(store) = &mut conversation.store
        {
            store.rest();
        }
        let conversation = self.conversations.get_mut(id)?;
        self.connected.push_back(id.to_owned());
        let open = || Box::new(StoreReader::new(&self.layout, id));
        Some(conversation.store.get_or_insert_with(open))
    }

    /// Frees the stores of conversations at rest. One whose read is still to come keeps its progress.
    pub fn close_stores_at_rest(&mut self, agenda: &Agenda) {
        for (id, conversation) in &mut self.conversations {
            if conversation.wanted.at_rest && !agenda.contains(id) {
                conversation.store = None;
            }
        }
    }
}
