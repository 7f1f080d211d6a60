//! The process that has a conversation open, and the pair of events that tells of it.

use super::look::{Look, Mode};
use super::timer::{EXIT, LONGEST_POLL, SHORTEST_POLL};
use crate::model::moment::{Moment, Steady};
use crate::model::{Kind, Reason};
use crate::observation::{FormerHolder, Lock, Process};

#[derive(Default)]
pub struct Owner {
    pub hold: Hold,
    /// `None` also for one that came and went unseen.
    pub process: Option<Process>,
    /// `None` for a subagent, and during a turn that began with no lock, as the pairs would cross.
    pub session: Option<Session>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Hold {
    #[default]
    None,
    Held,
    /// It has let go at this time, and its last turns are being ended.
    Released(Steady),
    /// Only its `conversation_close` remains, and waits for a reason.
    Leaving(Steady),
}

#[derive(Clone, Copy)]
pub struct Session {
    /// `None` if it was open before we came.
    pub since: Option<Moment>,
}

impl Owner {
    pub fn is_released(&self) -> bool {
        matches!(self.hold, Hold::Released(_) | Hold::Leaving(_))
    }

    fn is_holder(&self, look: &Look) -> bool {
        matches!((&self.process, look.holder), (Some(was), Some(is)) if was.is(is))
    }

    /// Notes a new holder, or that the known one has let go.
    pub fn note(&mut self, look: &Look) {
        if self.hold == Hold::None && look.holder.is_some() {
            (self.hold, self.process) = (Hold::Held, look.holder.cloned());
        } else if self.hold == Hold::Held && !self.is_holder(look) {
            self.hold = Hold::Released(look.now.steady);
        }
    }

    pub fn open(&mut self, look: &mut Look) {
        if let (Hold::Held, None, Lock::Held(_)) = (self.hold, self.session, &look.seen.lock) {
            let since = look.began(None);
            look.tell(Kind::ConversationOpen, None).began = since.map(|since| since.wall);
            self.session = Some(Session { since });
        }
    }

    /// Makes way for the next holder after a release at this time, or returns when to look again.
    pub fn close(&mut self, at: Steady, look: &mut Look) -> Option<Steady> {
        if let Some(Session { since }) = self.session {
            let can_wait = look.holder.is_none() && look.mode == Mode::Live;
            let reason = match look.seen.former_holder {
                _ if self.is_holder(look) => Reason::Switched,
                Some(FormerHolder::Gone) => Reason::Exited,
                Some(FormerHolder::HoldsAnother) => Reason::Switched,
                Some(FormerHolder::Alive) if !can_wait || look.read.covers(at + EXIT) => {
                    Reason::Switched
                }
                Some(FormerHolder::Alive) | None => {
                    self.hold = Hold::Leaving(at);
                    let pause = look.now.steady.since(at) / 2;
                    return Some(look.now.steady + pause.clamp(SHORTEST_POLL, LONGEST_POLL));
                }
            };
            let own_row = look.row.filter(|_| look.holder.is_none());
            let alive = look.last_alive(own_row.and_then(|row| row.progress.modified));
            let duration = since.map(|since| alive.steady.min(at).since(since.steady));
            look.tell(Kind::ConversationClose, Some(reason)).duration = duration;
        }
        *self = Self::default();
        self.note(look);
        None
    }
}
