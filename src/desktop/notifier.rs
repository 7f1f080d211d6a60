//! The handle through which the daemon and `notify` show notes. Every method returns at once.
//!
//! One thread talks to the sender. A second tells agy's terminal where that is needed, since asking
//! tmux can be slow and must not hold up the next note.

use std::collections::BTreeMap;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, at, never, select, unbounded};
use jiff::Timestamp;

use super::client::{Client, Variables};
use super::notifications::note::Note;
use super::notifications::protocol::{Delivery, Reply, Request};
use super::notifications::terminal;
use super::recent::Recent;
use crate::desktop::focus::seat;
use crate::store::StateDir;

const FINISH_TIMEOUT: Duration = Duration::from_secs(1);
/// A sender that dies again within this time may be dying of our notes, and does not get them again.
const MIN_SENDER_LIFE: Duration = Duration::from_secs(10);

pub struct Notifier {
    orders: Sender<(Request, Done)>,
    /// Disconnected once both threads have ended.
    ended: Receiver<()>,
}

/// The caller's `done`, if it wants the answer. It is called exactly once, even if a thread is lost.
struct Done(Option<Box<dyn FnOnce(Delivery) + Send>>);

impl Notifier {
    /// `environment` gives the session's variables as they are now. It may block briefly.
    pub fn start(state: StateDir, environment: impl Fn() -> Variables + Send + 'static) -> Self {
        let (orders, queued_orders) = unbounded();
        let (answers, queued_answers) = unbounded();
        let (running, ended) = unbounded();
        let courier = Courier {
            client: Client::new(state),
            environment: Box::new(environment),
            answers,
            taken_down: Recent::default(),
            urgent: BTreeMap::new(),
            last_restore: None,
            is_prepared: false,
            lacks_desktop: false,
        };
        spawn("notifier", move || courier.run(queued_orders));
        spawn("terminals", move || {
            tell_terminals(&queued_answers);
            drop(running);
        });
        Self { orders, ended }
    }

    /// `done` is called once, within seconds.
    pub fn show(&self, note: Note, done: impl FnOnce(Delivery) + Send + 'static) {
        let done = Done(Some(Box::new(done)));
        let _ = self.orders.send((Request::Show(Box::new(note)), done));
    }

    /// Only if it is about the event at `time`, or with `None` whatever it is about.
    pub fn take_down(&self, topic: &str, time: Option<Timestamp>) {
        let topic = topic.to_owned();
        self.order(Request::TakeDown { topic, time });
    }

    /// A turn has started, so a note will probably follow: gets the sender ready.
    pub fn prepare(&self) {
        self.order(Request::Prepare);
    }

    /// No turn runs any more, so the sender may end once nothing is up.
    pub fn rest(&self) {
        self.order(Request::Rest);
    }

    /// Delivers what is queued, and waits a second at most for that.
    pub fn finish(self) {
        drop(self.orders);
        let _ = self.ended.recv_timeout(FINISH_TIMEOUT);
    }

    fn order(&self, request: Request) {
        let _ = self.orders.send((request, Done(None)));
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    if let Err(error) = thread::Builder::new().name(name.into()).spawn(work) {
        log::warn!("cannot start a thread for notifications: {error}");
    }
}

impl Done {
    fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    fn call(&mut self, delivery: Delivery) {
        if let Some(done) = self.0.take() {
            done(delivery);
        }
    }
}

impl Drop for Done {
    fn drop(&mut self) {
        if self.is_wanted() {
            self.call(Delivery::Failed("no thread is there to show it".into()));
        }
    }
}

/// Takes the orders to the sender, and its answers to the thread for terminals.
struct Courier {
    client: Client<Done>,
    environment: Box<dyn Fn() -> Variables + Send>,
    answers: Sender<(Box<Note>, Done, Delivery)>,
    taken_down: Recent,
    /// The urgent notes that the sender has, by topic. GNOME drops them if the sender dies.
    urgent: BTreeMap<String, Note>,
    last_restore: Option<Instant>,
    is_prepared: bool,
    /// A sender has found a bus with no desktop on it, as on a server. Preparing is then a waste.
    lacks_desktop: bool,
}

impl Courier {
    fn run(mut self, orders: Receiver<(Request, Done)>) {
        let mut orders = Some(orders);
        let no_orders = never();
        while orders.is_some() || self.client.deadline().is_some() {
            let replies = self.client.replies();
            let timeout = self.client.deadline().map_or_else(never, at);
            select! {
                recv(orders.as_ref().unwrap_or(&no_orders)) -> order => match order {
                    Ok((request, done)) => self.obey(request, done),
                    Err(_) => orders = None,
                },
                recv(replies) -> reply => match reply {
                    Ok(Reply::Leaving) => self.urgent.clear(),
                    Ok(reply) => self.client.hear(reply),
                    Err(_) => self.replace_sender(),
                },
                recv(timeout) -> _ => self.client.give_up_on(Instant::now()),
            }
            self.pass_on_answers();
        }
    }

