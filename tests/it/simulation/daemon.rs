//! The daemon's part: it drives the real reader, and saves what that gives it, except while it is absent.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use agy_hookd::agy::{Layout, Reader};
use agy_hookd::model::{Event, PrivateFields};
use agy_hookd::tracker::observation::Observation;

use super::life::{Clock, Happening, Life};
use super::machine::{FalseMachine, Hint};

/// More looks than any slices and pages take.
const MAX_LOOKS_AT_ONCE: usize = 200;

/// A span in which the daemon reads nothing.
#[derive(Clone, Debug)]
pub struct Absence {
    pub from: i64,
    pub length: i64,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Restart,
    /// Between two looks.
    Stall,
    /// Inside a look, after it has asked the machine so many things.
    StallInLook(usize),
}

impl Absence {
    pub fn until(&self) -> i64 {
        self.from + self.length
    }

    /// Whether the reader misses the files just before a rewind or a write by another agy. Then they
    /// may no longer show what happened: `docs/agy.md` lists this among the limits.
    pub fn hides_an_erasure(&self, life: &Life) -> bool {
        let hidden = self.from..self.until() + 20;
        life.timeline.iter().any(|(at, happening)| {
            matches!(happening, Happening::Erasing(..) | Happening::Refill(..))
                && hidden.contains(at)
        })
    }
}

/// What the daemon made of one conversation.
#[derive(Clone, Default)]
pub struct Report {
    pub events: Vec<(i64, Event)>,
    /// Each observation and its decisions, for the message of a failure.
    pub reads: Vec<(i64, Observation, Vec<&'static str>)>,
}

struct Daemon {
    machine: Arc<FalseMachine>,
    layout: Layout,
    saved_folder: Option<String>,
    saved: BTreeMap<String, String>,
    reports: BTreeMap<String, Report>,
}

impl Daemon {
    fn start(&mut self) -> Reader {
        self.machine.state().hints.clear();
        let saved = self.saved_folder.as_deref();
        let mut reader = Reader::new(self.layout.clone(), self.machine.clone(), saved);
        for (id, saved) in &self.saved {
            reader.resume(id, saved).unwrap();
        }
        reader
    }

    fn look(&mut self, reader: &mut Reader) {
        let hints = mem::take(&mut self.machine.state().hints);
        for hint in hints {
            match hint {
                Hint::Summaries => reader.hint_summaries(),
                Hint::Store(name) => reader.hint_store(&name),
                Hint::Lock { name, opened } => reader.hint_lock(&name, opened),
            }
        }
        let look = reader.look(PrivateFields::default());
        let now = self.machine.state().now;
        let has_events = look
            .reports
            .iter()
            .any(|it| !it.conclusions.events.is_empty());
        if has_events || self.saved_folder.is_none() {
            self.saved_folder = reader.saved();
        }
        for read in look.reports {
            self.saved
                .extend(read.saved.map(|saved| (read.id.clone(), saved)));
            let report = self.reports.entry(read.id).or_default();
            report.events.extend(
                read.conclusions
                    .events
                    .into_iter()
                    .map(|event| (now, event)),
            );
            report
                .reads
                .push((now, read.observation, read.conclusions.whys));
        }
    }
}

/// The daemon's first start is at the time 0. Returns what it made of each conversation.
pub fn run(lives: &[Life], absences: &[Absence], clock: Clock) -> BTreeMap<String, Report> {
    let data = tempfile::tempdir().unwrap();
    let machine = Arc::new(FalseMachine::new(data.path(), lives, clock));
    let mut daemon = Daemon {
        machine: machine.clone(),
        layout: Layout(data.path().to_owned()),
        saved_folder: None,
        saved: BTreeMap::new(),
        reports: BTreeMap::new(),
    };
    machine.state().advance(0);
    let mut reader = daemon.start();
    let mut absences = absences.iter().peekable();
    let mut looks_at_once = 0;
    loop {
        let now = machine.state().now;
        match absences.next_if(|absence| absence.from <= now) {
            None => {}
            Some(absence) => {
                let until = absence.until().max(now);
                match absence.cause {
                    Cause::Stall | Cause::Restart => machine.state().advance(until),
                    Cause::StallInLook(calls) => machine.state().stall = Some((calls, until)),
                }
                if absence.cause == Cause::Restart {
                    reader = daemon.start();
                }
            }
        }
        daemon.look(&mut reader);
        machine.state().stall = None;

        let deadline = reader.deadline();
        let mut state = machine.state();
        let times = [
            state.hints.first().map(|_| state.now),
            state.next(),
            deadline.map(|at| state.time_of(at)),
            absences.peek().map(|absence| absence.from),
        ];
        let Some(next) = times.into_iter().flatten().min() else {
            break;
        };
        // A search may have finished during a stall inside the look.
        let has_stalled = state.now > now;
        let next = if has_stalled {
            state.now
        } else {
            next.max(state.now)
        };
        looks_at_once = if next == now { looks_at_once + 1 } else { 0 };
        assert!(
            looks_at_once < MAX_LOOKS_AT_ONCE,
            "the reader spins at {now}"
        );
        assert!(next < 1_000_000, "the reader never comes to rest");
        state.advance(next);
    }
    assert!(!reader.is_catching_up());
    daemon.reports
}
