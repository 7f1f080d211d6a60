//! Watches terminals for the first sign of the user.
//!
//! All terminals are looked at together: after an event from a terminal or a desktop, and
//! otherwise at a growing interval. With none to watch, nothing is listened to.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, at, never, select};
use jiff::{SignedDuration, Timestamp};

use super::desktops::{Desktop, Wake};
use super::route::Place;
use super::sight::{Front, Sight};
use super::survey::Survey;
use super::window::Keyboard;
use crate::model::Terminal;
use crate::platform::procfs::{self, TerminalReads};
use crate::platform::threads;

const TIMEOUT: Duration = Duration::from_secs(2);
/// A look runs tmux, which would hold up the question about the focus that comes with the same end.
const BEFORE_FIRST_LOOK: Duration = Duration::from_millis(20);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause while the user could come without an event that tells us.
const LONGEST_PAUSE_WITHOUT_EVENTS: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// No event tells that a client has attached, but a server's open files do, at little cost.
const ATTACH_CHECKS: Duration = Duration::from_secs(3);
/// A terminal answers what agy or the shell's prompt asks it at the end of a turn within this time.
const TERMINALS_ANSWER: SignedDuration = SignedDuration::from_secs(1);
/// The longest delay between a key press and the change of focus.
const SWITCH_TIME: SignedDuration = SignedDuration::from_secs(3);

/// The caller, and its name for the watch.
type WatchId = (usize, String);
/// It is told whether the user has come. If not, the terminal is gone.
type OnEnd = Box<dyn FnOnce(bool) + Send>;

pub enum Change {
    Watch {
        id: WatchId,
        terminal: Terminal,
        since: Timestamp,
        on_end: OnEnd,
    },
    Unwatch(WatchId),
    UnwatchAll {
        caller: usize,
    },
}

struct Watch {
    terminal: Terminal,
    since: Timestamp,
    on_end: OnEnd,
    /// When a look last found agy in front of nobody.
    last_away: Option<Timestamp>,
    /// What stood between the user and agy at the last look.
    obstacle: Option<Obstacle>,
}

#[derive(Clone, PartialEq)]
enum Obstacle {
    Lock,
    Pane,
    /// The window that was active, which for another tab is agy's own.
    Window(Option<String>),
}

/// What must be listened to until the next look.
#[derive(Default)]
struct Sources {
    terminals: BTreeSet<PathBuf>,
    servers: BTreeSet<i32>,
    /// The user could come without any event.
    lacks_events: bool,
}

struct Watcher {
    watches: BTreeMap<WatchId, Watch>,
    /// Once this is false, each listener ends at its next event.
    has_watches: Arc<AtomicBool>,
    wake: Wake,
    reads: Option<TerminalReads>,
    /// By the desktop's address.
    listeners: HashMap<String, JoinHandle<()>>,
    /// The open files of each server at the last check. `None` before the first.
    servers: BTreeMap<i32, Option<Vec<PathBuf>>>,
    pause: Duration,
    last_look: Option<Instant>,
    next_look: Instant,
    next_attach_check: Instant,
}

/// Starts the thread that watches. It ends when the sender is dropped.
pub fn start() -> io::Result<Sender<Change>> {
    let (sender, changes) = crossbeam_channel::unbounded();
    threads::start("watcher", move || run(&changes))?;
    Ok(sender)
}

fn run(changes: &Receiver<Change>) {
    let (sender, events) = crossbeam_channel::bounded(1);
    let mut watcher = Watcher::new(sender);
    loop {
        select! {
            recv(changes) -> change => match change {
                // A burst of watches then shares one look.
                Ok(first) => [first].into_iter().chain(changes.try_iter()).for_each(|it| watcher.apply(it)),
                Err(_) => return,
            },
            recv(events) -> _ => watcher.look_soon(),
            recv(watcher.deadline().map_or_else(never, at)) -> _ => watcher.pass_deadline(),
        }
        let has_watches = !watcher.watches.is_empty();
        watcher.has_watches.store(has_watches, Ordering::SeqCst);
        if let Some(reads) = watcher.reads.as_mut().filter(|_| !has_watches) {
            reads.listen_to(&BTreeSet::new());
        }
    }
}

