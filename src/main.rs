//! Turns the result of a subcommand into an exit code.

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use agy_hookd::cli::Cli;
use agy_hookd::config;
use agy_hookd::text::printable;
use clap::Parser;

/// `EX_CONFIG` in sysexits.h. The unit tells systemd not to restart on it.
const BAD_CONFIG: u8 = 78;

fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(code) => code,
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let message = printable(&format!("{error:#}"));
            let _ = writeln!(
                io::stderr(),
                "{}agy-hookd: {message}",
                agy_hookd::cli::error_prefix()
            );
            if error.is::<config::Error>() {
                ExitCode::from(BAD_CONFIG)
            } else {
                ExitCode::FAILURE
            }
        }
    }
}
