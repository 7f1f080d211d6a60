//! Checks of agy's files, of our view of them, and of what has come of it.

use std::fs;
use std::path::Path;

use super::finding::Finding::{Fail, Ok as Fine, Warn};
use super::finding::Findings;
use crate::agy::{Layout, checkup};
use crate::model::saved_state::SavedState;
use crate::model::{Kind, Reason};
use crate::platform::places::show;
use crate::platform::procfs;
use crate::runtime::Settings;
use crate::sources::local::Feed;
use crate::sqlite;
use crate::store::StateDir;
use crate::store::history::{Entry, Fault, Query, Reader};
use crate::text::count;

const RECENT_EVENTS: u32 = 500;
const REPORT_IT: &str = "If agy has just updated itself, upgrade agy-hookd, or report this output";

pub fn data_dir(dir: &Path) -> Findings {
    if let Err(error) = fs::read_dir(dir) {
        return vec![(
            "data dir",
            Fail(format!(
                "{}: {error}. Run agy once, or set `data_dir` to where it keeps its files",
                show(dir)
            )),
        )];
    }
    let layout = Layout(dir.to_owned());
    let summaries = match checkup::summaries(&layout) {
        Ok(facts) if facts.missing_columns.is_empty() => Fine(format!(
            "{}, in a known schema",
            count(facts.rows, "conversation")
        )),
        Ok(facts) => Warn(format!(
            "{}, but no column {}, so events have less detail. Upgrade agy",
            count(facts.rows, "conversation"),
            facts.missing_columns.join(", ")
        )),
        Err(sqlite::Error::Missing) => Warn(
            "no conversation_summaries.db yet. Send agy a prompt; it must be 1.2 or newer"
                .to_owned(),
        ),
        Err(why) => Fail(format!(
            "conversation_summaries.db cannot be read: {why}. {REPORT_IT}"
        )),
    };
    let stores = checkup::stores(&layout);
    let (tried, faults): (_, Vec<_>) = (
        stores.len(),
        stores.into_iter().filter_map(Result::err).collect(),
    );
    let stores = match faults.first() {
        None if tried == 0 => Warn(
            "none yet. Without them dialogs go unseen, and reasons are unknown. Send agy a prompt"
                .to_owned(),
        ),
        None => Fine(format!("the newest {tried} can be read")),
        Some(why) => {
            let words = format!(
                "{} of the newest {tried} cannot be read: {why}. {REPORT_IT}",
                faults.len()
            );
            if faults.len() == tried {
                Fail(words)
            } else {
                Warn(words)
            }
        }
    };
    vec![
        ("data dir", Fine(show(dir))),
        ("summaries", summaries),
        ("stores", stores),
    ]
}

pub fn watching(settings: &Settings) -> Findings {
    let mut feed = Feed::default();
    feed.set_data_dirs(settings.data_dirs(), &SavedState::new());
    let limits = format!(
        "max_user_watches is {}, max_user_instances is {}",
        sysctl("fs/inotify/max_user_watches"),
        sysctl("fs/inotify/max_user_instances")
    );
    let inotify = match (feed.watch(None), settings.config().poll_interval) {
        (Ok(()), _) => Fine(format!("watches can be set; {limits}")),
        (Err(_), Some(_)) => Warn(format!(
            "no watches can be set, so only `poll_interval` finds changes; {limits}"
        )),
        (Err(error), None) => Fail(format!("{error}; {limits}")),
    };
    feed.first_look();
    let open: Vec<_> = feed
        .all_open()
        .into_iter()
        .filter_map(|mut open| open.snapshot.pairs.pop())
        .collect();
    let summaries = settings
        .data_dirs()
        .iter()
        .filter_map(|dir| checkup::summaries(&Layout(dir.clone())).ok());
    let has_owner = |id: &String| {
        open.iter()
            .any(|pair| pair.conversation.id == *id && pair.terminal.pid.is_some())
    };
    let unowned = summaries
        .flat_map(|facts| facts.running)
        .filter(|id| !has_owner(id))
        .count();
    let locks = match procfs::flocks() {
        Err(error) => Fail(format!(
            "cannot read /proc/locks: {error}. Without it no exit is seen; mount /proc whole"
        )),
        Ok(_) if unowned > 0 => Warn(format!(
            "{unowned} running with no lock in sight, so their exits go unseen. Unless agy has crashed, it runs outside our container: run agy-hookd on the host, or beside agy"
        )),
        Ok(_) => Fine(format!("{} open", count(open.len(), "conversation"))),
    };
    vec![("inotify", inotify), ("locks", locks)]
}

fn recent(state: &StateDir) -> Result<Vec<Entry>, Fault> {
    let mut reader = Reader::new(state);
    let ids = reader.find(&Query {
        limit: Some(RECENT_EVENTS),
        ..Query::default()
    })?;
    Ok(reader
        .pages(&ids)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter()
        .flatten()
        .collect())
}

pub fn history(state: &StateDir) -> Findings {
    let entries = match recent(state) {
        Ok(entries) => entries,
        Err(fault) => return vec![("history", Warn(fault.to_string()))],
    };
    let ends: Vec<_> = entries
        .iter()
        .filter(|entry| entry.event.kind == Kind::TurnEnd)
        .collect();
    let unknown = ends
        .iter()
        .filter(|entry| entry.event.reason == Some(Reason::Unknown))
        .count();
    let reasons = format!(
        "{unknown} of the last {} ended with the reason unknown",
        count(ends.len(), "turn")
    );
    // Why a hook failed is its own output, which may quote a title.
    let failed = entries
        .iter()
        .flat_map(|entry| &entry.hooks)
        .filter(|record| record.has_failed())
        .count();
    let runs = format!(
        "{} failed over the last {}",
        count(failed, "hook run"),
        count(entries.len(), "event")
    );
    vec![
        (
            "reasons",
            if unknown * 10 > ends.len() {
                Warn(format!("{reasons}. {REPORT_IT}"))
            } else {
                Fine(reasons)
            },
        ),
        (
            "history",
            if failed > 0 {
                Warn(format!("{runs}. `agy-hookd history` says why"))
            } else {
                Fine(runs)
            },
        ),
    ]
}

pub fn sysctl(name: &str) -> String {
    fs::read_to_string(Path::new("/proc/sys").join(name))
        .map_or_else(|_| "unknown".to_owned(), |value| value.trim().to_owned())
}
