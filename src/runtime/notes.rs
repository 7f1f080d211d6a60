//! The daemon's own notifications: the built-in ones for events, and the words of its notices.

use std::time::Instant;

use crate::config::Notifications;
use crate::core::Notice;
use crate::desktop::{Delivery, Desktop, Note, wording};
use crate::hooks::Launch;
use crate::model::Kind;
use crate::model::outcome::{NO_DESKTOP, Outcome, Record};
use crate::platform::paths::home;
use crate::text::{count, shorten};

/// Shows an event as `[notifications]` says.
pub fn show_event(
    desktop: &Desktop,
    Launch {
        hook, name, event, ..
    }: Launch,
    settings: &Notifications,
    on_end: impl FnOnce(Record) + Send + 'static,
) {
    // The core has taken the dialog's notification down, and there is nothing to add.
    if event.kind == Kind::Answered {
        return on_end(Record::new(&name, Outcome::Ok, None));
    }
    let mut note = Note::of(event.with_only(hook.private), settings);
    note.may_repeat = !hook.is_built_in();
    let started = Instant::now();
    desktop.show(note, move |delivery| {
        let mut record = match delivery {
            Delivery::Shown => Record::new(&name, Outcome::Ok, None),
            Delivery::Nowhere => Record::new(&name, Outcome::Skipped, Some(NO_DESKTOP)),
            Delivery::Failed(why) => Record::new(&name, Outcome::Failed, Some(&why)),
        };
        record.duration_ms = started.elapsed().as_millis().try_into().ok();
        on_end(record);
    });
}

pub fn bad_config(why: &str) -> Note {
    of_notice(&Notice::BadConfig {
        why: why.to_owned(),
    })
}

pub fn show_notice(desktop: &Desktop, notice: &Notice, settings: &Notifications) {
    let mut note = of_notice(notice);
    note.is_critical = note.is_lasting && settings.urgent;
    desktop.show(note, drop);
}

fn of_notice(notice: &Notice) -> Note {
    let topic = notice.topic();
    match notice {
        Notice::BadConfig { why } => {
            // A desktop cuts a long body, and the file's name and line must stay.
            let why = match home() {
                Ok(home) => why.replacen(&format!("{}/", home.display()), "~/", 1),
                Err(_) => why.clone(),
            };
            Note::problem(
                &topic,
                "agy-hookd cannot load its config",
                &shorten(&why, 400),
            )
        }
        Notice::HookFailed { state, .. } => {
            let place = wording::place(&state.event);
            let summary = format!("{place}: the hook {} failed", state.hook);
            let why = shorten(state.failure.as_deref().unwrap_or_default(), 400);
            let body = format!("{why}. For more, run agy-hookd history --failed");
            let mut note = Note::problem(&topic, &summary, &body);
            note.terminal = state.event.terminal.clone();
            note
        }
        Notice::LinkDown { link, busy } => {
            let summary = format!("the link to {} is down", link.name);
            let why = link.last_error.as_deref().unwrap_or("it does not connect");
            let body = format!(
                "You will not hear from {} there until it is back: {why}",
                count(*busy, "busy conversation")
            );
            Note::problem(&topic, &summary, &body)
        }
        Notice::QuotaBack => Note::news(
            &topic,
            "agy's quota is back",
            "You can send a prompt again.",
        ),
    }
}
