//! The core's values as the journal's keys and values. All values are JSON.
//!
//! | Key | Holds |
//! | --- | --- |
//! | `conversation ID` | a conversation, without its title and commands |
//! | `run SEQ HOOK` | an owed run, with its event |
//! | `kept ID` | files for a later run or turn, or a hook's failure; only with a history |
//! | `totals` | the last event's number, and the like |
//! | `unrecorded NUMBER` | a batch that the history may still lack |
//! | `folder ...`, `pairs ...`, `link ...` | what a source has saved |

use std::sync::Arc;

use log::warn;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::core::{Change, Kept, Round, RunId, SavedRun, SavedStage, Totals};
use crate::model::saved_state::{self, SavedState, StateChange};
use crate::model::{Conversation, Event, Reason, State, Stored, StoredConversation};

const CONVERSATION: &str = "conversation";
pub const RUN: &str = "run";
const KEPT: &str = "kept";
const TOTALS: &str = "totals";
pub const UNRECORDED: &str = "unrecorded";

/// What the last daemon left for the core.
#[derive(Default)]
pub struct Saved {
    pub conversations: Vec<Conversation>,
    pub runs: Vec<SavedRun>,
    pub kept: Vec<Kept>,
    pub totals: Totals,
    /// False if something could not be read.
    pub is_whole: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredRun {
    hook_key: String,
    hook_name: String,
    event: Stored,
    round: Round,
    stage: SavedStage,
}

/// Whether a key's value may hold titles, commands, the names of files or a hook's output.
pub fn is_private(key: &str) -> bool {
    is_work(key) || key.starts_with(KEPT)
}

/// Whether a key stands for something that is still to be run or recorded.
pub fn is_work(key: &str) -> bool {
    key.starts_with(RUN) || key.starts_with(UNRECORDED)
}

pub fn encode(change: Change, has_history: bool) -> StateChange {
    match change {
        Change::Conversation(id, conversation) => {
            let stored = conversation.map(|it| store_conversation(&it, has_history));
            (
                format!("{CONVERSATION} {}", json(&id)),
                stored.as_ref().map(json),
            )
        }
        Change::Run(id, run) => (run_key(&id), run.map(store_run).as_ref().map(json)),
        Change::Kept(id, kept) => {
            let kept = kept.filter(|_| has_history);
            (format!("{KEPT} {}", json(&id)), kept.as_ref().map(json))
        }
        Change::Totals(totals) => (TOTALS.to_owned(), Some(json(&totals))),
        Change::Source(change) => change,
    }
}

/// Removes the paths and errors that were saved while there was a history.
pub fn without_history(journal: &SavedState) -> Vec<StateChange> {
    let kept = journal.keys().filter(|key| key.starts_with(KEPT));
    let mut changes = Vec::from_iter(kept.map(|key| (key.clone(), None)));
    for conversation in decode(journal).conversations {
        let id = conversation.latest().conversation.clone();
        changes.push(encode(Change::Conversation(id, Some(conversation)), false));
    }
    changes
}

pub fn decode(journal: &SavedState) -> Saved {
    let mut is_whole = true;
    let conversations: Vec<StoredConversation> = all_under(journal, CONVERSATION, &mut is_whole);
    let runs: Vec<StoredRun> = all_under(journal, RUN, &mut is_whole);
    let kept = all_under(journal, KEPT, &mut is_whole);
    if !is_whole {
        warn!("cannot read all that an earlier daemon saved, so some delayed runs may be lost");
    }
    let mut saved = Saved {
        conversations: conversations.into_iter().map(Conversation::from).collect(),
        runs: runs.into_iter().map(load_run).collect(),
        kept,
        totals: journal
            .get(TOTALS)
            .and_then(|value| serde_json::from_str(value).ok())
            .unwrap_or_default(),
        is_whole,
    };
    // No number may be given twice, even if the totals were what we could not read.
    let latest = saved.conversations.iter().map(|it| it.latest().seq);
    let used = latest.chain(saved.runs.iter().map(|run| run.event.seq));
    saved.totals.last_seq = used.fold(saved.totals.last_seq, u64::max);
    saved
}

/// The keys of the records that [`decode`] cannot read.
pub fn unreadable(journal: &SavedState) -> Vec<String> {
    let is_unreadable = |(key, value): &(&String, &String)| match key.split(' ').next() {
        Some(CONVERSATION) => serde_json::from_str::<StoredConversation>(value).is_err(),
        Some(RUN) => serde_json::from_str::<StoredRun>(value).is_err(),
        Some(KEPT) => serde_json::from_str::<Kept>(value).is_err(),
        _ => false,
    };
    journal
        .iter()
        .filter(is_unreadable)
        .map(|(key, _)| key.clone())
        .collect()
}

fn all_under<T: DeserializeOwned>(journal: &SavedState, kind: &str, is_whole: &mut bool) -> Vec<T> {
    let mut all = Vec::new();
    for (_, value) in saved_state::under(journal, kind) {
        match serde_json::from_str(value) {
            Ok(record) => all.push(record),
            Err(_) => *is_whole = false,
        }
    }
    all
}

/// With no history, a closed conversation leaves no path behind.
fn store_conversation(conversation: &Conversation, has_history: bool) -> StoredConversation {
    let keeps_paths = has_history || conversation.state() != State::Closed;
    StoredConversation::new(conversation, |event| {
        let mut kept = event.without_text();
        // `status` shows an error's text, and agy's files do not give it again.
        if has_history && event.reason == Some(Reason::Error) {
            kept.detail = event.detail_line();
        }
        if !keeps_paths {
            kept.workspaces.clear();
        }
        kept
    })
}

fn store_run(run: SavedRun) -> StoredRun {
    StoredRun {
        hook_key: run.hook_key,
        hook_name: run.hook_name,
        event: Stored::from(&run.event.without_private_fields()),
        round: run.round,
        stage: run.stage,
    }
}

fn load_run(stored: StoredRun) -> SavedRun {
    SavedRun {
        hook_key: stored.hook_key,
        hook_name: stored.hook_name,
        event: Arc::new(Event::from(stored.event)),
        round: stored.round,
        stage: stored.stage,
    }
}

/// The keys sort as the events came.
fn run_key(id: &RunId) -> String {
    format!("{RUN} {:020} {}", id.seq, saved_state::word(&id.hook))
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
