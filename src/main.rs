//! Turns the result of a subcommand into an exit code.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use agy_hookd::cli::Cli;
use agy_hookd::config;
use agy_hookd::platform::files::NO_DESCRIPTORS;
use agy_hookd::platform::stdio::{QueuedStderr, is_journal};
use agy_hookd::text::printable;
use clap::Parser;
use nix::errno::Errno;

/// `EX_CONFIG` in sysexits.h.
const BAD_CONFIG: u8 = 78;

fn main() -> ExitCode {
    let result = Cli::parse().run();
    QueuedStderr::drain();
    let error = match result {
        Ok(code) => return code,
        Err(error) => error,
    };
    let message = match error.downcast_ref::<io::Error>() {
        Some(cause) if cause.kind() == ErrorKind::BrokenPipe => return ExitCode::SUCCESS,
        Some(cause) if cause.raw_os_error() == Some(Errno::EMFILE as i32) => {
            NO_DESCRIPTORS.to_owned()
        }
        _ => printable(&format!("{error:#}")),
    };
    let priority = if is_journal() { "<3>" } else { "" };
    let _ = writeln!(io::stderr(), "{priority}agy-hookd: {message}");
    if error.is::<config::Error>() {
        ExitCode::from(BAD_CONFIG)
    } else {
        ExitCode::FAILURE
    }
}
