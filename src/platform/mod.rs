//! The operating system. A port is one more folder beside `linux`, with the same modules.

mod linux;

pub use linux::*;
