//! One conversation's life: random plans, turned into timed writes and the truth about them.

use std::collections::BTreeMap;

use agy_hookd::agy::codes::{step_status, step_type};
use agy_hookd::event::Reason;
use agy_hookd::standin::{Ending, Script, Write};
use jiff::Timestamp;
use proptest::prelude::*;

#[derive(Clone, Debug)]
pub enum Middle {
    Command,
    ApprovedDialog {
        runs_ms: i64,
    },
    StopHookContinues,
    /// Another agy starts, and writes the row IDLE as it was now or at the turn's start.
    ForeignIdle {
        old: bool,
    },
    Picker,
}

#[derive(Clone, Debug)]
pub enum After {
    Nothing,
    Rename,
    Bookkeeping,
    Rewind,
    ForeignIdle,
    Exit,
}

#[derive(Clone, Debug)]
pub struct TurnPlan {
    pub wakes_itself: bool,
    pub middle: Vec<Middle>,
    /// `None` is a crash.
    pub ending: Option<Ending>,
    pub ends_at_dialog: bool,
    pub lag_ms: i64,
    pub gap_ms: i64,
    pub after: After,
}

pub fn turn_plan() -> impl Strategy<Value = TurnPlan> {
    use prop::sample::select;
    let middle = select(vec![
        Middle::Command,
        Middle::ApprovedDialog { runs_ms: 5 },
        Middle::ApprovedDialog { runs_ms: 600 },
        Middle::StopHookContinues,
        Middle::ForeignIdle { old: true },
        Middle::ForeignIdle { old: false },
        Middle::Picker,
    ]);
    let denies = [None, Some(2), Some(4)].map(|run| Some(Ending::Deny { run }));
    let ending = select(
        [
            &[
                None,
                Some(Ending::Reply),
                Some(Ending::Reply),
                Some(Ending::Esc),
                Some(Ending::Error),
                Some(Ending::Limit),
            ][..],
            &denies,
        ]
        .concat(),
    );
    let after = select(vec![
        After::Nothing,
        After::Nothing,
        After::Nothing,
        After::Rename,
        After::Bookkeeping,
        After::Rewind,
        After::ForeignIdle,
        After::Exit,
    ]);
    (
        prop::bool::weighted(0.15),
        prop::collection::vec(middle, 0..4),
        ending,
        any::<bool>(),
        select(vec![0, 0, 40, 300]),
        select(vec![150, 500, 3000]),
        after,
    )
        .prop_map(
            |(wakes_itself, middle, ending, ends_at_dialog, lag_ms, gap_ms, after)| TurnPlan {
                wakes_itself,
                middle,
                ending,
                ends_at_dialog,
                lag_ms,
                gap_ms,
                after,
            },
        )
}

#[derive(Clone, Debug)]
pub enum Happening {
    Write(Write),
    /// A write by another agy, or a rewind. See `Absence::hides_nothing_delicate`.
    Delicate(Write),
    Arrives(i32),
    Dies,
}

#[derive(Debug)]
pub struct TrueTurn {
    pub start: i64,
    pub end: i64,
    pub reason: Reason,
}

/// One conversation's life. Times are milliseconds.
pub struct Life {
    script: Script,
    now: i64,
    store_time: i64,
    pub timeline: Vec<(i64, Happening)>,
    pub truth: Vec<TrueTurn>,
    pub answers: BTreeMap<String, Reason>,
}

pub fn wall(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + ms).unwrap()
}

impl Life {
    pub fn plan(turns: &[TurnPlan], first_pid: i32) -> Self {
        let mut life = Self {
            script: Script::new("c"),
            now: 10,
            store_time: 0,
            timeline: Vec::new(),
            truth: Vec::new(),
            answers: BTreeMap::new(),
        };
        let mut open = false;
        for (pid, turn) in (first_pid..).zip(turns) {
            if !open {
                life.timeline.push((life.now, Happening::Arrives(pid)));
                life.now += 500;
            }
            open = life.turn(turn, open);
        }
        life.pause(10);
        life.timeline.push((life.now, Happening::Dies));
        // Some other agy starts, and puts the row at rest if a crash left it running.
        life.pause(40_000);
        life.write(0, |script| vec![script.idle()]);
        life
    }

