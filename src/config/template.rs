//! One argument with `{placeholders}`. Whatever the values hold, it stays one argument.

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use super::value::suggest;
use crate::model::{Event, FIELDS, Field};
use crate::platform::paths;
use crate::text::printable;

#[derive(Debug)]
pub struct Template(Vec<Part>);

#[derive(Debug)]
enum Part {
    Text(OsString),
    Placeholder(&'static str),
}

impl Template {
    /// Only `{word}` is a placeholder. `${word}` stays as it is, and `{{word}}` gives `{word}`.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_with(text, &[])
    }

    /// With more placeholders than the fields.
    pub fn parse_with(text: &str, more: &[&'static str]) -> Result<Self, String> {
        let names = || {
            FIELDS
                .iter()
                .map(|field| field.name)
                .chain(more.iter().copied())
        };
        let (mut parts, mut rest) = (Vec::new(), text);
        if text == "~" || text.starts_with("~/") {
            parts.push(Part::Text(
                paths::expand(Path::new("~"))
                    .map_err(|error| error.to_string())?
                    .into(),
            ));
            rest = &text[1..];
        }
        let mut literal = String::new();
        while let Some((before, after)) = rest.split_once('{') {
            literal += before;
            let escaped = after
                .strip_prefix('{')
                .and_then(|inner| word_before(inner, "}}"));
            rest = match (escaped, word_before(after, "}")) {
                (Some((word, rest)), _) => {
                    literal += &format!("{{{word}}}");
                    rest
                }
                (None, Some((word, rest))) if !before.ends_with('$') => {
                    let unknown = || {
                        format!(
                            "{} (for the text itself, write {{{{{word}}}}})",
                            suggest("placeholder", word, names())
                        )
                    };
                    parts.extend([
                        Part::Text(std::mem::take(&mut literal).into()),
                        Part::Placeholder(names().find(|&name| name == word).ok_or_else(unknown)?),
                    ]);
                    rest
                }
                _ => {
                    literal.push('{');
                    after
                }
            };
        }
        parts.push(Part::Text((literal + rest).into()));
        Ok(Self(parts))
    }

    /// The template that gives exactly this text.
    pub fn escape(text: &str) -> String {
        let (mut escaped, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('{') {
            let (literal, after) = word_before(after, "}")
                .map_or(("{".to_owned(), after), |(word, after)| {
                    (format!("{{{{{word}}}}}"), after)
                });
            escaped.extend([before, &literal]);
            rest = after;
        }
        escaped + rest
    }

    pub fn placeholders(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().filter_map(|part| {
            if let Part::Placeholder(name) = part {
                Some(*name)
            } else {
                None
            }
        })
    }

    pub fn has(&self, placeholder: &str) -> bool {
        self.placeholders().any(|name| name == placeholder)
    }

    /// Whether it is this placeholder and nothing else.
    pub fn is_only(&self, placeholder: &str) -> bool {
        match &self.0[..] {
            [
                Part::Text(before),
                Part::Placeholder(name),
                Part::Text(after),
            ] => before.is_empty() && *name == placeholder && after.is_empty(),
            _ => false,
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field> {
        self.placeholders().filter_map(Field::named)
    }

    pub fn starts_with_placeholder(&self) -> bool {
        matches!(&self.0[..], [Part::Text(text), Part::Placeholder(_), ..] if text.is_empty())
    }

    /// The text, if it has no placeholder.
    pub fn literal(&self) -> Option<OsString> {
        self.0
            .iter()
            .map(|part| {
                if let Part::Text(text) = part {
                    Some(text.as_os_str())
                } else {
                    None
                }
            })
            .collect()
    }

    pub fn fill(&self, event: &Event) -> OsString {
        self.fill_with(|name| {
            Field::named(name)
                .map(|field| field.text(event))
                .unwrap_or_default()
        })
    }

    pub fn fill_with(&self, value: impl Fn(&str) -> OsString) -> OsString {
        let fill = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Placeholder(name) => value(name),
        };
        self.0.iter().map(fill).collect()
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(
            &self
                .fill_with(|name| format!("{{{name}}}").into())
                .to_string_lossy(),
        ))
    }
}

/// Splits off a leading word that `end` follows.
fn word_before<'a>(text: &'a str, end: &str) -> Option<(&'a str, &'a str)> {
    let length = text
        .find(|c: char| !(c.is_ascii_alphanumeric() || c == '_'))
        .unwrap_or(text.len());
    let (word, rest) = text.split_at(length);
    let is_word = word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    rest.strip_prefix(end)
        .filter(|_| is_word)
        .map(|rest| (word, rest))
}
