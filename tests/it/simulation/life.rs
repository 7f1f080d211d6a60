//! One conversation's life: a plan, turned into timed writes and the truth about them.

use agy_hookd::agy::codes::{execution_code, step_status, step_type};
use agy_hookd::agy::fake::{Ending, Response, Script, Write};
use agy_hookd::model::Reason;
use jiff::Timestamp;

use super::plan::{After, Finish, Middle, Opening, Past, Plan, Setting, TurnPlan};

#[derive(Clone, Debug)]
pub enum Happening {
    /// With the id of its conversation.
    Write(String, Write),
    /// A write by another agy, or a rewind. It can take away what the files showed.
    Erasing(String, Write),
    Refill(String, Write),
    Arrives {
        lock: String,
        pid: i32,
    },
    Dies {
        lock: String,
        is_killed: bool,
    },
    Switches {
        lock: String,
    },
}

/// The machine's clock, which agy and the daemon share. It is stepped once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    pub step_at: i64,
    pub step_ms: i64,
}

impl Clock {
    pub fn wall(self, ms: i64) -> Timestamp {
        let step = if ms < self.step_at { 0 } else { self.step_ms };
        Timestamp::from_microsecond((1_800_000_000_000 + ms + step) * 1000 + 1).unwrap()
    }
}

#[derive(Debug)]
pub struct TrueTurn {
    pub start: i64,
    pub end: i64,
    pub reason: Reason,
}

/// Times are milliseconds.
pub struct Life {
    pub plan: Plan,
    pub id: String,
    /// The conversation whose lock counts.
    lock: String,
    script: Script,
    clock: Clock,
    now: i64,
    store_time: i64,
    pub timeline: Vec<(i64, Happening)>,
    pub truth: Vec<TrueTurn>,
    /// Each dialog's command and answer, with the number of its turn.
    pub answers: Vec<(String, Reason, usize)>,
    pub closes: Vec<Reason>,
}

impl Life {
    /// `nth` tells it from the other lives in one data directory.
    pub fn of(plan: &Plan, nth: i32, clock: Clock) -> Self {
        let id = format!("c{nth}");
        let mut life = Self {
            plan: plan.clone(),
            lock: id.clone(),
            script: Script::new(&id),
            id,
            clock,
            now: 0,
            store_time: i64::MIN,
            timeline: Vec::new(),
            truth: Vec::new(),
            answers: Vec::new(),
            closes: Vec::new(),
        };
        life.script.lists_statuses = plan.lists_statuses;
        life.script.records_responses = plan.records_responses;
        let mut open = life.begin(nth);
        for (pid, turn) in (nth * 100 + 1..).zip(&plan.turns) {
            if !open {
                life.arrive(pid);
            }
            open = life.turn(turn, open);
        }
        life.pause(3000);
        if open {
            life.die(false);
        }
        // Some other agy starts, and puts the row at rest if a crash left it running.
        life.pause(40_000);
        life.write(0, |script| vec![script.idle()]);
        life.timeline.retain(|(_, happening)| match happening {
            Happening::Write(_, Write::Store(..)) | Happening::Erasing(_, Write::Store(..)) => {
                plan.setting != Setting::NoStore
            }
            Happening::Arrives { .. } | Happening::Switches { .. } => {
                plan.setting != Setting::Lockless
            }
            _ => true,
        });
        life.timeline.sort_by_key(|&(at, _)| at);
        life
    }

    /// Plays all that comes before its first turn. Returns whether it is open then.
    fn begin(&mut self, nth: i32) -> bool {
        let parent = format!("parent{nth}");
        if self.plan.setting == Setting::Subagent {
            self.script.parent.clone_from(&parent);
            self.lock.clone_from(&parent);
        }
        // No two conversations begin at the same time.
        self.now = 10 + i64::from(nth);
        match self.plan.past {
            Past::Nothing => return false,
            Past::Resumed(finish) => {
                self.now -= 60_000;
                self.arrive(nth * 100);
                self.past_turns(finish, [5, 5]);
                self.die(matches!(finish, Finish::Crash { .. }));
                self.now = 10 + i64::from(nth);
            }
            Past::Copied {
                last,
                after_ms,
                parents_pause_ms,
                has_idle_row,
            } => {
                self.copy(&parent, nth * 100, last, [parents_pause_ms, after_ms]);
                if has_idle_row {
                    self.write(0, |script| vec![script.idle()]);
                }
                self.pause(if has_idle_row { 1500 } else { 20 });
            }
        }
        self.answers.clear();
        self.closes.clear();
        matches!(self.plan.past, Past::Copied { .. })
    }

    fn past_turns(&mut self, last: Finish, pauses_ms: [i64; 2]) {
        let finishes = [Finish::Agy(Ending::Deny { run: None }), last];
        for (finish, pause_ms) in finishes.into_iter().zip(pauses_ms) {
            self.write(0, Script::prompt);
            self.pause(60);
            self.finish(&TurnPlan {
                opening: Opening::Prompt,
                middle: Vec::new(),
                finish,
                ends_at_dialog: matches!(finish, Finish::Crash { .. }),
                interjection: None,
                lag_ms: 0,
                gap_ms: 0,
                after: After::Nothing,
            });
            self.pause(pause_ms);
        }
    }

