//! Plays the runtime: the journal, the threads that answer, the links and the screen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agy_hookd::config::{Match, Skip};
use agy_hookd::core::{
    Action, Change, Core, Input, Kept, KeptId, Now, Role, RunId, SavedRun, SavedStage, Shown,
    Start, Totals, Transaction,
};
use agy_hookd::model::moment::Steady;
use agy_hookd::model::outcome::{Outcome, Record};
use agy_hookd::model::{Conversation, ConversationId, Focus, Kind, LinkBatch, Pauses};
use jiff::Timestamp;

use super::checks::{Banner, Ledger, Tally};
use super::configs::{DATA_DIRS, REMOTES, Setup};
use super::dice::Dice;
use super::source::{Reader, Source};

#[derive(Default)]
pub struct Journal {
    conversations: BTreeMap<ConversationId, Conversation>,
    pub runs: BTreeMap<RunId, SavedRun>,
    kept: BTreeMap<KeptId, Kept>,
    totals: Totals,
    sources: BTreeMap<String, String>,
}

/// All that a crash takes with it.
struct Process {
    core: Core,
    inputs: Vec<Input>,
    /// By the data directory's name.
    readers: BTreeMap<&'static str, Reader>,
    links: BTreeMap<u64, Link>,
    jobs: Vec<Job>,
    watched: BTreeSet<ConversationId>,
    is_catching_up: bool,
}

struct Link {
    name: String,
    reader: Reader,
    has_caught_up: bool,
}

/// What another thread has been asked for, and has yet to answer.
enum Job {
    Run(Box<Start>),
    /// With the answer if the filter passes.
    Lookup(RunId, Match),
    Focus(ConversationId),
    ReadAgain(ConversationId),
}

pub struct Machine<'a> {
    pub dice: Dice,
    pub now: Now,
    pub sources: Vec<Source>,
    pub journal: Journal,
    pub screen: BTreeMap<String, Banner>,
    pub ledger: Ledger<'a>,
    pub pauses: Pauses,
    pub unreachable: BTreeSet<&'static str>,
    /// One step in so many is cut short by a crash.
    pub crash_odds: Option<usize>,
    setup: Setup,
    process: Process,
}

impl Process {
    fn new(journal: &Journal) -> Self {
        Self {
            core: Core::new(
                Role::Daemon,
                journal.conversations.values().cloned().collect(),
                journal.totals.clone(),
            ),
            inputs: Vec::new(),
            readers: BTreeMap::new(),
            links: BTreeMap::new(),
            jobs: Vec::new(),
            watched: BTreeSet::new(),
            is_catching_up: true,
        }
    }
}

impl<'a> Machine<'a> {
    pub fn start(dice: Dice, setup: Setup, tally: &'a mut Tally) -> Self {
        let names = DATA_DIRS
            .map(|name| (name, false))
            .into_iter()
            .chain(REMOTES.map(|name| (name, true)));
        let mut machine = Self {
            dice,
            now: Now {
                wall: Timestamp::from_second(1_800_000_000).unwrap(),
                awake: Steady::default(),
            },
            sources: names
                .zip(0..)
                .map(|((name, is_remote), nth)| Source::new(name, is_remote, nth))
                .collect(),
            journal: Journal::default(),
            screen: BTreeMap::new(),
            ledger: Ledger::new(tally),
            pauses: Pauses::default(),
            unreachable: BTreeSet::new(),
            crash_odds: None,
            setup,
            process: Process::new(&Journal::default()),
        };
        machine.boot();
        machine
    }

    pub fn core(&self) -> &Core {
        &self.process.core
    }

    pub fn watched(&self) -> Vec<ConversationId> {
        self.process.watched.iter().cloned().collect()
    }

    pub fn give(&mut self, input: Input) {
        self.process.inputs.push(input);
    }

    /// A kill, and a start from the journal.
    pub fn restart(&mut self) {
        self.ledger.note_crash();
        self.boot();
    }

    fn boot(&mut self) {
        self.process = Process::new(&self.journal);
        self.give(Input::Kept(self.journal.kept.values().cloned().collect()));
        self.reload(self.setup.clone());
        self.give(Input::OwedRuns(
            self.journal.runs.values().cloned().collect(),
        ));
        self.read_files();
        let shown = |(topic, banner): (&String, &Banner)| Shown {
            topic: topic.clone(),
            time: banner.time(),
            is_local_dialog: banner
                .event
                .as_ref()
                .is_some_and(|it| it.kind == Kind::Waiting && it.conversation.is_local()),
        };
        self.give(Input::StillShown(self.screen.iter().map(shown).collect()));
    }

