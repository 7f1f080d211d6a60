//! From just before agy's commit to the first instruction of the user's command.

use std::thread::sleep;
use std::time::Duration;

use agy_hookd::agy::fake::{Agy, Ending, Script, Usage, Write};
use anyhow::{Context, Result, ensure};
use nix::time::{ClockId, clock_gettime};

use crate::binary::Binary;
use crate::percentile;
use crate::reactors::{Reactor, Stamps};
use crate::rig::Home;
use crate::session::Session;

/// Long enough for every reactor to go back to sleep, and for the service to ask the user manager
/// anew, as it would for a real turn.
pub const REST_MS: u16 = 60;

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Plain,
    LargeStore,
    FullLogs,
    /// The timed commit is a turn's start, just after agy has opened its databases again.
    Reopened,
    /// In this and the next two, the row is written first. The timed commit is the execution's.
    LaggingStore,
    LongTurn,
    LargeExecutionLast,
    LargeExecution,
}

/// One table's worth of rows. The reactors take turns, so that a drift in the machine's speed
/// falls on all alike.
struct Comparison {
    title: &'static str,
    rows: u32,
    case: Case,
    rounds: usize,
    turns_in_a_round: usize,
}

fn print_heading() {
    println!("\n| Commit to command | Reactor | p50 ms | p95 ms | p50 / floor | missed |");
    println!("| --- | --- | --- | --- | --- | --- |");
}

fn floor_and_services() -> Vec<Reactor> {
    let mut reactors = vec![Reactor::Floor];
    reactors.extend(Binary::all().iter().map(Reactor::Service));
    reactors
}

/// The headline: the service with notifications on, beside the floor and the peers.
pub fn measure() -> Result<()> {
    print_heading();
    let mut reactors = floor_and_services();
    reactors.extend([
        Reactor::Foreground,
        Reactor::Inotifywait,
        Reactor::Watchexec,
        Reactor::Poll,
    ]);
    let headline = Comparison {
        title: "10,000 rows",
        rows: 10_000,
        case: Case::Plain,
        rounds: 5,
        turns_in_a_round: 16,
    };
    headline.run(&reactors)
}

/// The same time, for agy's files at their largest.
pub fn measure_scale() -> Result<()> {
    let cases = [
        ("100 rows", 100, Case::Plain),
        ("100,000 rows", 100_000, Case::Plain),
        ("a 200 MB store", 10_000, Case::LargeStore),
        ("both WALs full", 10_000, Case::FullLogs),
        (
            "100,000 rows, first commit after a reopen",
            100_000,
            Case::Reopened,
        ),
    ];
    print_heading();
    for (title, rows, case) in cases {
        let comparison = Comparison {
            title,
            rows,
            case,
            rounds: 2,
            turns_in_a_round: 15,
        };
        comparison.run(&floor_and_services())?;
    }
    Ok(())
}

/// The same time, for turns of which there is much to tell.
pub fn measure_turns() -> Result<()> {
    let cases = [
        ("a short turn, its end stored last", Case::LaggingStore),
        ("a turn of 2,000 steps, its end stored last", Case::LongTurn),
        (
            "a 5 MB execution, stored before the row",
            Case::LargeExecution,
        ),
        ("a 5 MB execution, stored last", Case::LargeExecutionLast),
    ];
    print_heading();
    for (title, case) in cases {
        let comparison = Comparison {
            title,
            rows: 10_000,
            case,
            rounds: 2,
            turns_in_a_round: if case == Case::LongTurn { 5 } else { 10 },
        };
        comparison.run(&floor_and_services())?;
    }
    Ok(())
}

