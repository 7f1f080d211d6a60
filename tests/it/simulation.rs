//! Random lives of several agy, in virtual time, against the tracker and the real reader of stores.
//!
//! A life is planned as timed writes together with the truth. The reader is at times stalled, so
//! that reads merge, and at times restarted from what it saved.

use std::collections::BTreeMap;
use std::time::Duration;

use agy_hookd::agy::codes::{step_status, step_type};
use agy_hookd::agy::store;
use agy_hookd::event::{Event, Kind, Reason};
use agy_hookd::observation::{
    Fate, Lock, Novelty, Observation, Process, Progress, Row, RowRead, Status, Store,
};
use agy_hookd::standin::{Ending, STORE_SCHEMA, SUMMARIES_SCHEMA, Script, Write};
use agy_hookd::tracker::{Moment, Steady, Tracker};
use jiff::Timestamp;
use proptest::prelude::*;
use rusqlite::{Connection, OptionalExtension};

use crate::snapshots::seeded;

#[derive(Clone, Debug)]
enum Middle {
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
enum After {
    Nothing,
    Rename,
    Bookkeeping,
    Rewind,
    ForeignIdle,
    Exit,
}

#[derive(Clone, Debug)]
struct TurnPlan {
    wakes_itself: bool,
    middle: Vec<Middle>,
    /// `None` is a crash.
    ending: Option<Ending>,
    ends_at_dialog: bool,
    lag_ms: i64,
    gap_ms: i64,
    after: After,
}

fn turn_plan() -> impl Strategy<Value = TurnPlan> {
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
enum Happening {
    Write(Write),
    /// A write by another agy, or a rewind. See [`Life::is_in_sight`].
    Delicate(Write),
    Arrives(i32),
    Dies,
}

#[derive(Debug)]
struct TrueTurn {
    start: i64,
    end: i64,
    reason: Reason,
}

/// One conversation's life. Times are milliseconds.
struct Life {
    script: Script,
    now: i64,
    store_time: i64,
    timeline: Vec<(i64, Happening)>,
    truth: Vec<TrueTurn>,
    answers: BTreeMap<String, Reason>,
}

fn wall(ms: i64) -> Timestamp {
    Timestamp::from_millisecond(1_800_000_000_000 + ms).unwrap()
}

impl Life {
    fn plan(turns: &[TurnPlan], first_pid: i32) -> Self {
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
                self.write(lag, |script| [script.resume(), script.end(ending)].concat())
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

/// The files of one conversation, as they are now.
struct Files {
    sql: Connection,
    holder: Option<Process>,
    has_lock_file: bool,
}

impl Files {
    fn apply(&mut self, happening: &Happening, now: i64) {
        match happening {
            Happening::Write(write) | Happening::Delicate(write) => {
                let (Write::Summaries(sql) | Write::Store(_, sql)) = write else {
                    unreachable!()
                };
                self.sql.execute_batch(sql).unwrap();
            }
            Happening::Arrives(pid) => {
                (self.holder, self.has_lock_file) = (
                    Some(Process {
                        pid: *pid,
                        started: Some(wall(now)),
                        ..Process::default()
                    }),
                    true,
                )
            }
            Happening::Dies => self.holder = None,
        }
    }

    fn observe(&self, tracker: &Tracker, id: &str, novelty: Novelty) -> Observation {
        let row = self
            .sql
            .prepare_cached(
                "SELECT status, step_count, last_modified_time FROM conversation_summaries",
            )
            .unwrap()
            .query_row([], |row| <(String, i64, String)>::try_from(row));
        let row = row.optional().unwrap().map(|(status, steps, time)| Row {
            status: [("RUNNING", Status::Running), ("IDLE", Status::Idle)]
                .into_iter()
                .find(|(name, _)| status.ends_with(name))
                .map_or(Status::Other, |(_, status)| status),
            progress: Progress {
                steps: Some(steps),
                modified: time
                    .parse()
                    .ok()
                    .filter(|&time| time > Timestamp::UNIX_EPOCH),
            },
            ..Row::default()
        });
        let wanted = tracker.wanted(id).unwrap_or_default();
        let from = wanted
            .from_step
            .or(row.as_ref().and_then(|row| row.progress.steps))
            .unwrap_or(i64::MAX);
        Observation {
            lock: self.holder.clone().map_or(
                if self.has_lock_file {
                    Lock::Free
                } else {
                    Lock::NoFile
                },
                Lock::Held,
            ),
            store: Store::Read(store::read(&self.sql, &wanted, from).unwrap()),
            row: row.map_or(RowRead::Missing, RowRead::Found),
            leaver: wanted
                .holder
                .filter(|was| self.holder.as_ref() != Some(was))
                .map(|_| Fate::Gone),
            novelty,
        }
    }
}

/// A span in which the daemon reads nothing.
#[derive(Clone, Debug)]
struct Absence {
    from: i64,
    length: i64,
    restarts: bool,
}

/// What the daemon reported for each life, with the times.
fn run(lives: &[Life], absences: &[Absence], clock_jump_at: i64) -> Vec<Vec<(i64, Event)>> {
    let new_files = |_| {
        let sql = Connection::open_in_memory().unwrap();
        sql.execute_batch(&format!(
            "{SUMMARIES_SCHEMA} {}",
            STORE_SCHEMA.replace("32768", "4096")
        ))
        .unwrap();
        Files {
            sql,
            holder: None,
            has_lock_file: false,
        }
    };
    let (mut files, mut tracker) = (
        lives.iter().map(new_files).collect::<Vec<_>>(),
        Tracker::default(),
    );
    let mut reports = vec![Vec::new(); lives.len()];
    let mut agenda: BTreeMap<i64, Vec<(usize, &Happening)>> = absences
        .iter()
        .map(|absence| (absence.from + absence.length, Vec::new()))
        .collect();
    for (which, life) in lives.iter().enumerate() {
        life.timeline
            .iter()
            .for_each(|(at, happening)| agenda.entry(*at).or_default().push((which, happening)));
    }

    let mut was_away = false;
    while let Some((now, happenings)) = agenda.pop_first() {
        assert!(now < 1_000_000, "the tracker never comes to rest");
        happenings
            .iter()
            .for_each(|(which, happening)| files[*which].apply(happening, now));
        if absences
            .iter()
            .any(|absence| (absence.from..absence.from + absence.length).contains(&now))
        {
            was_away = true;
            continue;
        }
        let moment = Moment {
            wall: wall(if now < clock_jump_at {
                now
            } else {
                now - 86_400_000
            }),
            steady: Steady(now * 1000),
        };
        let restarts = absences
            .iter()
            .any(|absence| absence.restarts && absence.from + absence.length == now);
        if restarts {
            let saved = tracker
                .conversations()
                .filter(|(_, conversation)| conversation.has_open_pairs());
            let saved: Vec<_> = saved
                .map(|(id, conversation)| {
                    (id.clone(), serde_json::to_string(conversation).unwrap())
                })
                .collect();
            tracker = Tracker::default();
            saved.iter().for_each(|(id, state)| {
                tracker.resume(id, serde_json::from_str(state).unwrap(), moment)
            });
        }
        let due = tracker.take_due(moment.steady);
        for (which, files) in files.iter().enumerate() {
            let id = which.to_string();
            if was_away
                || restarts
                || due.contains(&id)
                || happenings.iter().any(|(changed, _)| *changed == which)
            {
                let seen = files.observe(
                    &tracker,
                    &id,
                    if restarts {
                        Novelty::FirstLook
                    } else {
                        Novelty::Live
                    },
                );
                reports[which].extend(
                    tracker
                        .observe(&id, &seen, moment)
                        .into_iter()
                        .map(|event| (now, event)),
                );
            }
        }
        was_away = false;
        if let Some(deadline) = tracker.deadline() {
            agenda
                .entry((deadline.since(Steady(0)) + Duration::from_micros(999)).as_millis() as i64)
                .or_default();
        }
    }
    assert_eq!(
        (
            tracker.deadline(),
            tracker
                .open_pairs(Moment {
                    wall: wall(0),
                    steady: Steady(0)
                })
                .count()
        ),
        (None, 0)
    );
    reports
}

fn ends(report: &[(i64, Event)]) -> impl Iterator<Item = (i64, Reason)> {
    report
        .iter()
        .filter(|(_, event)| event.kind == Kind::TurnEnd)
        .map(|(at, event)| (*at, event.reason.unwrap()))
}

/// Pairs balance and nest. After a restart, a pair that opened meanwhile has only its closing event.
fn check_pairs(report: &[(i64, Event)], restarted: bool) -> Result<(), TestCaseError> {
    let mut open = Vec::new();
    for (_, event) in report {
        let (depth, opens) = match event.kind {
            Kind::ConversationOpen | Kind::ConversationClose => {
                (0, event.kind == Kind::ConversationOpen)
            }
            Kind::TurnStart | Kind::TurnEnd => (1, event.kind == Kind::TurnStart),
            Kind::Waiting | Kind::Answered => (2, event.kind == Kind::Waiting),
        };
        if opens {
            prop_assert!(open.last() < Some(&depth), "{} inside {open:?}", event.kind);
            open.push(depth);
        } else if open.pop_if(|last| *last == depth).is_none() {
            prop_assert!(
                restarted && open.last() < Some(&depth),
                "{} inside {open:?}",
                event.kind
            );
        }
    }
    prop_assert!(open.is_empty());
    Ok(())
}

fn check_answers(life: &Life, report: &[(i64, Event)]) -> Result<(), TestCaseError> {
    let mut asked = Vec::new();
    for (_, event) in report {
        let line = event.detail.clone().unwrap_or_default();
        if event.kind == Kind::Waiting {
            prop_assert!(!asked.contains(&line), "{line} fired twice");
            asked.push(line);
        } else if event.kind == Kind::Answered {
            prop_assert_eq!(event.reason.as_ref(), life.answers.get(&line), "{}", line);
        }
    }
    Ok(())
}

fn story(life: &Life, report: &[(i64, Event)]) -> String {
    let events: Vec<_> = report
        .iter()
        .map(|(at, event)| {
            format!(
                "{at} {} {}",
                event.kind,
                event.reason.map_or("", Reason::name)
            )
        })
        .collect();
    format!("{:?}\n{events:?}", life.truth)
}

fn lives() -> impl Strategy<Value = Vec<Vec<TurnPlan>>> {
    prop::collection::vec(prop::collection::vec(turn_plan(), 1..7), 1..4)
}

fn plan(plans: &[Vec<TurnPlan>]) -> Vec<Life> {
    (1..)
        .zip(plans)
        .map(|(nth, turns)| Life::plan(turns, nth * 100))
        .collect()
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_reader_that_keeps_up_reports_exactly_the_truth(plans in lives(), clock_jump_at in 0..20_000_i64) {
        let lives = plan(&plans);
        for (life, report) in lives.iter().zip(run(&lives, &[], clock_jump_at)) {
            check_pairs(&report, false)?;
            check_answers(life, &report)?;
            prop_assert!(ends(&report).map(|(_, reason)| reason).eq(life.truth.iter().map(|turn| turn.reason)), "{}", story(life, &report));
            prop_assert!(ends(&report).zip(&life.truth).all(|((at, _), turn)| at > turn.start && at <= turn.end + 1000), "{}", story(life, &report));
            prop_assert_eq!(report.iter().filter(|(_, event)| event.kind == Kind::Waiting).count(), life.answers.len());
        }
    }

    #[test]
    fn a_reader_that_stalls_and_restarts_may_miss_a_turn_and_never_misnames_or_doubles_one(
        plans in lives(),
        absences in prop::collection::vec((1..2500_i64, prop_oneof![1..400_i64, 1..4000_i64], any::<bool>()), 1..8),
    ) {
        let lives = plan(&plans);
        let mut from = 0;
        let mut absences: Vec<_> = absences.into_iter().map(|(pause, length, restarts)| {
            from += pause + length;
            Absence { from: from - length, length, restarts }
        }).collect();
        absences.retain(|absence| lives.iter().all(|life| life.is_in_sight(absence)));
        check_despite(&lives, &absences)?;
    }
}

fn check_despite(lives: &[Life], absences: &[Absence]) -> Result<(), TestCaseError> {
    for (life, report) in lives.iter().zip(run(lives, absences, i64::MAX)) {
        let story = format!("{}\n{absences:?}", story(life, &report));
        check_pairs(&report, absences.iter().any(|absence| absence.restarts))
            .map_err(|error| TestCaseError::fail(format!("{error}: {story}")))?;
        check_answers(life, &report)
            .map_err(|error| TestCaseError::fail(format!("{error}: {story}")))?;
        // Each end is that of a later true turn than the one before, and comes after it.
        let mut truth = life.truth.iter();
        for (at, reason) in ends(&report) {
            let fits = |turn: &TrueTurn| {
                turn.end <= at + 5 && (reason == turn.reason || reason == Reason::Unknown)
            };
            prop_assert!(truth.any(fits), "{reason} at {at} in {story}");
        }
        let is_clear = |turn: &&TrueTurn| {
            absences.iter().all(|absence| {
                absence.from + absence.length + 1000 < turn.start || turn.end + 1000 < absence.from
            })
        };
        for turn in life.truth.iter().filter(is_clear) {
            prop_assert!(
                ends(&report).any(|(at, reason)| reason == turn.reason
                    && (turn.start..=turn.end + 1000).contains(&at)),
                "{turn:?} in {story}"
            );
        }
    }
    Ok(())
}

/// Too rare for the default number of cases: in each, the reader returns at an awkward moment.
#[test]
fn a_reader_that_returns_between_the_row_and_the_store_names_no_wrong_reason() {
    use Reason::*;
    let turn = |ending, lag_ms, gap_ms, after| TurnPlan {
        wakes_itself: false,
        middle: Vec::new(),
        ending,
        ends_at_dialog: true,
        lag_ms,
        gap_ms,
        after,
    };
    let reasons = |turns: &[TurnPlan], away: &dyn Fn(&[TrueTurn]) -> (i64, i64), restarts| {
        let lives = [Life::plan(turns, 100)];
        let (from, until) = away(&lives[0].truth);
        let absences = [Absence {
            from,
            length: until - from,
            restarts,
        }];
        check_despite(&lives, &absences).unwrap();
        ends(&run(&lives, &absences, i64::MAX)[0])
            .map(|(_, reason)| reason)
            .collect::<Vec<_>>()
    };
    let (deny, reply) = (Some(Ending::Deny { run: None }), Some(Ending::Reply));

    // The store has the first turn's end, and the row does not. A prompt or a rewind follows.
    let at_the_end = |truth: &[TrueTurn]| (100, truth[0].end - 1);
    let turns = [
        turn(deny, 0, 150, After::Nothing),
        turn(reply, 0, 150, After::Nothing),
    ];
    assert_eq!(reasons(&turns, &at_the_end, false), [Unknown, Completed]);
    assert_eq!(
        reasons(&[turn(deny, 0, 150, After::Rewind)], &at_the_end, true),
        [Unknown]
    );

    // The row has a turn's dialog, and the store still ends with what a crash left.
    let turns = [
        turn(None, 0, 500, After::Nothing),
        turn(deny, 300, 3000, After::Nothing),
    ];
    let in_the_lag = |truth: &[TrueTurn]| (truth[0].end + 100, truth[1].start + 100);
    assert_eq!(reasons(&turns, &in_the_lag, true), [Exited, Denied]);

    // A whole turn, a crash at a dialog and a new process all go unseen.
    let turns = [reply, reply, None, deny].map(|ending| turn(ending, 0, 500, After::Nothing));
    let until_reopened = |truth: &[TrueTurn]| (truth[0].end + 100, truth[3].start - 100);
    assert_eq!(
        reasons(&turns, &until_reopened, false),
        [Completed, Completed, Exited, Denied]
    );
}

impl Life {
    /// Whether the reader sees the files just before each rewind and each write by another agy. If
    /// not, they no longer show what happened: `docs/agy.md` lists this among the limits.
    fn is_in_sight(&self, absence: &Absence) -> bool {
        let hidden = absence.from..absence.from + absence.length + 20;
        !self.timeline.iter().any(|(at, happening)| {
            matches!(happening, Happening::Delicate(_)) && hidden.contains(at)
        })
    }
}
