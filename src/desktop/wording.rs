//! What a notification says.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use pulldown_cmark::{Event as Markdown, Options, Parser, Tag, TagEnd};

use crate::console::other_host;
use crate::model::{Event, Kind, Reason};
use crate::text::{self, printable, shorten};

/// GNOME joins a body's lines with a space, and a title must not read as more of a command.
const NEXT_LINE: &str = "\n— ";
/// Only the start of a reply is shown, so only this many of its characters are parsed.
const MAX_PARSED: usize = 4000;
/// How many notes a group's notification names.
const MAX_PLACES: usize = 20;
const MAX_SUMMARIES: usize = 5;

/// Such as `shop: done in 1m 12s`.
pub fn summary(event: &Event) -> String {
    let what = match (event.kind, event.reason) {
        (Kind::ConversationOpen, _) => "conversation opened".to_owned(),
        (Kind::ConversationClose, _) => format!("conversation closed{}", took(event, "after")),
        (Kind::TurnStart, _) => "turn started".to_owned(),
        (Kind::Waiting, Some(Reason::Question)) => "agy has a question".to_owned(),
        (Kind::Waiting, _) => "agy needs permission".to_owned(),
        (Kind::Answered, _) => "dialog answered".to_owned(),
        (Kind::TurnEnd, _) => how_it_ended(event),
    };
    format!("{}: {what}", place(event))
}

fn how_it_ended(event: &Event) -> String {
    if event.needs_review == Some(true) {
        return "a plan needs your review".to_owned();
    }
    if event.quota == Some(true) {
        let now = Timestamp::now().to_zoned_datetime(TimeZone::system());
        return used_up_quota(event.resets_at, &now);
    }
    let after = took(event, "after");
    match (event.reason, &event.tool) {
        (Some(Reason::Completed), _) => match changed_files(event) {
            Some(files) => format!("done{}, {files}", took(event, "in")),
            None => format!("done{}", took(event, "in")),
        },
        (Some(Reason::Denied), _) => format!("denied{after}"),
        (Some(Reason::Interrupted), _) => format!("interrupted{after}"),
        (Some(Reason::Error), _) => format!("error{after}"),
        (Some(Reason::Limit), _) => format!("limit reached{after}"),
        (Some(Reason::Exited), _) => format!("agy exited in mid-turn{after}"),
        (Some(Reason::Unknown), Some(tool)) => {
            format!("stopped at {}, as nobody could answer", shorten(tool, 40))
        }
        _ => format!("turn ended{after}"),
    }
}

/// Such as ` in 12s`, or nothing if the duration is not known.
fn took(event: &Event, word: &str) -> String {
    match event.duration {
        Some(duration) => format!(" {word} {}", text::duration(duration)),
        None => String::new(),
    }
}

fn changed_files(event: &Event) -> Option<String> {
    let files = event.files.as_ref().filter(|files| !files.is_empty())?;
    Some(format!("{} changed", text::count(files.len(), "file")))
}

/// The day is a date, as "tomorrow" would be false by the morning.
fn used_up_quota(resets_at: Option<Timestamp>, now: &ZonedDateTime) -> String {
    let Some(reset) = resets_at else {
        return "quota used up".to_owned();
    };
    let reset = reset.to_zoned_datetime(now.time_zone().clone());
    let when = if reset.date() == now.date() {
        reset.strftime("at %H:%M")
    } else {
        reset.strftime("on %a %-d %b at %H:%M")
    };
    if reset > *now {
        format!("quota used up, back {when}")
    } else {
        format!("quota was used up, and came back {when}")
    }
}

/// Such as `shop`, or `shop (main) on box`.
pub fn place(event: &Event) -> String {
    let project = event.checkout_name(40).unwrap_or_else(|| "agy".to_owned());
    match other_host(event) {
        Some(host) => format!("{project} on {host}"),
        None => project,
    }
}

