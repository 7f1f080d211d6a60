//! One TOML value with its place in the file, read as the type that its key needs.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::platform::paths;
use crate::text::{self, shorten};

/// Longer than anyone waits, and short enough that adding it to a clock cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// What is wrong at a byte offset, and what to do about it.
#[derive(Debug)]
pub struct Problem {
    pub at: usize,
    pub message: String,
}

impl Problem {
    pub fn new(at: usize, message: impl Into<String>) -> Self {
        Self {
            at,
            message: message.into(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub key: &'a str,
    key_at: usize,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    /// A table's entries, in the file's order.
    pub fn entries(table: &'a DeTable<'a>) -> Vec<Self> {
        let mut entries: Vec<_> = table
            .iter()
            .map(|(key, value)| Self {
                key: key.get_ref(),
                key_at: key.span().start,
                value,
            })
            .collect();
        entries.sort_by_key(|entry| entry.key_at);
        entries
    }

    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem::new(self.value.span().start, message)
    }

    pub fn key_problem(self, message: String) -> Problem {
        Problem::new(self.key_at, message)
    }

    pub fn unknown_key<'k>(self, known: impl Iterator<Item = &'k str>) -> Problem {
        self.key_problem(suggest("key", self.key, known))
    }

    fn mistyped(self, expected: &str) -> Problem {
        self.problem(format!("`{}` must be {expected}", self.key))
    }

    pub fn is_list(self) -> bool {
        self.value.get_ref().is_array()
    }

    pub fn is_off(self) -> bool {
        self.value.get_ref().as_bool() == Some(false)
            || self.value.get_ref().as_str() == Some("off")
    }

    pub fn is_word(self, word: &str) -> bool {
        self.string()
            .is_ok_and(|text| text.trim().eq_ignore_ascii_case(word))
    }

    /// Any string that a process can be given.
    pub fn string(self) -> Result<&'a str, Problem> {
        let string = self
            .value
            .get_ref()
            .as_str()
            .ok_or_else(|| self.mistyped("text, in quotes"))?;
        if string.contains('\0') {
            Err(self.mistyped("free of NUL characters"))
        } else {
            Ok(string)
        }
    }

    /// A string that is not blank.
    pub fn text(self) -> Result<&'a str, Problem> {
        Some(self.string()?)
            .filter(|text| !text.trim().is_empty())
            .ok_or_else(|| self.empty())
    }

    /// A string, or a number or flag as it is written.
    pub fn scalar(self) -> Result<String, Problem> {
        match self.value.get_ref() {
            DeValue::Integer(number) => Ok(number.to_string()),
            DeValue::Float(number) => Ok(number.to_string()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            _ => self.string().map(str::to_owned),
        }
    }

    fn empty(self) -> Problem {
        self.problem(format!(
            "`{}` is empty. Give it a value, or remove it",
            self.key
        ))
    }

    pub fn flag(self) -> Result<bool, Problem> {
        self.value
            .get_ref()
            .as_bool()
            .ok_or_else(|| self.mistyped("true or false, without quotes"))
    }

    pub fn number(self, range: RangeInclusive<u32>) -> Result<u32, Problem> {
        let number = self
            .value
            .get_ref()
            .as_integer()
            .and_then(|number| u32::from_str_radix(number.as_str(), number.radix()).ok());
        let expected = || {
            self.mistyped(&format!(
                "a whole number from {} to {}, without quotes",
                range.start(),
                range.end()
            ))
        };
        number
            .filter(|number| range.contains(number))
            .ok_or_else(expected)
    }

    pub fn duration(self, least: Duration) -> Result<Duration, Problem> {
        let written = self.scalar().unwrap_or_default();
        let duration =
            duration(&written).map_err(|why| self.problem(format!("`{}` {why}", self.key)))?;
        if duration < least {
            Err(self.mistyped(&format!("at least {}", text::duration(least))))
        } else {
            Ok(duration)
        }
    }

    /// A path with `~` expanded. A relative one starts at `folder`.
    pub fn path(self, folder: &Path) -> Result<PathBuf, Problem> {
        let text = self.text()?;
        if text.starts_with('$') {
            return Err(self.problem(format!(
                "variables are not expanded in `{}`. Write ~ for the home folder",
                self.key
            )));
        }
        let path =
            paths::expand(Path::new(text)).map_err(|error| self.problem(error.to_string()))?;
        Ok(folder.join(path).components().collect())
    }

    /// The items of a list, or a single value as a list of one.
    pub fn list(self) -> Result<Vec<Self>, Problem> {
        match self.value.get_ref().as_array() {
            Some(items) if items.is_empty() => Err(self.empty()),
            Some(items) => Ok(items.iter().map(|value| Self { value, ..self }).collect()),
            None => Ok(vec![self]),
        }
    }

    /// The table of a `[key]`.
    pub fn table(self) -> Result<Table<'a>, Problem> {
        let Some(table) = self.value.get_ref().as_table() else {
            return Err(self.key_problem(format!(
                "`{0}` is a table. Write the line [{0}], in single brackets, and its keys below it",
                self.key
            )));
        };
        Ok(Table {
            at: self.key_at,
            entries: Self::entries(table),
        })
    }

    /// The entries of a table whose keys are the user's own.
    pub fn variables(self) -> Result<Vec<Self>, Problem> {
        self.value
            .get_ref()
            .as_table()
            .map(Self::entries)
            .ok_or_else(|| self.mistyped("a table, as in { NAME = \"value\" }"))
    }

    /// The tables of a `[[key]]`.
    pub fn tables(self) -> Result<Vec<Table<'a>>, Problem> {
        let wrong = || {
            self.key_problem(format!(
                "start each one with [[{}]], in double brackets",
                self.key
            ))
        };
        let items = self.value.get_ref().as_array().ok_or_else(wrong)?;
        items
            .iter()
            .map(|item| {
                Ok(Table {
                    at: item.span().start,
                    entries: Self::entries(item.get_ref().as_table().ok_or_else(wrong)?),
                })
            })
            .collect()
    }
}

