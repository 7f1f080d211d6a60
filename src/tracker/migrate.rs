//! Reads a saved conversation, also as versions 0.1 to 0.3 saved it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

use super::conversation::Conversation;
use super::observation::{Mark, PAGE, Progress};
use super::start::Rest;
use super::steps::SeenSoFar;
use super::stored::{
    StoredConversation, StoredDialog, StoredOpen, StoredProcess, StoredRow, StoredSession,
    StoredTurn,
};
use crate::model::End;
use crate::model::moment::Moment;

#[derive(Deserialize)]
struct OldConversation {
    session: Option<StoredSession>,
    process: Option<StoredProcess>,
    held: bool,
    row: Option<StoredRow>,
    rest: Option<Progress>,
    stale: bool,
    cursor: OldCursor,
    /// Only the first counts. Later turns are found again in the store.
    turns: Vec<OldTurn>,
    last_end: Option<End>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldCursor {
    /// The first step that was still being read, but for the `lingering` ones before it.
    next_step: Option<i64>,
    lingering: Vec<i64>,
    after_run: Option<i64>,
    /// Version 0.1 had these in place of `next_step`. The steps below all three were used up, but
    /// not those below `counted` if `unsure`.
    floor: Option<i64>,
    counted: Option<i64>,
    spent: i64,
    unsure: bool,
}

#[derive(Deserialize)]
struct OldTurn {
    since: Option<Moment>,
    steps_at_start: Option<i64>,
    high: Progress,
    dialog: Option<StoredDialog>,
    /// Version 0.1 has none. It had announced each dialog up to the open one, or up to the row's count.
    told: Option<BTreeMap<i64, usize>>,
    #[serde(default)]
    memory: OldMemory,
}

#[derive(Default, Deserialize)]
struct OldMemory {
    opener: Option<OldOpener>,
    end: i64,
    waited_until: i64,
    rested_at: Option<i64>,
}

#[derive(Deserialize)]
struct OldOpener {
    step: i64,
}

impl Conversation {
    /// From the text of [`Self::saved`], or from that of an earlier release, which had read all until
    /// `read_until`.
    pub fn restored(text: &str, read_until: Timestamp, now: Moment) -> serde_json::Result<Self> {
        let stored = serde_json::from_str(text)
            .or_else(|error| migrate(text, read_until, now.wall).ok_or(error))?;
        Ok(Self::from_stored(stored, now))
    }
}

/// These versions did not save a step's time. What they had told was made by the end of the last turn,
/// or by `now` in a turn that was open.
fn migrate(text: &str, read_until: Timestamp, now: Timestamp) -> Option<StoredConversation> {
    let old: OldConversation = serde_json::from_str(text).ok()?;
    let next_step = old.cursor.next_step();
    let last_times = [
        old.rest.and_then(|it| it.modified),
        old.last_end.and_then(|it| it.time),
    ];
    let mut mark = Mark {
        step: next_step,
        time: last_times
            .into_iter()
            .flatten()
            .fold(read_until, Timestamp::max),
        execution: old.cursor.after_run,
    };
    let first_turn = old.turns.into_iter().next();
    let turn = first_turn.map(|turn| turn.migrate(&old.cursor, &mut mark, now));
    let is_open = old.session.is_some() || turn.is_some();
    let open = StoredOpen {
        process: old.process.filter(|_| old.held || old.session.is_some()),
        session: old.session,
        row: old.row.unwrap_or_default(),
        turn,
    };
    Some(StoredConversation {
        mark,
        rest: old.rest.map(|progress| Rest {
            is_running: old.stale,
            progress,
        }),
        last_end: old.last_end,
        open: is_open.then_some(open),
    })
}

impl OldCursor {
    fn next_step(&self) -> Option<i64> {
        let counted = self.counted.filter(|_| !self.unsure);
        let used_up = self.floor.max(counted).map(|step| step.max(self.spent));
        self.next_step.or(used_up)
    }
}

impl OldTurn {
    /// Moves the mark past the turn's steps that had been seen.
    fn migrate(self, cursor: &OldCursor, mark: &mut Mark, now: Timestamp) -> StoredTurn {
        let open_step = self.dialog.as_ref().map(|dialog| dialog.step);
        let next = mark.step.unwrap_or(0);
        let mut unsettled = BTreeMap::new();
        let seen_end = match self.told {
            Some(told) => {
                // A damaged count must not fill our memory.
                let were_read = (next..self.memory.end).rev().take(PAGE);
                let steps = were_read.chain(cursor.lingering.iter().copied());
                unsettled.extend(steps.map(|step| (step, 0)).chain(told));
                self.memory.end
            }
            None => {
                unsettled.extend(open_step.map(|step| (step, 1)));
                let past_dialog = open_step.map(|step| step.saturating_add(1));
                past_dialog.or(self.high.steps).unwrap_or(0)
            }
        };
        let first = self.memory.opener.map_or(next, |opener| opener.step);
        let has_steps = mark.step.is_some() && first < seen_end;
        if has_steps {
            mark.step = Some(seen_end.max(next));
            mark.time = mark.time.max(now);
        }
        StoredTurn {
            since: self.since,
            steps_at_start: self.steps_at_start,
            first: has_steps.then_some(first),
            highest: self.high,
            seen: SeenSoFar {
                waited_until: self.memory.waited_until,
                rested_at: self.memory.rested_at,
            },
            dialog: self.dialog,
            unsettled,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::tracker::Conversation;
    use crate::tracker::test_reads::*;

    #[test]
    fn a_turn_after_a_rewind_is_later_than_the_mark_of_what_version_0_3_saved() {
        let saved = format!(
            r#"{{"held": false, "stale": false, "turns": [], "cursor": {{"next_step": 6}},
                "rest": {{"steps": 6, "modified": "{}"}}}}"#,
            time(60)
        );
        let restored = Conversation::restored(&saved, time(50), moment(9000)).unwrap();
        assert_eq!(
            (restored.mark().step, restored.mark().time),
            (Some(6), time(60))
        );
    }

    #[test]
    fn a_dialog_that_version_0_2_saved_is_answered_and_not_announced_again() {
        let saved = r#"{
        "session": {"since": null}, "held": true, "rest": null, "stale": false, "last_end": null,
        "process": {"pid": 0, "ticks": 0, "nested": false},
        "row": {"progress": {"steps": 3}, "workspaces": []},
        "cursor": {"next_step": 1, "lingering": [], "anchor_last_created": null},
        "turns": [{
            "steps_at_start": 0, "high": {"steps": 3},
            "dialog": {"step": 2, "nth": 0, "is_question": false, "call": {"tool": null}},
            "told": {"2": 1},
            "memory": {"end": 3, "waited_until": 3}
        }]
    }"#;
        let mut conversation = Conversation::restored(saved, time(0), moment(150)).unwrap();
        let denied = "answered:denied turn_end:denied";
        play_on(
            &mut conversation,
            &[
                (150, ASKS.1, ASKS.2, ""),
                (200, "idle 3", "prompt reply Denied?", denied),
            ],
        );
    }
}
