//! The one process that shows all notifications, on one connection, and lives while any is up.
//!
//! GNOME lets only the sender close a notification, and tells only the sender of a click. Being
//! apart from the daemon, it keeps both over the daemon's restart.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Sender as Channel, after, select};
use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::{Signal as UnixSignal, kill};
use nix::unistd::Pid;

use super::bus::{Bus, Server, Signal};
use super::note::{BUS_VARIABLE, Note, Request};
use super::shown::{self, Posted, Shown};
use crate::model::MAX_LINE;
use crate::platform::{procfs, socket};
use crate::presence::seat;
use crate::store::StateDir;

/// Some desktops keep a notification for ever and never say that it closed.
const KEPT: SignedDuration = SignedDuration::from_hours(12);
const URGENT_KEPT: SignedDuration = SignedDuration::from_hours(7 * 24);
/// An event that is older than a topic's last by more than this means that the clock jumped.
const OVERTAKEN: SignedDuration = SignedDuration::from_secs(10);
/// How long we stay with nothing up: for the request that started us, and a click's last signal.
const LINGER: Duration = Duration::from_millis(200);
const CLIENT_TIMEOUT: Duration = Duration::from_secs(1);

struct Sender {
    state: StateDir,
    shown: Shown,
    bus: Option<Bus>,
    server: Option<Server>,
    signals: Channel<Signal>,
    /// The time of each topic's last `answered`, for a `waiting` that another hook brings later.
    answered: BTreeMap<String, Timestamp>,
    clicks: Vec<JoinHandle<()>>,
}

/// The listening socket is on standard input.
pub fn serve() -> Result<()> {
    let _ = nix::unistd::setsid();
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener
        .local_addr()
        .context("`notify` starts this command; it is not for people")?;
    let ((calls_in, calls), (signals_in, signals)) = (
        crossbeam_channel::bounded(64),
        crossbeam_channel::unbounded(),
    );
    thread::Builder::new()
        .name("clients".into())
        .spawn(move || {
            listener
                .incoming()
                .map_while(Result::ok)
                .filter_map(receive)
                .try_for_each(|call| calls_in.send(call))
        })?;
    let state = StateDir::locate()?;
    let mut sender = Sender {
        shown: shown::load(&state),
        state,
        bus: None,
        server: None,
        signals: signals_in,
        answered: BTreeMap::new(),
        clicks: Vec::new(),
    };
    sender.dismiss_old_listeners();
    loop {
        select! {
            recv(calls) -> call => {
                let (request, mut client): (Request, UnixStream) = call?;
                let result = sender.obey(request).map_err(|why| format!("{why:#}"));
                // The daemon does not wait for the answer.
                let _ = writeln!(client, "{}", serde_json::to_string(&result)?);
            }
            recv(signals) -> signal => sender.hear(signal?),
            recv(after(sender.time_to_wait())) -> _ => {
                if sender.shown.is_empty() && sender.clicks.iter().all(JoinHandle::is_finished) {
                    return Ok(());
                }
                sender.shown.retain(|_, posted| expiry(posted).is_positive());
            }
        }
        shown::save(&sender.state, &sender.shown);
    }
}

fn receive(client: UnixStream) -> Option<(Request, UnixStream)> {
    socket::own_peer(&client)?;
    client.set_read_timeout(Some(CLIENT_TIMEOUT)).ok()?;
    let mut line = Vec::new();
    BufReader::new((&client).take(MAX_LINE as u64))
        .read_until(b'\n', &mut line)
        .ok()?;
    Some((serde_json::from_slice(&line).ok()?, client))
}

/// How much longer we remember a notification.
fn expiry(posted: &Posted) -> SignedDuration {
    let is_urgent = posted.is_dialog || posted.note.as_ref().is_some_and(|note| note.urgent);
    (if is_urgent { URGENT_KEPT } else { KEPT }) - Timestamp::now().duration_since(posted.written)
}

/// Whether a later event's run has got here first, as it can when two hooks share the work.
fn is_overtaken(time: Timestamp, by: Timestamp) -> bool {
    let lead = by.duration_since(time);
    lead.is_positive() && lead < OVERTAKEN
}

impl Sender {
    fn time_to_wait(&self) -> Duration {
        self.shown
            .values()
            .map(expiry)
            .min()
            .and_then(|left| left.try_into().ok())
            .unwrap_or(LINGER)
    }

    fn obey(&mut self, request: Request) -> Result<()> {
        match request {
            Request::Show(note) => return self.show(*note),
            Request::KeepOnly { topic, times } => {
                // A hook is given its event's time in whole microseconds.
                let times = Vec::from_iter(times.iter().map(|time| time.as_microsecond()));
                self.take_down_if(&topic, |posted| {
                    !times.contains(&posted.event_time.as_microsecond())
                })
            }
            Request::Visited { topic } => self.take_down_if(&topic, |posted| !posted.is_dialog),
            Request::Answered { topic, time } => {
                self.take_down_if(&topic, |posted| {
                    posted.is_dialog && !is_overtaken(time, posted.event_time)
                });
                self.answered
                    .retain(|_, old| time.duration_since(*old).abs() < OVERTAKEN);
                self.answered.insert(topic, time);
            }
            Request::TakeDown { topic, time } => self.take_down_if(&topic, |posted| {
                time.is_none_or(|time| time.as_microsecond() == posted.event_time.as_microsecond())
            }),
            Request::Clear => {
                for topic in Vec::from_iter(self.shown.keys().cloned()) {
                    self.take_down_if(&topic, |_| true);
                }
            }
        }
        Ok(())
    }

