//! Reads what earlier releases saved, as a journal of today's format.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;

use super::folder::StateDir;
use super::history::{OUTDATED_MARK, Reader};
use super::records::{self, RUN};
use crate::core::{Change, Round, SavedRun, SavedStage};
use crate::model::saved_state::{self, FOLDER, PAIRS, SavedState};
use crate::model::{
    Conversation, ConversationId, End, Event, Kind, LastEnd, Seen, Snapshot, Stored,
};
use crate::platform::paths::real;

/// The key of a conversation in journal format 1.
const ENTRY: &str = "entry";

#[derive(Deserialize)]
struct OldEntry {
    open: Vec<Stored>,
    latest: Stored,
    last_end: Option<End>,
    /// The `time` of the last `turn_end`, until the next turn started.
    end_told: Option<Timestamp>,
    unseen: Option<Timestamp>,
}

#[derive(Deserialize)]
struct OldRun {
    /// When the daemon took its event, in microseconds. It serves as the event's number too.
    event_id: i64,
    hook_key: String,
    hook_name: String,
    event: Stored,
    stage: OldStage,
    due: Timestamp,
    is_recorded: bool,
    is_outdated: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum OldStage {
    Delayed,
    Paused,
    Queued,
    Started,
}

/// From version 0.2. What the sources saved, and the history's batches, stay as they are.
pub fn journal_1(mut journal: SavedState) -> SavedState {
    let runs: Vec<OldRun> = take_all(&mut journal, RUN);
    let entries: Vec<OldEntry> = take_all(&mut journal, ENTRY);

    let mut changes = Vec::new();
    // Only an event that is owed a run needs its number.
    let mut newest = BTreeMap::new();
    for old in runs {
        let is_newest = !old.is_outdated;
        let run = run(old);
        if is_newest {
            newest.insert(run.event.conversation.clone(), Arc::clone(&run.event));
        }
        changes.push(Change::Run(run.id(), Some(run)));
    }
    for entry in entries {
        let conversation = conversation(entry, &mut newest);
        changes.push(Change::Conversation(
            conversation.latest().conversation.clone(),
            Some(conversation),
        ));
    }
    // `run --events -` saved runs, and no conversations.
    for (id, event) in newest {
        let mut conversation = Conversation::new(Snapshot::default(), Arc::clone(&event), None);
        conversation.note_event(&event, event.received);
        changes.push(Change::Conversation(id, Some(conversation)));
    }
    for change in changes {
        if let (key, Some(value)) = records::encode(change, true) {
            journal.insert(key, value);
        }
    }
    journal
}

/// A record that cannot be read stays, for [`records::decode`] to report.
fn take_all<T: for<'de> Deserialize<'de>>(journal: &mut SavedState, kind: &str) -> Vec<T> {
    let mut all = Vec::new();
    journal.retain(|key, value| {
        let record = (key.split(' ').next() == Some(kind)).then(|| serde_json::from_str(value));
        match record {
            Some(Ok(record)) => all.push(record),
            Some(Err(_)) | None => return true,
        }
        false
    });
    all
}

fn run(old: OldRun) -> SavedRun {
    let mut event = Event::from(old.event);
    event.seq = old.event_id.unsigned_abs();
    event.received = Timestamp::from_microsecond(old.event_id).unwrap_or_default();
    SavedRun {
        hook_key: old.hook_key,
        hook_name: old.hook_name,
        event: Arc::new(event),
        round: match (old.is_recorded, &old.stage) {
            (false, _) => Round::First,
            (true, OldStage::Paused) => Round::AfterPause,
            (true, _) => Round::Repeat,
        },
        stage: match old.stage {
            OldStage::Delayed => SavedStage::Delayed { due: old.due },
            OldStage::Paused => SavedStage::Paused,
            OldStage::Queued => SavedStage::Queued { since: old.due },
            OldStage::Started => SavedStage::Started,
        },
    }
}

fn conversation(
    entry: OldEntry,
    newest: &mut BTreeMap<ConversationId, Arc<Event>>,
) -> Conversation {
    let mut latest = Event::from(entry.latest);
    latest.received = latest.time;
    // A run's being outdated was not always saved, so the times decide.
    if let Some(owed) = newest
        .remove(&latest.conversation)
        .filter(|owed| owed.time == latest.time)
    {
        latest.seq = owed.seq;
    }
    let end = entry.end_told.zip(entry.last_end).map(|(time, end)| {
        let mut event = latest.clone();
        if event.time != time {
            // Its number must differ from the latest event's, which may be 0.
            event.seq = 1;
        }
        event.kind = Kind::TurnEnd;
        event.reason = Some(end.reason);
        event.time = time;
        LastEnd {
            event: Arc::new(event),
            seen: entry.unseen.map_or(Seen::NoNeed, Seen::NotSince),
        }
    });
    let snapshot = Snapshot {
        pairs: entry.open.into_iter().map(Event::from).collect(),
        last_end: entry.last_end,
    };
    Conversation::new(snapshot, Arc::new(latest), end)
}

/// From version 0.1, which kept its open pairs in the history. It had read `data_dirs`.
pub fn history_1(dir: &StateDir, data_dirs: &[PathBuf]) -> SavedState {
    let is_outdated = dir.path().join(OUTDATED_MARK).exists();
    let Some(old) = Reader::new(dir)
        .pairs_of_format_1()
        .filter(|_| !is_outdated)
    else {
        return SavedState::new();
    };
    let modified = |name| dir.path().join(name).metadata().ok()?.modified().ok();
    let written = ["history.db", "history.db-wal"]
        .into_iter()
        .filter_map(modified)
        .max();
    let written = written.and_then(|time| Timestamp::try_from(time).ok());
    let read_until = old.last_event.or(written).unwrap_or_else(Timestamp::now);

    let mut journal = SavedState::new();
    for path in data_dirs {
        let word = saved_state::path_word(&real(path));
        journal.insert(format!("{FOLDER} {word}"), read_until.to_string());
    }
    for (data_dir, id, state) in old.pairs {
        let word = saved_state::path_word(&real(OsStr::from_bytes(&data_dir).as_ref()));
        journal.insert(format!("{FOLDER} {word}"), read_until.to_string());
        journal.insert(format!("{PAIRS} {word} {id}"), state);
    }
    journal
}
