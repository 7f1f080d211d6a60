//! What the kernel says of other processes: their locks, their terminals and their sockets.

mod describe;
mod groups;
mod locks;
mod processes;
mod reads;
mod sockets;
mod terminals;

pub use describe::{may_be_a_hooks_command, process};
pub use groups::{has_live_member, may_be_writing};
pub use locks::{
    Descriptors, Flock, descriptor, flocks, holds, identity, locking_descriptor, mount_device,
};
pub use processes::{
    ancestors, arguments, executable, open_files, start_ticks, start_time, variables,
};
pub use reads::TerminalReads;
pub use sockets::connected_to;
pub use terminals::{Leader, last_read, leaders, runs_full_screen, terminal};
