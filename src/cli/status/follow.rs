//! `status --follow`. It reads agy's files itself, so it stays right if the daemon stops or freezes.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use jiff::Timestamp;
use log::warn;

use super::forms::Form;
use super::row;
use crate::cli::options::Options;
use crate::cli::overview::{Overview, ask_daemon, warn_of_no_daemon};
use crate::model::moment::between;
use crate::platform::watch::WatchKind;
use crate::platform::{stdio, threads};
use crate::runtime::control;
use crate::sources::local::Feed;
use crate::state::StateDir;

/// Only the daemon knows of the remotes. While there are any, we make sure this often that it is alive.
const CHECK_DAEMON: Duration = Duration::from_secs(2);

pub fn run(options: &Options, state: &StateDir, form: &Form) -> Result<()> {
    stdio::exit_with_reader()?;
    let settings = options.in_force()?.reader_settings()?;
    let own_files = [
        control::socket_file(state),
        state.pause_file(),
        state.visits_file(),
    ];
    let mut feed = Feed::new(own_files.map(|file| (WatchKind::Path, file)).into());
    let mut overview = Overview::from_journal(&mut feed, &settings, state);
    feed.watch(settings.config().poll_interval)?;
    overview.read_first(&mut feed);
    overview.note_visits(&state.visits());
    overview.add_daemons(ask_daemon(state));
    warn_of_no_daemon(state);

    let daemon = DaemonNews::follow(state.clone(), feed.waker())?;
    let mut next_check = Instant::now() + CHECK_DAEMON;
    let mut printed: Option<(String, Timestamp)> = None;
    loop {
        let pauses = state.pauses();
        let rows = row::all(&overview, form.has_message().then_some(&mut feed));
        let render = |now| form.render(&rows, &overview, pauses, now);
        // The passing of time alone is no change.
        if printed
            .as_ref()
            .is_none_or(|(text, then)| *text != render(*then))
        {
            let gap = if printed.is_some() && matches!(form, Form::List) {
                "\n"
            } else {
                ""
            };
            let now = Timestamp::now();
            let (text, _) = printed.insert((render(now), now));
            write!(io::stdout(), "{gap}{text}")?;
        }

        let pause_left = pauses
            .next_end()
            .map(|end| between(Some(Timestamp::now()), Some(end)).unwrap_or_default());
        let pause_end = pause_left.and_then(|left| Instant::now().checked_add(left));
        let check = (!overview.links.is_empty()).then_some(next_check);
        overview.apply(feed.wait(pause_end.into_iter().chain(check).min()).updates);
        if feed.take_own_touched() {
            overview.note_visits(&state.visits());
            daemon.look_for_one();
        }
        for news in daemon.news.try_iter() {
            if news.is_none() {
                warn_of_no_daemon(state);
            }
            overview.add_daemons(news);
        }
        if check.is_some_and(|at| at <= Instant::now()) {
            check_daemon(state, &mut overview);
            next_check = Instant::now() + CHECK_DAEMON;
        }
        overview.forget_unlisted();
    }
}

fn check_daemon(state: &StateDir, overview: &mut Overview) {
    match control::overview(state, None) {
        Ok(daemon) => overview.add_daemons(daemon),
        Err(error) => {
            if overview.links.iter().any(|link| link.is_up) {
                warn!("{error}");
            }
            overview.note_frozen_daemon(&error.to_string());
        }
    }
}

/// Each change of the daemon's overview, and `None` when the daemon has gone.
struct DaemonNews {
    news: Receiver<Option<control::Overview>>,
    may_have_started: Sender<()>,
}

impl DaemonNews {
    fn follow(state: StateDir, waker: Sender<()>) -> io::Result<Self> {
        let (sender, news) = crossbeam_channel::unbounded();
        let (may_have_started, hints) = crossbeam_channel::bounded(1);
        let send = move |news| {
            let _ = sender.send(news);
            let _ = waker.try_send(());
        };
        let listen = move || {
            loop {
                // No overview has this version, so the answer comes at once, or when a frozen daemon thaws.
                let mut version = 0;
                while let Ok(Some(overview)) = control::overview(&state, Some(version)) {
                    version = overview.version;
                    send(Some(overview));
                }
                if version != 0 {
                    send(None);
                } else if hints.recv().is_err() {
                    return;
                }
            }
        };
        threads::start("daemon", listen)?;
        Ok(Self {
            news,
            may_have_started,
        })
    }

    fn look_for_one(&self) {
        let _ = self.may_have_started.try_send(());
    }
}
