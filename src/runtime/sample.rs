//! Runs hooks on a made-up event, for `test`. It owes nothing and records nothing, so it does not
//! pass through the core.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, select};

use super::control::Hooks;
use super::notes;
use crate::config::{Config, Cwd, Hook};
use crate::desktop::Desktop;
use crate::hooks::{self, Launch};
use crate::model::Event;
use crate::model::outcome::Record;
use crate::platform::checkout::checkout_of;
use crate::platform::paths::real;
use crate::platform::session::Session;
use crate::platform::signals::Signal;
use crate::state::StateDir;

/// Each hook that is to be tried and is chosen: as it would be launched, or with why it is skipped.
pub fn plan(
    config: &Config,
    which: &Hooks,
    is_chosen: impl Fn(&Hook) -> bool,
    event: &Event,
    session: &Session,
) -> Vec<Result<Launch, Box<Record>>> {
    let plain = Config::parse("", None).ok();
    let hooks: Vec<_> = match which {
        Hooks::All => config
            .all_hooks()
            .filter(|hook| is_worth_listing(hook, event))
            .collect(),
        Hooks::Named(name) => config
            .all_hooks()
            .filter(|hook| hook.name == *name)
            .collect(),
        Hooks::NotificationOnly => plain.iter().flat_map(Config::all_hooks).collect(),
    };
    let chosen = hooks.into_iter().filter(|hook| is_chosen(hook));
    chosen.map(|hook| plan_one(hook, event, session)).collect()
}

/// Whether it would run in a checkout, or on its files. `test` runs such a hook only if it is named.
pub fn touches_checkout(hook: &Hook) -> bool {
    let given = match &hook.cwd {
        Cwd::Given(cwd) => cwd.literal().map(|cwd| real(&hook.folder.join(cwd))),
        Cwd::ConfigFolder | Cwd::Workspace => None,
    };
    hook.is_workspace_hook() || given.is_some_and(|cwd| checkout_of(&cwd).is_some())
}

fn plan_one(hook: &Arc<Hook>, event: &Event, session: &Session) -> Result<Launch, Box<Record>> {
    match hook.choose_sample(event) {
        Ok(matched) => Ok(Launch {
            hook: Arc::clone(hook),
            name: hook.name.clone(),
            event: event.clone(),
            workspace: matched.workspace,
            is_test: true,
            session: session.clone(),
        }),
        Err(skip) => {
            let record = skip.into_record(&hook.name);
            Err(Box::new(record.compared_with(event)))
        }
    }
}

/// As in the history, the built-in notifications are left out for an event that never has one.
fn is_worth_listing(hook: &Hook, event: &Event) -> bool {
    let is_other_event = hook
        .choose_sample(event)
        .is_err_and(|skip| skip.key == "on");
    !(hook.is_built_in() && is_other_event)
}

/// Runs them one after another. A signal stops the one that is running, and the rest do not start.
pub fn run(
    config: &Config,
    which: &Hooks,
    event: &Event,
    dir: StateDir,
    session: &Session,
    signals: &Receiver<Signal>,
) -> Vec<Record> {
    let desktop = Desktop::start(dir, session.clone());
    let mut records = Vec::new();
    let may_run = |hook: &Hook| matches!(which, Hooks::Named(_)) || !touches_checkout(hook);
    for planned in plan(config, which, may_run, event, session) {
        let launch = match planned {
            Ok(launch) => launch,
            Err(skip) => {
                records.push(*skip);
                continue;
            }
        };
        let (sender, ended) = crossbeam_channel::bounded(1);
        let on_end = move |record| drop(sender.send(record));
        if launch.hook.shows_notification() {
            notes::show_event(&desktop, launch, &config.notifications, on_end);
            records.extend(ended.recv());
            continue;
        }
        let running = hooks::start(launch, || {}, on_end);
        select! {
            recv(ended) -> record => records.extend(record),
            recv(signals) -> _ => {
                if let Some(running) = &running {
                    running.stop_within(Duration::ZERO);
                }
                records.extend(ended.recv());
                break;
            }
        }
    }
    desktop.finish();
    records
}