    /// The parent has its turns, and this conversation starts with a copy of their steps.
    fn copy(&mut self, parent: &str, pid: i32, last: Ending, pauses_ms: [i64; 2]) {
        let (own_lock, own_parent) = (self.lock.clone(), self.script.parent.clone());
        (self.lock, self.script.id, self.script.parent) = (parent.into(), parent.into(), "".into());
        self.arrive(pid);
        self.past_turns(Finish::Agy(last), pauses_ms);
        let copies = self
            .timeline
            .iter()
            .filter_map(|(_, happening)| match happening {
                Happening::Write(_, write) => Some(write.clone()),
                _ => None,
            });
        let copies = Vec::from_iter(copies);
        (self.lock, self.script.id, self.script.parent) = (own_lock, self.id.clone(), own_parent);
        if self.lock != parent {
            let lock = self.lock.clone();
            self.happen(Happening::Switches {
                lock: parent.into(),
            });
            self.happen(Happening::Arrives { lock, pid });
        }
        self.write(0, |script| vec![script.in_one_commit(copies)]);
    }

    fn arrive(&mut self, pid: i32) {
        let lock = self.lock.clone();
        self.happen(Happening::Arrives { lock, pid });
        self.now += 480;
        // The engine makes a store some 20 ms before its first step.
        self.write(0, |script| vec![script.store(String::new())]);
        self.now += 19;
    }

    fn die(&mut self, is_killed: bool) {
        let lock = self.lock.clone();
        self.happen(Happening::Dies { lock, is_killed });
        self.closes.push(Reason::Exited);
    }

    fn happen(&mut self, happening: Happening) {
        self.timeline.push((self.now, happening));
    }

    /// The row is written at once. The store's writes keep their order, and lag.
    fn write(&mut self, lag: i64, writes: impl FnOnce(&mut Script) -> Vec<Write>) {
        self.script.clock = Some(self.clock.wall(self.now));
        for write in writes(&mut self.script) {
            self.now += 1;
            let mut at = self.now;
            if matches!(write, Write::Store(..)) {
                self.store_time = (self.store_time + 1).max(self.now + lag);
                at = self.store_time;
            }
            self.timeline
                .push((at, Happening::Write(self.script.id.clone(), write)));
        }
    }

    fn pause(&mut self, ms: i64) {
        self.now = self.now.max(self.store_time) + ms;
    }

    fn apart(
        &mut self,
        kind: fn(String, Write) -> Happening,
        writes: impl IntoIterator<Item = Write>,
    ) {
        self.pause(20);
        for write in writes {
            self.happen(kind(self.id.clone(), write));
        }
        self.pause(1200);
    }

    /// The dialog closes, and its step records the response if agy does that.
    fn respond(&mut self, lag: i64, response: Response) {
        match self.plan.records_responses {
            true => self.write(lag, |script| script.respond(response)),
            false => self.write(lag, Script::resume),
        }
    }

    fn ask(&mut self, lag: i64, answer: Reason) {
        let line = format!("dialog {}", self.answers.len());
        self.write(lag, |script| script.ask_permission(&line));
        self.answers.push((line, answer, self.truth.len()));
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
        // An Esc that has no step is told only if the store has caught up with the turn before.
        if plan.finish == Finish::EscBeforePrompt {
            self.pause(5);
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
        let is_shown = self.plan.setting != Setting::NoStore || reason == Reason::Exited;
        self.truth.push(TrueTurn {
            start,
            end: self.now,
            reason: if is_shown { reason } else { Reason::Unknown },
        });

        let stays = reason != Reason::Exited && !matches!(plan.after, After::Exit | After::Switch);
        match plan.after {
            _ if reason == Reason::Exited => self.die(true),
            After::Exit => {
                self.pause(5);
                self.die(false);
            }
            After::Switch => {
                self.pause(5);
                self.happen(Happening::Switches {
                    lock: self.lock.clone(),
                });
                self.closes.push(Reason::Switched);
            }
            After::Rename => self.write(0, |script| {
                script.time = script.clock;
                vec![script.idle()]
            }),
            // With no store, a higher count is all that a turn shows.
            After::Bookkeeping if self.plan.setting != Setting::NoStore => {
                self.write(lag, |script| {
                    vec![
                        script.step(step_type::BOOKKEEPING[0], step_status::DONE, None),
                        script.idle(),
                    ]
                })
            }
            After::Rewind => {
                let writes = self.script.rewind(before.steps);
                self.apart(Happening::Erasing, writes);
            }
            After::ForeignIdle => self.apart(Happening::Erasing, [before.idle()]),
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
                self.respond(lag, Response::Allow);
                self.now += runs_ms;
                self.write(lag, Script::approve);
            }
            Middle::AsksTwice => {
                self.ask(lag, Reason::Approved);
                // With no list, a reader sees one long dialog.
                let again = self.answers.last().cloned();
                self.answers
                    .extend(again.filter(|_| self.plan.lists_statuses));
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
                let is_approved = answer == Reason::Approved;
                self.respond(
                    lag,
                    if is_approved {
                        Response::Allow
                    } else {
                        Response::TimeOut
                    },
                );
                self.write(lag, |script| script.fail_tool(error));
                self.now += 700;
                return self.write(lag, |script| vec![script.reply()]);
            }
            Middle::StopHookContinues => return self.write(lag, Script::stop_hook_continues),
            Middle::ForeignIdle { old } => {
                return self.apart(
                    Happening::Erasing,
                    [if *old { before } else { &*as_in_row }.idle()],
                );
            }
            Middle::Picker => return self.apart(Happening::Erasing, [as_in_row.row("")]),
            Middle::Refill => return self.apart(Happening::Refill, [before.idle()]),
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
            Finish::Reworded(_) if self.plan.records_responses => {
                (Reason::Denied, Some(Reason::Denied))
            }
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
            Finish::Reworded(words) => {
                self.respond(lag, Response::Deny(""));
                self.write(lag, |script| {
                    [script.fail_tool(words), vec![script.idle()]].concat()
                });
            }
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
