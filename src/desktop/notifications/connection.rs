//! Reaches the desktop's notification server, and finds it again when it or the bus restarts.
//!
//! No call here has a time limit: a frozen server carries it out when it wakes, and we must hear that.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, never, unbounded};
use futures_lite::{StreamExt, future};
use zbus::Message;
use zbus::message::Type;

use super::server::{self, CLICK, PATH, SERVICE, Server};
use crate::desktop::bus::{BUS, Bus, CallId};
use crate::platform::threads;
use crate::text::clean;

/// After the bus is lost we try again after this, and then after twice as long each time.
const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);
/// A bus that stays away for this long has ended with its session.
const MAX_OUTAGE: Duration = Duration::from_mins(10);
/// The reason in `NotificationClosed` for one that the user has closed.
const DISMISSED: u32 = 2;
/// The bus's own errors for a call whose receiver is not there, or left before it replied.
const NO_RECEIVER: [&str; 3] = [
    "org.freedesktop.DBus.Error.ServiceUnknown",
    "org.freedesktop.DBus.Error.NameHasNoOwner",
    "org.freedesktop.DBus.Error.NoReply",
];
const TOO_SOON: &str = "org.freedesktop.Notifications.Error.ExcessNotificationGeneration";

pub struct Connection {
    address: Option<String>,
    bus: Option<Bus>,
    state: State,
    /// From the thread that listens to the bus. It disconnects when the bus is lost.
    reports: Receiver<Report>,
    bus_lost_since: Option<Instant>,
}

enum State {
    Untried,
    Connecting,
    NoBus { retry: Instant },
    AskingCapabilities(CallId),
    AskingProduct(CallId, Message),
    NoServer,
    Ready(Server),
}

pub enum Report {
    Connected(Bus),
    Message(Message),
}

pub enum News {
    /// The server is gone, with all that it showed.
    ServerLost,
    Shown {
        call: CallId,
        id: u32,
    },
    Refused {
        call: CallId,
        why: String,
    },
    TooSoon {
        call: CallId,
    },
    /// The receiver of the call has left the bus.
    Unanswered {
        call: CallId,
    },
    /// It comes before a click, and lets the program that is given it raise a window.
    Token {
        id: u32,
        token: String,
    },
    Clicked {
        id: u32,
    },
    Closed {
        id: u32,
        by_user: bool,
    },
}

impl Connection {
    pub fn new(address: Option<String>) -> Self {
        Self {
            address,
            bus: None,
            state: State::Untried,
            reports: never(),
            bus_lost_since: None,
        }
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.state {
            State::Ready(server) => Some(server),
            _ => None,
        }
    }

    /// We have looked, and there is no desktop.
    pub fn is_absent(&self) -> bool {
        matches!(self.state, State::NoBus { .. } | State::NoServer)
    }

    pub fn has_given_up(&self, now: Instant) -> bool {
        let is_long_ago = |since| now >= since + MAX_OUTAGE;
        self.address.is_none() || self.bus_lost_since.is_some_and(is_long_ago)
    }

    pub fn is_at(&self, address: &str) -> bool {
        self.address.as_deref() == Some(address)
    }

    /// Leaves the present bus for another.
    pub fn move_to(&mut self, address: String) {
        self.disconnect();
        *self = Self::new(Some(address));
    }

    /// Looks for the desktop, unless we have it or are looking already.
    pub fn reach(&mut self, now: Instant) {
        match self.state {
            State::Untried | State::NoBus { .. } => self.connect(now),
            State::NoServer => self.search(),
            _ => {}
        }
    }

    /// Forgets the server, and asks the bus for it. This starts one that the bus starts on demand.
    pub fn search(&mut self) {
        if self.bus.is_some() {
            let call = self.ask(server::CAPABILITIES);
            self.state = call.map_or(State::NoServer, State::AskingCapabilities);
        }
    }

    /// When to call [`Self::reach`] again, if something waits to be shown.
    pub fn retry(&self) -> Option<Instant> {
        match self.state {
            State::NoBus { retry } => Some(retry),
            _ => None,
        }
    }

    pub fn reports(&self) -> Receiver<Report> {
        self.reports.clone()
    }