impl Watcher {
    fn new(events: Sender<()>) -> Self {
        let has_watches = Arc::new(AtomicBool::new(false));
        let is_wanted = Arc::clone(&has_watches);
        Self {
            watches: BTreeMap::new(),
            has_watches,
            wake: Arc::new(move || {
                let _ = events.try_send(());
                is_wanted.load(Ordering::SeqCst)
            }),
            reads: None,
            listeners: HashMap::new(),
            servers: BTreeMap::new(),
            pause: SHORTEST_PAUSE,
            last_look: None,
            next_look: Instant::now(),
            next_attach_check: Instant::now(),
        }
    }

    fn deadline(&self) -> Option<Instant> {
        if self.watches.is_empty() {
            None
        } else if self.servers.is_empty() {
            Some(self.next_look)
        } else {
            Some(self.next_look.min(self.next_attach_check))
        }
    }

    fn apply(&mut self, change: Change) {
        match change {
            Change::Watch {
                id,
                terminal,
                since,
                on_end,
            } => {
                let watch = Watch {
                    terminal,
                    since,
                    on_end,
                    last_away: None,
                    obstacle: None,
                };
                self.watches.insert(id, watch);
                // The user may be on their way, and the first look tells from where.
                self.last_look = None;
                self.look_soon();
            }
            Change::Unwatch(id) => drop(self.watches.remove(&id)),
            Change::UnwatchAll { caller } => self.watches.retain(|(its, _), _| *its != caller),
        }
    }

    /// The effect of a key can come after the look that it causes, so the pauses start again too.
    fn look_soon(&mut self) {
        self.pause = SHORTEST_PAUSE;
        self.next_look = self
            .last_look
            .map_or(Instant::now() + BEFORE_FIRST_LOOK, |last| {
                last + SHORTEST_PAUSE
            });
    }

    fn pass_deadline(&mut self) {
        if self.next_look <= Instant::now() {
            self.look();
        } else if self.clients_may_have_changed() {
            self.look_soon();
        }
        self.next_attach_check = Instant::now() + ATTACH_CHECKS;
    }

    fn clients_may_have_changed(&mut self) -> bool {
        let mut has_changed = false;
        for (&server, known) in &mut self.servers {
            let open = Some(procfs::open_files(server).unwrap_or_default());
            has_changed |= *known != open;
            *known = open;
        }
        has_changed
    }

    fn look(&mut self) {
        let survey = Survey::new(TIMEOUT);
        let mut sources = Sources::default();
        for (id, mut watch) in std::mem::take(&mut self.watches) {
            match self.look_at(&mut watch, &survey, &mut sources) {
                Some(is_seen) => (watch.on_end)(is_seen),
                None => drop(self.watches.insert(id, watch)),
            }
        }
        let hears_terminals = self.listen_to_terminals(&sources.terminals);
        self.servers
            .retain(|server, _| sources.servers.contains(server));
        for server in sources.servers {
            self.servers.entry(server).or_default();
        }
        let longest = if sources.lacks_events || !hears_terminals {
            LONGEST_PAUSE_WITHOUT_EVENTS
        } else {
            LONGEST_PAUSE
        };
        let now = Instant::now();
        self.last_look = Some(now);
        self.next_look = now + self.pause.min(longest);
        self.pause = longest.min(self.pause * 2);
    }

    /// For a watch that has ended, whether the user has come.
    fn look_at(
        &mut self,
        watch: &mut Watch,
        survey: &Survey,
        sources: &mut Sources,
    ) -> Option<bool> {
        let place = match Place::find(&watch.terminal, survey) {
            Ok(Some(place)) => place,
            Ok(None) => return Some(false),
            Err(_) => {
                sources.lacks_events = true;
                return None;
            }
        };
        sources
            .terminals
            .extend(watch.terminal.tty.clone().filter(|_| place.tty.is_some()));
        sources
            .servers
            .extend(place.pane.as_ref().and_then(|pane| pane.server()));
        let mut sights = Vec::new();
        for route in place.routes(survey) {
            for step in &route.steps {
                sources.terminals.insert(step.client.tty.path().to_owned());
                sources.servers.extend(step.pane.server());
            }
            let sight = Sight::along(&route, survey);
            let is_heard = sight
                .desktop
                .as_ref()
                .map(|desktop| self.listen_to_desktop(desktop));
            sources.lacks_events |= is_heard == Some(false);
            sights.push(sight);
        }
        let heard = |tty: &Path| self.reads.as_ref()?.last(tty);
        watch.has_sign(&sights, heard).then_some(true)
    }

