//! What the present server has been given, and the steps from there to the banners that should be
//! up. There is no I/O here.

use std::collections::{BTreeMap, HashMap};

use super::banners::{Banner, Key};
use super::server::CallId;
use super::wanted::Serial;

#[derive(Default)]
pub struct Screen(BTreeMap<Key, Posted>);

struct Posted {
    serials: Vec<Serial>,
    /// The note that a click is for.
    target: Option<Serial>,
    state: State,
}

enum State {
    /// Nothing can be done with it until the server has replied with its id, however long that takes.
    Sent {
        call: CallId,
    },
    Up {
        id: u32,
        token: Option<String>,
    },
}

pub enum Step<'a> {
    Close {
        id: u32,
    },
    Post {
        banner: &'a Banner<'a>,
        replaces: Option<u32>,
    },
}

pub struct Click {
    pub target: Option<Serial>,
    pub token: Option<String>,
    pub is_on_group: bool,
}

impl Posted {
    fn id(&self) -> Option<u32> {
        match self.state {
            State::Sent { .. } => None,
            State::Up { id, .. } => Some(id),
        }
    }

    fn is_sent_by(&self, by: CallId) -> bool {
        matches!(self.state, State::Sent { call } if call == by)
    }
}

impl Screen {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The id of each note that is up.
    pub fn ids(&self) -> HashMap<Serial, u32> {
        let mut ids = HashMap::new();
        for posted in self.0.values() {
            if let Some(id) = posted.id() {
                ids.extend(posted.serials.iter().map(|&serial| (serial, id)));
            }
        }
        ids
    }

    /// `None` if all is done that can be done now. What is too much goes first, to make room.
    pub fn next_step<'a>(&self, banners: &'a [Banner<'a>], room: usize) -> Option<Step<'a>> {
        for (key, posted) in &self.0 {
            if let Some(id) = posted.id()
                && !banners.iter().any(|banner| banner.key() == *key)
            {
                return Some(Step::Close { id });
            }
        }
        banners
            .iter()
            .find_map(|banner| self.step_for(banner, room))
    }

    fn step_for<'a>(&self, banner: &'a Banner<'a>, room: usize) -> Option<Step<'a>> {
        let Some(posted) = self.0.get(&banner.key()) else {
            let replaces = None;
            return (self.0.len() < room).then_some(Step::Post { banner, replaces });
        };
        let id = posted.id()?;
        if posted.serials == banner.serials() {
            None
        } else if banner.has_news() {
            // On Plasma, one that replaces an expired one stays hidden. So news is posted anew.
            Some(Step::Close { id })
        } else {
            let replaces = Some(id);
            Some(Step::Post { banner, replaces })
        }
    }

    pub fn sent(&mut self, banner: &Banner, call: CallId) {
        let posted = Posted {
            serials: banner.serials(),
            target: banner.target().map(|entry| entry.serial()),
            state: State::Sent { call },
        };
        self.0.insert(banner.key(), posted);
    }

    /// Returns the notes that are now up.
    pub fn confirmed(&mut self, call: CallId, id: u32) -> Vec<Serial> {
        let Some(posted) = self.0.values_mut().find(|posted| posted.is_sent_by(call)) else {
            return Vec::new();
        };
        posted.state = State::Up { id, token: None };
        posted.serials.clone()
    }

    /// Returns the notes that the call was for.
    pub fn failed(&mut self, call: CallId) -> Vec<Serial> {
        self.remove(|posted| posted.is_sent_by(call))
    }

    /// Returns the notes that it showed.
    pub fn closed(&mut self, id: u32) -> Vec<Serial> {
        self.remove(|posted| posted.id() == Some(id))
    }

    pub fn keep_token(&mut self, for_id: u32, given: String) {
        for posted in self.0.values_mut() {
            if let State::Up { id, token } = &mut posted.state
                && *id == for_id
            {
                *token = Some(given);
                return;
            }
        }
    }

    /// `None` for another program's notification.
    pub fn clicked(&mut self, id: u32) -> Option<Click> {
        let posted = self.0.values_mut().find(|posted| posted.id() == Some(id))?;
        let State::Up { token, .. } = &mut posted.state else {
            return None;
        };
        Some(Click {
            target: posted.target,
            token: token.take(),
            is_on_group: posted.serials.len() > 1,
        })
    }

    fn remove(&mut self, is_it: impl Fn(&Posted) -> bool) -> Vec<Serial> {
        let removed = self.0.extract_if(.., |_, posted| is_it(posted));
        removed.flat_map(|(_, posted)| posted.serials).collect()
    }
}