    /// The row is written at once. The store's writes keep their order, and lag.
    fn write(&mut self, lag: i64, writes: impl FnOnce(&mut Script) -> Vec<Write>) {
        self.script.clock = Some(wall(self.now));
        for write in writes(&mut self.script) {
            self.now += 1;
            if matches!(write, Write::Store(..)) {
                self.store_time = (self.store_time + 1).max(self.now + lag);
            }
            self.timeline.push((
                if matches!(write, Write::Store(..)) {
                    self.store_time
                } else {
                    self.now
                },
                Happening::Write(write),
            ));
        }
    }

    fn pause(&mut self, ms: i64) {
        self.now = self.now.max(self.store_time) + ms;
    }

    fn delicate(&mut self, writes: Vec<Write>) {
        self.pause(20);
        self.timeline.extend(
            writes
                .into_iter()
                .map(|write| (self.now, Happening::Delicate(write))),
        );
        self.pause(1200);
    }

    fn ask(&mut self, lag: i64, answer: Reason) {
        let line = format!("dialog {}", self.answers.len());
        self.write(lag, |script| script.ask_permission(&line));
        self.answers.insert(line, answer);
        self.pause(200);
    }

    /// Returns whether the conversation is still open afterwards.
    fn turn(&mut self, plan: &TurnPlan, was_open: bool) -> bool {
        let (start, lag, before) = (self.now, plan.lag_ms, self.script.clone());
        self.write(
            lag,
            if plan.wakes_itself && was_open {
                Script::wake
            } else {
                Script::prompt
            },
        );
        let mut as_in_row = before.clone();
        for middle in &plan.middle {
            self.now += 60;
            match middle {
                Middle::Command => self.write(lag, |script| {
                    [script.run_command("make"), script.approve()].concat()
                }),
                Middle::ApprovedDialog { runs_ms } => {
                    self.ask(lag, Reason::Approved);
                    self.write(lag, Script::resume);
                    self.now += runs_ms;
                    self.write(lag, Script::approve);
                }
                Middle::StopHookContinues => self.write(lag, Script::stop_hook_continues),
                Middle::ForeignIdle { old } => self.delicate(vec![if *old {
                    before.idle()
                } else {
                    as_in_row.idle()
                }]),
                Middle::Picker => self.delicate(vec![as_in_row.row("")]),
            }
            if matches!(middle, Middle::Command | Middle::ApprovedDialog { .. }) {
                as_in_row = self.script.clone();
            }
        }
        self.now += 60;
        let reason = match plan.ending {
            None => Reason::Exited,
            Some(Ending::Reply) => Reason::Completed,
            Some(Ending::Deny { .. }) => Reason::Denied,
            Some(Ending::Esc) => Reason::Interrupted,
            Some(Ending::Error) => Reason::Error,
            Some(Ending::Limit) => Reason::Limit,
        };
        match reason {
            Reason::Denied => self.ask(lag, Reason::Denied),
            Reason::Exited | Reason::Interrupted if plan.ends_at_dialog => {
                self.ask(lag, Reason::Dismissed)
            }
            _ => {}
        }
        match plan.ending {
            Some(ending) => {
                self.write(lag, Script::resume);
                self.now += 4;
                self.write(lag, |script| script.end(ending));
            }
            None => self.pause(10),
        }
        self.truth.push(TrueTurn {
            start,
            end: self.now,
            reason,
        });

        let stays = plan.ending.is_some() && !matches!(plan.after, After::Exit);
        match plan.after {
            _ if !stays => {
                self.pause(5);
                self.timeline.push((self.now, Happening::Dies));
            }
            After::Rename => self.write(0, |script| {
                script.time = script.clock;
                vec![script.idle()]
            }),
            After::Bookkeeping => self.write(lag, |script| {
                vec![
                    script.step(step_type::BOOKKEEPING[0], step_status::DONE, None),
                    script.idle(),
                ]
            }),
            After::Rewind => {
                let writes = self.script.rewind(before.steps);
                self.delicate(writes);
            }
            After::ForeignIdle => self.delicate(vec![before.idle()]),
            After::Nothing | After::Exit => {}
        }
        self.now += plan.gap_ms;
        stays
    }
}
