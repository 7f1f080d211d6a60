//! Signals, as messages for the loop.

use std::io;

use crossbeam_channel::Receiver;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::threads;

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    Reload,
    Stop,
}

/// Handlers, and not a mask, since children would inherit a mask. SIGXFSZ is caught so that a file
/// size limit is a failed write and not our end.
pub fn listen() -> io::Result<Receiver<Signal>> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM, SIGXFSZ])?;
    let (sender, receiver) = crossbeam_channel::bounded(8);
    let pass_on = move || {
        signals.forever().try_for_each(|number| match number {
            SIGHUP => sender.send(Signal::Reload),
            SIGINT | SIGTERM => sender.send(Signal::Stop),
            _ => Ok(()),
        })
    };
    threads::start("signals", pass_on)?;
    Ok(receiver)
}