    fn obey(&mut self, request: Request, mut done: Done) {
        match &request {
            Request::Show(note) if self.taken_down.has(note) => return done.call(Delivery::Shown),
            Request::Show(note) => {
                // `prepare` has just asked, and asking again would delay the note.
                if !self.is_prepared {
                    self.refresh_environment();
                }
                self.urgent.remove(&note.topic);
            }
            Request::TakeDown { topic, time } => {
                if let Some(time) = time {
                    self.taken_down.remember(topic, *time);
                }
                self.urgent
                    .retain(|topic, note| !request.ends(topic, note.time, note.is_dialog()));
                if !self.client.has_use_for(&request) {
                    return;
                }
                if !self.client.is_connected() {
                    self.refresh_environment();
                }
            }
            Request::Prepare if self.lacks_desktop => return,
            Request::Prepare => {
                self.refresh_environment();
                self.is_prepared = true;
            }
            Request::Rest => self.is_prepared = false,
            Request::Answered { .. } | Request::Visited { .. } | Request::Clear => {}
        }
        self.send(request, done);
    }

    fn send(&mut self, request: Request, done: Done) {
        let urgent = match &request {
            Request::Show(note) if note.urgent => Some(Note::clone(note)),
            _ => None,
        };
        self.client.send(request, done);
        if let Some(note) = urgent.filter(|_| self.client.is_connected()) {
            self.urgent.insert(note.topic.clone(), note);
        }
    }

    fn refresh_environment(&mut self) {
        self.client.set_environment((self.environment)());
    }

    /// The sender has hung up. If it died, the next one gets the urgent notes that it had.
    fn replace_sender(&mut self) {
        self.is_prepared = false;
        self.client.reconnect();
        let dies_again = self
            .last_restore
            .is_some_and(|last| last.elapsed() < MIN_SENDER_LIFE);
        if self.urgent.is_empty() || dies_again {
            return;
        }
        self.last_restore = Some(Instant::now());
        self.refresh_environment();
        for mut note in std::mem::take(&mut self.urgent).into_values() {
            note.sound = false;
            self.send(Request::Show(Box::new(note)), Done(None));
        }
    }

    fn pass_on_answers(&mut self) {
        while let Some((request, done, delivery)) = self.client.next_answer() {
            if matches!(request, Request::Show(_) | Request::Prepare) {
                self.lacks_desktop = delivery == Delivery::Nowhere && self.client.is_connected();
                if delivery != Delivery::Shown {
                    self.is_prepared = false;
                }
            }
            if let Request::Show(note) = request
                && done.is_wanted()
            {
                let _ = self.answers.send((note, done, delivery));
            }
        }
    }
}

/// Tells agy's terminal of each note that the desktop has not brought before the user's eyes.
fn tell_terminals(answers: &Receiver<(Box<Note>, Done, Delivery)>) {
    let mut told = Recent::default();
    for (note, mut done, mut delivery) in answers {
        if told.has(&note) {
            delivery = Delivery::Shown;
        } else if let Some(tty) = &note.terminal.tty
            // Over SSH this machine's desktop is not the one that the user sees.
            && (delivery != Delivery::Shown || seat::is_over_ssh(&note.terminal))
            && terminal::tell(tty, &note).is_ok()
        {
            told.remember(&note.topic, note.time);
            delivery = Delivery::Shown;
        }
        done.call(delivery);
    }
}
