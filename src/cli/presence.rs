//! `presence`: the daemon's questions about the user.

use std::io;
use std::process::ExitCode;

use anyhow::Result;

use crate::presence::{helper, lookout, seat};

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Question {
    /// Whether the user is looking at the terminal on standard input, as an exit code
    Focus,
    /// Answer the daemon's requests on standard input
    Serve,
}

pub fn run(question: Question) -> Result<ExitCode> {
    if let Question::Serve = question {
        helper::serve()?;
        return Ok(ExitCode::SUCCESS);
    }
    let terminal = serde_json::from_reader(io::stdin())?;
    Ok(lookout::code(seat::focus(&terminal)).into())
}
