//! Programs that show terminals inside another terminal, each behind [`Pane`].

pub mod editor;
pub mod screen;
pub mod tmux;
pub mod zellij;

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;

use super::tty::Tty;
use crate::platform::process;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Tmux,
    Screen,
    Zellij,
    Editor,
}

/// A terminal inside such a program.
pub trait Pane {
    fn program(&self) -> Program;

    /// The process that clients connect to.
    fn server(&self) -> Option<i32>;

    /// The people who are attached. The best one to show the pane to comes first.
    fn clients(&self) -> Vec<Client>;

    /// Whether the client's keys go to this pane. `None` if the program does not tell.
    fn is_shown_to(&self, client: &Client) -> Option<bool>;

    /// Makes it the active pane, for this client if there is one.
    fn select(&self, client: Option<&Client>) -> Result<()>;
}

#[derive(Clone)]
pub struct Client {
    pub tty: Tty,
    /// It is attached to the pane's session, and not to another of the same server.
    pub is_in_session: bool,
    /// What its terminal has said about its focus.
    pub has_focus: Option<bool>,
    pub last_key: Option<Timestamp>,
}

impl Client {
    /// A client of which only the terminal is known.
    fn on(tty: Tty) -> Self {
        Self {
            tty,
            is_in_session: true,
            has_focus: None,
            last_key: None,
        }
    }
}

/// A server that has not answered in time, and may yet come back.
#[derive(Debug, thiserror::Error)]
#[error("{0} does not answer")]
pub struct NoAnswer(&'static str);

fn output_of(name: &'static str, command: &mut Command, timeout: Duration) -> Result<String> {
    let exit = process::run(command, timeout)?;
    if exit.status.is_none() {
        return Err(NoAnswer(name).into());
    }
    if !exit.succeeded() {
        bail!("{name} says: {}", exit.output.trim());
    }
    Ok(exit.output)
}
