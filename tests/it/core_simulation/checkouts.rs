//! The rules for workspace hooks. They too are judged only by what was saved, started and stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use agy_hookd::core::{Now, RunId, Start, Transaction};
use agy_hookd::model::moment::Steady;
use agy_hookd::model::outcome::Outcome;
use agy_hookd::model::{ConversationId, Event, Kind};
use jiff::{SignedDuration, Timestamp};

use super::checks::Tally;
use super::configs::{FORMAT, REVERT, TESTS, WORKSPACE_HOOKS};

/// agy starts a queued prompt within this time.
const QUEUED_PROMPT: Duration = Duration::from_millis(500);
const MAX_AGE: SignedDuration = SignedDuration::from_mins(1);

type Files = BTreeSet<PathBuf>;

/// A turn's end, as it was saved.
struct End {
    taken: Steady,
    is_old: bool,
    files: Files,
}

#[derive(Default)]
pub struct Checkouts {
    ends: BTreeMap<u64, End>,
    last_turn: BTreeMap<ConversationId, u64>,
    /// The workspace of each turn that is open.
    open_turns: BTreeMap<ConversationId, PathBuf>,
    /// By the event's number and the hook.
    pending: BTreeSet<(u64, String)>,
    running: BTreeMap<RunId, PathBuf>,
    /// Running, and takes files, although a newer turn has begun.
    must_stop: BTreeSet<RunId>,
    stopped: BTreeSet<RunId>,
    /// What each run of the formatter must get.
    owed_files: BTreeMap<u64, Files>,
    /// The same for its next run in each workspace.
    left_files: BTreeMap<PathBuf, Files>,
    last_format: BTreeMap<PathBuf, u64>,
}

fn workspace(event: &Event) -> PathBuf {
    event.workspaces[0].clone()
}

fn files(event: &Event) -> Files {
    event.files.iter().flatten().cloned().collect()
}

impl Checkouts {
    pub fn note_commit(&mut self, transaction: &Transaction, now: Now) {
        for (event, _) in &transaction.events {
            self.note_event(event, now);
        }
        for (event, record) in &transaction.outcomes {
            let run = (event.seq, record.hook.clone());
            if record.outcome == Outcome::Pending {
                self.pending.insert(run);
            } else {
                self.pending.remove(&run);
            }
            if record.hook != FORMAT {
                continue;
            }
            if record.outcome == Outcome::Pending {
                let mut owed = self
                    .left_files
                    .remove(&workspace(event))
                    .unwrap_or_default();
                owed.extend(self.ends[&event.seq].files.clone());
                self.owed_files.insert(event.seq, owed);
                self.last_format.insert(workspace(event), event.seq);
            } else if record.why.as_deref() == Some("superseded") {
                self.leave_files(event.seq, workspace(event));
            }
        }
    }

    fn note_event(&mut self, event: &Event, now: Now) {
        let id = &event.conversation;
        match event.kind {
            Kind::TurnStart => {
                self.last_turn.insert(id.clone(), event.seq);
                if id.is_local() {
                    self.open_turns.insert(id.clone(), workspace(event));
                }
                let own = self.running.keys().filter(|run| run.conversation == *id);
                let in_danger = own.filter(|run| run.hook != TESTS && !self.stopped.contains(run));
                self.must_stop.extend(in_danger.cloned());
            }
            Kind::TurnEnd => {
                self.open_turns.remove(id);
                let is_old =
                    |happened: Timestamp| event.received.duration_since(happened) > MAX_AGE;
                let end = End {
                    taken: now.awake,
                    is_old: event.catch_up.happened.is_some_and(is_old),
                    files: files(event),
                };
                self.ends.insert(event.seq, end);
            }
            _ => {}
        }
    }

    fn leave_files(&mut self, seq: u64, workspace: PathBuf) {
        let owed = self.owed_files.remove(&seq).unwrap_or_default();
        self.left_files.entry(workspace).or_default().extend(owed);
    }

    pub fn note_start(&mut self, start: &Start, now: Now, tally: &mut Tally) {
        let run = &start.run;
        let Some(place) = WORKSPACE_HOOKS.iter().position(|hook| *hook == run.hook) else {
            return;
        };
        tally.workspace_runs += 1;
        let (end, here) = (&self.ends[&run.seq], workspace(&start.event));
        assert!(
            run.conversation.is_local(),
            "a remote's turn runs a workspace hook: {run:?}"
        );
        assert!(!end.is_old, "an old event runs a workspace hook: {run:?}");
        assert!(
            self.last_turn.get(&run.conversation) < Some(&run.seq),
            "a workspace hook starts after a newer turn has begun: {run:?}"
        );
        assert!(
            now.awake.since(end.taken) >= QUEUED_PROMPT,
            "a workspace hook does not wait for a queued prompt: {run:?}"
        );
        for (other, _) in self.running.iter().filter(|(_, there)| **there == here) {
            assert!(
                other.hook == TESTS && run.hook != TESTS,
                "{run:?} starts in a workspace in which {other:?} runs"
            );
        }
        for earlier in &WORKSPACE_HOOKS[..place] {
            assert!(
                !self.pending.contains(&(run.seq, (*earlier).to_owned())),
                "{run:?} starts before {earlier} is done"
            );
        }
        let given = files(&start.event);
        if run.hook == REVERT {
            assert_eq!(given, end.files, "a revert gets another turn's files");
        }
        if run.hook == FORMAT {
            assert!(
                !self.open_turns.values().any(|there| *there == here),
                "the formatter starts while agy works in its workspace: {run:?}"
            );
            assert!(
                given.is_superset(&self.owed_files[&run.seq]),
                "files are lost: {run:?}"
            );
            tally.inherited_files += u64::from(given.len() > end.files.len());
        }
        self.running.insert(run.clone(), here);
    }

    pub fn note_stop(&mut self, run: &RunId, tally: &mut Tally) {
        assert!(run.hook != TESTS, "a hook that takes no files is stopped");
        tally.stops += 1;
        self.must_stop.remove(run);
        self.stopped.insert(run.clone());
        // It may have ended already, and the core has yet to hear of that.
        let Some(here) = self.running.get(run).cloned() else {
            return;
        };
        // A later run that this very step has brought has the files already.
        match self.last_format.get(&here) {
            Some(&last) if run.hook == FORMAT && last == run.seq => self.leave_files(run.seq, here),
            _ if run.hook == FORMAT => drop(self.owed_files.remove(&run.seq)),
            _ => {}
        }
    }

    pub fn note_end(&mut self, run: &RunId) {
        self.running.remove(run);
    }

    pub fn note_crash(&mut self) {
        self.running.clear();
        self.must_stop.clear();
    }

    /// For when all actions of a step have been carried out.
    pub fn check_all_are_stopped(&self) {
        assert!(
            self.must_stop.is_empty(),
            "a hook that takes files runs on in a newer turn: {:?}",
            self.must_stop
        );
    }
}