    pub fn reload(&mut self, setup: Setup) {
        self.process
            .readers
            .retain(|name, _| setup.data_dirs.contains(name));
        self.process.is_catching_up = true;
        self.give(Input::Config(setup.config.clone()));
        let is_removed = |name: &&str| {
            !setup
                .config
                .remotes
                .iter()
                .any(|remote| remote.name == *name)
        };
        let forgotten = REMOTES
            .into_iter()
            .filter(is_removed)
            .map(|name| (format!("link {name}"), None));
        self.give(Input::SourceState(forgotten.collect()));
        self.setup = setup;
    }

    pub fn read_files(&mut self) {
        let (mut open, mut changes) = (BTreeSet::new(), Vec::new());
        for source in self.sources.iter().filter(|source| !source.is_remote) {
            if !self.setup.data_dirs.contains(&source.name) {
                changes.push((source.key(), None));
                continue;
            }
            let fresh = || source.reader(self.journal.sources.get(&source.key()));
            let reader = self
                .process
                .readers
                .entry(source.name)
                .or_insert_with(fresh);
            let (updates, change) = source.read(reader, self.now.wall);
            self.process
                .inputs
                .extend(updates.into_iter().map(Input::Update));
            changes.push(change);
            open.extend(
                source
                    .all_open()
                    .into_iter()
                    .map(|update| update.conversation),
            );
        }
        self.give(Input::SourceState(changes));
        if std::mem::take(&mut self.process.is_catching_up) {
            let data_dirs = self
                .setup
                .data_dirs
                .iter()
                .map(|&name| name.to_owned())
                .collect();
            self.give(Input::CaughtUp { data_dirs, open });
        }
    }

    /// Each link sends a batch, or fails if its box cannot be reached.
    pub fn read_links(&mut self) {
        let Process { links, inputs, .. } = &mut self.process;
        links.retain(|&connection, link| {
            if self.unreachable.contains(link.name.as_str()) {
                inputs.push(Input::LinkEnded {
                    connection,
                    why: "no route".into(),
                });
                return false;
            }
            let source = self
                .sources
                .iter()
                .find(|source| source.name == link.name)
                .unwrap();
            let (mut updates, change) = source.read(&mut link.reader, self.now.wall);
            let is_complete = !std::mem::replace(&mut link.has_caught_up, true);
            if is_complete {
                updates.extend(source.all_open());
            }
            let batch = LinkBatch {
                updates,
                changes: vec![change],
                is_complete,
            };
            inputs.push(Input::LinkBatch { connection, batch });
            true
        });
    }

    /// The box has lost what we remembered for it, so its next connection tells only what is open.
    pub fn forget_link(&mut self, name: &str) {
        self.journal.sources.remove(&format!("link {name}"));
    }

    /// Returns whether any job was waiting.
    pub fn finish_a_job(&mut self) -> bool {
        if self.process.jobs.is_empty() {
            return false;
        }
        let nth = self.dice.below(self.process.jobs.len());
        let answer = match self.process.jobs.remove(nth) {
            Job::Run(start) => self.finish_run(*start),
            // A dead mount.
            Job::Lookup(..) if self.dice.one_in(8) => return true,
            Job::Lookup(run, found) => {
                let skip = Skip {
                    key: "workspace",
                    wanted: String::new(),
                };
                let workspace = if run.hook.starts_with("linked") && self.dice.one_in(3) {
                    Err(skip)
                } else {
                    Ok(found)
                };
                Input::Matched { run, workspace }
            }
            Job::Focus(id) => Input::Focus(id, self.dice.pick(&[Focus::Unknown, Focus::Certain])),
            Job::ReadAgain(id) => {
                self.read_files();
                Input::UpToDate(id)
            }
        };
        self.give(answer);
        true
    }

    fn finish_run(&mut self, start: Start) -> Input {
        let has_failed = !start.hook.shows_notification() && self.dice.one_in(10);
        self.ledger.note_end(&start.run);
        let outcome = if has_failed {
            Outcome::Failed
        } else {
            Outcome::Ok
        };
        Input::RunEnded {
            run: start.run,
            record: Record::new(&start.name, outcome, None),
        }
    }

