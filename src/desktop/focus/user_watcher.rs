//! The daemon's side of presence: hands its questions to one helper process, and reports the answers.
//!
//! The helper runs only while a question is open or a terminal is watched. It ends when its
//! socket closes, so it cannot outlive the daemon.

use std::collections::BTreeMap;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, select};
use jiff::Timestamp;

use super::protocol::{self, Finding, Reply, Request};
use crate::model::{ConversationId, Focus, Terminal};
use crate::platform::process::OWN_PATH;

/// With no answer by then, the user counts as not looking.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
const WRITE_TIMEOUT: Duration = Duration::from_millis(500);
/// The pauses before a helper that has died is started again.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Report {
    /// The answer to [`UserWatcher::ask`].
    Focus(Focus),
    /// The sign of the user that [`UserWatcher::watch`] waited for.
    Seen,
}

type Variables = Vec<(String, String)>;
type Reporter = Arc<dyn Fn(ConversationId, Report) + Send + Sync>;

/// Every method returns at once.
pub struct UserWatcher {
    orders: Sender<Order>,
    report: Reporter,
}

enum Order {
    Ask(ConversationId, Terminal),
    Watch(ConversationId, Terminal, Timestamp),
    Unwatch(ConversationId),
}

impl UserWatcher {
    /// `environment` gives the session's variables as they are now, which are added to ours.
    pub fn new(
        report: impl Fn(ConversationId, Report) + Send + Sync + 'static,
        environment: impl Fn() -> Vec<(String, String)> + Send + Sync + 'static,
    ) -> Self {
        let report: Reporter = Arc::new(report);
        let (orders, inbox) = crossbeam_channel::unbounded();
        let supervisor = Supervisor {
            report: report.clone(),
            environment: Box::new(environment),
            helper: None,
            questions: BTreeMap::new(),
            watches: BTreeMap::new(),
            last_number: 0,
            restart_at: None,
            restart_pause: FIRST_PAUSE,
        };
        let started = thread::Builder::new()
            .name("presence".into())
            .spawn(move || supervisor.run(&inbox));
        if let Err(why) = started {
            log::warn!("cannot watch for the user, who will count as away: {why}");
        }
        Self { orders, report }
    }

    /// Reports one [`Report::Focus`] within about a second.
    pub fn ask(&self, conversation: &ConversationId, terminal: &Terminal) {
        let order = Order::Ask(conversation.clone(), terminal.clone());
        if !can_be_looked_at(terminal) || self.orders.send(order).is_err() {
            (self.report)(conversation.clone(), Report::Focus(Focus::Unknown));
        }
    }

    /// Reports one [`Report::Seen`] at the first sign of the user after `since`. It replaces an
    /// earlier watch of the conversation, and ends in silence when the terminal is gone.
    pub fn watch(&self, conversation: &ConversationId, terminal: &Terminal, since: Timestamp) {
        if can_be_looked_at(terminal) {
            let order = Order::Watch(conversation.clone(), terminal.clone(), since);
            let _ = self.orders.send(order);
        } else {
            self.unwatch(conversation);
        }
    }

    pub fn unwatch(&self, conversation: &ConversationId) {
        let _ = self.orders.send(Order::Unwatch(conversation.clone()));
    }
}

fn can_be_looked_at(terminal: &Terminal) -> bool {
    terminal.tty.is_some() || terminal.tmux_pane.is_some()
}

struct Supervisor {
    report: Reporter,
    environment: Box<dyn Fn() -> Variables + Send>,
    helper: Option<Helper>,
    /// By the number of the request, as are the watches.
    questions: BTreeMap<u64, Question>,
    watches: BTreeMap<u64, Watch>,
    last_number: u64,
    restart_at: Option<Instant>,
    restart_pause: Duration,
}

struct Question {
    conversation: ConversationId,
    request: Request,
    deadline: Instant,
}

struct Watch {
    conversation: ConversationId,
    request: Request,
}

impl Supervisor {
    fn run(mut self, orders: &Receiver<Order>) {
        loop {
            let replies = match &self.helper {
                Some(helper) => helper.replies.clone(),
                None => crossbeam_channel::never(),
            };
            let timer = match self.deadline() {
                Some(deadline) => crossbeam_channel::at(deadline),
                None => crossbeam_channel::never(),
            };
            select! {
                recv(orders) -> order => match order {
                    Ok(order) => self.take_orders(order, orders),
                    Err(_) => return,
                },
                recv(replies) -> reply => match reply {
                    Ok(reply) => self.take_reply(&reply),
                    Err(_) => self.lose_helper("it has exited"),
                },
                recv(timer) -> _ => self.pass_deadlines(),
            }
            if self.questions.is_empty() && self.watches.is_empty() {
                self.helper = None;
                self.restart_at = None;
            }
        }
    }

    fn deadline(&self) -> Option<Instant> {
        let answers = self.questions.values().map(|question| question.deadline);
        answers.chain(self.restart_at).min()
    }

    /// A burst of orders needs the session's variables only once.
    fn take_orders(&mut self, first: Order, more: &Receiver<Order>) {
        let mut requests = Vec::new();
        for order in std::iter::once(first).chain(more.try_iter()) {
            match order {
                Order::Ask(conversation, terminal) => {
                    requests.push(self.add_question(conversation, terminal));
                }
                Order::Watch(conversation, terminal, since) => {
                    requests.extend(self.remove_watch(&conversation));
                    requests.push(self.add_watch(conversation, terminal, since));
                }
                Order::Unwatch(conversation) => requests.extend(self.remove_watch(&conversation)),
            }
        }
        let has_work = !self.questions.is_empty() || !self.watches.is_empty();
        if has_work && !requests.is_empty() {
            self.send(&requests);
        }
    }