    fn show(&mut self, note: Note) -> Result<()> {
        let answered = self
            .answered
            .get(&note.topic)
            .copied()
            .filter(|_| note.is_dialog);
        let newest = self
            .shown
            .get(&note.topic)
            .map(|posted| posted.event_time)
            .max(answered);
        if newest.is_some_and(|newest| is_overtaken(note.time, newest)) {
            return Ok(());
        }
        if note.bus.is_some() && self.bus.as_ref().is_none_or(|bus| bus.address != note.bus) {
            self.connect(note.bus.as_deref())?;
        }
        self.take_down_if(&note.topic, |_| true);
        let posted = self.post(&note);
        // With a bus and no desktop on it yet, as at login, what is urgent waits for one.
        if posted.is_ok() || (note.urgent && self.bus.is_some()) {
            let (server, id) = posted
                .as_ref()
                .map_or((String::new(), None), |(server, id)| {
                    (server.clone(), Some(*id))
                });
            let (is_dialog, event_time, written) = (note.is_dialog, note.time, Timestamp::now());
            self.shown.insert(
                note.topic.clone(),
                Posted {
                    server,
                    id,
                    is_dialog,
                    event_time,
                    written,
                    listener: None,
                    note: Some(note),
                },
            );
        }
        posted.map(drop)
    }

    /// Returns the server's name and the id. The server may have gone since we last heard from it.
    fn post(&mut self, note: &Note) -> Result<(String, u32)> {
        let is_known = self.server.is_some();
        let (bus, server) = self.desktop()?;
        match bus.show(server, note) {
            Ok(id) => Ok((server.name.clone(), id)),
            Err(error) => {
                self.server = None;
                if is_known {
                    self.post(note)
                } else {
                    Err(error)
                }
            }
        }
    }

    fn take_down_if(&mut self, topic: &str, is_over: impl Fn(&Posted) -> bool) {
        if !self.shown.get(topic).is_some_and(is_over) {
            return;
        }
        let Some(Posted {
            server: name,
            id: Some(id),
            note,
            ..
        }) = self.shown.remove(topic)
        else {
            return;
        };
        let Some((bus, server)) = self
            .desktop()
            .ok()
            .filter(|(_, server)| server.name == name)
        else {
            return;
        };
        // An error mostly means that the user has closed it. But GNOME also refuses another
        // connection's notification, until it has seen that one leave.
        let until = Instant::now()
            + if note.is_none() {
                2 * LINGER
            } else {
                Duration::ZERO
            };
        while bus.close(server, id).is_err() && Instant::now() < until {
            thread::sleep(LINGER / 2);
        }
    }

    fn hear(&mut self, signal: Signal) {
        match signal {
            Signal::Closed { server, id } => self
                .shown
                .retain(|_, posted| (&posted.server, posted.id) != (&server, Some(id))),
            Signal::Clicked { server, id } => {
                let clicked = self
                    .shown
                    .iter()
                    .find(|(_, posted)| (&posted.server, posted.id) == (&server, Some(id)));
                if let Some((topic, posted)) = clicked {
                    let (topic, terminal) = (
                        topic.clone(),
                        posted.note.as_ref().map(|note| note.terminal.clone()),
                    );
                    let _ = self.state.note_visit(&topic);
                    self.clicks.retain(|click| !click.is_finished());
                    self.clicks.extend(terminal.and_then(|terminal| {
                        thread::Builder::new()
                            .spawn(move || drop(seat::go_to(&terminal)))
                            .ok()
                    }));
                    self.take_down_if(&topic, |posted| !posted.is_dialog);
                }
            }
            Signal::ServerChanged { is_there } => {
                self.server = None;
                if is_there {
                    self.show_again();
                }
            }
            Signal::Lost { bus } if self.bus.as_ref().is_some_and(|ours| ours.name() == bus) => {
                (self.bus, self.server) = (None, None);
                self.shown.clear();
            }
            Signal::Lost { .. } => {}
        }
    }

    /// A new server has nothing of the old one's. What is urgent is still true, and goes up again.
    fn show_again(&mut self) {
        let Ok(current) = self.desktop().map(|(_, server)| server.name.clone()) else {
            return;
        };
        let lost: Vec<_> = self
            .shown
            .extract_if(.., |_, posted| posted.server != current)
            .collect();
        for note in lost
            .into_iter()
            .filter_map(|(_, posted)| posted.note)
            .filter(|note| note.urgent)
        {
            let _ = self.show(note);
        }
    }

    fn desktop(&mut self) -> Result<(&Bus, &Server)> {
        if self.bus.is_none() {
            self.connect(None)?;
        }
        let bus = self.bus.as_ref().context("no bus")?;
        let server = self.server.take().map_or_else(|| bus.server(), Ok)?;
        Ok((bus, self.server.insert(server)))
    }

    /// Another address means that the user has logged in anew.
    fn connect(&mut self, address: Option<&str>) -> Result<()> {
        let own = std::env::var(BUS_VARIABLE).ok();
        let bus = Bus::connect(address.or(own.as_deref()))?;
        bus.listen(self.signals.clone())?;
        self.server = None;
        if let Some(old) = self.bus.replace(bus) {
            old.hang_up();
        }
        Ok(())
    }

    /// While one of them is on the bus, GNOME would not let us close its notification.
    fn dismiss_old_listeners(&self) {
        for (pid, ticks) in self.shown.values().filter_map(|posted| posted.listener) {
            if procfs::start_ticks(pid) == Some(ticks) {
                let _ = kill(Pid::from_raw(pid), UnixSignal::SIGTERM);
            }
        }
    }
}