    pub fn hear(&mut self, report: Option<Report>, now: Instant) -> Option<News> {
        let had_server = self.server().is_some();
        match report {
            None => self.lose_bus(now),
            Some(Report::Connected(bus)) => {
                self.bus = Some(bus);
                self.bus_lost_since = None;
                self.search();
            }
            Some(Report::Message(message)) => match has_new_owner(&message) {
                Some(true) => self.search(),
                // A search would start it again, and it may have been stopped on purpose.
                Some(false) if had_server => self.state = State::NoServer,
                Some(false) => {}
                None if had_server => return news_in(&message, self.server()?),
                None => self.follow_search(message)?,
            },
        }
        (had_server && self.server().is_none()).then_some(News::ServerLost)
    }

    fn follow_search(&mut self, reply: Message) -> Option<()> {
        let answered = reply.header().reply_serial()?;
        let next = match &self.state {
            State::AskingCapabilities(call) if *call == answered => {
                let is_there = reply.message_type() == Type::MethodReturn;
                let call = is_there.then(|| self.ask(server::PRODUCT)).flatten();
                call.map(|call| State::AskingProduct(call, reply))
            }
            State::AskingProduct(call, capabilities) if *call == answered => {
                let server = Server::from_replies(self.bus.as_ref()?, capabilities, &reply);
                server.ok().map(State::Ready)
            }
            _ => return None,
        };
        self.state = next.unwrap_or(State::NoServer);
        Some(())
    }

    fn ask(&self, method: &str) -> Option<CallId> {
        let server = self.bus.as_ref()?.object(SERVICE, PATH, SERVICE);
        server.send(method, &()).ok()
    }

    fn connect(&mut self, now: Instant) {
        let Some(address) = self.address.clone() else {
            return self.lose_bus(now);
        };
        let (sender, reports) = unbounded();
        self.state = State::Connecting;
        self.reports = reports;
        let follow = move || follow_bus(&address, &sender);
        let _ = threads::start("bus", follow);
    }

    fn lose_bus(&mut self, now: Instant) {
        let since = *self.bus_lost_since.get_or_insert(now);
        let retry = now + (now - since).clamp(FIRST_RETRY, SLOWEST_RETRY);
        self.disconnect();
        self.state = State::NoBus { retry };
    }

    fn disconnect(&mut self) {
        if let Some(bus) = self.bus.take() {
            bus.hang_up();
        }
        self.reports = never();
    }
}

/// Returns when the bus is lost, or when nobody reads the reports any more.
fn follow_bus(address: &str, reports: &Sender<Report>) -> Option<()> {
    let bus = Bus::at(address).ok()?;
    let mut messages = bus.messages();
    for rule in [
        format!("type='signal',interface='{SERVICE}',path='{PATH}'"),
        format!("type='signal',sender='{BUS}',member='NameOwnerChanged',arg0='{SERVICE}'"),
    ] {
        bus.driver().send("AddMatch", &rule).ok()?;
    }
    reports.send(Report::Connected(bus)).ok()?;
    loop {
        let message = future::block_on(messages.next())?.ok()?;
        reports.send(Report::Message(message)).ok()?;
    }
}

/// For the bus's word that the server's name has changed hands, whether anyone has it now.
fn has_new_owner(message: &Message) -> Option<bool> {
    let header = message.header();
    if header.sender()?.as_str() != BUS || header.member()?.as_str() != "NameOwnerChanged" {
        return None;
    }
    let (_name, _old, new): (String, String, String) = message.body().deserialize().ok()?;
    Some(!new.is_empty())
}

fn news_in(message: &Message, server: &Server) -> Option<News> {
    let (header, body) = (message.header(), message.body());
    if message.message_type() == Type::Error {
        let call = header.reply_serial()?;
        return Some(match header.error_name()?.as_str() {
            TOO_SOON => News::TooSoon { call },
            name if NO_RECEIVER.contains(&name) => News::Unanswered { call },
            name => News::Refused {
                call,
                why: clean(body.deserialize().unwrap_or(name)),
            },
        });
    }
    if header.sender()?.as_str() != server.owner {
        return None;
    }
    if let Some(call) = header.reply_serial() {
        let id = body.deserialize().ok()?;
        return Some(News::Shown { call, id });
    }
    match header.member()?.as_str() {
        "ActivationToken" => {
            let (id, token) = body.deserialize().ok()?;
            Some(News::Token { id, token })
        }
        "ActionInvoked" => {
            let (id, action): (u32, &str) = body.deserialize().ok()?;
            (action == CLICK).then_some(News::Clicked { id })
        }
        "NotificationClosed" => {
            let (id, reason): (u32, u32) = body.deserialize().ok()?;
            let by_user = reason == DISMISSED;
            Some(News::Closed { id, by_user })
        }
        _ => None,
    }
}
