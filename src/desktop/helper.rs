//! The one process that talks to the desktop.
//!
//! GNOME lets only the connection that sent a notification close it, tells only that one of a
//! click, and drops the notification when that connection closes. So the helper lives while
//! anything is up, apart from the daemon and over its restarts. Its loop shows the notifications,
//! and leaves each question about the focus to another thread.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::{Sender, at, never, select};

use super::callers::{self, Arrival, ReplyTo};
use super::errands::Errands;
use super::focus::seat;
use super::focus::watching::{self, Change};
use super::notifications::entry::Serial;
use super::notifications::notifier::Notifier;
use super::protocol::{Answer, Call, Request};
use crate::state::StateDir;

/// How long we stay with nothing to do, for the next request of a burst.
const LINGER: Duration = Duration::from_millis(200);

struct Helper {
    notifier: Notifier,
    watcher: Sender<Change>,
    errands: Errands,
    shows: Vec<Show>,
    stays: Vec<ReplyTo>,
}

/// A call whose note is not gone yet.
struct Show {
    to: ReplyTo,
    serial: Serial,
    is_delivered: bool,
}

/// The listening socket is on standard input, and whoever started us is connected to it.
pub fn serve() -> Result<()> {
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener
        .local_addr()
        .context("the daemon and `notify` start this command; it is not for people")?;
    // The kernel would call us `exe`, after the path by which we were started.
    let _ = nix::sys::prctl::set_name(c"agy-hookd");
    let arrivals = callers::listen(listener)?;
    let (errands, ended_errands) = Errands::new();
    let mut helper = Helper {
        notifier: Notifier::new(StateDir::locate()?, errands.clone()),
        watcher: watching::start()?,
        errands,
        shows: Vec::new(),
        stays: Vec::new(),
    };
    helper.receive(arrivals.recv()?);
    loop {
        helper.converge(Instant::now());
        let exit_at = (!helper.is_needed()).then(|| Instant::now() + LINGER);
        select! {
            recv(arrivals) -> arrival => {
                helper.receive(arrival?);
                // A burst of calls then changes a group's notification once.
                for arrival in arrivals.try_iter().take(arrivals.len()) {
                    helper.receive(arrival);
                }
            }
            recv(helper.notifier.reports()) -> report => {
                helper.notifier.hear(report.ok(), Instant::now());
            }
            recv(helper.notifier.deadline().map_or_else(never, at)) -> _ => {}
            recv(ended_errands) -> _ => {}
            recv(exit_at.map_or_else(never, at)) -> _ => return Ok(()),
        }
    }
}

impl Helper {
    fn is_needed(&self) -> bool {
        self.notifier.has_work() || !self.stays.is_empty() || !self.errands.are_done()
    }

    fn receive(&mut self, arrival: Arrival) {
        match arrival {
            Arrival::Call(call, to) => self.obey(call, to, Instant::now()),
            Arrival::HungUp { caller } => {
                self.shows.retain(|show| show.to.caller != caller);
                self.stays.retain(|stay| stay.caller != caller);
                let _ = self.watcher.send(Change::UnwatchAll { caller });
            }
        }
    }

    fn obey(&mut self, call: Call, to: ReplyTo, now: Instant) {
        match call.request {
            Request::Show(note) => {
                self.notifier.reach(call.bus, now);
                self.shows.push(Show {
                    to,
                    serial: self.notifier.add(*note, now),
                    is_delivered: false,
                });
            }
            ending @ (Request::TakeDown { .. } | Request::Clear) => {
                self.notifier
                    .take_down(|note| ending.ends_note(&note.topic, note.time), now);
                to.send(Answer::Done);
            }
            Request::Stay => {
                self.notifier.reach(call.bus, now);
                self.stays.push(to);
            }
            Request::Rest => {
                self.stays.retain(|stay| stay.caller != to.caller);
                to.send(Answer::Done);
            }
            Request::NotePrompt(terminal) => self.errands.spawn(move || {
                seat::note_prompt(&terminal);
                to.send(Answer::Done);
            }),
            Request::AskFocus(terminal) => self
                .errands
                .spawn(move || to.send(Answer::Focus(seat::focus(&terminal)))),
            Request::Watch {
                name,
                terminal,
                since,
            } => {
                let errand = self.errands.begin();
                let _ = self.watcher.send(Change::Watch {
                    id: (to.caller, name),
                    terminal,
                    since,
                    on_end: Box::new(move |is_seen| {
                        to.send(if is_seen { Answer::Seen } else { Answer::Done });
                        drop(errand);
                    }),
                });
            }
            Request::Unwatch { name } => {
                let _ = self.watcher.send(Change::Unwatch((to.caller, name)));
                to.send(Answer::Done);
            }
        }
    }

    fn converge(&mut self, now: Instant) {
        self.notifier.converge(now);
        for show in self.shows.iter_mut().filter(|show| !show.is_delivered) {
            if let Some(delivery) = self.notifier.delivery(show.serial) {
                show.to.send(Answer::Delivery(delivery));
                show.is_delivered = true;
            }
        }
        self.notifier.drop_undeliverable(now);
        let is_gone = |show: &mut Show| !self.notifier.has(show.serial);
        for show in self.shows.extract_if(.., is_gone) {
            show.to.send(Answer::Done);
        }
        if self.notifier.lacks_desktop() {
            self.stays.drain(..).for_each(|to| to.send(Answer::Done));
        }
    }
}
