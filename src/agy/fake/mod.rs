//! A scripted agy, for `demo`, the tests and the benchmarks.
//!
//! A [`Script`] says what agy would write. An [`Agy`] is another process that writes it, with real
//! SQLite in WAL mode and real `flock`, and with no busy timeout: any lock of ours would fail it.

mod process;
mod proto;
mod script;
mod step;
mod writer;

pub use process::{Agy, serve};
pub use script::{Ending, Script, Write, quote};
pub use step::{Response, Usage};
pub use writer::Writer;
