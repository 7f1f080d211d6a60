//! `presence`: the daemon's questions about the user.

use std::io;
use std::process::ExitCode;

use anyhow::Result;

use crate::presence::{lookout, seat};

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Question {
    /// Whether the user is looking at the terminal on standard input, as an exit code
    Focus,
}

pub fn run(Question::Focus: Question) -> Result<ExitCode> {
    let terminal = serde_json::from_reader(io::stdin())?;
    Ok(lookout::code(seat::focus(&terminal)).into())
}
