//! One conversation's life: a plan, turned into timed writes and the truth about them.

use agy_hookd::agy::codes::{execution_code, step_status, step_type};
use agy_hookd::fake_agy::{Ending, Script, Write};
use agy_hookd::model::Reason;
use jiff::Timestamp;

use super::plan::{After, Finish, Middle, Opening, Plan, Setting, TurnPlan};

#[derive(Clone, Debug)]
pub enum Happening {
    Write(Write),
    /// A write by another agy, or a rewind. It can take away what the files showed.
    Erasing(Write),
    Refill(Write),
    Arrives(i32),
    Dies,
    Switches,
}

#[derive(Debug)]
pub struct TrueTurn {
    pub start: i64,
    pub end: i64,
    pub reason: Reason,
    pub has_steps: bool,
}

/// Times are milliseconds.
pub struct Life {
    pub setting: Setting,
    pub lists_statuses: bool,
    pub has_small_pages: bool,
    script: Script,
    now: i64,
    store_time: i64,
    pub timeline: Vec<(i64, Happening)>,
    pub truth: Vec<TrueTurn>,
    /// Each dialog's command and answer.
    pub answers: Vec<(String, Reason)>,
    pub closes: Vec<Reason>,
}

pub fn wall(ms: i64) -> Timestamp {
    Timestamp::from_microsecond((1_800_000_000_000 + ms) * 1000 + 1).unwrap()
}

impl Life {
    pub fn of(plan: &Plan, first_pid: i32) -> Self {
        let mut life = Self {
            setting: plan.setting,
            lists_statuses: plan.lists_statuses,
            has_small_pages: false,
            script: Script::new("c"),
            now: 10,
            store_time: 0,
            timeline: Vec::new(),
            truth: Vec::new(),
            answers: Vec::new(),
            closes: Vec::new(),
        };
        life.script.lists_statuses = plan.lists_statuses;
        let mut open = false;
        for (pid, turn) in (first_pid..).zip(&plan.turns) {
            if !open {
                life.timeline.push((life.now, Happening::Arrives(pid)));
                life.now += 500;
            }
            open = life.turn(turn, open);
        }
        life.pause(3000);
        if open {
            life.leave(Happening::Dies, Reason::Exited);
        }
        // Some other agy starts, and puts the row at rest if a crash left it running.
        life.pause(40_000);
        life.write(0, |script| vec![script.idle()]);
        life.timeline.retain(|(_, happening)| {
            !(plan.setting == Setting::NoStore
                && matches!(happening, Happening::Write(Write::Store(..))))
        });
        life.timeline.sort_by_key(|&(at, _)| at);
        life
    }

    /// The row is written at once. The store's writes keep their order, and lag.
    fn write(&mut self, lag: i64, writes: impl FnOnce(&mut Script) -> Vec<Write>) {
        self.script.clock = Some(wall(self.now));
        for write in writes(&mut self.script) {
            self.now += 1;
            let mut at = self.now;
            if matches!(write, Write::Store(..)) {
                self.store_time = (self.store_time + 1).max(self.now + lag);
                at = self.store_time;
            }
            self.timeline.push((at, Happening::Write(write)));
        }
    }

    fn pause(&mut self, ms: i64) {
        self.now = self.now.max(self.store_time) + ms;
    }

    fn apart(&mut self, happenings: impl IntoIterator<Item = Happening>) {
        self.pause(20);
        self.timeline.extend(
            happenings
                .into_iter()
                .map(|happening| (self.now, happening)),
        );
        self.pause(1200);
    }

    fn leave(&mut self, how: Happening, reason: Reason) {
        self.timeline.push((self.now, how));
        self.closes.push(reason);
    }

    fn ask(&mut self, lag: i64, answer: Reason) {
        let line = format!("dialog {}", self.answers.len());
        self.write(lag, |script| script.ask_permission(&line));
        self.answers.push((line, answer));
        self.pause(200);
    }