/// A `[[hook]]`, a `[[remote]]` or `[notifications]`, in which any key may be absent.
pub struct Table<'a> {
    /// The offset of its first line.
    at: usize,
    entries: Vec<Value<'a>>,
}

impl<'a> Table<'a> {
    pub fn entries(&self) -> &[Value<'a>] {
        &self.entries
    }

    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.entries.iter().copied().find(|entry| entry.key == key)
    }

    pub fn list(&self, key: &str) -> Result<Vec<Value<'a>>, Problem> {
        self.get(key).map_or(Ok(Vec::new()), Value::list)
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, Problem> {
        self.get(key).map(Value::flag).transpose()
    }

    pub fn duration(&self, key: &str, least: Duration) -> Result<Option<Duration>, Problem> {
        self.get(key).map(|value| value.duration(least)).transpose()
    }

    pub fn problem(&self, message: impl Into<String>) -> Problem {
        Problem::new(self.at, message)
    }

    pub fn problem_at(&self, key: &str, message: impl Into<String>) -> Problem {
        match self.get(key) {
            Some(value) => value.problem(message),
            None => self.problem(message),
        }
    }
}

/// `90s`, `5m`, `1h 30m`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => text.parse::<Span>().ok().and_then(|span| {
            span.to_duration(SpanRelativeTo::days_are_24_hours())
                .ok()?
                .try_into()
                .ok()
        }),
    };
    let remedy =
        "must be a duration of up to a year, such as \"90s\", \"5m\" or a number of seconds";
    duration
        .filter(|&duration| duration <= MAX_DURATION)
        .ok_or_else(|| remedy.to_owned())
}

/// Says that a name is unknown, with the nearest known one or else all of them.
pub fn suggest<'k>(what: &str, typed: &str, known: impl Iterator<Item = &'k str>) -> String {
    /// Words that people reach for, and that no spelling distance would find.
    const SYNONYMS: [(&str, &str); 12] = [
        ("command", "run"),
        ("cmd", "run"),
        ("exec", "run"),
        ("script", "shell"),
        ("event", "on"),
        ("events", "on"),
        ("deny", "denied"),
        ("done", "completed"),
        ("esc", "interrupted"),
        ("canceled", "interrupted"),
        ("cancelled", "interrupted"),
        ("id", "conversation_id"),
    ];
    let known: Vec<&str> = known.collect();
    let typed = shorten(typed, 60);
    let plain = typed.to_lowercase().replace('-', "_");
    let likeness = |name: &str| {
        if SYNONYMS.contains(&(&plain, name)) {
            1.0
        } else {
            strsim::jaro_winkler(&plain, name)
        }
    };
    match known
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .filter(|name| likeness(name) > 0.8)
    {
        Some(name) => format!("unknown {what} `{typed}`: did you mean `{name}`?"),
        None => format!("unknown {what} `{typed}`. Use one of: {}", known.join(", ")),
    }
}
