//! What the running daemon tells systemd. Outside a service these do nothing.

use log::warn;
use sd_notify::NotifyState;

pub fn tell_ready() {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        warn!("cannot tell systemd that we are ready: {error}");
    }
}

pub fn tell_stopping() {
    // systemd sees the exit anyway.
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
}