    /// Returns whether the conversation is still open afterwards.
    fn turn(&mut self, plan: &TurnPlan, was_open: bool) -> bool {
        // With no prompt between them, only time parts this turn from a deny in unknown words.
        if plan.opening == Opening::Wake || plan.finish == Finish::EscBeforePrompt {
            let follows_unknown = self
                .truth
                .last()
                .is_some_and(|turn| turn.reason == Reason::Unknown);
            self.pause(if follows_unknown { 1200 } else { 0 });
        }
        let (start, lag, before) = (self.now, plan.lag_ms, self.script.clone());
        if plan.finish == Finish::EscBeforePrompt {
            self.write(0, |script| vec![script.running()]);
        } else {
            self.write(lag, |script| match plan.opening {
                Opening::Wake if was_open => script.wake(),
                Opening::PromptBeforeRow => script.prompt().into_iter().rev().collect(),
                _ => script.prompt(),
            });
            let mut as_in_row = before.clone();
            for middle in &plan.middle {
                self.now += 60;
                self.middle(middle, lag, &before, &mut as_in_row);
            }
        }
        self.now += 60;
        let reason = self.finish(plan);
        let is_shown = self.setting != Setting::NoStore || reason == Reason::Exited;
        self.truth.push(TrueTurn {
            start,
            end: self.now,
            reason: if is_shown { reason } else { Reason::Unknown },
            has_steps: plan.finish != Finish::EscBeforePrompt,
        });

        let stays = reason != Reason::Exited && !matches!(plan.after, After::Exit | After::Switch);
        match plan.after {
            _ if reason == Reason::Exited => self.leave(Happening::Dies, Reason::Exited),
            After::Exit => {
                self.pause(5);
                self.leave(Happening::Dies, Reason::Exited);
            }
            After::Switch => {
                self.pause(5);
                self.leave(Happening::Switches, Reason::Switched);
            }
            After::Rename => self.write(0, |script| {
                script.time = script.clock;
                vec![script.idle()]
            }),
            // With no store, a higher count is all that a turn shows.
            After::Bookkeeping if self.setting != Setting::NoStore => self.write(lag, |script| {
                vec![
                    script.step(step_type::BOOKKEEPING[0], step_status::DONE, None),
                    script.idle(),
                ]
            }),
            After::Rewind => {
                let writes = self.script.rewind(before.steps);
                self.apart(writes.into_iter().map(Happening::Erasing));
            }
            After::ForeignIdle => self.apart([Happening::Erasing(before.idle())]),
            After::Nothing | After::Bookkeeping => {}
        }
        self.now += plan.gap_ms;
        stays
    }

    fn middle(&mut self, middle: &Middle, lag: i64, before: &Script, as_in_row: &mut Script) {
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
            Middle::AsksTwice => {
                self.ask(lag, Reason::Approved);
                // With no list, a reader sees one long dialog.
                self.answers
                    .extend(self.answers.last().cloned().filter(|_| self.lists_statuses));
                self.write(lag, Script::ask_again);
                self.pause(200);
                self.write(lag, Script::approve);
            }
            Middle::FailsAtOnce | Middle::GivenUp => {
                let (answer, error) = match middle {
                    Middle::FailsAtOnce => (Reason::Approved, "exit status 1"),
                    _ => (
                        Reason::Dismissed,
                        r#"permission check failed for command "x": Permission prompt for action 'command' on target 'x' timed out waiting for user response"#,
                    ),
                };
                self.ask(lag, answer);
                *as_in_row = self.script.clone();
                self.write(lag, |script| script.fail_tool(error));
                self.now += 700;
                return self.write(lag, |script| vec![script.reply()]);
            }
            Middle::StopHookContinues => return self.write(lag, Script::stop_hook_continues),
            Middle::ForeignIdle { old } => {
                return self.apart([Happening::Erasing(
                    if *old { before } else { &*as_in_row }.idle(),
                )]);
            }
            Middle::Picker => return self.apart([Happening::Erasing(as_in_row.row(""))]),
            Middle::Refill => return self.apart([Happening::Refill(before.idle())]),
        }
        *as_in_row = self.script.clone();
    }

    fn finish(&mut self, plan: &TurnPlan) -> Reason {
        let lag = plan.lag_ms;
        let (reason, answer) = match plan.finish {
            Finish::Agy(Ending::Reply) => (Reason::Completed, None),
            Finish::Agy(Ending::Error) => (Reason::Error, None),
            Finish::Agy(Ending::Limit) => (Reason::Limit, None),
            Finish::Agy(Ending::Deny { .. }) => (Reason::Denied, Some(Reason::Denied)),
            Finish::Agy(Ending::Esc) => (
                Reason::Interrupted,
                plan.ends_at_dialog.then_some(Reason::Dismissed),
            ),
            Finish::Reworded("context canceled") => (Reason::Unknown, Some(Reason::Dismissed)),
            Finish::Reworded(_) => (Reason::Unknown, Some(Reason::Unknown)),
            Finish::EscBeforePrompt => (Reason::Interrupted, None),
            Finish::Crash { loses_writes } => (
                Reason::Exited,
                (plan.ends_at_dialog && !loses_writes).then_some(Reason::Dismissed),
            ),
        };
        if let Some(answer) = answer {
            self.ask(lag, answer);
        }
        if let (Some(kind), Some(_), Finish::Agy(_)) = (plan.interjection, answer, plan.finish) {
            self.write(lag, |script| {
                vec![script.step(kind, step_status::DONE, None)]
            });
            self.pause(50);
        }
        match plan.finish {
            Finish::Agy(ending) => {
                self.write(lag, Script::resume);
                self.now += 4;
                self.write(lag, |script| script.end(ending));
            }
            Finish::Reworded(words) => self.write(lag, |script| {
                [script.fail_tool(words), vec![script.idle()]].concat()
            }),
            Finish::EscBeforePrompt => self.write(lag, |script| {
                vec![
                    script.execution(execution_code::USER_CANCELED, (script.steps - 1).max(0), ""),
                    script.idle(),
                ]
            }),
            Finish::Crash {
                loses_writes: false,
            } => self.pause(10),
            Finish::Crash { loses_writes: true } => {
                self.pause(10);
                // The row has counted a command that never reaches the store, so its indexes are used again.
                let row = self.script.clone().run_command("lost").pop();
                self.write(0, |_| row.into_iter().collect());
                self.now += 5;
            }
        }
        reason
    }
}
