//! A field's value: on its way to a hook, and on its way in from an untrusted line of JSON.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value as Json;

use crate::text::{self, LINE_END};

const MAX_PATH: usize = 4096;

pub enum Value<'a> {
    Text(Cow<'a, OsStr>),
    Number(i64),
    Flag(bool),
    Paths(&'a [PathBuf]),
    Json(&'a Json),
}

impl<'a> Value<'a> {
    pub fn borrowed<T: AsRef<OsStr> + ?Sized>(text: &'a T) -> Self {
        Self::Text(Cow::Borrowed(text.as_ref()))
    }

    pub fn owned(text: String) -> Self {
        Self::Text(Cow::Owned(text.into()))
    }

    /// For the environment or a command.
    pub fn into_text(self) -> OsString {
        match self {
            Self::Text(text) => text.into_owned(),
            Self::Number(number) => number.to_string().into(),
            Self::Flag(flag) => flag.to_string().into(),
            Self::Paths(paths) => {
                let lines = Vec::from_iter(paths.iter().map(|path| path.as_os_str()));
                lines.join(OsStr::new("\n"))
            }
            Self::Json(json) => json.to_string().into(),
        }
    }
}

/// JSON cannot hold a path that is not UTF-8. The environment has its true bytes.
impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => to.serialize_str(&text.to_string_lossy()),
            Self::Number(number) => to.serialize_i64(*number),
            Self::Flag(flag) => to.serialize_bool(*flag),
            Self::Paths(paths) => to.collect_seq(paths.iter().map(|path| path.to_string_lossy())),
            Self::Json(json) => json.serialize(to),
        }
    }
}

/// A member of a line of JSON that is not null.
pub struct Member(pub Json);

impl Member {
    pub fn into<T: DeserializeOwned>(self, field: &mut T) -> serde_json::Result<()> {
        *field = serde_json::from_value(self.0)?;
        Ok(())
    }

    /// Reads it as a `T`, and stores what `convert` makes of that.
    pub fn convert_into<T: DeserializeOwned, F>(
        self,
        field: &mut F,
        convert: impl FnOnce(T) -> F,
    ) -> serde_json::Result<()> {
        *field = convert(serde_json::from_value(self.0)?);
        Ok(())
    }

    pub fn into_text(self, field: &mut Option<String>) -> serde_json::Result<()> {
        self.convert_into(field, |text: String| text::clean_some(&text))
    }

    pub fn into_lines(self, field: &mut Option<String>) -> serde_json::Result<()> {
        self.convert_into(field, |text: String| {
            text::clean_lines(&text.replace(LINE_END, "\n"))
        })
    }

    pub fn into_path(self, field: &mut Option<PathBuf>) -> serde_json::Result<()> {
        self.convert_into(field, |text: String| path(text))
    }
}

/// `None` for what no system call would take as a path.
pub fn path(text: impl Into<PathBuf>) -> Option<PathBuf> {
    let path = text.into();
    let bytes = path.as_os_str().as_encoded_bytes();
    let is_path = (1..=MAX_PATH).contains(&bytes.len()) && !bytes.contains(&0);
    is_path.then_some(path)
}
