//! Checks that agy's files can be read and watched, and that recent events went well.

use std::fs;
use std::path::{Path, PathBuf};

use super::conversations::conversations;
use super::finding::Finding::{Fail, Ok as Fine, Warn};
use super::finding::{Finding, Findings, REPORT_IT};
use crate::agy::{Layout, checkup};
use crate::model::saved_state::SavedState;
use crate::model::{Kind, Reason};
use crate::platform::paths::show;
use crate::platform::procfs;
use crate::platform::watch::raises_events;
use crate::runtime::Settings;
use crate::sources::local::Feed;
use crate::sqlite;
use crate::state::StateDir;
use crate::state::history::{Entry, Fault, Query, Reader};
use crate::text::count;

const RECENT_EVENTS: u32 = 500;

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
    let mut findings = vec![("data dir", Fine(show(dir)))];
    if !raises_events(dir) {
        let warning = format!(
            "{} is on a file system that does not report changes, such as NFS or a Windows drive in WSL. It is read at intervals, so events come late; `poll_interval` sets how often. If agy runs on another machine, its exits go unseen: use a [[remote]]",
            show(dir)
        );
        findings.push(("data dir", Warn(warning)));
    }
    findings.push(("summaries", summaries(&layout)));
    findings.extend(conversations(&layout));
    findings
}

fn summaries(layout: &Layout) -> Finding {
    match checkup::summaries(layout) {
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
    }
}

pub fn watching(settings: &Settings) -> Findings {
    let mut feed = Feed::default();
    feed.set_data_dirs(settings.data_dirs(), &SavedState::new());
    let mut findings = Vec::from_iter(siblings(settings.data_dirs()).map(|it| ("data dir", it)));
    findings.push(("inotify", watches(&mut feed, settings)));
    findings.push(("locks", locks(&mut feed, settings.data_dirs())));
    findings
}

/// The folders beside ours that have conversations and are not watched, and the line that adds them.
fn siblings(data_dirs: &[PathBuf]) -> Option<Finding> {
    let siblings = checkup::siblings(data_dirs);
    if siblings.is_empty() {
        return None;
    }
    let named = siblings.iter().map(|it| match it.program {
        Some(program) => format!("{} ({program})", show(&it.path)),
        None => show(&it.path),
    });
    let all = data_dirs.iter().chain(siblings.iter().map(|it| &it.path));
    let quoted = all.map(|dir| serde_json::Value::from(show(dir)).to_string());
    Some(Fine(format!(
        "not watched: {}. For those events too, put this at the top of the config: data_dir = [{}]",
        Vec::from_iter(named).join(", "),
        Vec::from_iter(quoted).join(", ")
    )))
}

fn watches(feed: &mut Feed, settings: &Settings) -> Finding {
    let limits = format!(
        "max_user_watches is {}, max_user_instances is {}",
        sysctl("fs/inotify/max_user_watches"),
        sysctl("fs/inotify/max_user_instances")
    );
    match (feed.watch(None), settings.config().poll_interval) {
        (Ok(()), _) => Fine(format!("watches can be set; {limits}")),
        (Err(_), Some(_)) => Warn(format!(
            "no watches can be set, so only `poll_interval` finds changes; {limits}"
        )),
        (Err(error), None) => Fail(format!("{error}; {limits}")),
    }
}

/// A setting of the kernel, such as `kernel/osrelease`.
pub fn sysctl(name: &str) -> String {
    let value = fs::read_to_string(format!("/proc/sys/{name}"));
    value.as_deref().map_or("unknown", str::trim).to_owned()
}

fn locks(feed: &mut Feed, data_dirs: &[PathBuf]) -> Finding {
    feed.first_look();
    let open = feed.open_pairs();
    let has_owner = |id: &String| {
        open.iter()
            .any(|pair| pair.conversation.id == *id && pair.terminal.pid.is_some())
    };
    let unowned = data_dirs
        .iter()
        .filter_map(|dir| checkup::summaries(&Layout(dir.clone())).ok())
        .flat_map(|facts| facts.running)
        .filter(|id| !has_owner(id))
        .count();
    match procfs::flocks() {
        Err(error) => Fail(format!(
            "cannot read /proc/locks: {error}. Without it no exit is seen; mount /proc whole"
        )),
        Ok(_) if unowned > 0 => Warn(format!(
            "{unowned} running with no lock in sight, so their exits go unseen. Unless agy has crashed, it runs outside our container: run agy-hookd on the host, or beside agy"
        )),
        Ok(_) => Fine(format!("{} open", count(open.len(), "conversation"))),
    }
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