pub fn body(event: &Event) -> String {
    let mut lines = Vec::new();
    let subject = match event.reason {
        Some(Reason::Question) => event.detail_line(),
        _ => event.subject(),
    };
    lines.extend(subject.map(|subject| shorten(&subject, 300)));
    if let Some(message) = &event.message {
        let words = match event.kind {
            Kind::TurnEnd => without_markdown(message),
            // Why agy asks is plain text, and may quote a command.
            _ => text::one_line(message),
        };
        lines.push(shorten(&words, 200));
    }
    let is_counted_in_summary =
        event.reason == Some(Reason::Completed) && event.needs_review != Some(true);
    if !is_counted_in_summary {
        lines.extend(changed_files(event));
    }
    lines.extend(event.title.as_deref().map(|title| shorten(title, 120)));
    if event.background == Some(true) {
        lines.push("Background work is still running.".to_owned());
    }
    if event.catch_up.has_skipped_hooks {
        lines.push(
            "This happened while agy-hookd was not listening, so some hooks were not run."
                .to_owned(),
        );
    } else if event.late {
        lines.push("This happened while agy-hookd was not listening.".to_owned());
    }
    lines.retain(|line| !line.is_empty());
    lines.join(NEXT_LINE)
}

pub fn many_dialogs(count: usize) -> String {
    format!("{count} conversations wait for you")
}

pub fn many_late_ends(count: usize) -> String {
    format!("{count} turns ended while agy-hookd was not listening")
}

pub fn many_runs(place: &str, count: usize) -> String {
    format!("{place}: {count} runs done")
}

pub fn many_notes(count: usize) -> String {
    format!("{count} more notifications")
}

pub fn list_places<'a>(places: impl Iterator<Item = &'a str>) -> String {
    list(places, MAX_PLACES, ", ")
}

pub fn list_summaries<'a>(summaries: impl Iterator<Item = &'a str>) -> String {
    list(summaries, MAX_SUMMARIES, NEXT_LINE)
}

fn list<'a>(mut items: impl Iterator<Item = &'a str>, most: usize, between: &str) -> String {
    let named = Vec::from_iter(items.by_ref().take(most)).join(between);
    match items.count() {
        0 => named,
        more => format!("{named}{between}and {more} more: see agy-hookd status"),
    }
}

/// A reply's words, on one line.
fn without_markdown(reply: &str) -> String {
    let reply = shorten(reply, MAX_PARSED);
    let options =
        Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS | Options::ENABLE_TABLES;
    let mut words = String::new();
    for event in Parser::new_ext(&reply, options) {
        match event {
            Markdown::Text(text)
            | Markdown::Code(text)
            | Markdown::Html(text)
            | Markdown::InlineHtml(text) => words += &text,
            Markdown::Start(Tag::Item) => words += " • ",
            Markdown::End(TagEnd::Heading(_)) if words.ends_with(char::is_alphanumeric) => {
                words += ": ";
            }
            Markdown::End(
                TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link,
            ) => {}
            Markdown::End(_) | Markdown::SoftBreak | Markdown::HardBreak | Markdown::Rule => {
                words.push(' ');
            }
            _ => {}
        }
    }
    let words = printable(&words);
    let line = Vec::from_iter(words.split_whitespace()).join(" ");
    line.trim_end_matches(':').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_loses_its_markdown_and_keeps_its_words() {
        for (reply, words) in [
            (
                "I fixed **two** bugs in `main.rs`.",
                "I fixed two bugs in main.rs.",
            ),
            (
                "## Summary\n\nSee [the plan](file:///w/plan.md).",
                "Summary: See the plan.",
            ),
            (
                "# Done\n- one\n- _two_\n\n### Next\nTests",
                "Done: • one • two Next: Tests",
            ),
            ("Changes:\n* a\n* b", "Changes: • a • b"),
            (
                "Run:\n```sh\nls *.rs *.md\n```\nThen wait.",
                "Run: ls *.rs *.md Then wait.",
            ),
            (
                "2 * 3 - 1 is 5, as in Vec<T> and a_b_c",
                "2 * 3 - 1 is 5, as in Vec<T> and a_b_c",
            ),
            ("> quoted\n\n---\n\nafter &#27;", "quoted after"),
            ("| a | b |\n| - | - |\n| 1 | 2 |", "a b 1 2"),
        ] {
            assert_eq!(without_markdown(reply), words);
        }
    }

    #[test]
    fn a_quota_comes_back_in_local_time_with_the_day_unless_it_is_today() {
        let now: ZonedDateTime = "2026-03-02T23:30+02:00[+02:00]".parse().unwrap();
        let said = |reset: &str| used_up_quota(reset.parse().ok(), &now);
        assert_eq!(said(""), "quota used up");
        assert_eq!(said("2026-03-02T21:45Z"), "quota used up, back at 23:45");
        assert_eq!(
            said("2026-03-02T22:05Z"),
            "quota used up, back on Tue 3 Mar at 00:05"
        );
        assert_eq!(
            said("2026-03-02T12:05Z"),
            "quota was used up, and came back at 14:05"
        );
    }
}
