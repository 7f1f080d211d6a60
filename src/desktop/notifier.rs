//! The daemon's handle for notifications. Every method returns at once.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;

use super::note::{BUS_VARIABLE, Delivery, Note, Request};
use super::{bell, client};
use crate::store::StateDir;

type Variables = Vec<(String, String)>;

enum Order {
    Show(Box<Note>, Box<dyn FnOnce(Delivery) + Send>),
    Tell(Request),
}

pub struct Notifier {
    orders: Sender<Order>,
    ended: Receiver<()>,
}

impl Notifier {
    /// `environment` gives the session's variables as they are now.
    pub fn start(state: StateDir, environment: impl Fn() -> Variables + Send + 'static) -> Self {
        let (orders, queue) = crossbeam_channel::unbounded();
        let (running, ended) = crossbeam_channel::bounded(0);
        thread::spawn(move || {
            let _running: Sender<()> = running;
            for order in queue {
                match order {
                    Order::Show(note, done) => done(deliver(&state, note, &environment())),
                    Order::Tell(request) => client::tell(&state, &request, &[]),
                }
            }
        });
        Self { orders, ended }
    }

    /// `done` is called once, within seconds.
    pub fn show(&self, note: Note, done: impl FnOnce(Delivery) + Send + 'static) {
        let _ = self
            .orders
            .send(Order::Show(Box::new(note), Box::new(done)));
    }

    /// Only if it is about the event at `time`, or with `None` whatever it is about.
    pub fn take_down(&self, topic: &str, time: Option<Timestamp>) {
        let topic = topic.to_owned();
        let _ = self
            .orders
            .send(Order::Tell(Request::TakeDown { topic, time }));
    }

    /// A turn has started, so a notification will probably follow.
    pub fn prepare(&self) {}

    /// No turn runs any more.
    pub fn rest(&self) {}

    /// Delivers what is queued, for a second at most.
    pub fn finish(self) {
        drop(self.orders);
        let _ = self.ended.recv_timeout(Duration::from_secs(1));
    }
}

fn deliver(state: &StateDir, mut note: Box<Note>, variables: &Variables) -> Delivery {
    if let Some((_, address)) = variables.iter().find(|(name, _)| name == BUS_VARIABLE) {
        note.bus = Some(address.clone());
    }
    let tty = note.terminal.tty.clone();
    let is_shown = client::ask(state, &Request::Show(note)).is_ok();
    if is_shown || tty.is_some_and(|tty| bell::ring(&tty).is_ok()) {
        Delivery::Shown
    } else {
        Delivery::Nowhere
    }
}
