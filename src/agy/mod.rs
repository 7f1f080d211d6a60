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
pub mod fake;
mod headless;
pub mod layout;
pub mod lock_search;
mod machine;
mod news;
mod presence;
mod reader;
mod row;
mod step;
pub mod stop_hooks;
mod store;
mod summaries;
mod transcript;

pub use layout::Layout;
pub use machine::{Machine, ThisMachine};
pub use reader::{Look, Reader, Report};
