//! Gets requests to the sender, starts one if need be, and repeats what a sender that ended left
//! unanswered.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, never};

use super::notifications::protocol::{self, Call, Delivery, Reply, Request};
use super::notifications::{record, server as bus};
use crate::model::FIELDS;
use crate::platform::process::{self, OWN_PATH};
use crate::platform::socket;
use crate::store::StateDir;

/// After this a request has failed, although a desktop that wakes up still gets the note.
const PATIENCE: Duration = Duration::from_secs(5);
/// How many senders one request is sent to.
const MAX_TRIES: u32 = 5;
/// Lets a sender that is exiting close its socket.
const RETRY_PAUSE: Duration = Duration::from_millis(10);

pub type Variables = Vec<(String, String)>;

/// Makes one request, and waits a few seconds at most for its answer. `environment` adds to ours.
pub fn tell(state: &StateDir, request: &Request, environment: &[(String, String)]) -> Delivery {
    let mut client = Client::new(state.clone());
    client.set_environment(environment.to_vec());
    client.send(request.clone(), ());
    loop {
        if let Some((_, (), delivery)) = client.next_answer() {
            return delivery;
        }
        let reply = match client.deadline() {
            Some(deadline) => client.replies().recv_deadline(deadline),
            None => Err(RecvTimeoutError::Timeout),
        };
        match reply {
            Ok(reply) => client.hear(reply),
            Err(RecvTimeoutError::Disconnected) => client.reconnect(),
            Err(RecvTimeoutError::Timeout) => client.give_up_on(Instant::now()),
        }
    }
}

/// Every request comes back exactly once from [`Self::next_answer`], with the tag it was sent with.
pub struct Client<Tag> {
    state: StateDir,
    environment: Variables,
    bus: Option<String>,
    link: Option<Link>,
    last_id: u64,
    /// The oldest first.
    unanswered: VecDeque<Pending<Tag>>,
    answered: VecDeque<(Request, Tag, Delivery)>,
}

struct Pending<Tag> {
    call: Call,
    tag: Tag,
    deadline: Instant,
    tries: u32,
}

/// A connection to a sender.
struct Link {
    stream: UnixStream,
    /// Disconnected once the sender has hung up.
    replies: Receiver<Reply>,
}

impl<Tag> Client<Tag> {
    pub fn new(state: StateDir) -> Self {
        Self {
            state,
            environment: Variables::new(),
            bus: None,
            link: None,
            last_id: 0,
            unanswered: VecDeque::new(),
            answered: VecDeque::new(),
        }
    }

    /// The session's variables: they name its bus, and a sender that we start gets them.
    pub fn set_environment(&mut self, environment: Variables) {
        self.bus = bus::find(&environment);
        self.environment = environment;
    }

    pub fn is_connected(&self) -> bool {
        self.link.is_some()
    }

    /// Whether a sender runs, or an earlier one has left something up that this request ends.
    pub fn has_use_for(&mut self, request: &Request) -> bool {
        if self.link.is_none() {
            self.link = socket::connect(&self.socket_name()).and_then(Link::on).ok();
        }
        self.is_connected() || self.ends_something(request)
    }

    pub fn send(&mut self, request: Request, tag: Tag) {
        self.last_id += 1;
        self.transmit(Pending {
            call: Call {
                id: self.last_id,
                bus: self.bus.clone(),
                request,
            },
            tag,
            deadline: Instant::now() + PATIENCE,
            tries: 0,
        });
    }

    /// Give what arrives here to [`Self::hear`], and call [`Self::reconnect`] when it disconnects.
    pub fn replies(&self) -> Receiver<Reply> {
        match &self.link {
            Some(link) => link.replies.clone(),
            None => never(),
        }
    }

    pub fn hear(&mut self, reply: Reply) {
        let Reply::Answer { id, delivery } = reply else {
            return;
        };
        let index = self.unanswered.iter().position(|it| it.call.id == id);
        if let Some(pending) = index.and_then(|index| self.unanswered.remove(index)) {
            self.answer(pending, delivery);
        }
    }

