//! Gets requests to the helper, and starts one if need be.
//!
//! A request stays open until the helper is done with it. Each new helper is given all that is
//! open, so one that dies loses no watch, and no note that must last.

use std::collections::BTreeMap;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, at, never, select, unbounded};

use super::bus;
use super::notifications::note::Delivery;
use super::notifications::record;
use super::protocol::{self, Answer, Call, Reply, Request};
use crate::lines;
use crate::model::FIELDS;
use crate::platform::session::Session;
use crate::platform::{children, process, socket, threads};
use crate::state::StateDir;

/// After this a request has failed, although a desktop that wakes up still gets the note.
const PATIENCE: Duration = Duration::from_secs(5);
/// With no answer by then, the user counts as not looking.
const FOCUS_PATIENCE: Duration = Duration::from_secs(1);
/// The pause before the next helper is started. It grows while each dies young.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
const YOUNG: Duration = Duration::from_secs(10);

/// It is called exactly once, with the first answer.
type OnAnswer = Box<dyn FnOnce(Answer) + Send>;
pub type Order = (Request, OnAnswer);

pub struct Supervisor {
    state: StateDir,
    session: Session,
    bus: Option<String>,
    helper: Option<Connected>,
    /// By the call's id.
    open: BTreeMap<u64, Open>,
    last_id: u64,
    restart_at: Option<Instant>,
    pause: Duration,
    /// Why the last helper could not be started.
    fault: Option<io::Error>,
}

struct Open {
    request: Request,
    on_answer: Option<OnAnswer>,
    /// For the first answer.
    deadline: Option<Instant>,
}

struct Connected {
    stream: UnixStream,
    /// Disconnected once the helper has hung up.
    replies: Receiver<Reply>,
    since: Instant,
}

impl Supervisor {
    pub fn new(state: StateDir, session: Session) -> Self {
        Self {
            state,
            session,
            bus: None,
            helper: None,
            open: BTreeMap::new(),
            last_id: 0,
            restart_at: None,
            pause: FIRST_PAUSE,
            fault: None,
        }
    }

    /// Returns when no more orders can come, and no answer is due.
    pub fn run(mut self, orders: Receiver<Order>) {
        let mut orders = Some(orders);
        let no_orders = never();
        while orders.is_some() || self.next_deadline().is_some() {
            let helper = self.helper.as_ref();
            let replies = helper.map_or_else(never, |helper| helper.replies.clone());
            select! {
                recv(orders.as_ref().unwrap_or(&no_orders)) -> order => match order {
                    Ok((request, on_answer)) => self.obey(request, on_answer),
                    Err(_) => orders = None,
                },
                recv(replies) -> reply => match reply {
                    Ok(reply) => self.answer(reply.id, reply.answer),
                    Err(_) => self.plan_restart(),
                },
                recv(self.next_deadline().map_or_else(never, at)) -> _ => self.give_up_on_overdue(),
                recv(self.restart_at.map_or_else(never, at)) -> _ => self.connect(),
            }
            if self.open.is_empty() {
                self.restart_at = None;
                self.pause = FIRST_PAUSE;
            }
        }
    }

    fn obey(&mut self, request: Request, on_answer: OnAnswer) {
        self.answer_where(|open| request.ends(&open.request).then_some(Answer::Done));
        // While the helper stays for us it has the right bus, and a search would delay the note.
        let is_staying = || self.requests().any(|it| matches!(it, Request::Stay));
        if needs_bus(&request) && self.helper.is_some() && !is_staying() {
            self.bus = bus::find(&self.session.variables());
        }
        let patience = match request {
            Request::Stay | Request::Watch { .. } => None,
            Request::AskFocus(_) => Some(FOCUS_PATIENCE),
            _ => Some(PATIENCE),
        };
        self.last_id += 1;
        let open = Open {
            request: request.clone(),
            on_answer: Some(on_answer),
            deadline: patience.map(|patience| Instant::now() + patience),
        };
        self.open.insert(self.last_id, open);
        match &self.helper {
            Some(helper) => helper.send(self.last_id, &self.bus, request),
            None => self.connect(),
        }
    }

    fn answer(&mut self, id: u64, answer: Answer) {
        let Some(mut open) = self.open.remove(&id) else {
            return;
        };
        let is_delivery = matches!(answer, Answer::Delivery(_));
        if let Some(on_answer) = open.on_answer.take() {
            on_answer(answer);
        }
        // GNOME drops the notifications of a helper that dies, so the next must show this one again.
        if let Request::Show(note) = &mut open.request
            && is_delivery
            && note.is_lasting
        {
            note.sound = false;
            note.may_repeat = false;
            open.deadline = None;
            self.open.insert(id, open);
        }
    }

