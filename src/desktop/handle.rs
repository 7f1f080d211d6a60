//! What the daemon and the commands ask of the desktop.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, SendError, Sender, bounded, unbounded};
use jiff::Timestamp;

use super::focus::seat;
use super::notifications::note::{Delivery, Note};
use super::notifications::record::{self, Record};
use super::notifications::terminal;
use super::protocol::{Answer, Request};
use super::supervisor::{Order, Supervisor, Variables};
use crate::model::{ConversationId, Focus, Terminal};
use crate::state::StateDir;

const FINISH_TIMEOUT: Duration = Duration::from_secs(1);
const NO_THREAD: &str = "no thread can be started to show it";

/// Every method but `finish` returns at once.
pub struct Desktop {
    orders: Sender<Order>,
    /// Each of our threads holds the sender, so the channel closes when the last has ended.
    threads: (Sender<()>, Receiver<()>),
}

/// Makes one request for a command, and waits a few seconds at most. No terminal is told.
pub fn call(state: &StateDir, request: Request) -> Delivery {
    let desktop = Desktop::start(state.clone(), Vec::new);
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
    /// `environment` gives the session's variables as they are now. It may block briefly.
    pub fn start(state: StateDir, environment: impl Fn() -> Variables + Send + 'static) -> Self {
        let (orders, queued) = unbounded();
        let desktop = Self {
            orders,
            threads: bounded(0),
        };
        desktop.spawn(move || Supervisor::new(state, Box::new(environment)).run(queued));
        desktop
    }

    /// Shows a note on the desktop, or else in agy's terminal. `done` is called once, within seconds.
    pub fn show<Done: FnOnce(Delivery) + Send + 'static>(&self, note: Note, done: Done) {
        let answer = self.send(Request::Show(Box::new(note.clone())));
        // `done` is handed over afterwards, so that we still have it if the thread does not start.
        let (hand_over, handed_over) = bounded::<Done>(1);
        self.spawn(move || {
            if let Ok(done) = handed_over.recv() {
                done(deliver(&note, &answer));
            }
        });
        if let Err(SendError(done)) = hand_over.send(done) {
            done(Delivery::Failed(NO_THREAD.into()));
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
        let (running, ended) = self.threads;
        drop((self.orders, running));
        let _ = ended.recv_timeout(FINISH_TIMEOUT);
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

    fn spawn(&self, work: impl FnOnce() + Send + 'static) {
        let running = self.threads.0.clone();
        let started = thread::Builder::new().name("desktop".into()).spawn(|| {
            work();
            drop(running);
        });
        if let Err(error) = started {
            log::warn!("cannot start a thread for the desktop: {error}");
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
