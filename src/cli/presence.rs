//! `presence`: the daemon's helper process, which watches for the user.

use std::process::ExitCode;

use anyhow::Result;

use crate::desktop::focus::helper;

#[derive(Clone, Copy, clap::Subcommand)]
pub enum Question {
    /// Answer the daemon's requests on standard input
    Serve,
}

pub fn run(Question::Serve: Question) -> Result<ExitCode> {
    helper::serve()?;
    Ok(ExitCode::SUCCESS)
}
