//! What the daemon and the commands ask of the desktop.

use std::time::Duration;

use crossbeam_channel::{Receiver, SendError, Sender, bounded, unbounded};
use jiff::Timestamp;

use super::focus::seat;
use super::notifications::note::{Delivery, Note};
use super::notifications::record::{self, Record};
use super::notifications::terminal;
use super::protocol::{Answer, Request};
use super::supervisor::{Order, Supervisor};
use crate::model::{ConversationId, Focus, Terminal};
use crate::platform::session::Session;
use crate::platform::threads::{self, Worker};
use crate::state::StateDir;

const FINISH_TIMEOUT: Duration = Duration::from_secs(1);
const NO_THREAD: &str = "no thread can be started to show it";

/// Every method but `finish` returns at once.
pub struct Desktop {
    orders: Sender<Order>,
    /// Each of our threads holds one, so `ended` closes when the last is done.
    running: Sender<()>,
    ended: Receiver<()>,
}

/// Makes one request for a command, and waits a few seconds at most. No terminal is told.
pub fn call(state: &StateDir, request: Request) -> Delivery {
    let desktop = Desktop::start(state.clone(), Session::default());
    await_delivery(&desktop.send(request))
}

/// Takes a topic's note down for a command, which may run with no daemon.
pub fn take_down_if(state: &StateDir, topic: &str, has_passed: impl Fn(&Record) -> bool) {
    if let Some(up) = record::load(state).remove(topic).filter(has_passed) {
        let (topic, time) = (topic.to_owned(), Some(up.event_time));
        call(state, Request::TakeDown { topic, time });
    }
}

impl Desktop {
    pub fn start(state: StateDir, session: Session) -> Self {
        let (orders, queued) = unbounded();
        let (running, ended) = bounded(0);
        let also_running = running.clone();
        let supervise = move || {
            Supervisor::new(state, session).run(queued);
            drop(also_running);
        };
        if let Err(error) = threads::start("desktop", supervise) {
            log::warn!("cannot start a thread for the desktop: {error}");
        }
        Self {
            orders,
            running,
            ended,
        }
    }

    /// Shows a note on the desktop, or else in agy's terminal. `done` is called once, within seconds.
    pub fn show(&self, note: Note, done: impl FnOnce(Delivery) + Send + 'static) {
        let answer = self.send(Request::Show(Box::new(note.clone())));
        let running = self.running.clone();
        match Worker::take() {
            Ok(worker) => worker.run(move || {
                done(deliver(&note, &answer));
                drop(running);
            }),
            Err(_) => done(Delivery::Failed(NO_THREAD.into())),
        }
    }

    /// For a note that the user has been told of, so nothing sounds or rings.
    pub fn keep_up(&self, mut note: Note) {
        note.sound = false;
        self.order(Request::Show(Box::new(note)), drop);
    }

    /// Only if it is about the event at `time`, or with `None` whatever it is about.
    pub fn take_down(&self, topic: String, time: Option<Timestamp>) {
        self.order(Request::TakeDown { topic, time }, drop);
    }

    /// While a turn runs, the helper stays connected, so that its note need not wait for that.
    pub fn expect_notes(&self, are_expected: bool) {
        let request = if are_expected {
            Request::Stay
        } else {
            Request::Rest
        };
        self.order(request, drop);
    }

    pub fn note_prompt(&self, terminal: Terminal) {
        self.order(Request::NotePrompt(terminal), drop);
    }

    /// `done` is called once, within about a second.
    pub fn ask_focus(&self, terminal: Terminal, done: impl FnOnce(Focus) + Send + 'static) {
        self.order(Request::AskFocus(terminal), |answer| match answer {
            Answer::Focus(focus) => done(focus),
            _ => done(Focus::Unknown),
        });
    }

    /// Calls `seen` at the first sign of the user after `since`. It replaces an earlier watch.
    pub fn watch(
        &self,
        conversation: &ConversationId,
        terminal: Terminal,
        since: Timestamp,
        seen: impl FnOnce() + Send + 'static,
    ) {
        let watch = Request::Watch {
            name: name_of(conversation),
            terminal,
            since,
        };
        self.order(watch, |answer| {
            if matches!(answer, Answer::Seen) {
                seen();
            }
        });
    }

    pub fn unwatch(&self, conversation: &ConversationId) {
        let name = name_of(conversation);
        self.order(Request::Unwatch { name }, drop);
    }

    /// Delivers what is queued, and waits a second at most for that.
    pub fn finish(self) {
        drop((self.orders, self.running));
        let _ = self.ended.recv_timeout(FINISH_TIMEOUT);
    }

    fn send(&self, request: Request) -> Receiver<Answer> {
        let (sender, answer) = bounded(1);
        self.order(request, move |answer| drop(sender.send(answer)));
        answer
    }

    fn order(&self, request: Request, on_answer: impl FnOnce(Answer) + Send + 'static) {
        if let Err(SendError((_, on_answer))) = self.orders.send((request, Box::new(on_answer))) {
            on_answer(Answer::Delivery(Delivery::Failed(NO_THREAD.into())));
        }
    }
}

/// Over SSH this machine's desktop is not the one that the user sees, so the bell does not wait for it.
fn deliver(note: &Note, answer: &Receiver<Answer>) -> Delivery {
    let Some(tty) = &note.terminal.tty else {
        return await_delivery(answer);
    };
    if seat::is_over_ssh(&note.terminal) && terminal::tell(tty, note).is_ok() {
        return Delivery::Shown;
    }
    match await_delivery(answer) {
        Delivery::Shown => Delivery::Shown,
        _ if terminal::tell(tty, note).is_ok() => Delivery::Shown,
        failure => failure,
    }
}

fn await_delivery(answer: &Receiver<Answer>) -> Delivery {
    match answer.recv() {
        Ok(Answer::Delivery(delivery)) => delivery,
        Ok(_) => Delivery::Shown,
        Err(_) => Delivery::Failed(NO_THREAD.into()),
    }
}

fn name_of(conversation: &ConversationId) -> String {
    format!("{} {}", conversation.data_dir, conversation.id)
}
