//! The inside of `agy-hookd`. This library is internal: it exists for the binary, its tests and its
//! benchmarks, and any release may change it. The interface is the one in the man pages.
//!
//! Data flows one way, and only `daemon` joins the parts:
//!
//! ```text
//! hints -> agy -> observation -> tracker -+-> event -> hooks (rules -> owed runs -> process)
//!                                 remote -+        \-> table -> status, jump, notifications
//! ```
//!
//! Each module imports only those below it here, and a test checks that.
//!
//! | Module | Its job |
//! | --- | --- |
//! | [`cli`] | the subcommands, one to a file |
//! | [`daemon`] | the one loop, which owns all state and waits for nothing slow |
//! | [`control`] | the socket by which commands ask the daemon |
//! | [`remote`] | links to other machines: both ends, and the untrusted lines between them |
//! | [`table`] | all conversations, local and remote: who runs, who waits, whose end is unseen |
//! | [`desktop`] | notifications, the bell, tmux and windows |
//! | [`screen`] | events and the log, as a terminal shows them |
//! | [`hooks`] | which hooks an event is owed, when each starts, and as which process |
//! | [`config`] | TOML into validated hooks and remotes |
//! | [`state`] | the state folder: journal, history, pause and lock |
//! | [`feed`] | file events into our events, by joining `hints`, `agy` and `tracker` |
//! | [`standin`] | a scripted agy, for `demo`, the tests and the benchmarks |
//! | [`hints`] | file events, as hints of where to look |
//! | [`agy`] | agy's files and locks, read into observations; all of agy's numbers and strings |
//! | [`tracker`] | observations into events, with no file and no clock |
//! | [`observation`] | what one read shows of one conversation |
//! | [`outcome`] | what became of a hook's run |
//! | [`event`] | the event, and the one table of its fields |
//! | [`memory`] | keys and values that outlast a restart, wherever they are kept |
//! | [`sqlite`] | lock-free snapshots of a live database; the only `unsafe` |
//! | [`os`] | all that is about Linux: `/proc`, processes, sockets, clocks and paths |
//! | [`backoff`], [`moment`], [`text`] | retry times, points in time, and safe text |
//!
//! With nothing pending no part has a deadline, so the process sleeps until a file changes.
#![doc(hidden)]
#![allow(rustdoc::private_intra_doc_links)]

pub mod agy;
mod backoff;
pub mod cli;
pub mod config;
mod control;
pub mod core;
mod desktop;
mod hooks;
pub mod model;
pub mod observation;
pub mod platform;
mod presence;
mod runtime;
mod screen;
pub mod sources;
pub mod sqlite;
pub mod standin;
mod store;
pub mod text;
pub mod tracker;
