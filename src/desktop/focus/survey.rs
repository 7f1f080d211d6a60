//! The answers of one moment, so that tmux or a desktop is asked once about many terminals.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};

use super::desktops::login::Login;
use super::desktops::{Desktop, State};
use super::panes::{NoAnswer, tmux};
use super::prompts::{self, PromptWindows};
use super::tty::Tty;
use crate::platform::procfs::{self, Leader};

pub struct Survey {
    /// How long tmux and its like may take to answer.
    timeout: Duration,
    leaders: OnceCell<Vec<Leader>>,
    prompt_windows: OnceCell<PromptWindows>,
    /// By the socket, and the program that was run to ask.
    tmux_servers: RefCell<HashMap<(PathBuf, PathBuf), TmuxAnswer>>,
    /// By the desktop's address, and by the first program if a state has only some programs' windows.
    states: RefCell<HashMap<StateKey, Option<Rc<State>>>>,
    locks: RefCell<HashMap<Login, bool>>,
}

type StateKey = (String, Option<i32>);

#[derive(Clone)]
enum TmuxAnswer {
    Server(Rc<tmux::Server>),
    NoServer,
    TooSlow,
}

impl Survey {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            leaders: OnceCell::new(),
            prompt_windows: OnceCell::new(),
            tmux_servers: RefCell::default(),
            states: RefCell::default(),
            locks: RefCell::default(),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn leaders(&self) -> &[Leader] {
        self.leaders.get_or_init(procfs::leaders)
    }

    /// The first process on this terminal.
    pub fn leader(&self, tty: &Path) -> Option<i32> {
        let mut leaders = self.leaders().iter();
        Some(leaders.find(|leader| leader.terminal == tty)?.pid)
    }

    pub fn prompt_window(&self, tty: &Tty) -> Option<&String> {
        let windows = self.prompt_windows.get_or_init(prompts::load);
        windows.get(&self.leader(tty.path())?)
    }

    /// It fails if a server is there and does not answer. `pane` may be one of its panes.
    pub fn tmux(&self, socket: &Path, pane: Option<&Tty>) -> Result<Option<Rc<tmux::Server>>> {
        let program = tmux::program_behind(pane);
        let ask = || match tmux::Server::ask(&program, socket, self.timeout) {
            Ok(server) => TmuxAnswer::Server(Rc::new(server)),
            Err(why) if why.is::<NoAnswer>() => TmuxAnswer::TooSlow,
            Err(_) => TmuxAnswer::NoServer,
        };
        let mut servers = self.tmux_servers.borrow_mut();
        match servers
            .entry((socket.to_owned(), program.clone()))
            .or_insert_with(ask)
        {
            TmuxAnswer::Server(server) => Ok(Some(server.clone())),
            TmuxAnswer::NoServer => Ok(None),
            TmuxAnswer::TooSlow => bail!("tmux does not answer"),
        }
    }

    /// `None` if the desktop does not answer.
    pub fn state(&self, desktop: &dyn Desktop, programs: &[i32]) -> Option<Rc<State>> {
        let whole = (desktop.address().to_owned(), None);
        let part = (desktop.address().to_owned(), programs.first().copied());
        let mut states = self.states.borrow_mut();
        if let Some(known) = states.get(&whole).or(states.get(&part)) {
            return known.clone();
        }
        let state = desktop.state(programs).ok().map(Rc::new);
        let is_part = state.as_ref().is_some_and(|state| !state.has_all_windows);
        states.insert(if is_part { part } else { whole }, state.clone());
        state
    }

    pub fn is_locked(&self, login: &Login) -> bool {
        let mut locks = self.locks.borrow_mut();
        *locks
            .entry(login.clone())
            .or_insert_with(|| login.is_locked())
    }
}