impl Comparison {
    /// The first reactor is the floor.
    fn run(&self, reactors: &[Reactor]) -> Result<()> {
        let mut home = Home::new(self.rows)?;
        let session = Session::start(&mut home)?;
        let mut player = Player::new(&home, self.case)?;
        let mut samples = vec![Vec::new(); reactors.len()];
        for _ in 0..self.rounds {
            for (&reactor, samples) in reactors.iter().zip(&mut samples) {
                if reactor.lacks().is_none() {
                    self.round(reactor, &home, &mut player, samples)?;
                }
            }
        }
        ensure!(
            !session.questions.is_empty(),
            "the service never asked the user manager"
        );
        ensure!(
            !session.notifications.is_empty(),
            "the service showed no notification"
        );
        self.report(reactors, samples);
        Ok(())
    }

    fn round(
        &self,
        reactor: Reactor,
        home: &Home,
        player: &mut Player,
        samples: &mut Vec<Option<Duration>>,
    ) -> Result<()> {
        let event = match self.case {
            Case::Reopened => "turn_start",
            _ => "turn_end:completed",
        };
        let _running = reactor.start(home, event)?;
        if reactor == Reactor::Poll {
            player.stamps.settle(800)?;
            for _ in 0..2 {
                // A poll must not fall into step with the turns.
                let rest = 50 + samples.len() as u16 * 131 % 500;
                samples.push(player.timed_turn(rest)?);
            }
            return Ok(());
        }
        player.stamps.settle(300)?;
        for _ in 0..self.turns_in_a_round {
            let sample = player.timed_turn(REST_MS)?;
            samples.push(sample);
            // One that cannot tell this kind of end would only make us wait.
            if samples.len() >= 3 && samples.iter().all(Option::is_none) {
                break;
            }
        }
        Ok(())
    }

    fn report(&self, reactors: &[Reactor], samples: Vec<Vec<Option<Duration>>>) {
        let mut floor = None;
        for (reactor, samples) in reactors.iter().zip(samples) {
            let start = format!("| {} | {} |", self.title, reactor.name());
            let mut times: Vec<Duration> = samples.iter().flatten().copied().collect();
            if let Some(program) = reactor.lacks() {
                println!("{start} skipped: no {program} | | | |");
            } else if times.is_empty() {
                println!("{start} it never fired | | | |");
            } else {
                let median = percentile(&mut times, 50);
                let slow = percentile(&mut times, 95);
                let ratio = median / *floor.get_or_insert(median);
                let missed = samples.len() - times.len();
                println!(
                    "{start} {median:.2} | {slow:.2} | {ratio:.2} | {missed} of {} |",
                    samples.len()
                );
            }
        }
    }
}

/// The agy whose turns are timed.
struct Player {
    case: Case,
    agy: Agy,
    c: Script,
    stamps: Stamps,
}

impl Player {
    fn new(home: &Home, case: Case) -> Result<Self> {
        let mut agy = home.agy()?;
        let mut c = Script::new("c");
        c.usage = Some(Usage {
            model: "a-model".to_owned(),
            input: 400,
            cached: 600,
            output: 57,
        });
        agy.play(c.open())?;
        agy.play(c.turn(Ending::Reply))?;
        home.fill_log(&mut agy, &mut c)?;
        match case {
            Case::LargeStore => {
                let (first, last) = (c.steps, c.steps + 19_999);
                c.steps = last + 1;
                let steps = format!(
                    "WITH n(i) AS (SELECT {first} UNION ALL SELECT i + 1 FROM n WHERE i < {last})
                     INSERT INTO steps SELECT i, iif(i % 20, 15, 14), 3, NULL, NULL, zeroblob(10000) FROM n"
                );
                agy.play([
                    c.store(steps),
                    c.store("PRAGMA wal_checkpoint(TRUNCATE)".into()),
                ])?;
                agy.play(c.turn(Ending::Reply))?;
            }
            Case::FullLogs => {
                // SQLite checkpoints at 1,000 frames. These logs start there, and grow.
                let never = "PRAGMA wal_autocheckpoint = 0";
                agy.play([Write::Summaries(never.into()), c.store(never.into())])?;
                for _ in 0..500 {
                    agy.play([c.running(), c.idle()])?;
                }
            }
            Case::LargeExecution | Case::LargeExecutionLast => c.execution_size = 5_000_000,
            Case::Plain | Case::Reopened | Case::LaggingStore | Case::LongTurn => {}
        }
        Ok(Self {
            case,
            agy,
            c,
            stamps: Stamps::new(home)?,
        })
    }

