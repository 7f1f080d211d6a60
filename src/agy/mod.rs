//! All knowledge of agy's files. A change in agy should touch only this folder.

mod busy_retry;
pub mod checkup;
pub mod codes;
mod failure;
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
