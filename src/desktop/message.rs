//! What a notification says.

use crate::event::{Event, Kind, Reason};
use crate::text::{self, shorten};

pub struct Message {
    /// Plain text on every desktop.
    pub summary: String,
    /// Plain text, which needs [`escape`] for a desktop that reads markup.
    pub body: String,
    pub urgent: bool,
}

impl Message {
    /// `this_host` is left out of the summary, and any other host is named.
    pub fn of(event: &Event, this_host: Option<&str>) -> Self {
        let took = |word: &str| {
            event
                .duration
                .map(|duration| format!(" {word} {}", text::duration(duration)))
                .unwrap_or_default()
        };
        let what = match (event.kind, event.reason) {
            (Kind::ConversationOpen, _) => "conversation opened".to_owned(),
            (Kind::ConversationClose, _) => format!("conversation closed{}", took("after")),
            (Kind::TurnStart, _) => "turn started".to_owned(),
            (Kind::Waiting, Some(Reason::Question)) => "agy has a question".to_owned(),
            (Kind::Waiting, _) => "agy needs permission".to_owned(),
            (Kind::Answered, _) => "dialog answered".to_owned(),
            (Kind::TurnEnd, Some(Reason::Completed)) => format!("done{}", took("in")),
            (Kind::TurnEnd, Some(Reason::Denied)) => format!("denied{}", took("after")),
            (Kind::TurnEnd, Some(Reason::Interrupted)) => format!("interrupted{}", took("after")),
            (Kind::TurnEnd, Some(Reason::Error)) => format!("error{}", took("after")),
            (Kind::TurnEnd, Some(Reason::Limit)) => format!("limit reached{}", took("after")),
            (Kind::TurnEnd, Some(Reason::Exited)) => {
                format!("agy exited in mid-turn{}", took("after"))
            }
            (Kind::TurnEnd, _) => format!("turn ended{}", took("after")),
        };
        let project = shorten(&event.project().unwrap_or_else(|| "agy".to_owned()), 40);
        let host = event
            .host
            .as_deref()
            .filter(|&host| Some(host) != this_host);
        let host = host
            .map(|host| format!(" on {}", shorten(host, 40)))
            .unwrap_or_default();

        let subject = if event.reason == Some(Reason::Question) {
            event.detail.clone()
        } else {
            event.subject()
        };
        let lines = [
            subject.map(|subject| shorten(&subject, 300)),
            event.title.as_deref().map(|title| shorten(title, 120)),
            (event.background == Some(true))
                .then(|| "Background work is still running.".to_owned()),
            event
                .late
                .then(|| "This happened while agy-hookd was not running.".to_owned()),
        ];
        Self {
            summary: format!("{project}{host}: {what}"),
            body: lines.into_iter().flatten().collect::<Vec<_>>().join("\n"),
            urgent: event.kind == Kind::Waiting || event.reason == Some(Reason::Error),
        }
    }
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
