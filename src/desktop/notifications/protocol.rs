//! What is said on the sender's socket: one line of JSON for each call, and one for each reply.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::note::{Note, is_same_time};

/// A sender of another release may still run, so any change in this file or in [`Note`] needs a new name.
pub const SOCKET: &str = "notifications-2";
/// The other end reads on a thread of its own, so a write waits only if that process is stopped.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_LINE: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Show(Box<Note>),
    /// Takes a topic's note down if it is about the event at this time, or with `None` in any case.
    TakeDown {
        topic: String,
        time: Option<Timestamp>,
    },
    /// Takes down a dialog from before this time. It is for a `notify` that no daemon runs.
    Answered {
        topic: String,
        time: Timestamp,
    },
    /// Takes down anything but a dialog, as the user has gone there.
    Visited {
        topic: String,
    },
    Clear,
    /// Connects to the desktop, and keeps the sender until `Rest` or until the caller hangs up.
    Prepare,
    Rest,
}

/// What became of a note. Any other request is answered with `Shown` once it is done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// It reached the user, now or before, or was taken down before it could.
    Shown,
    /// There is nothing to show it on.
    Nowhere,
    Failed(String),
}

#[derive(Serialize, Deserialize)]
pub struct Call {
    pub id: u64,
    /// The address of the caller's session bus, if something listens there.
    pub bus: Option<String>,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Answer {
        id: u64,
        delivery: Delivery,
    },
    /// The sender ends as nothing is up. A hang-up without this means that it died.
    Leaving,
}

impl Request {
    /// Whether it ends the note with this topic and time. A new note ends its topic's old one.
    pub fn ends(&self, of_topic: &str, of_time: Timestamp, is_dialog: bool) -> bool {
        match self {
            Self::Show(note) => note.topic == of_topic,
            Self::TakeDown { topic, time } => {
                topic == of_topic && time.is_none_or(|time| is_same_time(time, of_time))
            }
            Self::Answered { topic, time } => {
                topic == of_topic && is_dialog && !is_overtaken(*time, of_time)
            }
            Self::Visited { topic } => topic == of_topic && !is_dialog,
            Self::Clear => true,
            Self::Prepare | Self::Rest => false,
        }
    }
}

/// Two hooks run side by side, so a later event's call can arrive first, by at most this much.
/// A greater difference means that the clock was set back.
pub const MAX_OVERTAKING: Duration = Duration::from_secs(10);

pub fn is_overtaken(time: Timestamp, by: Timestamp) -> bool {
    let lead = Duration::try_from(by.duration_since(time));
    !is_same_time(time, by) && lead.is_ok_and(|lead| lead < MAX_OVERTAKING)
}

pub fn write_line(mut stream: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    stream.write_all(&line)
}

/// Ends at a hang-up, or at a line that cannot be understood.
pub fn read_lines<T: DeserializeOwned>(stream: UnixStream) -> impl Iterator<Item = T> {
    let mut reader = BufReader::new(stream);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        let mut limited = reader.by_ref().take(MAX_LINE);
        limited.read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok()
    })
}