    /// `None` if the command never started.
    fn timed_turn(&mut self, rest_ms: u16) -> Result<Option<Duration>> {
        let mut rest_of_the_turn = self.play_until_the_timed_commit(rest_ms)?;
        self.stamps.settle(rest_ms)?;
        let commit = self.agy.play([rest_of_the_turn.remove(0)])?;
        let started = self.stamps.next(2000)?;
        self.agy.play(rest_of_the_turn)?;
        self.stamps.settle(rest_ms / 3)?;
        Ok(started.and_then(|started| started.checked_sub(commit)))
    }

    /// Returns the turn's other writes, of which the first is to be timed.
    fn play_until_the_timed_commit(&mut self, rest_ms: u16) -> Result<Vec<Write>> {
        if self.case == Case::Reopened {
            self.agy.play([Write::CloseDatabases])?;
            self.stamps.settle(rest_ms)?;
            self.agy.play([Write::Summaries(
                "SELECT count(*) FROM sqlite_schema".into(),
            )])?;
            return Ok(self.c.turn(Ending::Reply));
        }
        self.agy.play(self.c.prompt())?;
        if self.case == Case::LongTurn {
            self.edit_files(999)?;
        }
        let mut writes = vec![self.c.say("It is done.")];
        writes.extend(self.c.end(Ending::Reply));
        let timed = match self.case {
            Case::LaggingStore | Case::LongTurn | Case::LargeExecutionLast => writes.len() - 2,
            _ => writes.len() - 1,
        };
        let timed = writes.remove(timed);
        self.agy.play(writes)?;
        Ok(vec![timed])
    }

    /// Two steps for each edit, and ten edits in each commit. They change 100 files in all.
    fn edit_files(&mut self, edits: usize) -> Result<()> {
        for batch in Vec::from_iter(0..edits).chunks(10) {
            let writes = batch
                .iter()
                .flat_map(|nth| self.c.edit(&format!("/w/app/src/{}.rs", nth % 100)))
                .collect();
            self.agy
                .play([self.c.in_one_commit(writes), self.c.running()])?;
            sleep(Duration::from_millis(2));
        }
        Ok(())
    }
}

pub fn measure_exits() -> Result<()> {
    println!("\n| agy's exit to command | p50 ms | p95 ms |\n| --- | --- | --- |");
    let mut home = Home::new(10_000)?;
    let _session = Session::start(&mut home)?;
    let mut stamps = Stamps::new(&home)?;
    let _daemon = Reactor::Service(Binary::ours()).start(&home, "conversation_close:exited")?;
    for (title, is_clean) in [
        ("kill -9 in mid-turn", false),
        ("a clean exit, which closes the databases", true),
    ] {
        let mut times = Vec::new();
        for nth in 0..40 {
            let mut agy = home.agy()?;
            let mut c = Script::new(&format!("{is_clean}-{nth}"));
            agy.play(c.open().into_iter().chain(c.prompt()))?;
            stamps.settle(REST_MS)?;
            if is_clean {
                agy.play(c.end(Ending::Reply))?;
            }
            stamps.settle(REST_MS)?;
            let began = Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?);
            if is_clean {
                agy.exit()?
            } else {
                drop(agy)
            }
            times.push(stamps.next(2000)?.context("the hook did not run")? - began);
        }
        println!(
            "| {title} | {:.2} | {:.2} |",
            percentile(&mut times, 50),
            percentile(&mut times, 95)
        );
    }
    Ok(())
}
