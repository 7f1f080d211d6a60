//! The programs that are connected to the sender's socket, and the answers that they wait for.

use std::collections::{HashMap, HashSet};
use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::thread;

use crossbeam_channel::{Receiver, Sender};

use super::notifications::protocol::{self, Call, Delivery, Reply};
use super::notifications::wanted::Serial;
use crate::platform::socket;

/// A caller that is further ahead than this waits.
const MAX_QUEUED: usize = 1024;

pub type CallerId = usize;

pub enum Arrival {
    Connected(CallerId, UnixStream),
    Call(CallerId, Call),
    HungUp(CallerId),
}

/// Where the answer to one call goes.
#[derive(Clone, Copy)]
pub struct ReplyTo {
    pub caller: CallerId,
    pub call: u64,
}

/// What a call's answer waits for.
#[derive(Clone, Copy)]
pub enum Awaited {
    Note(Serial),
    Desktop,
}

#[derive(Default)]
pub struct Callers {
    streams: HashMap<CallerId, UnixStream>,
    /// Those that have asked us to stay.
    prepared: HashSet<CallerId>,
    waiting: Vec<(ReplyTo, Awaited)>,
}

/// Accepts callers, and reads each on a thread of its own.
pub fn listen(listener: UnixListener) -> io::Result<Receiver<Arrival>> {
    let (arrivals, queued) = crossbeam_channel::bounded(MAX_QUEUED);
    let accept = move || {
        let streams = listener.incoming().map_while(Result::ok);
        let own = streams.filter(|stream| socket::own_peer(stream).is_some());
        for (caller, stream) in own.enumerate() {
            let arrivals = arrivals.clone();
            // If no thread can be had, the caller sees a hang-up and tries again.
            let _ = thread::Builder::new()
                .name("caller".into())
                .spawn(move || read_calls(caller, stream, &arrivals));
        }
    };
    thread::Builder::new().name("accept".into()).spawn(accept)?;
    Ok(queued)
}

fn read_calls(caller: CallerId, stream: UnixStream, arrivals: &Sender<Arrival>) -> Option<()> {
    let outgoing = stream.try_clone().ok()?;
    outgoing
        .set_write_timeout(Some(protocol::WRITE_TIMEOUT))
        .ok()?;
    arrivals.send(Arrival::Connected(caller, outgoing)).ok()?;
    for call in protocol::read_lines(stream) {
        arrivals.send(Arrival::Call(caller, call)).ok()?;
    }
    arrivals.send(Arrival::HungUp(caller)).ok()
}

impl Callers {
    pub fn add(&mut self, caller: CallerId, stream: UnixStream) {
        self.streams.insert(caller, stream);
    }

    pub fn remove(&mut self, caller: CallerId) {
        self.streams.remove(&caller);
        self.prepared.remove(&caller);
        self.waiting.retain(|(to, _)| to.caller != caller);
    }

    pub fn stay_for(&mut self, caller: CallerId) {
        self.prepared.insert(caller);
    }

    pub fn stop_staying_for(&mut self, caller: CallerId) {
        self.prepared.remove(&caller);
    }

    pub fn stay_for_nobody(&mut self) {
        self.prepared.clear();
    }

    pub fn need_us(&self) -> bool {
        !self.prepared.is_empty() || !self.waiting.is_empty()
    }

    pub fn answer(&self, to: ReplyTo, delivery: Delivery) {
        let id = to.call;
        if let Some(stream) = self.streams.get(&to.caller) {
            send(stream, &Reply::Answer { id, delivery });
        }
    }

    pub fn answer_later(&mut self, to: ReplyTo, awaited: Awaited) {
        self.waiting.push((to, awaited));
    }

    /// Gives the answers that `outcome` knows by now.
    pub fn answer_waiting(&mut self, outcome: impl Fn(Awaited) -> Option<Delivery>) {
        for (to, awaited) in std::mem::take(&mut self.waiting) {
            match outcome(awaited) {
                Some(delivery) => self.answer(to, delivery),
                None => self.answer_later(to, awaited),
            }
        }
    }

    pub fn say_goodbye(&self) {
        for stream in self.streams.values() {
            send(stream, &Reply::Leaving);
        }
    }
}

/// A caller that does not read is hung up on, so that it delays us only once.
fn send(stream: &UnixStream, reply: &Reply) {
    if protocol::write_line(stream, reply).is_err() {
        let _ = stream.shutdown(Shutdown::Both);
    }
}
