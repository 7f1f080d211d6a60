//! The soak: turns of mixed endings in 50 conversations, with restarts, kills, stalls and reloads.
//!
//! `cargo bench --bench soak -- [TURNS]` fails if one event or run is lost, doubled, misordered or
//! misnamed, or if descriptors or memory grow. Runs are counted where users get them: in a hook.

#[path = "../rig/mod.rs"]
#[allow(dead_code, reason = "the rig is the other benchmark's too")]
mod rig;
mod turns;

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::thread::sleep;
use std::time::{Duration, Instant};

use agy_hookd::agy::fake::{Agy, Script};
use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use rig::{BINARY, Group, Home};
use turns::{Beat, NAG};

const CONVERSATIONS: usize = 50;
const PROCESSES: usize = 5;
const USUAL_TURNS: usize = 10_000;
const TURNS_BETWEEN_TROUBLES: usize = 40;
const LOST_AFTER: Duration = Duration::from_secs(20);
const CONFIG: &str = r#"[[hook]]
name = "all"
on = ["conversation_open", "turn_start", "waiting", "answered", "turn_end", "conversation_close"]
shell = 'echo "$AGY_CONVERSATION_ID $AGY_EVENT:$AGY_REASON" >> reports'
[[hook]]
name = "nag"
on = "waiting:question"
after = "100ms"
shell = 'echo "$AGY_CONVERSATION_ID nag:" >> reports'
"#;

struct Conversation {
    script: Script,
    turns: usize,
    beats: VecDeque<Beat>,
    /// What has yet to be reported by the hook `all`, and by `nag`.
    owed: [VecDeque<&'static str>; 2],
    last_reported: &'static str,
    events: Vec<&'static str>,
}

struct Soak {
    home: Home,
    agys: Vec<Agy>,
    conversations: Vec<Conversation>,
    daemon: Group,
    /// The daemon and its hooks have the other end, so it ends with the last of them.
    lifeline: File,
    reports: BufReader<File>,
    turns: usize,
    /// By SIGTERM, by SIGKILL, stalls and reloads.
    troubles: [usize; 4],
    runs: usize,
    caught_starting: usize,
}

fn start_daemon(home: &Home) -> Result<(Group, File)> {
    let (lifeline, _inherited) = nix::unistd::pipe()?;
    Ok((home.daemon(CONFIG)?.0, lifeline.into()))
}

impl Conversation {
    fn expect(&mut self, name: &'static str) {
        self.owed[usize::from(name == NAG)].push_back(name);
        self.events.extend(Some(name).filter(|&name| name != NAG));
    }

    fn owes(&self) -> bool {
        self.owed.iter().any(|owed| !owed.is_empty())
    }
}

impl Soak {
    /// Plays the next beat of each conversation that may go on, and begins turns up to this many.
    fn play(&mut self, turns: usize, may_go_on: fn(&Conversation) -> bool) -> Result<()> {
        for (which, it) in self
            .conversations
            .iter_mut()
            .enumerate()
            .filter(|(_, it)| may_go_on(it))
        {
            if it.beats.is_empty() && self.turns < turns {
                it.beats = turns::turn(&mut it.script, it.turns * (which % 10 + 1)).into();
                (it.turns, self.turns) = (it.turns + 1, self.turns + 1);
            }
            if let Some((writes, names)) = it.beats.pop_front() {
                self.agys[which % PROCESSES].play(writes)?;
                names.into_iter().for_each(|name| it.expect(name));
            }
        }
        Ok(())
    }

    /// Returns whether there were any.
    fn check_reports(&mut self) -> Result<bool> {
        let (before, mut line) = (self.runs, String::new());
        while self.reports.read_line(&mut line)? > 0 || !line.is_empty() {
            let Some((which, name)) = line
                .strip_suffix('\n')
                .and_then(|line| line.split_once(' '))
            else {
                continue;
            };
            let it = &mut self.conversations[which.parse::<usize>()?];
            let expected = it.owed[usize::from(name == NAG)].pop_front();
            let right = expected.filter(|&expected| expected == name);
            let right = right.with_context(|| {
                format!(
                    "after {} turns, conversation {which} gave {name} and not {expected:?}",
                    self.turns
                )
            })?;
            if right != NAG {
                it.last_reported = right;
            }
            self.runs += 1;
            line.clear();
        }
        Ok(self.runs > before)
    }

