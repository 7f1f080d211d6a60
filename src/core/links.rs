//! Keeps a link to each remote: when to connect, when to give up on a connection, and when to try again.

use std::collections::BTreeMap;
use std::time::Duration;

use super::effects::Action;
use super::step::Step;
use super::timers::Timer;
use crate::config::Remote;
use crate::model::moment::Steady;
use crate::model::{LinkState, PrivateFields};
use crate::text::{self, shorten};

/// Three heartbeats and a half.
const SILENCE: Duration = Duration::from_secs(35);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// The longest after a connection that came up and did not last for [`STABLE`].
const FLAPPING_BACKOFF: Duration = Duration::from_secs(2);
const STABLE: Duration = Duration::from_secs(10);
/// How long delayed runs wait, after our start, for a box to say whether they are still wanted.
const FIRST_CONTACT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Links {
    by_name: BTreeMap<String, Link>,
    last_connection: u64,
}

struct Link {
    remote: Remote,
    private: PrivateFields,
    phase: Phase,
    state: LinkState,
    backoff: Duration,
    /// This connection has told us all that we missed.
    has_caught_up: bool,
}

#[derive(Clone, Copy)]
enum Phase {
    Down,
    Connecting { connection: u64 },
    Up { connection: u64, since: Steady },
}

impl Phase {
    fn connection(self) -> Option<u64> {
        match self {
            Self::Down => None,
            Self::Connecting { connection } | Self::Up { connection, .. } => Some(connection),
        }
    }
}

impl Links {
    pub fn states(&self) -> impl Iterator<Item = &LinkState> {
        self.by_name.values().map(|link| &link.state)
    }

    /// Whether we hear of all that happens there. A link that is up may die before it gets that far.
    pub fn has_caught_up(&self, name: &str) -> bool {
        self.by_name
            .get(name)
            .is_some_and(|link| link.has_caught_up)
    }

    /// A link whose entry is unchanged stays up.
    pub fn follow_config(&mut self, remotes: &[Remote], private: PrivateFields, step: &mut Step) {
        let is_changed = |_: &String, link: &mut Link| {
            !remotes.contains(&link.remote) || link.private != private
        };
        for (name, link) in self.by_name.extract_if(.., is_changed) {
            link.disconnect(step);
            step.timers.stop(&Timer::LinkRetry(name.clone()));
            step.timers.stop(&Timer::LinkFirstContact(name));
        }
        for remote in remotes {
            let name = &remote.name;
            if !self.by_name.contains_key(name) {
                self.by_name
                    .insert(name.clone(), Link::new(remote, private, step));
                step.timers.set(
                    Timer::LinkFirstContact(name.clone()),
                    step.now.after(FIRST_CONTACT),
                );
                self.connect(name, step);
            }
        }
    }

    pub fn connect(&mut self, name: &str, step: &mut Step) {
        let Some(link) = self.by_name.get_mut(name) else {
            return;
        };
        self.last_connection += 1;
        let connection = self.last_connection;
        link.phase = Phase::Connecting { connection };
        step.timers
            .set(Timer::LinkSilence(name.to_owned()), step.now.after(SILENCE));
        step.effects.act(Action::Connect {
            connection,
            remote: link.remote.clone(),
            private: link.private,
        });
    }

    /// The remote that a connection leads to. `None` for one that we have given up on.
    pub fn name_of(&self, connection: u64) -> Option<String> {
        let mut links = self.by_name.values();
        let link = links.find(|link| link.phase.connection() == Some(connection))?;
        Some(link.remote.name.clone())
    }

    /// On a slow link, one batch can take longer than [`SILENCE`].
    pub fn note_progress(&self, connection: u64, step: &mut Step) {
        if let Some(name) = self.name_of(connection) {
            let timer = Timer::LinkSilence(name);
            step.timers.set(timer, step.now.after(SILENCE));
        }
    }

    pub fn note_batch(&mut self, name: &str, is_complete: bool, step: &mut Step) {
        let Some(link) = self.by_name.get_mut(name) else {
            return;
        };
        step.timers
            .set(Timer::LinkSilence(name.to_owned()), step.now.after(SILENCE));
        if is_complete {
            link.has_caught_up = true;
            step.timers.stop(&Timer::LinkFirstContact(name.to_owned()));
        }
        if let Phase::Connecting { connection } = link.phase {
            let since = step.now.awake;
            link.phase = Phase::Up { connection, since };
            link.state.is_up = true;
            link.state.since = step.now.wall;
            step.effects.act(Action::LinkChanged(link.state.clone()));
        }
    }

    pub fn note_silence(&mut self, name: &str, step: &mut Step) {
        self.note_failure(
            name,
            &format!("no word from it for {}", text::duration(SILENCE)),
            step,
        );
    }

    pub fn note_failure(&mut self, name: &str, why: &str, step: &mut Step) {
        let Some(link) = self.by_name.get_mut(name) else {
            return;
        };
        link.disconnect(step);
        let before = link.state.clone();
        if let Phase::Up { since, .. } = link.phase {
            let was_stable = step.now.awake.since(since) >= STABLE;
            let longest = if was_stable {
                FIRST_BACKOFF
            } else {
                FLAPPING_BACKOFF
            };
            link.backoff = link.backoff.min(longest);
            link.state.since = step.now.wall;
        }
        link.phase = Phase::Down;
        link.has_caught_up = false;
        link.state.is_up = false;
        link.state.last_error = Some(shorten(why.trim_end_matches('.'), 400));
        if link.state != before {
            step.effects.act(Action::LinkChanged(link.state.clone()));
        }
        step.timers.stop(&Timer::LinkFirstContact(name.to_owned()));
        step.timers.set(
            Timer::LinkRetry(name.to_owned()),
            step.now.after(link.backoff),
        );
        link.backoff = LONGEST_BACKOFF.min(link.backoff * 2);
    }
}

impl Link {
    fn new(remote: &Remote, private: PrivateFields, step: &Step) -> Self {
        Self {
            remote: remote.clone(),
            private,
            phase: Phase::Down,
            state: LinkState {
                name: remote.name.clone(),
                is_up: false,
                since: step.now.wall,
                last_error: None,
            },
            backoff: FIRST_BACKOFF,
            has_caught_up: false,
        }
    }

    fn disconnect(&self, step: &mut Step) {
        if let Some(connection) = self.phase.connection() {
            step.effects.act(Action::Disconnect(connection));
            step.timers
                .stop(&Timer::LinkSilence(self.remote.name.clone()));
        }
    }
}
