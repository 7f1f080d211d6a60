//! The inside of `agy-hookd`. This library is internal: it exists for the binary, its tests and its
//! benchmarks, and any release may change it. The interface is the one in the man pages.
//!
//! An event goes one way:
//!
//! ```text
//! sources (agy, remote, stdin) -> Update -> core -> Effects -> runtime -> state, hooks, desktop, clients
//! ```
//!
//! Each module imports only those below it here, and a test checks that. `docs/architecture.md` says
//! where a new field, a new filter and a new source go.
//!
//! | Module | Its job | It does not know |
//! | --- | --- | --- |
//! | [`cli`] | the subcommands, one to a file | |
//! | [`runtime`] | the loop: waits, gives the core its inputs, carries out the effects; the socket by which commands ask it | any rule |
//! | [`sources`] | agy's files, a link or standard input, each into updates | hooks, the desktop |
//! | [`desktop`] | shows notifications, knows whether the user is looking at agy, and takes them there | when a notification is due |
//! | [`console`] | events and the log, as a terminal shows them | |
//! | [`hooks`] | starts one command, and says how it ended | why it runs |
//! | [`state`] | the state folder: journal, history, pause, and their older formats | what a source saves |
//! | [`core`] | conversations, owed runs, links, notices and timers | I/O of any kind |
//! | [`config`] | TOML into validated hooks, and their filters | |
//! | [`agy`] | agy's files and locks, read and shown to the tracker; all of agy's numbers and strings; a scripted agy for `demo` and the tests | hooks |
//! | [`tracker`] | observations into events and a snapshot | files, clocks, hooks |
//! | [`sqlite`] | lock-free snapshots of a live database; the only `unsafe` | agy |
//! | [`lines`] | lines of JSON, each with a limit | what they say |
//! | [`platform`] | processes, threads, file events, clocks, paths and systemd | conversations |
//! | [`model`] | a conversation's identity, snapshot and events, and the table of fields | I/O of any kind |
//! | [`backoff`], [`text`] | retry times, and text that is safe to show | |
//!
//! With nothing pending no part has a deadline, so the process sleeps until a file changes.
#![doc(hidden)]
#![allow(rustdoc::private_intra_doc_links)]

pub mod agy;
mod backoff;
pub mod cli;
pub mod config;
mod console;
pub mod core;
mod desktop;
mod hooks;
mod lines;
pub mod model;
pub mod platform;
mod runtime;
pub mod sources;
pub mod sqlite;
mod state;
pub mod text;
pub mod tracker;