    /// Returns whether all of them can be heard.
    fn listen_to_terminals(&mut self, terminals: &BTreeSet<PathBuf>) -> bool {
        if self.reads.is_none() {
            let wake = self.wake.clone();
            self.reads = TerminalReads::start(move || {
                wake();
            })
            .ok();
        }
        self.reads
            .as_mut()
            .is_some_and(|reads| reads.listen_to(terminals))
    }

    /// Returns whether it has been listened to since the last look.
    fn listen_to_desktop(&mut self, desktop: &Arc<dyn Desktop>) -> bool {
        let address = desktop.address().to_owned();
        if self
            .listeners
            .get(&address)
            .is_some_and(|thread| !thread.is_finished())
        {
            return true;
        }
        let (desktop, wake) = (Arc::clone(desktop), self.wake.clone());
        let work = move || drop(desktop.listen(&wake));
        if let Ok(thread) = threads::start("desktop", work) {
            self.listeners.insert(address, thread);
        }
        false
    }
}

impl Watch {
    /// `sights` has one for each person who is attached.
    fn has_sign(&mut self, sights: &[Sight], heard: impl Fn(&Path) -> Option<Timestamp>) -> bool {
        let in_front = || sights.iter().filter(|sight| sight.front != Front::No);
        if in_front().any(|sight| self.has_input(sight, &heard) || self.was_gone_to(sight)) {
            return true;
        }
        if in_front().next().is_none() {
            self.last_away = Some(Timestamp::now());
        }
        self.obstacle = match sights {
            [sight] => obstacle(sight),
            _ => None,
        };
        false
    }

    fn has_input(&self, sight: &Sight, heard: impl Fn(&Path) -> Option<Timestamp>) -> bool {
        let Some(input) = sight.last_input(heard) else {
            return false;
        };
        let delay = if self.obstacle == Some(Obstacle::Pane) {
            // The pane has changed since the end, so a key that is dated in whole seconds came after it.
            SignedDuration::from_secs(-1)
        } else if input.may_be_terminals_answer {
            TERMINALS_ANSWER
        } else {
            SignedDuration::ZERO
        };
        let was_for_another = |away: Timestamp| away.duration_since(input.time) > SWITCH_TIME;
        input.time.duration_since(self.since) > delay
            && !self.last_away.is_some_and(was_for_another)
    }

    /// Where the desktop tells nothing of input, a change of window must stand for it. But agy
    /// also comes to the front when the window above it closes, which needs no user.
    fn was_gone_to(&self, sight: &Sight) -> bool {
        let Some(state) = sight.desktop_state() else {
            return false;
        };
        if state.last_input.is_some()
            || sight.front != Front::Yes
            || sight.keyboard != Keyboard::InTerminal
        {
            return false;
        }
        match &self.obstacle {
            None | Some(Obstacle::Pane) => false,
            Some(Obstacle::Lock | Obstacle::Window(None)) => true,
            Some(Obstacle::Window(Some(id))) => state.windows.iter().any(|window| window.id == *id),
        }
    }
}

fn obstacle(sight: &Sight) -> Option<Obstacle> {
    if sight.is_locked {
        return Some(Obstacle::Lock);
    }
    if sight.is_in_another_pane {
        return Some(Obstacle::Pane);
    }
    if sight.keyboard != Keyboard::Elsewhere {
        return None;
    }
    let mut windows = sight.desktop_state()?.windows.iter();
    let active = windows.find(|window| window.is_active);
    Some(Obstacle::Window(active.map(|window| window.id.clone())))
}