    fn answer_where(&mut self, answer_of: impl Fn(&Open) -> Option<Answer>) {
        let all = self.open.iter();
        let known = all.filter_map(|(&id, open)| Some((id, answer_of(open)?)));
        for (id, answer) in Vec::from_iter(known) {
            self.answer(id, answer);
        }
    }

    fn requests(&self) -> impl Iterator<Item = &Request> {
        self.open.values().map(|open| &open.request)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.open.values().filter_map(|open| open.deadline).min()
    }

    fn give_up_on_overdue(&mut self) {
        let why = match &self.fault {
            Some(error) => format!("cannot start the desktop's helper: {error}"),
            None => "the desktop does not answer".to_owned(),
        };
        let now = Instant::now();
        self.answer_where(|open| {
            (open.deadline? <= now).then(|| Answer::Delivery(Delivery::Failed(why.clone())))
        });
    }

    fn plan_restart(&mut self) {
        let helper = self.helper.take();
        if helper.is_some_and(|helper| helper.since.elapsed() > YOUNG) {
            self.pause = FIRST_PAUSE;
        }
        self.restart_at = Some(Instant::now() + self.pause);
        self.pause = LONGEST_PAUSE.min(self.pause * 4);
    }

    /// Gives all that is open to the helper that runs, or to a new one.
    fn connect(&mut self) {
        self.restart_at = None;
        let name = self.state.socket_name(protocol::SOCKET);
        if self.requests().any(needs_bus) {
            self.bus = bus::find(&self.session.variables());
        }
        let stream = match socket::connect(&name) {
            Err(_) if !self.requests().any(|request| self.needs_helper(request)) => {
                self.answer_where(|_| Some(Answer::Delivery(Delivery::Nowhere)));
                return self.open.clear();
            }
            Err(_) => start_helper(&name, &self.session),
            running => running,
        };
        match stream.and_then(Connected::on) {
            Ok(helper) => {
                for (&id, open) in &self.open {
                    helper.send(id, &self.bus, open.request.clone());
                }
                self.helper = Some(helper);
                self.fault = None;
            }
            Err(error) => {
                // Another caller may just be starting it, so once is no fault.
                if self.pause > FIRST_PAUSE {
                    log::warn!("cannot start the desktop's helper: {error}");
                }
                self.fault = Some(error);
                self.plan_restart();
            }
        }
    }

    fn needs_helper(&self, request: &Request) -> bool {
        match request {
            Request::Show(_) | Request::Stay => self.bus.is_some(),
            Request::TakeDown { .. } | Request::Clear => record::load(&self.state)
                .iter()
                .any(|(topic, up)| request.ends_note(topic, up.event_time)),
            Request::NotePrompt(_) | Request::AskFocus(_) | Request::Watch { .. } => true,
            Request::Rest | Request::Unwatch { .. } => false,
        }
    }
}

fn needs_bus(request: &Request) -> bool {
    matches!(request, Request::Show(_) | Request::Stay)
}

/// Whoever binds the name starts the helper and hands it the socket, so there is never a second.
fn start_helper(name: &str, session: &Session) -> io::Result<UnixStream> {
    let listener = socket::bind(name)?;
    let stream = socket::connect(name)?;
    let mut helper = process::this_program();
    helper.arg("desktop-helper").stdin(OwnedFd::from(listener));
    session.apply(&mut helper);
    // It outlives a hook that starts it, and must not keep that hook's event.
    for field in FIELDS {
        helper.env_remove(field.variable());
    }
    children::detach(&mut helper)?;
    Ok(stream)
}

impl Connected {
    fn on(stream: UnixStream) -> io::Result<Self> {
        stream.set_write_timeout(Some(protocol::WRITE_TIMEOUT))?;
        let incoming = stream.try_clone()?;
        let (heard, replies) = unbounded();
        threads::start("helper", move || {
            lines::read(incoming).try_for_each(|reply| heard.send(reply))
        })?;
        Ok(Self {
            stream,
            replies,
            since: Instant::now(),
        })
    }

    /// A failure shows as a hang-up, after the replies that came before it.
    fn send(&self, id: u64, bus: &Option<String>, request: Request) {
        let bus = bus.clone();
        if lines::write(&self.stream, &Call { id, bus, request }).is_err() {
            let _ = self.stream.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Connected {
    /// This ends the thread that reads.
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}
