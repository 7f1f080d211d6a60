//! The promises. They are judged by what was saved, started and shown, and never by the core's own state.

use std::collections::{BTreeMap, BTreeSet};

use agy_hookd::core::{Input, Notice, Now, RunId, Start, Transaction};
use agy_hookd::model::moment::Steady;
use agy_hookd::model::outcome::{Outcome, Record};
use agy_hookd::model::{ConversationId, Event, Kind, LinkState, Pauses};
use jiff::Timestamp;

use super::checkouts::Checkouts;
use super::configs::EVERY_EVENT;

#[derive(Debug, Default)]
pub struct Tally {
    pub turns: u64,
    pub events: u64,
    pub starts: u64,
    pub repeats: u64,
    pub crashes: u64,
    pub crashes_with_runs: u64,
    pub workspace_runs: u64,
    pub stops: u64,
    pub inherited_files: u64,
    pub outages: u64,
    pub notifications: u64,
    pub outcomes: BTreeMap<String, u64>,
}

/// What is on the screen for one topic. A notice has no event.
pub struct Banner {
    pub event: Option<Event>,
}

impl Banner {
    pub fn of(event: &Event) -> Self {
        Self {
            event: Some(event.clone()),
        }
    }

    pub fn time(&self) -> Timestamp {
        self.event
            .as_ref()
            .map_or(Timestamp::UNIX_EPOCH, |event| event.time)
    }
}

/// What a step's inputs say that its events will not.
#[derive(Default)]
pub struct Told {
    /// What a data directory's first read found open, by depth.
    found_open: Vec<(ConversationId, Vec<u8>)>,
    seen: Vec<ConversationId>,
}

#[derive(Default)]
struct Story {
    open: Vec<u8>,
    latest: Option<(u64, Kind)>,
    /// The last end, until the next turn or until the user has seen it.
    end: Option<u64>,
    last_started: u64,
}

pub struct Ledger<'a> {
    pub tally: &'a mut Tally,
    pub checkouts: Checkouts,
    stories: BTreeMap<ConversationId, Story>,
    last_seq: u64,
    history: BTreeMap<(u64, String), Record>,
    /// When each run last started, by the hook's name.
    started: BTreeMap<(u64, String), Steady>,
    /// The last restart that followed a step of the clock.
    clock_lost: Steady,
    has_clock_stepped: bool,
    is_resuming: bool,
    running: BTreeSet<(String, ConversationId)>,
}

impl<'a> Ledger<'a> {
    pub fn new(tally: &'a mut Tally) -> Self {
        Self {
            tally,
            checkouts: Checkouts::default(),
            stories: BTreeMap::new(),
            last_seq: 0,
            history: BTreeMap::new(),
            started: BTreeMap::new(),
            clock_lost: Steady::default(),
            has_clock_stepped: false,
            is_resuming: false,
            running: BTreeSet::new(),
        }
    }

    pub fn read_inputs(inputs: &[Input]) -> Told {
        let mut told = Told::default();
        for input in inputs {
            match input {
                Input::Update(update) if update.events.is_empty() => {
                    let depths = update.snapshot.pairs.iter().map(|pair| pair.kind.depth());
                    told.found_open
                        .push((update.conversation.clone(), depths.collect()));
                }
                Input::Seen(id) => told.seen.push(id.clone()),
                _ => {}
            }
        }
        told
    }

    pub fn note_commit(&mut self, told: Told, transaction: &Transaction, now: Now) {
        self.checkouts.note_commit(transaction, now);
        if std::mem::take(&mut self.is_resuming) && self.has_clock_stepped {
            self.clock_lost = now.awake;
        }
        for (id, open) in told.found_open {
            let story = self.stories.entry(id.clone()).or_default();
            assert!(story.open.is_empty(), "a pair never closed in {id:?}");
            story.open = open;
        }
        for id in told.seen {
            self.stories.entry(id).or_default().end = None;
        }
        for (event, _) in &transaction.events {
            self.note_event(event);
        }
        for (event, record) in &transaction.outcomes {
            self.history
                .insert((event.seq, record.hook.clone()), record.clone());
        }
    }

    /// Every pair opens once and closes once, inside the one before it.
    fn note_event(&mut self, event: &Event) {
        self.tally.events += 1;
        self.last_seq += 1;
        assert_eq!(event.seq, self.last_seq, "events are numbered one by one");
        let story = self.stories.entry(event.conversation.clone()).or_default();
        let depth = event.kind.depth();
        if event.kind.closes() {
            assert_eq!(
                story.open.pop(),
                Some(depth),
                "a pair closes that is not the innermost open one: {event:?}"
            );
        } else {
            assert_eq!(
                story.open.len(),
                usize::from(depth),
                "a pair opens twice, or out of its place: {event:?}"
            );
            story.open.push(depth);
        }
        story.latest = Some((event.seq, event.kind));
        match event.kind {
            Kind::TurnEnd => story.end = Some(event.seq),
            Kind::TurnStart => story.end = None,
            _ => {}
        }
    }

