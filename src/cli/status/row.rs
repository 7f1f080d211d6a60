//! What `status` says of one conversation.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::overview::Overview;
use crate::console::local_time;
use crate::model::moment::between;
use crate::model::{Conversation, Event, HookState, Kind, PrivateFields, Reason, State};
use crate::sources::local::Feed;
use crate::text::shorten;

pub struct Row {
    /// The innermost open pair, with what its last end has to add.
    event: Event,
    state: State,
    /// It was in a turn when the link to its machine went down.
    is_unreachable: bool,
    since: Option<Timestamp>,
    last_reason: Option<Reason>,
    is_unseen: bool,
    /// Those that run or have failed in its workspaces.
    hooks: Vec<HookState>,
}

/// Those that need the user most come first. With a feed, each gets its message.
pub fn all(overview: &Overview, mut messages: Option<&mut Feed>) -> Vec<Row> {
    let mut rows = Vec::new();
    for conversation in overview.conversations().filter(|it| it.is_listed()) {
        let mut row = Row::new(conversation, overview);
        row.event.message = messages
            .as_deref_mut()
            .and_then(|feed| message(conversation, feed));
        rows.push(row);
    }
    rows.sort_by_key(|row| {
        (
            row.state.min(State::Idle),
            !row.is_unseen,
            row.since.unwrap_or(Timestamp::MAX),
        )
    });
    rows
}

/// Why agy asks, or what it last replied.
fn message(conversation: &Conversation, feed: &mut Feed) -> Option<String> {
    let mut event = match (conversation.state(), conversation.end()) {
        (State::Running, _) => return None,
        (State::Waiting, _) if conversation.latest().message.is_some() => {
            conversation.latest().clone()
        }
        (State::Waiting, _) => conversation.about().clone(),
        (_, Some(end)) => Event::clone(&end.event),
        (_, None) => Event {
            kind: Kind::TurnEnd,
            reason: Some(conversation.snapshot().last_end?.reason),
            ..conversation.about().clone()
        },
    };
    if event.message.is_none() {
        feed.read_private_fields(PrivateFields {
            message: true,
            tool_input: false,
        });
        feed.fill_in(&mut event);
    }
    event.message
}

impl Row {
    fn new(conversation: &Conversation, overview: &Overview) -> Self {
        let state = conversation.state();
        let mut event = conversation.about().without_private_fields();
        event.late = false;
        if let Some(end) = conversation
            .end()
            .filter(|end| end.event.reason == Some(Reason::Error))
        {
            event.detail = end.event.detail.clone().or(event.detail);
            event.quota = end.event.quota;
            event.resets_at = end.event.resets_at;
        }
        let is_here = |hook: &&HookState| {
            let is_in_workspace = hook
                .event
                .workspace()
                .is_some_and(|it| event.workspaces.contains(it));
            hook.event.host == event.host
                && (is_in_workspace || hook.event.conversation.id == event.conversation.id)
        };
        Self {
            hooks: overview.hooks.iter().filter(is_here).cloned().collect(),
            is_unreachable: state.is_in_turn() && !overview.is_reachable(&event.conversation),
            event,
            state,
            since: conversation.snapshot().since(),
            last_reason: conversation.snapshot().last_end.map(|end| end.reason),
            is_unseen: conversation.unseen_since().is_some(),
        }
    }

    /// Its `duration` is the time in its state.
    pub fn event_at(&self, now: Timestamp) -> Event {
        Event {
            duration: between(self.since, Some(now)),
            ..self.event.clone()
        }
    }

    pub fn state_name(&self) -> &'static str {
        if self.is_unreachable {
            "unreachable"
        } else {
            self.state.name()
        }
    }

    pub fn is_unseen(&self) -> bool {
        self.is_unseen
    }

    pub fn to_json(&self, now: Timestamp) -> Value {
        let mut object = json!(self.event_at(now));
        object["state"] = self.state_name().into();
        object["since"] = self.since.map(|since| format!("{since:.6}")).into();
        object["last_reason"] = json!(self.last_reason);
        object["unseen"] = self.is_unseen.into();
        let to_json = |it: &HookState| {
            let since = format!("{:.6}", it.since);
            json!({ "hook": it.hook, "state": it.state_name(), "since": since, "why": it.failure })
        };
        object["hooks"] = self.hooks.iter().map(to_json).collect();
        object
    }

    pub fn counts_as(&self, total: &str) -> bool {
        match total {
            "open" => self.state != State::Closed,
            "unseen" => self.is_unseen,
            state => state == self.state_name(),
        }
    }

    /// What it asks, what it is doing or how it ended, and else its title.
    pub fn words(&self, now: Timestamp) -> String {
        let mut parts = Vec::new();
        if self.event.parent_id.is_some() {
            parts.push("(subagent)".to_owned());
        }
        if self.is_unreachable {
            parts.push(format!("(was {})", self.state.name()));
        }
        match self.last_reason.filter(|_| !self.state.is_in_turn()) {
            Some(reason) if self.is_unseen => parts.push(format!("({reason}, unseen)")),
            Some(reason) => parts.push(format!("({reason})")),
            None => {}
        }
        let subject = self.event.subject().or(self.event.title.clone());
        parts.extend(
            self.quota(now)
                .or(subject)
                .map(|words| shorten(&words, 100)),
        );
        parts.join(" ")
    }

    fn quota(&self, now: Timestamp) -> Option<String> {
        if self.event.quota != Some(true) {
            return None;
        }
        let Some(time) = self.event.resets_at else {
            return Some("quota used up".to_owned());
        };
        let is_today = local_time(time, "%F") == local_time(now, "%F");
        let when = local_time(time, if is_today { "%H:%M" } else { "%a %H:%M" });
        let tense = if now < time { "at" } else { "since" };
        Some(format!("quota used up, back {tense} {when}"))
    }
}
