//! `status`: the open conversations, for people, programs and status bars.

mod follow;
mod forms;
mod row;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use log::warn;

use super::options::Options;
use super::overview::{Overview, ask_daemon, warn_of_no_daemon};
use crate::config::Template;
use crate::sources::local::Feed;
use crate::state::StateDir;
use forms::Form;

#[derive(clap::Args)]
pub struct Arguments {
    /// A JSON list of objects, each with an event's fields and five more
    ///
    /// They are `state`, `since` (when its dialog or turn began, or else its last turn ended, in
    /// RFC 3339), `last_reason`, `unseen` and `hooks`. That lists those that run or have failed in
    /// its workspace, each with `hook`, `state` (running or failed), `since` and `why`.
    #[arg(long, group = "form")]
    json: bool,
    /// One line for a status bar, such as '{waiting} waiting, {unseen} done'
    ///
    /// {waiting}, {running}, {idle}, {unreachable}, {unseen} and {open} count conversations.
    /// {failed} counts failed hooks, once for each workspace. {paused} is "paused" or empty.
    ///
    /// {state}, {since}, {last_reason} or an event's field repeats the text for each conversation,
    /// and {unseen} is then true or false. A remote has {message} only if the notifications or a
    /// hook use it.
    #[arg(long, value_name = "F", value_parser = forms::parse_format, group = "form")]
    format: Option<Arc<Template>>,
    /// One line of JSON for waybar, with text, tooltip and a class: waiting, failed, unreachable, unseen, running or idle
    #[arg(long, group = "form")]
    waybar: bool,
    /// Print again at each change, until nothing reads the output
    #[arg(long)]
    follow: bool,
}

impl Arguments {
    fn form(&self) -> Form {
        match &self.format {
            Some(format) => Form::Line(Arc::clone(format)),
            None if self.json => Form::Json,
            None if self.waybar => Form::Waybar,
            None => Form::List,
        }
    }
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    let form = arguments.form();
    if arguments.follow {
        return follow::run(options, &state, &form);
    }
    // Bars and prompts call us often, and take the daemon's word. It is a few milliseconds behind.
    let is_for_bar =
        matches!(form, Form::Line(_) | Form::Waybar) && !form.has_message() && !options.are_given();
    let (overview, mut feed) = match ask_daemon(&state) {
        Some(daemon) if is_for_bar && daemon.is_watching => {
            (Overview::of_daemon_alone(daemon), Feed::default())
        }
        daemon => Overview::take(options, &state, daemon)?,
    };
    warn_of_no_daemon(&state);
    let now = Timestamp::now();
    if !matches!(form, Form::List) {
        for link in overview.links.iter().filter(|link| !link.is_up) {
            warn!("{}", link.describe(now));
        }
    }
    let rows = row::all(&overview, form.has_message().then_some(&mut feed));
    let text = form.render(&rows, &overview, state.pauses(), now);
    Ok(io::stdout().write_all(text.as_bytes())?)
}
