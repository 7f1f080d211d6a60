//! All knowledge of agy's files. A change in agy should touch only this folder.

mod answers;
mod blob;
mod busy_retry;
mod call;
pub mod checkup;
pub mod codes;
mod execution;
mod facts;
mod failure;
mod headless;
pub mod layout;
mod lock_search;
mod presence;
mod refill;
mod row;
mod source;
mod step;
pub mod stop_hooks;
pub mod store;
mod store_reader;
mod summaries;
mod transcript;

pub use layout::Layout;
pub use source::{Observed, Source};