    pub fn note_start(&mut self, start: &Start, pauses: Pauses, now: Now) {
        let RunId {
            seq,
            hook,
            conversation,
        } = &start.run;
        self.checkouts.note_start(start, now, self.tally);
        self.tally.starts += 1;
        self.tally.notifications += u64::from(start.hook.shows_notification());
        let key = (*seq, start.name.clone());
        // The helper shows one event once, however often it is asked.
        if let Some(last) = self.started.insert(key, now.awake)
            && !start.hook.shows_notification()
        {
            let run = &start.run;
            let interval = start.hook.repeat;
            let interval = interval.unwrap_or_else(|| panic!("a run starts twice: {run:?}"));
            // A restart has only the wall clock to go by, and that may have been set.
            let is_on_time = now.awake.since(last) >= interval || last < self.clock_lost;
            assert!(is_on_time, "a run repeats before its time: {run:?}");
            let story = &self.stories[conversation];
            let is_latest = story.latest.is_some_and(|(latest, _)| latest == *seq);
            let is_unseen = start.hook.unless_seen && story.end == Some(*seq);
            assert!(
                is_latest || is_unseen,
                "a run repeats after its event has passed: {run:?}"
            );
            self.tally.repeats += 1;
        }
        let is_alone = self.running.insert((hook.clone(), conversation.clone()));
        assert!(
            is_alone,
            "a hook runs twice at once in one conversation: {:?}",
            start.run
        );
        let is_paused = pauses.all.is_some()
            || (pauses.notifications.is_some() && start.hook.shows_notification());
        assert!(
            start.hook.ignore_pause || !is_paused,
            "a run starts in a pause: {:?}",
            start.run
        );
        if hook == EVERY_EVENT {
            let story = self.stories.get_mut(conversation).unwrap();
            assert!(
                story.last_started < *seq,
                "runs start out of order: {:?}",
                start.run
            );
            story.last_started = *seq;
        }
    }

    pub fn note_end(&mut self, run: &RunId) {
        self.checkouts.note_end(run);
        self.running
            .remove(&(run.hook.clone(), run.conversation.clone()));
    }

    pub fn note_notice(&mut self, notice: &Notice) {
        self.tally.outages += u64::from(matches!(notice, Notice::LinkDown { .. }));
    }

    pub fn note_clock_step(&mut self) {
        self.has_clock_stepped = true;
    }

    pub fn note_crash(&mut self) {
        self.tally.crashes += 1;
        self.tally.crashes_with_runs += u64::from(!self.running.is_empty());
        self.is_resuming = true;
        self.running.clear();
        self.checkouts.note_crash();
    }

    /// For a moment at which nothing is on its way.
    pub fn check_nothing_stale(&self, screen: &BTreeMap<String, Banner>, links: &[LinkState]) {
        for (topic, banner) in screen {
            let is_true = match (&banner.event, topic.strip_prefix("link ")) {
                (Some(event), _) => {
                    let story = &self.stories[&event.conversation];
                    match event.kind {
                        Kind::TurnEnd => story.end == Some(event.seq),
                        kind => story.latest == Some((event.seq, kind)),
                    }
                }
                (None, Some(name)) => links.iter().any(|link| link.name == name && !link.is_up),
                (None, None) => true,
            };
            assert!(
                is_true,
                "a notification is left for a state that has passed: {topic} {:?}",
                banner.event
            );
        }
    }

    /// The same, with the built-in notifications on and no pause. `can_be_late` names the hosts
    /// whose first contact we are still waiting for, and the dialogs that are held back.
    pub fn check_every_dialog_is_shown(
        &self,
        screen: &BTreeMap<String, Banner>,
        can_be_late: impl Fn(&ConversationId) -> bool,
    ) {
        for (id, story) in self.stories.iter().filter(|(id, _)| !can_be_late(id)) {
            if let Some((seq, Kind::Waiting)) = story.latest {
                let is_shown = screen
                    .values()
                    .flat_map(|banner| &banner.event)
                    .any(|event| event.seq == seq);
                assert!(
                    is_shown,
                    "a dialog waits in {id:?}, and nobody is told: {:?}",
                    self.history.get(&(seq, "notifications".into()))
                );
            }
        }
    }

    /// For the end of a life, when every agy has left and all has been read.
    pub fn check_all_is_settled(&mut self) {
        for (id, story) in &self.stories {
            assert!(story.open.is_empty(), "a pair never closed in {id:?}");
        }
        for seq in 1..=self.last_seq {
            let key = (seq, EVERY_EVENT.to_owned());
            let is_dropped = self
                .history
                .get(&key)
                .is_some_and(|record| record.outcome == Outcome::Dropped);
            assert!(
                self.started.contains_key(&key) || is_dropped,
                "an owed run neither started nor was dropped: {key:?}"
            );
        }
        for (key, record) in &self.history {
            let name = match (record.outcome, &record.why) {
                (Outcome::Pending, _) => {
                    panic!("an owed run neither started nor was dropped: {key:?}")
                }
                (Outcome::Skipped, why) => format!("Skipped {}", why.as_ref().unwrap()),
                (Outcome::Dropped, _) => "Dropped".to_owned(),
                (outcome, _) => {
                    assert!(
                        self.started.contains_key(key),
                        "the history has an outcome for a run that never started: {key:?}"
                    );
                    format!("{outcome:?}")
                }
            };
            *self.tally.outcomes.entry(name).or_default() += 1;
        }
    }
}
