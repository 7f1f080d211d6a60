//! Signals, as messages for the loop.

use std::{io, thread};

use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

/// Handlers, and not a mask, since children would inherit a mask. SIGXFSZ is caught so that a file
/// size limit is a failed write and not our end.
pub fn listen() -> io::Result<Receiver<i32>> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ])?;
    let (sender, receiver) = crossbeam_channel::bounded(8);
    thread::Builder::new()
        .name("signals".into())
        .spawn(move || signals.forever().try_for_each(|signal| sender.send(signal)))?;
    Ok(receiver)
}