    /// The sender has gone. What it has not answered goes to the next one.
    pub fn reconnect(&mut self) {
        self.link = None;
        if !self.unanswered.is_empty() {
            thread::sleep(RETRY_PAUSE);
        }
        for pending in std::mem::take(&mut self.unanswered) {
            self.transmit(pending);
        }
    }

    /// When to call [`Self::give_up_on`].
    pub fn deadline(&self) -> Option<Instant> {
        Some(self.unanswered.front()?.deadline)
    }

    /// Fails the requests whose time is up at `now`.
    pub fn give_up_on(&mut self, now: Instant) {
        while let Some(late) = self.unanswered.pop_front_if(|it| it.deadline <= now) {
            self.fail(late, "the desktop does not answer".to_owned());
        }
    }

    pub fn next_answer(&mut self) -> Option<(Request, Tag, Delivery)> {
        self.answered.pop_front()
    }

    fn transmit(&mut self, mut pending: Pending<Tag>) {
        if pending.tries == MAX_TRIES {
            return self.fail(pending, "the sender of notifications ends at once".into());
        }
        pending.tries += 1;
        if !self.has_use_for(&pending.call.request) {
            match pending.call.request {
                Request::Show(_) | Request::Prepare if self.bus.is_some() => {}
                Request::Show(_) | Request::Prepare => {
                    return self.answer(pending, Delivery::Nowhere);
                }
                _ => return self.answer(pending, Delivery::Shown),
            }
        }
        let link = match self.link.take() {
            Some(link) => Ok(link),
            None => self.start_sender().and_then(Link::on),
        };
        match link {
            Ok(link) => {
                link.send(&pending.call);
                self.link = Some(link);
                self.unanswered.push_back(pending);
            }
            Err(error) => {
                let why = format!("cannot start the sender of notifications: {error}");
                self.fail(pending, why);
            }
        }
    }

    fn answer(&mut self, pending: Pending<Tag>, delivery: Delivery) {
        self.answered
            .push_back((pending.call.request, pending.tag, delivery));
    }

    fn fail(&mut self, pending: Pending<Tag>, why: String) {
        self.answer(pending, Delivery::Failed(why));
    }

    fn ends_something(&self, request: &Request) -> bool {
        record::on_screen(&self.state)
            .iter()
            .any(|up| request.ends(&up.topic, up.time, up.is_dialog))
    }

    fn socket_name(&self) -> String {
        self.state.socket_name(protocol::SOCKET)
    }

    /// Whoever binds the name starts the sender and hands it the socket, so there is never a second.
    fn start_sender(&self) -> io::Result<UnixStream> {
        let name = self.socket_name();
        let listener = match socket::bind(&name) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                // Another caller has just bound it, and may not listen yet.
                thread::sleep(RETRY_PAUSE);
                return socket::connect(&name);
            }
            listener => listener?,
        };
        let stream = socket::connect(&name)?;
        let mut sender = Command::new(&*OWN_PATH);
        sender
            .arg("send-notifications")
            .envs(self.environment.iter().cloned())
            .stdin(OwnedFd::from(listener));
        // It outlives a hook that starts it, and must not keep that hook's event.
        for field in FIELDS {
            sender.env_remove(field.variable());
        }
        process::detach(&mut sender)?;
        Ok(stream)
    }
}

impl Link {
    fn on(stream: UnixStream) -> io::Result<Self> {
        stream.set_write_timeout(Some(protocol::WRITE_TIMEOUT))?;
        let incoming = stream.try_clone()?;
        let (heard, replies) = crossbeam_channel::unbounded();
        thread::Builder::new()
            .name("sender replies".into())
            .spawn(move || protocol::read_lines(incoming).try_for_each(|it| heard.send(it)))?;
        Ok(Self { stream, replies })
    }

    /// A failure shows as a hang-up, after the replies that came before it.
    fn send(&self, call: &Call) {
        if protocol::write_line(&self.stream, call).is_err() {
            self.hang_up();
        }
    }

    fn hang_up(&self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

impl Drop for Link {
    /// This ends the thread that reads.
    fn drop(&mut self) {
        self.hang_up();
    }
}
