//! Runs hooks on a made-up event, for `test`. It owes nothing and records nothing, so it does not
//! pass through the core.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, select};

use super::notes;
use crate::config::{Config, Hook};
use crate::control::Hooks;
use crate::desktop::Desktop;
use crate::hooks::{self, Launch};
use crate::model::Event;
use crate::model::outcome::Record;
use crate::platform::session::Session;
use crate::platform::signals::Signal;
use crate::store::StateDir;

/// Each hook that is to be tried: as it would be launched, or with why it is skipped.
pub fn plan(
    config: &Config,
    which: &Hooks,
    event: &Event,
    session: &Session,
) -> Vec<Result<Launch, Box<Record>>> {
    let plan_one = |hook| plan_one(hook, event, session);
    match which {
        Hooks::All => config
            .all_hooks()
            .filter(|hook| is_worth_listing(hook, event))
            .map(plan_one)
            .collect(),
        Hooks::Named(name) => config
            .all_hooks()
            .filter(|hook| hook.name == *name)
            .map(plan_one)
            .collect(),
        Hooks::NotificationOnly => {
            let plain = Config::parse("", None).ok();
            plain
                .iter()
                .flat_map(Config::all_hooks)
                .map(plan_one)
                .collect()
        }
    }
}

/// The hooks that `test EVENT` only shows.
pub fn plan_workspace_hooks(
    config: &Config,
    event: &Event,
    session: &Session,
) -> Vec<Result<Launch, Box<Record>>> {
    let hooks = config.hooks.iter().filter(|hook| hook.is_workspace_hook());
    hooks.map(|hook| plan_one(hook, event, session)).collect()
}

fn plan_one(hook: &Arc<Hook>, event: &Event, session: &Session) -> Result<Launch, Box<Record>> {
    match hook.choose_sample(event) {
        Ok(matched) => {
            let session = session.clone();
            Ok(Launch {
                hook: Arc::clone(hook),
                name: hook.name.clone(),
                event: event.clone(),
                workspace: matched.workspace,
                is_test: true,
                environment: Arc::new(move || session.variables()),
            })
        }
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

/// Runs them one after another, but no workspace hook unless it is named.
/// A signal stops the one that is running, and the rest do not start.
pub fn run(
    config: &Config,
    which: &Hooks,
    event: &Event,
    dir: StateDir,
    session: &Session,
    signals: &Receiver<Signal>,
) -> Vec<Record> {
    let desktop = {
        let session = session.clone();
        Desktop::start(dir, move || session.variables())
    };
    let mut records = Vec::new();
    let mut plan = plan(config, which, event, session);
    if matches!(which, Hooks::All) {
        let is_only_shown = |name: &String| {
            config
                .hooks
                .iter()
                .any(|it| it.name == *name && it.is_workspace_hook())
        };
        plan.retain(|planned| {
            !is_only_shown(
                planned
                    .as_ref()
                    .map_or_else(|skip| &skip.hook, |it| &it.name),
            )
        });
    }
    for planned in plan {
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
            notes::show_event(
                &desktop,
                &launch.hook,
                &launch.event,
                &config.notifications,
                launch.name,
                on_end,
            );
            records.extend(ended.recv());
            continue;
        }
        let running = hooks::start(launch, || {}, on_end);
        select! {
            recv(ended) -> record => records.extend(record),
            recv(signals) -> _ => {
                running.stop_within(Duration::ZERO);
                records.extend(ended.recv());
                break;
            }
        }
    }
    desktop.finish();
    records
}