    fn run_until(&mut self, turns: usize, with_troubles: bool) -> Result<()> {
        let mut heard = Instant::now();
        loop {
            self.play(turns, |it| !it.owes())?;
            if with_troubles
                && self.troubles.iter().sum::<usize>() < self.turns / TURNS_BETWEEN_TROUBLES
            {
                self.make_trouble(turns)?;
            }
            if self.check_reports()? {
                heard = Instant::now();
            } else if self.turns >= turns
                && self
                    .conversations
                    .iter()
                    .all(|it| !it.owes() && it.beats.is_empty())
            {
                return Ok(());
            } else {
                let owing = self
                    .conversations
                    .iter()
                    .filter(|it| it.owes())
                    .map(|it| (&it.script.id, &it.owed));
                ensure!(
                    heard.elapsed() < LOST_AFTER,
                    "lost after {} turns: {:?}",
                    self.turns,
                    Vec::from_iter(owing)
                );
                sleep(Duration::from_millis(1));
            }
        }
    }

    /// Meanwhile agy goes on by up to a turn or two, except where that would drop a delayed run.
    fn make_trouble(&mut self, turns: usize) -> Result<()> {
        let nth = self.troubles.iter().sum::<usize>();
        let (kind, round) = (nth % 4, nth / 4);
        self.troubles[kind] += 1;
        // So that it falls on any stage of the daemon's work.
        sleep(Duration::from_micros(round as u64 * 3701 % 30_000));
        let go_on = |soak: &mut Self| {
            (0..round % 4)
                .try_for_each(|_| soak.play(turns, |it| it.owed[1].is_empty() && it.turns > 1))
        };
        match kind {
            0 | 1 => {
                kill(self.daemon.pid(), [Signal::SIGTERM, Signal::SIGKILL][kind])?;
                io::copy(&mut self.lifeline, &mut io::sink())?;
                self.check_reports()?;
                go_on(self)?;
                (self.daemon, self.lifeline) = start_daemon(&self.home)?;
                self.excuse_runs_that_never_began(kind == 1)
            }
            2 => {
                kill(self.daemon.pid(), Signal::SIGSTOP)?;
                go_on(self)?;
                sleep(Duration::from_millis([20, 120, 300, 20, 1200][round % 5]));
                Ok(kill(self.daemon.pid(), Signal::SIGCONT)?)
            }
            _ => {
                fs::write(
                    self.home.path("new.toml"),
                    format!("max_parallel = {}\n{CONFIG}", 4 + round % 9),
                )?;
                Ok(fs::rename(
                    self.home.path("new.toml"),
                    self.home.path("config.toml"),
                )?)
            }
        }
    }

    /// A run is marked and then started. The new daemon names those that were marked and not over.
    fn excuse_runs_that_never_began(&mut self, was_killed: bool) -> Result<()> {
        let log = loop {
            let log = fs::read_to_string(self.home.path("log"))?;
            if log.contains("watching") {
                break log;
            }
            sleep(Duration::from_millis(1));
        };
        for line in log.lines().filter(|line| line.contains("dropped")) {
            ensure!(
                was_killed && line.contains("the daemon was killed"),
                "{line}"
            );
            let words: Vec<&str> = line
                .split_whitespace()
                .skip_while(|word| !word.ends_with("hook"))
                .collect();
            let [_, hook, "on", kind, "of", which, ..] = words[..] else {
                anyhow::bail!("cannot read {line}")
            };
            let it = &mut self.conversations[which.parse::<usize>()?];
            let never_began = match hook {
                "nag" => it.owed[1].pop_front(),
                _ if it.last_reported.starts_with(kind) => None,
                _ => it.owed[0]
                    .pop_front_if(|owed| owed.starts_with(kind))
                    .inspect(|owed| it.last_reported = owed),
            };
            self.caught_starting += usize::from(never_began.is_some());
        }
        Ok(())
    }

