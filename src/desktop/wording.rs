//! What a notification says.

use pulldown_cmark::{Event as Markdown, Options, Parser, Tag, TagEnd};

use crate::model::{Event, Kind, Reason};
use crate::screen::other_host;
use crate::text::{self, printable, shorten};

pub fn summary(event: &Event) -> String {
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
        (Kind::TurnEnd, _) if event.needs_review == Some(true) => {
            "a plan needs your review".to_owned()
        }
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
    format!("{}: {what}", place(event))
}

/// Such as `shop`, or `shop on box`.
pub fn place(event: &Event) -> String {
    let project = shorten(&event.project().unwrap_or_else(|| "agy".to_owned()), 40);
    other_host(event).map_or(project.clone(), |host| format!("{project} on {host}"))
}

pub fn body(event: &Event) -> String {
    let subject = if event.reason == Some(Reason::Question) {
        event.detail_line()
    } else {
        event.subject()
    };
    let lines = [
        subject.map(|subject| shorten(&subject, 300)),
        event
            .message
            .as_deref()
            .map(|message| shorten(&plain(&text::clean(message)), 200)),
        event.title.as_deref().map(|title| shorten(title, 120)),
        (event.background == Some(true)).then(|| "Background work is still running.".to_owned()),
        event
            .late
            .then(|| "This happened while agy-hookd was not listening.".to_owned()),
    ];
    let lines: Vec<String> = lines
        .into_iter()
        .flatten()
        .filter(|line| !line.is_empty())
        .collect();
    // GNOME joins lines with a space, and a title must not read as more of a command.
    lines.join("\n— ")
}

/// A reply's words without its Markdown, on one line.
fn plain(message: &str) -> String {
    let mut words = String::new();
    for event in Parser::new_ext(
        &with_lines(message),
        Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    ) {
        match event {
            Markdown::Text(text)
            | Markdown::Code(text)
            | Markdown::Html(text)
            | Markdown::InlineHtml(text) => words += &text,
            Markdown::Start(Tag::Item) => words += " • ",
            Markdown::End(TagEnd::Heading(_)) if words.ends_with(char::is_alphanumeric) => {
                words += ": "
            }
            Markdown::End(
                TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link,
            ) => {}
            Markdown::End(_) | Markdown::SoftBreak | Markdown::HardBreak | Markdown::Rule => {
                words.push(' ')
            }
            _ => {}
        }
    }
    printable(&words)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .trim_end_matches(':')
        .to_owned()
}

/// A message's line breaks have become spaces. This puts back those that Markdown's blocks need.
fn with_lines(message: &str) -> String {
    let (mut text, mut in_code, mut takes_item) = (String::new(), false, true);
    for word in message.split(' ') {
        let is_heading = word.len() > 1 && word.chars().all(|c| c == '#');
        let is_rule =
            word.contains("--") && word.chars().all(|c| "|-:".contains(c)) && word.len() > 2;
        if let Some(language) = word.strip_prefix("```").filter(|rest| !rest.contains('`')) {
            in_code = !in_code;
            text += &format!("\n```{language}\n");
        } else if in_code {
            text.extend([word, " "]);
        } else if word.is_empty() || is_rule {
            text += "\n\n";
            takes_item = true;
        } else if is_heading || (takes_item && matches!(word, "-" | "*")) {
            text.extend(["\n", word, " "]);
        } else {
            // An item follows a blank line, a heading, a colon or another item.
            let line = text.rsplit('\n').next().unwrap_or_default();
            takes_item = word.trim_end_matches('*').ends_with(':')
                || line.starts_with(['-', '*', '#'])
                    && line.contains(' ')
                    && !line.starts_with("**");
            text.extend([word, " "]);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::plain;
    use crate::text::clean;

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
                "Done: • one • two Next Tests",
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
        ] {
            assert_eq!(plain(&clean(reply)), words);
        }
    }
}
