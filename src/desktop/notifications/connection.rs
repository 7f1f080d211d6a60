//! Reaches the desktop's notification server, and finds it again when it or the bus restarts.
//! Whatever waits for an answer does so on a thread of its own.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, never, unbounded};

use super::server::{Bus, CallId, Heard, Said, Server};

/// After the bus is lost we try again after this, and then after twice as long each time.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);
/// A bus that stays away for this long has ended with its session.
const MAX_OUTAGE: Duration = Duration::from_mins(10);

pub struct Connection {
    address: Option<String>,
    state: State,
    /// From the threads of the present attempt. An earlier attempt's have another channel.
    reports: Option<(Sender<Report>, Receiver<Report>)>,
    /// Counts the searches for a server, so that an outdated answer can be told.
    searches: u64,
    bus_lost_since: Option<Instant>,
}

enum State {
    Untried,
    Connecting,
    NoBus { retry: Instant },
    Searching(Bus),
    NoServer(Bus),
    Ready(Bus, Server),
}

/// What a thread has found.
pub enum Report {
    Connected(Bus),
    Searched { search: u64, server: Option<Server> },
    Heard(Heard),
    BusLost,
}

/// What a report means to the sender.
pub enum Change {
    /// The server is gone, with all that it showed.
    ServerLost,
    Said(Said),
    Refused {
        call: CallId,
        why: String,
    },
    Unanswered {
        call: CallId,
    },
}

impl Connection {
    pub fn new() -> Self {
        Self {
            address: None,
            state: State::Untried,
            reports: None,
            searches: 0,
            bus_lost_since: None,
        }
    }

    pub fn ready(&self) -> Option<(&Bus, &Server)> {
        match &self.state {
            State::Ready(bus, server) => Some((bus, server)),
            _ => None,
        }
    }

    /// We have looked, and there is no desktop.
    pub fn is_absent(&self) -> bool {
        matches!(self.state, State::NoBus { .. } | State::NoServer(_))
    }

    pub fn has_given_up(&self, now: Instant) -> bool {
        let is_long_ago = |since| now >= since + MAX_OUTAGE;
        self.is_absent() && self.bus_lost_since.is_some_and(is_long_ago)
    }

    pub fn is_at(&self, address: &str) -> bool {
        self.address.as_deref() == Some(address)
    }

    /// Leaves the present bus for another.
    pub fn move_to(&mut self, address: String) {
        self.disconnect(State::Untried);
        self.address = Some(address);
        self.bus_lost_since = None;
    }

    /// Looks for the desktop, unless we have it or are looking already.
    pub fn reach(&mut self, now: Instant) {
        match &self.state {
            State::Untried | State::NoBus { .. } => self.connect(now),
            State::NoServer(bus) => self.search(bus.clone()),
            State::Connecting | State::Searching(_) | State::Ready(..) => {}
        }
    }

    /// Forgets the server, and asks the bus for it again.
    pub fn search_again(&mut self) {
        if let Some(bus) = self.bus() {
            self.search(bus);
        }
    }

    /// When to call [`Self::reach`] again, if something waits to be shown.
    pub fn retry(&self) -> Option<Instant> {
        match self.state {
            State::NoBus { retry } => Some(retry),
            _ => None,
        }
    }

    /// Give what arrives here to [`Self::hear`].
    pub fn reports(&self) -> Receiver<Report> {
        match &self.reports {
            Some((_, reports)) => reports.clone(),
            None => never(),
        }
    }

    pub fn hear(&mut self, report: Report, now: Instant) -> Option<Change> {
        let had_server = self.ready().is_some();
        match report {
            Report::Connected(bus) => {
                self.bus_lost_since = None;
                self.search(bus);
            }
            Report::Searched { search, server } if search == self.searches => {
                let bus = self.bus()?;
                self.state = match server {
                    Some(server) => State::Ready(bus, server),
                    None => State::NoServer(bus),
                };
            }
            Report::Searched { .. } => {}
            Report::BusLost => self.lose_bus(now),
            Report::Heard(Heard::OwnerChanged { is_there: true }) => self.search_again(),
            // A search would start it again, and it may have been stopped on purpose.
            Report::Heard(Heard::OwnerChanged { is_there: false }) => {
                if let State::Ready(bus, _) = &self.state {
                    self.state = State::NoServer(bus.clone());
                }
            }
            Report::Heard(Heard::Server { owner, said }) => {
                let (_, server) = self.ready()?;
                return (owner == server.owner).then_some(Change::Said(said));
            }
            Report::Heard(Heard::Error { call, why }) => {
                return Some(Change::Refused { call, why });
            }
            Report::Heard(Heard::NoReceiver { call }) => return Some(Change::Unanswered { call }),
        }
        (had_server && self.ready().is_none()).then_some(Change::ServerLost)
    }

    fn bus(&self) -> Option<Bus> {
        match &self.state {
            State::Searching(bus) | State::NoServer(bus) | State::Ready(bus, _) => {
                Some(bus.clone())
            }
            State::Untried | State::Connecting | State::NoBus { .. } => None,
        }
    }

    fn connect(&mut self, now: Instant) {
        let Some(address) = self.address.clone() else {
            return self.lose_bus(now);
        };
        self.state = State::Connecting;
        self.reports = Some(unbounded());
        let has_started = self.spawn("bus", move |reports| {
            let _ = follow_bus(&address, reports);
            Report::BusLost
        });
        if !has_started {
            self.lose_bus(now);
        }
    }

    fn search(&mut self, bus: Bus) {
        self.searches += 1;
        let search = self.searches;
        let asked = bus.clone();
        let has_started = self.spawn("search", move |_| {
            let server = asked.server().ok();
            Report::Searched { search, server }
        });
        self.state = if has_started {
            State::Searching(bus)
        } else {
            State::NoServer(bus)
        };
    }

    /// Runs `work` on a thread, and reports what it returns.
    fn spawn(
        &self,
        name: &str,
        work: impl FnOnce(&Sender<Report>) -> Report + Send + 'static,
    ) -> bool {
        let Some((reports, _)) = self.reports.clone() else {
            return false;
        };
        let work = move || drop(reports.send(work(&reports)));
        thread::Builder::new().name(name.into()).spawn(work).is_ok()
    }

    fn lose_bus(&mut self, now: Instant) {
        let since = *self.bus_lost_since.get_or_insert(now);
        let retry = now + (now - since).clamp(FIRST_RETRY, SLOWEST_RETRY);
        self.disconnect(State::NoBus { retry });
    }

    fn disconnect(&mut self, next: State) {
        if let Some(bus) = self.bus() {
            bus.hang_up();
        }
        self.reports = None;
        self.state = next;
    }
}

/// Returns when the bus is lost, or when nobody reads the reports any more.
fn follow_bus(address: &str, reports: &Sender<Report>) -> Option<()> {
    let bus = Bus::connect(address).ok()?;
    let messages = bus.listen().ok()?;
    reports.send(Report::Connected(bus)).ok()?;
    for heard in messages {
        reports.send(Report::Heard(heard)).ok()?;
    }
    Some(())
}
