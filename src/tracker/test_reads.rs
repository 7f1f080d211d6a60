//! Observations written as a few words, for the unit tests of this folder.
//!
//! Those test one rule each. `tests/it/simulation` mixes the rules at random.

use jiff::Timestamp;

use super::observation::*;
use crate::model::moment::{Moment, ReadTime, Steady};
use crate::model::{Event, Reason};
use crate::tracker::{Conclusions, Conversation};

/// The time in ms; the row and the lock, as `running` or `idle`, perhaps `free`, and a count; the
/// store, in the words of [`store`]; and the events that this read must give.
pub type Read = (i64, &'static str, &'static str, &'static str);

pub const ASKS: Read = (
    100,
    "running 3",
    "prompt reply Waiting?",
    "turn_start waiting:permission",
);

pub fn time(ms: i64) -> Timestamp {
    Timestamp::from_microsecond(1_800_000_000_000_001 + ms * 1000).unwrap()
}

pub fn moment(ms: i64) -> Moment {
    Moment {
        wall: time(ms),
        steady: Steady(ms * 1000),
    }
}

/// Each word is a step, 10 ms after the last. A tool is named by its state, and each `?` after it is
/// a dialog. A reason is an execution that ends on the step before it, and `...` is a pause of 5 s.
pub fn store(words: &str) -> StoreView {
    let mut view = StoreView::default();
    let mut now = 0;
    for word in words.split_whitespace() {
        now += 10;
        if word == "..." {
            now += 5000;
        } else if let Some(step) = step(word, view.end, now) {
            view.steps.push(step);
            view.end += 1;
        } else {
            let number = view.executions.len() as i64;
            view.executions.push(Execution {
                number,
                code: 0,
                reason: Reason::parse(word).unwrap(),
                last_step: view.end - 1,
                error: None,
            });
            view.last_execution = Some(number);
        }
    }
    view
}

fn step(word: &str, at: i64, ms: i64) -> Option<Step> {
    let (kind, state) = match word.trim_end_matches('?') {
        "prompt" => (StepKind::Prompt, StepState::Done),
        "message" => (StepKind::Message, StepState::Done),
        "reply" => (StepKind::Reply, StepState::Done),
        "aside" => (StepKind::Aside, StepState::Done),
        "Active" => (StepKind::Tool, StepState::Active),
        "Waiting" => (StepKind::Tool, StepState::Waiting),
        "Done" => (StepKind::Tool, StepState::Done),
        "Denied" => (StepKind::Tool, StepState::Denied),
        "Failed" => (StepKind::Tool, StepState::Failed),
        "Canceled" => (StepKind::Tool, StepState::Canceled),
        _ => return None,
    };
    let ask = Ask {
        opened: Some(time(ms)),
        closed: Some(time(ms)),
        answer: None,
    };
    Some(Step {
        at,
        kind,
        state,
        created: Some(time(ms)),
        changed: Some(time(ms)),
        asks: vec![ask; word.matches('?').count()],
        ..Step::default()
    })
}

/// `row` is as in a [`Read`].
pub fn observation(row: &str, view: StoreView) -> Observation {
    let count: i64 = row.rsplit(' ').next().unwrap().parse().unwrap();
    let is_free = row.contains("free");
    Observation {
        lock: if is_free {
            Lock::Free
        } else {
            Lock::Held(Process::default())
        },
        row: RowRead::Found(Row {
            status: if row.contains("running") {
                Status::Running
            } else {
                Status::Idle
            },
            progress: Progress {
                steps: Some(count),
                modified: Some(time(count * 10)),
            },
            ..Row::default()
        }),
        store: Store::Read(view),
        former_holder: is_free.then_some(FormerHolder::Gone),
        is_row_new: false,
        mode: Mode::Live,
    }
}

/// Shows a conversation the part of a whole store that it has selected.
pub fn observe(
    conversation: &mut Conversation,
    ms: i64,
    mut observation: Observation,
) -> Conclusions {
    let selection = conversation.selection();
    if let Store::Read(view) = &mut observation.store {
        view.news = selection.mark.step.unwrap_or(0).min(view.end);
        let from = selection.from.unwrap_or(view.news);
        view.page = from..view.end.min(from + PAGE as i64);
        let page = view.page.clone();
        view.steps
            .retain(|step| page.contains(&step.at) || selection.also.contains(&step.at));
    }
    let time = ReadTime {
        began: moment(ms).steady,
        ended: moment(ms),
    };
    conversation.observe("c", &observation, time)
}

pub fn names(events: &[Event]) -> String {
    Vec::from_iter(events.iter().map(Event::name)).join(" ")
}

/// A conversation that is open and empty.
pub fn opened() -> Conversation {
    let mut conversation = Conversation::new(Mark::at(time(0)));
    play_on(&mut conversation, &[(0, "idle 0", "", "conversation_open")]);
    conversation
}

/// Plays reads to an [`opened`] conversation. Returns the last one's whys.
#[track_caller]
pub fn play(reads: &[Read]) -> Vec<&'static str> {
    play_on(&mut opened(), reads)
}

#[track_caller]
pub fn play_on(conversation: &mut Conversation, reads: &[Read]) -> Vec<&'static str> {
    let mut whys = Vec::new();
    for &(ms, row, words, expected) in reads {
        let conclusions = observe(conversation, ms, observation(row, store(words)));
        whys = conclusions.whys;
        assert_eq!(names(&conclusions.events), expected, "at {ms}: {whys:?}");
    }
    whys
}
