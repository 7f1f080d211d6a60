//! agy's real files, written as the lives say, with a false clock and false locks.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant, SystemTime};

use agy_hookd::agy::fake::{Write, Writer};
use agy_hookd::agy::lock_search::{Findings, Holder, Search, lock_file};
use agy_hookd::agy::{Layout, Machine};
use agy_hookd::model::Process;
use agy_hookd::model::moment::{Moment, Steady};
use agy_hookd::platform::files::Identity;
use crossbeam_channel::{Receiver, Sender};
use jiff::{SignedDuration, Timestamp};

use super::life::{Clock, Happening, Life};

/// How long a search of the locks takes, in ms.
const SEARCH: i64 = 3;

/// A file event.
pub enum Hint {
    Summaries,
    Store(OsString),
    Lock { name: OsString, opened: bool },
}

pub struct FalseMachine(Mutex<State>);

/// Times are milliseconds.
pub struct State {
    pub now: i64,
    pub hints: Vec<Hint>,
    /// After this many more calls, the caller is held up until this time.
    pub stall: Option<(usize, i64)>,
    clock: Clock,
    boot: Instant,
    layout: Layout,
    timeline: VecDeque<(i64, usize, Happening)>,
    summaries: Writer,
    /// For each life, with whether it writes as much as the engine.
    stores: Vec<(Writer, bool)>,
    /// The last write of each life's rows, for a refill.
    rows: BTreeMap<String, Write>,
    births: BTreeMap<String, Timestamp>,
    last_writes: BTreeMap<String, Timestamp>,
    holders: BTreeMap<String, i32>,
    /// The live processes, with their starts.
    processes: BTreeMap<i32, i64>,
    searches: Vec<(i64, Sender<io::Result<Findings>>, Findings)>,
}

impl FalseMachine {
    pub fn new(data: &Path, lives: &[Life], clock: Clock) -> Self {
        let mut timeline = Vec::new();
        for (which, life) in lives.iter().enumerate() {
            timeline.extend(
                life.timeline
                    .iter()
                    .map(|(at, it)| (*at, which, it.clone())),
            );
        }
        timeline.sort_by_key(|&(at, ..)| at);
        let writer = |life: &Life| (Writer::new(data), life.plan.is_full_size);
        Self(Mutex::new(State {
            now: 0,
            hints: Vec::new(),
            stall: None,
            clock,
            boot: Instant::now(),
            layout: Layout(data.to_owned()),
            timeline: timeline.into(),
            summaries: Writer::new(data),
            stores: lives.iter().map(writer).collect(),
            rows: BTreeMap::new(),
            births: BTreeMap::new(),
            last_writes: BTreeMap::new(),
            holders: BTreeMap::new(),
            processes: BTreeMap::new(),
            searches: Vec::new(),
        }))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// For a call of the reader's, in which a stall may fall.
    fn call(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        match state.stall.take() {
            Some((0, until)) => state.advance(until),
            Some((calls, until)) => state.stall = Some((calls - 1, until)),
            None => {}
        }
        state
    }
}

impl State {
    /// When something next happens.
    pub fn next(&self) -> Option<i64> {
        let searches = self.searches.iter().map(|(at, ..)| *at);
        searches
            .chain(self.timeline.front().map(|(at, ..)| *at))
            .min()
    }

    fn moment(&self) -> Moment {
        Moment {
            wall: self.clock.wall(self.now),
            steady: Steady(self.now * 1000),
        }
    }

    pub fn time_of(&self, instant: Instant) -> i64 {
        (instant - self.boot).as_micros().div_ceil(1000) as i64
    }

    pub fn advance(&mut self, until: i64) {
        while let Some((at, which, happening)) = self.timeline.pop_front_if(|(at, ..)| *at <= until)
        {
            self.now = at;
            self.apply(which, happening);
        }
        self.now = until;
        for (_, done, findings) in self.searches.extract_if(.., |(at, ..)| *at <= until) {
            let _ = done.send(Ok(findings));
        }
    }

