//! Random plans for one conversation's life.

use agy_hookd::fake_agy::Ending;
use proptest::prelude::*;
use proptest::sample::select;

#[derive(Clone, Debug)]
pub struct Plan {
    pub setting: Setting,
    pub lists_statuses: bool,
    pub turns: Vec<TurnPlan>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Plain,
    Subagent,
    Lockless,
    NoStore,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Middle {
    Command,
    ApprovedDialog {
        runs_ms: i64,
    },
    AsksTwice,
    /// Approved, and the turn goes on.
    FailsAtOnce,
    GivenUp,
    StopHookContinues,
    /// Another agy starts, and writes the row IDLE as it was now or at the turn's start.
    ForeignIdle {
        old: bool,
    },
    Picker,
    /// The database is replaced, and the row comes back as it was at the turn's start.
    Refill,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Opening {
    Prompt,
    PromptBeforeRow,
    Wake,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    Agy(Ending),
    /// A deny in these words, with no run, and with the row's count and time unchanged.
    Reworded(&'static str),
    EscBeforePrompt,
    Crash {
        loses_writes: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum After {
    Nothing,
    Rename,
    Bookkeeping,
    Rewind,
    ForeignIdle,
    Exit,
    Switch,
}

#[derive(Clone, Debug)]
pub struct TurnPlan {
    pub opening: Opening,
    pub middle: Vec<Middle>,
    pub finish: Finish,
    pub ends_at_dialog: bool,
    /// The type of a step that is stored while the last dialog waits.
    pub interjection: Option<i64>,
    pub lag_ms: i64,
    pub gap_ms: i64,
    pub after: After,
}

fn turn() -> impl Strategy<Value = TurnPlan> {
    use agy_hookd::agy::codes::step_type::{PROMPT, SYSTEM_MESSAGE};
    use {After as A, Middle as M, Opening::*};
    let middle = select(vec![
        M::Command,
        M::ApprovedDialog { runs_ms: 5 },
        M::ApprovedDialog { runs_ms: 600 },
        M::AsksTwice,
        M::FailsAtOnce,
        M::GivenUp,
        M::StopHookContinues,
        M::ForeignIdle { old: true },
        M::ForeignIdle { old: false },
        M::Picker,
        M::Refill,
    ]);
    let mut finishes = Vec::from(
        [
            Ending::Reply,
            Ending::Reply,
            Ending::Reply,
            Ending::Esc,
            Ending::Error,
            Ending::Limit,
        ]
        .map(Finish::Agy),
    );
    finishes.extend([None, Some(2), Some(4)].map(|run| Finish::Agy(Ending::Deny { run })));
    finishes.extend(["The user said no", "", "context canceled"].map(Finish::Reworded));
    finishes.extend([
        Finish::EscBeforePrompt,
        Finish::Crash {
            loses_writes: false,
        },
        Finish::Crash { loses_writes: true },
    ]);
    let parts = (
        select(vec![Prompt, Prompt, Prompt, Prompt, PromptBeforeRow, Wake]),
        prop::collection::vec(middle, 0..4),
        select(finishes),
        any::<bool>(),
        select(vec![None, None, None, Some(PROMPT), Some(SYSTEM_MESSAGE)]),
        select(vec![0, 0, 40, 300]),
        select(vec![150, 500, 3000]),
        select(vec![
            A::Nothing,
            A::Nothing,
            A::Nothing,
            A::Nothing,
            A::Rename,
            A::Bookkeeping,
            A::Rewind,
            A::ForeignIdle,
            A::Exit,
            A::Switch,
        ]),
    );
    parts.prop_map(
        |(opening, middle, finish, ends_at_dialog, interjection, lag_ms, gap_ms, after)| TurnPlan {
            opening,
            middle,
            finish,
            ends_at_dialog,
            interjection,
            lag_ms,
            gap_ms,
            after,
        },
    )
}

pub fn any_plan() -> impl Strategy<Value = Plan> {
    use Setting::*;
    let parts = (
        select(vec![
            Plain, Plain, Plain, Plain, Subagent, Lockless, NoStore,
        ]),
        prop::bool::weighted(0.75),
        prop::collection::vec(turn(), 1..7),
    );
    parts.prop_map(|(setting, lists_statuses, mut turns)| {
        for next in 1..turns.len() {
            if setting == Subagent && matches!(turns[next - 1].finish, Finish::Crash { .. }) {
                turns[next].lag_ms = 0;
            }
            // With no store, a second crash can leave the row just as the first did.
            if let (NoStore, Finish::Crash { .. }, Finish::Crash { .. }) =
                (setting, turns[next - 1].finish, turns[next].finish)
            {
                turns[next].middle.push(Middle::Command);
            }
            // The run of an early Esc names the step before it, so it can pass for that of a turn with none.
            if let (Finish::Reworded(_) | Finish::Crash { .. }, Finish::EscBeforePrompt) =
                (turns[next - 1].finish, turns[next].finish)
            {
                turns[next].finish = Finish::Agy(Ending::Esc);
            }
        }
        // Nobody types into a subagent.
        for turn in turns
            .iter_mut()
            .filter(|turn| setting == Subagent && turn.after == After::Rewind)
        {
            turn.after = After::Nothing;
        }
        if setting != Plain && turns[0].finish == Finish::EscBeforePrompt {
            turns[0].finish = Finish::Agy(Ending::Esc);
        }
        // Without a lock or a store, another's write cannot be told from an end: `docs/agy.md` says so.
        for turn in turns
            .iter_mut()
            .filter(|_| matches!(setting, Lockless | NoStore))
        {
            turn.middle.retain(|middle| !middle.is_foreign());
            if let (Lockless, Finish::Crash { .. })
            | (NoStore, Finish::EscBeforePrompt | Finish::Crash { loses_writes: true }) =
                (setting, turn.finish)
            {
                turn.finish = Finish::Agy(Ending::Esc);
            }
        }
        Plan {
            setting,
            lists_statuses,
            turns,
        }
    })
}

/// Only a step's list of statuses shows afterwards that it asked, and what came while it waited.
pub fn plan_for_absences() -> impl Strategy<Value = Plan> {
    any_plan().prop_map(|mut plan| {
        for turn in &mut plan.turns {
            // Nothing tells afterwards whether agy left during such a turn or after it.
            if plan.setting == Setting::NoStore || matches!(turn.finish, Finish::Reworded(_)) {
                turn.after = After::Nothing;
            }
        }
        for turn in plan.turns.iter_mut().filter(|_| !plan.lists_statuses) {
            turn.interjection = None;
            if let Finish::Reworded(_) = turn.finish {
                turn.finish = Finish::Agy(Ending::Deny { run: None });
            }
        }
        plan
    })
}

/// Plans whose files keep the whole truth, whenever they are read.
pub fn recorded_plan() -> impl Strategy<Value = Plan> {
    prop::collection::vec(turn(), 1..7).prop_map(|mut turns| {
        for turn in &mut turns {
            turn.middle.retain(|middle| !middle.is_foreign());
            if !matches!(turn.finish, Finish::Agy(_) | Finish::Reworded(_)) {
                turn.finish = Finish::Agy(Ending::Reply);
            }
            if turn.opening == Opening::Wake {
                turn.opening = Opening::Prompt;
            }
            if !matches!(turn.after, After::Rename | After::Bookkeeping) {
                turn.after = After::Nothing;
            }
        }
        Plan {
            setting: Setting::Plain,
            lists_statuses: true,
            turns,
        }
    })
}

impl Middle {
    fn is_foreign(&self) -> bool {
        matches!(self, Self::ForeignIdle { .. } | Self::Picker | Self::Refill)
    }
}