    pub fn step(&mut self) {
        self.pass(Duration::from_micros(50));
        let mut inputs = std::mem::take(&mut self.process.inputs);
        inputs.insert(0, Input::Pauses(self.pauses));
        let told = Ledger::read_inputs(&inputs);
        let effects = self.process.core.step(inputs, self.now);
        let crashes = self.crash_odds.is_some_and(|odds| self.dice.one_in(odds));
        if crashes && self.dice.one_in(4) {
            return self.restart();
        }
        let mut actions = effects.save(|transaction| {
            self.ledger.note_commit(told, &transaction, self.now);
            self.commit(transaction);
        });
        if crashes {
            actions.truncate(self.dice.below(actions.len() + 1));
        }
        for action in actions {
            self.act(action);
        }
        if crashes {
            self.restart();
        }
        self.ledger.checkouts.check_all_are_stopped();
    }

    pub fn has_inputs(&self) -> bool {
        !self.process.inputs.is_empty()
    }

    pub fn pass(&mut self, time: Duration) {
        self.now.wall += time;
        self.now.awake = self.now.awake + time;
    }

    fn commit(&mut self, transaction: Transaction) {
        fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        for change in transaction.changes {
            match change {
                Change::Conversation(id, value) => set(&mut self.journal.conversations, id, value),
                Change::Run(id, value) => set(&mut self.journal.runs, id, value),
                Change::Kept(id, value) => set(&mut self.journal.kept, id, value),
                Change::Totals(totals) => self.journal.totals = totals,
                Change::Source((key, value)) => set(&mut self.journal.sources, key, value),
            }
        }
    }

    fn act(&mut self, action: Action) {
        let process = &mut self.process;
        match action {
            Action::Start(start) => {
                let saved = self.journal.runs.get(&start.run).map(|run| run.stage);
                assert_eq!(
                    saved,
                    Some(SavedStage::Started),
                    "a run starts before it is saved: {:?}",
                    start.run
                );
                self.ledger
                    .note_start(&start, self.pauses.at(self.now.wall), self.now);
                if start.hook.shows_notification() {
                    self.screen
                        .insert(start.event.topic(), Banner::of(&start.event));
                }
                process.jobs.push(Job::Run(start));
            }
            Action::StopRun(run) => self.ledger.checkouts.note_stop(&run, self.ledger.tally),
            Action::FollowSymlinks { run, event, .. } => {
                let checkout = event.workspace().filter(|_| event.kind == Kind::TurnEnd);
                let found = Match {
                    workspace: 0,
                    checkout: checkout.cloned(),
                };
                process.jobs.push(Job::Lookup(run, found));
            }
            Action::ReadAgain(id) => process.jobs.push(Job::ReadAgain(id)),
            Action::AskFocus(id, _) => process.jobs.push(Job::Focus(id)),
            Action::WatchUser(id, ..) => drop(process.watched.insert(id)),
            Action::UnwatchUser(id) => drop(process.watched.remove(&id)),
            Action::Show(notice) => {
                self.ledger.note_notice(&notice);
                self.screen.insert(notice.topic(), Banner { event: None });
            }
            Action::KeepUp(dialog) => assert!(self.screen.contains_key(&dialog.topic())),
            Action::TakeDown(topic, time) => {
                if self
                    .screen
                    .get(&topic)
                    .is_some_and(|banner| time.is_none_or(|time| time == banner.time()))
                {
                    self.screen.remove(&topic);
                }
            }
            Action::Connect {
                connection, remote, ..
            } => {
                let source = self
                    .sources
                    .iter()
                    .find(|source| source.name == remote.name)
                    .unwrap();
                let reader = source.reader(self.journal.sources.get(&source.key()));
                assert!(
                    process.links.values().all(|link| link.name != remote.name),
                    "two links to {}",
                    remote.name
                );
                process.links.insert(
                    connection,
                    Link {
                        name: remote.name,
                        reader,
                        has_caught_up: false,
                    },
                );
            }
            Action::Disconnect(connection) => drop(process.links.remove(&connection)),
            Action::StopRuns(_) | Action::ExpectNotifications(_) | Action::LinkChanged(_) => {}
        }
    }
}
