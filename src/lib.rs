//! The inside of `agy-hookd`. This library is internal: it exists for the binary, its tests and its
//! benchmarks, and any release may change it. The interface is the one in the man pages.
//!
//! Data flows one way, and only `daemon` joins the parts:
//!
//! ```text
//! hints -> agy -> observation -> tracker -> event -> hooks (rules -> scheduler -> process)
//! ```
//!
//! | Module | Its job | It does not know |
//! | --- | --- | --- |
//! | `hints` | file events, as hints of where to look | agy |
//! | `sqlite` | lock-free snapshots of a live database; the only `unsafe` | agy |
//! | `agy` | agy's files and `/proc`, read into observations | events or hooks |
//! | `observation` | what one read shows | agy's numbers and strings |
//! | `tracker` | observations into events | files or clocks |
//! | `event` | the event and the one table of fields | anything else of ours |
//! | `config` | TOML into validated hooks | how a hook is run |
//! | `hooks` | which hooks run, when, and as which process | where events come from |
//! | `state` | the history, the pause and the daemon's lock | agy |
//! | `desktop` | notifications, the bell and tmux | the daemon |
//! | `daemon` | the one loop, which owns all state | |
//! | `cli`, `screen`, `places` | the subcommands, what they print, and our own paths | |
//! | `standin` | a scripted agy, for `demo`, the tests and the benchmarks | the daemon |
//!
//! With nothing pending no part has a deadline, so the process sleeps until a file changes.
#![doc(hidden)]

pub mod agy;
mod backoff;
pub mod cli;
pub mod config;
mod control;
mod daemon;
mod desktop;
pub mod event;
pub mod feed;
mod hints;
mod hooks;
mod memory;
pub mod moment;
pub mod observation;
pub mod os;
mod outcome;
mod remote;
mod screen;
pub mod sqlite;
pub mod standin;
mod state;
mod table;
pub mod text;
pub mod tracker;