    fn apply(&mut self, which: usize, happening: Happening) {
        match happening {
            Happening::Write(id, write) | Happening::Erasing(id, write) => {
                self.write(which, id, write)
            }
            Happening::Refill(id, row) => {
                self.summaries.write(&Write::CloseDatabases).unwrap();
                // The old file stays, so that the new one cannot have both its inode and its time of birth.
                let aside = self.layout.0.join(self.now.to_string() + &id);
                fs::rename(self.layout.summaries(), aside).unwrap();
                self.rows.insert(id, row);
                for row in self.rows.values() {
                    self.summaries.write(row).unwrap();
                }
                self.hints.push(Hint::Summaries);
            }
            Happening::Arrives { lock, pid } => {
                fs::create_dir_all(self.layout.presence()).unwrap();
                fs::write(self.layout.lock(&lock).unwrap(), "").unwrap();
                self.processes.entry(pid).or_insert(self.now);
                self.hint_lock(&lock, true);
                self.holders.insert(lock, pid);
            }
            Happening::Switches { lock } => {
                self.holders.remove(&lock);
                self.hint_lock(&lock, false);
            }
            Happening::Dies { lock, is_killed } => {
                self.close_stores(which, is_killed);
                if let Some(pid) = self.holders.remove(&lock) {
                    self.processes.remove(&pid);
                    self.hint_lock(&lock, false);
                }
            }
        }
    }

    fn write(&mut self, which: usize, id: String, write: Write) {
        if let Write::Summaries(_) = write {
            self.summaries.write(&write).unwrap();
            self.rows.insert(id, write);
            return self.hints.push(Hint::Summaries);
        }
        let (writer, is_full_size) = &mut self.stores[which];
        writer.write(&write).unwrap();
        if *is_full_size {
            writer.follow_up(&write).unwrap();
        }
        self.hints.push(Hint::Store(format!("{id}.db-wal").into()));
        // A file's time moves in ticks.
        let time = self.clock.wall(self.now) - SignedDuration::from_millis(self.now.rem_euclid(4));
        self.last_writes.insert(id.clone(), time);
        self.births.entry(id).or_insert(time);
    }

    fn close_stores(&mut self, which: usize, is_killed: bool) {
        let (writer, _) = &mut self.stores[which];
        if is_killed {
            return writer.abandon_databases().unwrap();
        }
        writer.write(&Write::CloseDatabases).unwrap();
        // A reader waits until such a file's time is some real milliseconds old.
        let time =
            SystemTime::UNIX_EPOCH + Duration::from_millis((1_000_000_000 + self.now) as u64);
        for id in self.births.keys() {
            let store = self.layout.store(id).unwrap();
            if !store.with_extension("db-wal").exists() {
                File::open(store).unwrap().set_modified(time).unwrap();
                self.hints.push(Hint::Store(format!("{id}.db").into()));
            }
        }
    }

    fn hint_lock(&mut self, id: &str, opened: bool) {
        let name = format!("{id}.lock").into();
        self.hints.push(Hint::Lock { name, opened });
    }

    /// The kernel counts a process's start from the boot, so a step of the clock moves it.
    fn process(&self, pid: i32) -> Process {
        let age = SignedDuration::from_millis(self.now - self.processes[&pid]);
        Process {
            pid,
            started: Some(self.clock.wall(self.now) - age),
            ..Process::default()
        }
    }
}

impl Machine for FalseMachine {
    fn now(&self) -> Moment {
        self.call().moment()
    }

    fn instant(&self) -> Instant {
        let state = self.call();
        state.boot + Duration::from_millis(state.now as u64)
    }

    fn birth(&self, id: &str, _: Identity) -> Option<Timestamp> {
        self.call().births.get(id).copied()
    }

    fn last_write(&self, _: &Layout, id: &str) -> Option<Timestamp> {
        self.call().last_writes.get(id).copied()
    }

    fn search(&self, layout: &Layout, search: Search) -> Receiver<io::Result<Findings>> {
        let mut state = self.call();
        let mut findings = Findings {
            holders: BTreeMap::new(),
            locks: [].into(),
        };
        for (id, &pid) in &state.holders {
            let file = lock_file(layout, id).unwrap();
            if (search.all || search.ids.contains(id)) && !search.known.contains(&file) {
                let (process, fd) = (state.process(pid), Some(3));
                findings.holders.insert(
                    id.clone(),
                    Holder {
                        process,
                        file,
                        fd,
                        found: state.moment(),
                    },
                );
            }
        }
        let (done, answer) = crossbeam_channel::bounded(1);
        let at = state.now + SEARCH;
        state.searches.push((at, done, findings));
        answer
    }

    fn descriptor(&self, holder: &Holder, fd: u32) -> io::Result<Option<u32>> {
        let state = self.call();
        let is_held = |(id, pid): (&String, &i32)| {
            *pid == holder.process.pid && lock_file(&state.layout, id) == Some(holder.file)
        };
        Ok(state.holders.iter().any(is_held).then_some(fd))
    }

    fn is_alive(&self, process: &Process) -> bool {
        self.call().processes.contains_key(&process.pid)
    }
}
