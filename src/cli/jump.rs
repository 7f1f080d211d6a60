//! `jump`: to the conversation that needs the user.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::options::Options;
use super::overview::{Overview, ask_daemon};
use crate::desktop::{self, wording};
use crate::model::{Conversation, State, Visits};
use crate::state::StateDir;

#[derive(clap::Args)]
pub struct Arguments {
    /// A project's name, or a conversation's id or its first 8 characters
    #[arg(value_name = "NAME")]
    name: Option<String>,
}

/// How much a conversation needs the user. The least comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_at_rest: bool,
    /// When `jump` last went there in vain, so that pressing it again goes to the next.
    visited: Option<Timestamp>,
    /// We can only name one, so it must not take the key from those that we can reach.
    is_remote: bool,
    state: State,
    since: Option<Timestamp>,
}

pub fn run(options: &Options, arguments: &Arguments) -> Result<()> {
    let state = StateDir::locate()?;
    let (overview, _) = Overview::take(options, &state, ask_daemon(&state))?;
    let visits = state.visits();
    let about = choose(&overview, &visits, arguments.name.as_deref())?.about();

    // Even if we cannot go there, the user now knows of it, and the next jump is for the next one.
    let _ = state.note_visit(&about.topic());
    desktop::take_down_if(&state, &about.topic(), |up| !up.is_dialog);
    let name = format!("{} ({})", wording::place(about), about.conversation.short());
    if !about.conversation.is_local() {
        bail!("{name} is on another machine, where we cannot go. Open your terminal to it");
    }
    desktop::go_to(&state, about).with_context(|| format!("cannot go to {name}"))?;
    Ok(writeln!(io::stdout(), "{name}")?)
}

fn choose<'a>(
    overview: &'a Overview,
    visits: &Visits,
    name: Option<&str>,
) -> Result<&'a Conversation> {
    let best = |is_meant: &dyn Fn(&Conversation) -> bool| {
        let meant = overview.conversations().filter(|it| is_meant(it));
        meant.min_by_key(|it| rank(it, visits))
    };
    let Some(name) = name else {
        return best(&|it| it.is_listed() && needs_user(it))
            .context("no dialog waits, and no end is unseen");
    };
    let by_id = best(&|it| it.about().conversation.is_called(name));
    let by_project = || best(&|it| it.about().project().as_deref() == Some(name) && it.is_listed());
    by_id.or_else(by_project).with_context(|| {
        format!("no conversation has the id or the project {name}. `agy-hookd status` lists them")
    })
}

fn needs_user(conversation: &Conversation) -> bool {
    conversation.state() == State::Waiting || conversation.unseen_since().is_some()
}

fn rank(conversation: &Conversation, visits: &Visits) -> Rank {
    let since = conversation
        .unseen_since()
        .or(conversation.snapshot().since());
    let visit = visits.get(&conversation.about().topic()).copied();
    Rank {
        is_at_rest: !needs_user(conversation),
        visited: visit.filter(|&visit| since.is_none_or(|since| since <= visit)),
        is_remote: !conversation.about().conversation.is_local(),
        state: conversation.state(),
        since,
    }
}