    /// Descriptors, threads and memory.
    fn figures(&self) -> Result<(usize, usize, f64)> {
        sleep(Duration::from_millis(1200));
        let count = |name| fs::read_dir(self.daemon.proc(name)).map(Iterator::count);
        Ok((count("fd")?, count("task")?, self.daemon.memory("VmRSS")?))
    }

    /// Returns how many events it has.
    fn check_history(&self) -> Result<usize> {
        #[derive(serde::Deserialize)]
        struct Recorded {
            conversation_id: String,
            event: String,
            reason: Option<String>,
        }
        let output = self
            .home
            .command(BINARY)
            .args(["history", "--json", "--since", "7d"])
            .output()?;
        let history: Vec<Recorded> = serde_json::from_slice(&output.stdout)?;
        for Conversation { script, events, .. } in &self.conversations {
            let recorded = history.iter().filter(|it| it.conversation_id == script.id);
            let names = recorded
                .map(|it| format!("{}:{}", it.event, it.reason.as_deref().unwrap_or_default()));
            ensure!(
                names.eq(events.iter().copied()),
                "the history of conversation {} differs",
                script.id
            );
        }
        Ok(history.len())
    }
}

fn main() -> Result<()> {
    let turns = std::env::args()
        .skip(1)
        .find(|argument| argument != "--bench");
    let turns = turns
        .map_or(Ok(USUAL_TURNS), |turns| turns.parse())
        .context("give a number of turns")?;
    let (home, start) = (Home::new(10_000)?, Instant::now());
    File::create(home.path("reports"))?;
    let agys = (0..PROCESSES).map(|_| home.agy()).collect::<Result<_>>()?;
    let (daemon, lifeline) = start_daemon(&home)?;
    let conversation = |nth: usize| {
        let script = Script::new(&nth.to_string());
        let beats = [(script.open().into(), vec!["conversation_open:"])].into();
        Conversation {
            script,
            turns: 0,
            beats,
            owed: Default::default(),
            last_reported: "",
            events: Vec::new(),
        }
    };
    let mut soak = Soak {
        agys,
        conversations: (0..CONVERSATIONS).map(conversation).collect(),
        reports: BufReader::new(File::open(home.path("reports"))?),
        home,
        daemon,
        lifeline,
        turns: 0,
        troubles: [0; 4],
        runs: 0,
        caught_starting: 0,
    };
    soak.run_until(turns, true)?;

    // Growth shows only in a daemon that is left alone.
    soak.run_until(turns + 1000, false)?;
    let before = soak.figures()?;
    soak.run_until(turns + 1000 + turns / 5, false)?;
    let (descriptors, threads, memory) = soak.figures()?;
    ensure!(
        descriptors <= before.0 && memory < before.2 * 1.1,
        "{before:?} grew to {descriptors} descriptors and {memory} MB"
    );

    soak.agys.clear();
    soak.conversations
        .iter_mut()
        .for_each(|it| it.expect("conversation_close:exited"));
    soak.run_until(0, false)?;
    kill(soak.daemon.pid(), Signal::SIGTERM)?;
    io::copy(&mut soak.lifeline, &mut io::sink())?;
    soak.check_reports()?;
    let (events, [stops, kills, stalls, reloads]) = (soak.check_history()?, soak.troubles);
    println!(
        "{turns} turns with {stops} stops, {kills} kills, {stalls} stalls and {reloads} reloads, and {} calm ones, in {} s",
        soak.turns - turns,
        start.elapsed().as_secs()
    );
    println!("{events} events: none lost, doubled, misordered or misnamed");
    println!(
        "{} runs: none doubled, and {} lost as a kill caught them starting",
        soak.runs, soak.caught_starting
    );
    println!("at the end: {descriptors} descriptors, {threads} threads, {memory:.1} MB");
    Ok(())
}
