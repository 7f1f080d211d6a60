//! What the daemon and its helper process say to each other, as lines of JSON.
//!
//! Each request has a number of its own, so that a late reply is never taken for a newer request's.

use std::io::{self, BufRead, BufReader, Read, Write};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::Terminal;

#[derive(Clone, Serialize, Deserialize)]
pub enum Request {
    Ask {
        number: u64,
        terminal: Terminal,
    },
    Watch {
        number: u64,
        terminal: Terminal,
        since: Timestamp,
    },
    Unwatch {
        number: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub number: u64,
    pub finding: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Finding {
    NotLooking,
    LikelyLooking,
    Looking,
    Seen,
    TerminalGone,
}

pub fn write(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// The messages until the other side hangs up.
pub fn read<T: DeserializeOwned>(from: impl Read) -> impl Iterator<Item = T> {
    BufReader::new(from)
        .lines()
        .map_while(Result::ok)
        .filter_map(|line| serde_json::from_str(&line).ok())
}
