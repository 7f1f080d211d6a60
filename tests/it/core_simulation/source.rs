//! A data directory or a box: conversations that live their lives, and a reader that reports them.

use agy_hookd::model::{ConversationId, Event, Kind, Reason, Snapshot, State, Update};
use jiff::{SignedDuration, Timestamp};

use super::dice::Dice;

const CONVERSATIONS: usize = 3;

pub struct Source {
    pub name: &'static str,
    pub is_remote: bool,
    truth: Vec<Snapshot>,
    /// All that has ever happened, each with the snapshot that it left.
    log: Vec<Update>,
    /// Numbers the events across all sources, in their `step_count`.
    first_mark: i64,
}

/// How far someone has read a source.
#[derive(Clone, Copy)]
pub struct Reader {
    /// `None` before the first read ever, which reports what is open and no events.
    next: Option<usize>,
    late_until: usize,
}

impl Source {
    pub fn new(name: &'static str, is_remote: bool, nth: i64) -> Self {
        Self {
            name,
            is_remote,
            truth: vec![Snapshot::default(); CONVERSATIONS],
            log: Vec::new(),
            first_mark: nth << 32,
        }
    }

    pub fn key(&self) -> String {
        format!(
            "{} {}",
            if self.is_remote { "link" } else { "folder" },
            self.name
        )
    }

    /// One conversation takes its next step. Returns whether a turn has started.
    pub fn live(&mut self, dice: &mut Dice, now: Timestamp) -> bool {
        let nth = dice.below(CONVERSATIONS);
        let state = self.truth[nth].state();
        let ends = [
            Reason::Completed,
            Reason::Completed,
            Reason::Error,
            Reason::Interrupted,
            Reason::Unknown,
        ];
        match state {
            State::Closed => self.happen(nth, Kind::ConversationOpen, None, now),
            _ if dice.one_in(12) => self.exit(nth, now),
            State::Idle => {
                self.happen(nth, Kind::TurnStart, None, now);
                return true;
            }
            State::Running if dice.one_in(2) => {
                self.happen(nth, Kind::Waiting, Some(Reason::Permission), now)
            }
            State::Running => self.happen(nth, Kind::TurnEnd, Some(dice.pick(&ends)), now),
            State::Waiting if dice.one_in(3) => {
                self.happen(nth, Kind::Answered, Some(Reason::Denied), now);
                self.happen(nth, Kind::TurnEnd, Some(Reason::Denied), now);
            }
            State::Waiting => self.happen(nth, Kind::Answered, Some(Reason::Approved), now),
        }
        false
    }

    pub fn exit_all(&mut self, now: Timestamp) {
        for nth in 0..CONVERSATIONS {
            self.exit(nth, now);
        }
    }

    fn exit(&mut self, nth: usize, now: Timestamp) {
        while let Some(pair) = self.truth[nth].pairs.last() {
            match pair.kind {
                Kind::Waiting => self.happen(nth, Kind::Answered, Some(Reason::Dismissed), now),
                Kind::TurnStart => self.happen(nth, Kind::TurnEnd, Some(Reason::Exited), now),
                _ => self.happen(nth, Kind::ConversationClose, Some(Reason::Exited), now),
            }
        }
    }

    fn happen(&mut self, nth: usize, kind: Kind, reason: Option<Reason>, now: Timestamp) {
        let mut event = Event::new(kind, "", now);
        event.conversation = self.id(nth);
        event.reason = reason;
        event.host = Some(if self.is_remote { self.name } else { "here" }.to_owned());
        event.workspaces = vec![if nth == 0 {
            "/w/app".into()
        } else {
            format!("/w/{}", self.name).into()
        }];
        if kind == Kind::TurnEnd {
            let file = format!("{}-{}.py", self.name, self.log.len());
            event.files = Some(vec![event.workspaces[0].join(file)]);
        }
        event.step_count = Some(self.first_mark + self.log.len() as i64);
        event.began = (!kind.closes()).then_some(now);
        event.terminal.tty = (!self.is_remote && nth > 0).then(|| "/dev/pts/1".into());
        if reason == Some(Reason::Error) && nth == 1 {
            event.quota = Some(true);
            event.resets_at = Some(now + SignedDuration::from_mins(7));
        }
        self.truth[nth].infer_from(&event);
        self.log.push(Update {
            conversation: self.id(nth),
            events: vec![event],
            snapshot: self.truth[nth].clone(),
        });
    }

    fn id(&self, nth: usize) -> ConversationId {
        ConversationId {
            remote: self.is_remote.then(|| self.name.to_owned()),
            data_dir: self.name.to_owned(),
            id: format!("{}-{nth}", self.name),
        }
    }

    /// `saved` is what the last [`Self::read`] gave to be saved.
    pub fn reader(&self, saved: Option<&String>) -> Reader {
        Reader {
            next: saved.map(|saved| saved.parse().unwrap()),
            late_until: self.log.len(),
        }
    }

    /// What is new, and what to save with it.
    pub fn read(
        &self,
        reader: &mut Reader,
        now: Timestamp,
    ) -> (Vec<Update>, (String, Option<String>)) {
        let mut updates = Vec::new();
        match reader.next {
            None => updates = self.all_open(),
            Some(next) => {
                for (at, update) in self.log.iter().enumerate().skip(next) {
                    let mut update = update.clone();
                    let event = &mut update.events[0];
                    event.late = at < reader.late_until;
                    event.catch_up.happened = event.late.then_some(event.time);
                    event.time = now;
                    updates.push(update);
                }
            }
        }
        reader.next = Some(self.log.len());
        (updates, (self.key(), Some(self.log.len().to_string())))
    }

    pub fn all_open(&self) -> Vec<Update> {
        let open = self
            .truth
            .iter()
            .enumerate()
            .filter(|(_, it)| it.state() != State::Closed);
        let update = |(nth, snapshot): (usize, &Snapshot)| Update {
            conversation: self.id(nth),
            events: Vec::new(),
            snapshot: snapshot.clone(),
        };
        open.map(update).collect()
    }
}
