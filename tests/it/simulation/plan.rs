//! Random plans for one conversation's life.

use agy_hookd::agy::fake::Ending;
use proptest::prelude::*;
use proptest::sample::select;

#[derive(Clone, Debug)]
pub struct Plan {
    pub setting: Setting,
    pub past: Past,
    pub lists_statuses: bool,
    pub records_responses: bool,
    /// Whether it makes all the commits that the engine does, and not only those that we read.
    pub is_full_size: bool,
    pub turns: Vec<TurnPlan>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    Plain,
    Subagent,
    Lockless,
    NoStore,
}

/// What the conversation's store starts with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Past {
    Nothing,
    /// Turns from before the daemon's first start, of which the last one ended so.
    Resumed(Finish),
    /// A copy of its parent's steps, made so many ms after the parent's last turn ended so.
    Copied {
        last: Ending,
        after_ms: i64,
        /// How long the parent rested between its two turns.
        parents_pause_ms: i64,
        /// If not, its row first shows when its first turn begins.
        has_idle_row: bool,
    },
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
        select(vec![Prompt, Prompt, Prompt, PromptBeforeRow, Wake, Wake]),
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

fn past() -> impl Strategy<Value = Past> {
    const DENY: Ending = Ending::Deny { run: None };
    let crash = Finish::Crash {
        loses_writes: false,
    };
    let resumed = select(vec![Finish::Agy(Ending::Reply), Finish::Agy(DENY), crash]);
    let copied = (
        select(vec![Ending::Reply, Ending::Esc, DENY]),
        select(vec![5, 300, 3000]),
        select(vec![5, 1500]),
        any::<bool>(),
    );
    prop_oneof![
        2 => Just(Past::Nothing),
        1 => resumed.prop_map(Past::Resumed),
        1 => copied.prop_map(|(last, after_ms, parents_pause_ms, has_idle_row)| Past::Copied { last, after_ms, parents_pause_ms, has_idle_row }),
    ]
}

/// One in eight, which keeps `cargo test` quick. With `FULL_SIZE` set, all.
fn is_full_size() -> impl Strategy<Value = bool> {
    prop::bool::weighted(0.125).prop_map(|it| it || std::env::var_os("FULL_SIZE").is_some())
}

pub fn any_plan() -> impl Strategy<Value = Plan> {
    use Setting::*;
    let parts = (
        select(vec![
            Plain, Plain, Plain, Plain, Subagent, Lockless, NoStore,
        ]),
        past(),
        (prop::bool::weighted(0.75), any::<bool>(), is_full_size()),
        prop::collection::vec(turn(), 1..7),
    );
    parts.prop_map(
        |(setting, mut past, (lists_statuses, records_responses, is_full_size), mut turns)| {
            // A crash can be told only by its lock, and a copy only by its store.
            if setting == NoStore
                || (setting == Lockless && matches!(past, Past::Resumed(Finish::Crash { .. })))
            {
                past = Past::Nothing;
            }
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
            if (setting != Plain || past != Past::Nothing)
                && turns[0].finish == Finish::EscBeforePrompt
            {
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
                past,
                lists_statuses,
                records_responses,
                is_full_size,
                turns,
            }
        },
    )
}

/// Only a step's list of statuses shows afterwards that it asked, and what came while it waited.
pub fn plan_for_absences() -> impl Strategy<Value = Plan> {
    any_plan().prop_map(|mut plan| {
        plan.past = plan.past.with_a_parent_of_human_speed();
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
    let parts = (
        select(vec![Setting::Plain, Setting::Plain, Setting::Subagent]),
        past().prop_map(Past::with_a_parent_of_human_speed),
        (any::<bool>(), is_full_size()),
        prop::collection::vec(turn(), 1..7),
    );
    parts.prop_map(
        |(setting, past, (records_responses, is_full_size), mut turns)| {
            // Within a second of an end, a system message may be a Stop hook's.
            let mut can_wake = true;
            for turn in &mut turns {
                turn.middle.retain(|middle| !middle.is_foreign());
                if !matches!(turn.finish, Finish::Agy(_) | Finish::Reworded(_)) {
                    turn.finish = Finish::Agy(Ending::Reply);
                }
                if turn.opening == Opening::Wake && !can_wake {
                    turn.opening = Opening::Prompt;
                }
                can_wake = turn.gap_ms > 1000;
                let leaves = matches!(turn.after, After::Exit | After::Switch);
                if matches!(turn.after, After::Rewind | After::ForeignIdle)
                    || (leaves && matches!(turn.finish, Finish::Reworded(_)))
                {
                    turn.after = After::Nothing;
                }
            }
            Plan {
                setting,
                past,
                lists_statuses: true,
                records_responses,
                is_full_size,
                turns,
            }
        },
    )
}

impl Past {
    /// The copy of a conversation that is under a second old is told only by having seen the original.
    fn with_a_parent_of_human_speed(mut self) -> Self {
        if let Self::Copied {
            parents_pause_ms, ..
        } = &mut self
        {
            *parents_pause_ms = 1500;
        }
        self
    }
}

impl Middle {
    fn is_foreign(&self) -> bool {
        matches!(self, Self::ForeignIdle { .. } | Self::Picker | Self::Refill)
    }
}
