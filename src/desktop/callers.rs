//! The programs that are connected to the helper's socket.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::protocol::{self, Answer, Call, Reply};
use crate::lines;
use crate::platform::{socket, threads};

/// A caller that is further ahead than this waits.
const MAX_QUEUED: usize = 1024;

pub enum Arrival {
    Call(Call, ReplyTo),
    HungUp { caller: usize },
}

/// Where the answers to one call go.
pub struct ReplyTo {
    pub caller: usize,
    id: u64,
    stream: Arc<Mutex<UnixStream>>,
}

/// Accepts callers, and reads each on a thread of its own.
pub fn listen(listener: UnixListener) -> io::Result<Receiver<Arrival>> {
    let (arrivals, queued) = crossbeam_channel::bounded(MAX_QUEUED);
    let accept = move || {
        for (caller, stream) in socket::own_callers(&listener).enumerate() {
            let sender = arrivals.clone();
            let read = move || {
                read_calls(caller, stream, &sender);
                let _ = sender.send(Arrival::HungUp { caller });
            };
            // If no thread can be had, the caller sees a hang-up and tries again.
            let _ = threads::start("caller", read);
        }
    };
    threads::start("accept", accept)?;
    Ok(queued)
}

fn read_calls(caller: usize, stream: UnixStream, arrivals: &Sender<Arrival>) -> Option<()> {
    stream
        .set_write_timeout(Some(protocol::WRITE_TIMEOUT))
        .ok()?;
    let outgoing = Arc::new(Mutex::new(stream.try_clone().ok()?));
    lines::read(stream).try_for_each(|call: Call| {
        let to = ReplyTo {
            caller,
            id: call.id,
            stream: Arc::clone(&outgoing),
        };
        arrivals.send(Arrival::Call(call, to)).ok()
    })
}

impl ReplyTo {
    /// A caller that does not read is hung up on, so that it delays us only once.
    pub fn send(&self, answer: Answer) {
        let stream = self.stream.lock();
        let id = self.id;
        if lines::write(&*stream, &Reply { id, answer }).is_err() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}
