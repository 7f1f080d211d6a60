//! The process that has a conversation open, and the pair of events that tells of it.

use std::mem;
use std::time::Duration;

use super::emitter::{Emitter, Mode};
use super::timer::{Timer, Wait};
use crate::event::{Kind, Reason};
use crate::moment::Moment;
use crate::observation::{Call, Fate, Lock, Observation, Process};

/// An exit raises no file event, so we look: often at first, when it is likeliest.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    #[default]
    None,
    Held(Holder),
    /// It has let go at this moment, and its last turns are being ended.
    Released(Holder, Moment),
    /// The same, for a process that came and went unseen.
    Vanished,
    /// Only its `conversation_close` remains, and waits for a reason.
    Leaving(Holder, Moment),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    pub process: Process,
    /// `None` for a subagent, and during a turn that began with no lock, as the pairs would cross.
    pub session: Option<Session>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Session {
    /// `None` if it was open before we came.
    pub since: Option<Moment>,
}

impl Owner {
    pub fn holder(&self) -> Option<&Holder> {
        match self {
            Self::Held(holder) | Self::Released(holder, _) | Self::Leaving(holder, _) => {
                Some(holder)
            }
            Self::None | Self::Vanished => None,
        }
    }

    pub fn session(&self) -> Option<Session> {
        self.holder()?.session
    }

    /// Held by a process whose arrival has not been told.
    pub fn is_new(&self) -> bool {
        matches!(self, Self::Held(Holder { session: None, .. }))
    }

    pub fn is_released(&self) -> bool {
        !matches!(self, Self::None | Self::Held(_))
    }

    /// Notes a new holder, or that the known one has let go.
    pub fn note(&mut self, lock: &Lock, now: Moment) {
        *self = match (mem::take(self), lock.holder()) {
            (Self::None, Some(process)) => Self::Held(Holder {
                process: process.clone(),
                session: None,
            }),
            (Self::Held(holder), is) if !is.is_some_and(|is| is.is(&holder.process)) => {
                Self::Released(holder, now)
            }
            (unchanged, _) => unchanged,
        };
    }

    pub fn open(&mut self, lock: &Lock, out: &mut Emitter) {
        if let (Self::Held(holder), Lock::Held(_)) = (self, lock)
            && holder.session.is_none()
        {
            let since = out.began(None);
            out.add(Kind::ConversationOpen, None, &Call::default())
                .began = since.map(|since| since.wall);
            holder.session = Some(Session { since });
        }
    }

    /// Closes a released session, or returns when to look again.
    pub fn close(&mut self, seen: &Observation, out: &mut Emitter) -> Option<Wait> {
        let (Self::Released(holder, released) | Self::Leaving(holder, released)) = mem::take(self)
        else {
            return None;
        };
        let (session, successor, now) =
            (holder.session?, seen.lock.holder(), out.read.ended.steady);
        let can_wait = successor.is_none()
            && out.mode == Mode::Live
            && !out.read.covers(Timer::Exit.from(released.steady).until);
        let reason = match seen.leaver {
            _ if successor.is_some_and(|successor| successor.is(&holder.process)) => {
                Reason::Switched
            }
            Some(Fate::Gone) => Reason::Exited,
            Some(Fate::HoldsAnother) => Reason::Switched,
            Some(Fate::Alive) if !can_wait => Reason::Switched,
            Some(Fate::Alive) | None => {
                *self = Self::Leaving(holder, released);
                let pause = (now.since(released.steady) / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                return Some(Wait {
                    timer: Timer::Exit,
                    until: now + pause,
                });
            }
        };
        let own_row = seen.row.found().filter(|_| successor.is_none());
        let closed = out
            .last_alive(own_row.and_then(|row| row.progress.modified))
            .steady
            .min(released.steady);
        let duration = session.since.map(|since| closed.since(since.steady));
        out.add(Kind::ConversationClose, Some(reason), &Call::default())
            .duration = duration;
        None
    }
}