    fn add_question(&mut self, conversation: ConversationId, terminal: Terminal) -> Request {
        self.last_number += 1;
        let number = self.last_number;
        let request = Request::Ask { number, terminal };
        let question = Question {
            conversation,
            request: request.clone(),
            deadline: Instant::now() + ANSWER_TIMEOUT,
        };
        self.questions.insert(number, question);
        request
    }

    fn add_watch(
        &mut self,
        conversation: ConversationId,
        terminal: Terminal,
        since: Timestamp,
    ) -> Request {
        self.last_number += 1;
        let number = self.last_number;
        let request = Request::Watch {
            number,
            terminal,
            since,
        };
        let watch = Watch {
            conversation,
            request: request.clone(),
        };
        self.watches.insert(number, watch);
        request
    }

    fn remove_watch(&mut self, conversation: &ConversationId) -> Option<Request> {
        let mut watches = self.watches.iter();
        let (&number, _) = watches.find(|(_, watch)| watch.conversation == *conversation)?;
        self.watches.remove(&number);
        Some(Request::Unwatch { number })
    }

    /// A helper from before the user's latest login is replaced.
    fn send(&mut self, requests: &[Request]) {
        let variables = (self.environment)();
        let sent = match &self.helper {
            Some(helper) if helper.variables == variables => helper.send(requests),
            _ => self.start_helper(variables),
        };
        if let Err(why) = sent {
            self.lose_helper(&why.to_string());
        }
    }

    /// The new helper is given everything that is open.
    fn start_helper(&mut self, variables: Variables) -> io::Result<()> {
        self.restart_at = None;
        let helper = self.helper.insert(Helper::start(variables)?);
        helper.send(self.questions.values().map(|question| &question.request))?;
        helper.send(self.watches.values().map(|watch| &watch.request))
    }

    fn lose_helper(&mut self, why: &str) {
        log::warn!("the process that watches for the user has failed: {why}");
        self.helper = None;
        self.restart_at = Some(Instant::now() + self.restart_pause);
        self.restart_pause = LONGEST_PAUSE.min(self.restart_pause * 2);
        for question in std::mem::take(&mut self.questions).into_values() {
            (self.report)(question.conversation, Report::Focus(Focus::Unknown));
        }
    }

    fn take_reply(&mut self, reply: &Reply) {
        self.restart_pause = FIRST_PAUSE;
        match reply.finding {
            Finding::NotLooking => self.answer(reply.number, Focus::Unknown),
            Finding::LikelyLooking => self.answer(reply.number, Focus::Likely),
            Finding::Looking => self.answer(reply.number, Focus::Certain),
            Finding::Seen => {
                if let Some(watch) = self.watches.remove(&reply.number) {
                    (self.report)(watch.conversation, Report::Seen);
                }
            }
            Finding::TerminalGone => {
                self.watches.remove(&reply.number);
            }
        }
    }

    fn answer(&mut self, number: u64, focus: Focus) {
        if let Some(question) = self.questions.remove(&number) {
            (self.report)(question.conversation, Report::Focus(focus));
        }
    }

    fn pass_deadlines(&mut self) {
        let now = Instant::now();
        let overdue = self
            .questions
            .extract_if(.., |_, question| question.deadline <= now);
        for (_, question) in overdue {
            (self.report)(question.conversation, Report::Focus(Focus::Unknown));
        }
        if self.restart_at.is_some_and(|restart| restart <= now) {
            self.send(&[]);
        }
    }
}

/// A running `agy-hookd presence serve`. It ends when this is dropped.
struct Helper {
    socket: UnixStream,
    replies: Receiver<Reply>,
    variables: Variables,
}

impl Helper {
    fn start(variables: Variables) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let mut command = Command::new(&*OWN_PATH);
        command
            .args(["presence", "serve"])
            .envs(variables.iter().cloned())
            .env_remove("NOTIFY_SOCKET")
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs.try_clone()?))
            .stdout(OwnedFd::from(theirs))
            .stderr(Stdio::null());
        let (sender, replies) = crossbeam_channel::unbounded();
        let reader = socket.try_clone()?;
        thread::Builder::new()
            .name("presence-helper".into())
            .spawn(move || {
                if let Err(why) = attend(command, reader, &sender) {
                    log::warn!("cannot run {}: {why}", OWN_PATH.display());
                }
            })?;
        Ok(Self {
            socket,
            replies,
            variables,
        })
    }

    fn send<'a>(&self, requests: impl IntoIterator<Item = &'a Request>) -> io::Result<()> {
        requests
            .into_iter()
            .try_for_each(|request| protocol::write(&self.socket, request))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

/// Starts the helper, passes on its replies, and reaps it.
fn attend(mut command: Command, socket: UnixStream, replies: &Sender<Reply>) -> io::Result<()> {
    let mut child = command.spawn()?;
    // It holds the helper's end of the socket, which would never close.
    drop(command);
    for reply in protocol::read(socket) {
        let _ = replies.send(reply);
    }
    child.wait().map(drop)
}
