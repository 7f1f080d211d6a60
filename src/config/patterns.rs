//! The globs of a filter, for a text and for a workspace.

use std::fmt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::value::{Problem, Value};
use crate::platform::paths::{self, real, show};

/// How many folders a `workspace` glob is expanded to, in the search for a symlink among them.
const MAX_FOLDERS: usize = 1000;

/// Globs for a text, where `*` matches slashes too. With none, anything passes.
#[derive(Debug, Default)]
pub struct Globs(Vec<Pattern>);

/// A folder or a glob. It matches what is below it too.
#[derive(Debug)]
pub struct Workspace {
    /// As written, since a folder's name may hold brackets.
    folder: PathBuf,
    pattern: Pattern,
}

/// In a path, `*` stops at a slash.
const PATH_RULES: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

fn pattern(value: Value<'_>, text: &str) -> Result<Pattern, Problem> {
    Pattern::new(text).map_err(|error| {
        value.problem(format!(
            "`{}` is not a glob: {}. Write [*] for a literal *, and [[] for a literal [",
            value.key, error.msg
        ))
    })
}

impl Globs {
    pub(super) fn parse(values: Vec<Value<'_>>) -> Result<Self, Problem> {
        let parse = |value: Value<'_>| {
            let mut glob: Vec<char> = value.text()?.chars().collect();
            glob.dedup_by(|next, last| (*last, *next) == ('*', '*'));
            pattern(value, &String::from_iter(glob))
        };
        values
            .into_iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A glob may match the whole text, or any one line of it without its indentation.
    pub fn pass(&self, text: Option<&str>) -> bool {
        if self.is_empty() {
            return true;
        }
        let Some(text) = text else {
            return false;
        };
        let matches = |text: &str| self.0.iter().any(|glob| glob.matches(text));
        matches(text) || (text.contains('\n') && text.lines().any(|line| matches(line.trim())))
    }

    /// The globs that match none of these texts.
    pub fn matching_none_of(&self, texts: &[&str]) -> Vec<&str> {
        let is_useless = |glob: &&Pattern| !texts.iter().any(|text| glob.matches(text));
        self.0
            .iter()
            .filter(is_useless)
            .map(Pattern::as_str)
            .collect()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(Pattern::as_str)
    }
}

impl Workspace {
    pub(super) fn parse(value: Value<'_>, config_folder: &Path) -> Result<Self, Problem> {
        let text = value.text()?;
        let folder = value.path(config_folder)?;
        // The part that we add is literal, and a pattern that starts with a wildcard fits anywhere.
        let (base, glob) = match text.strip_prefix('~') {
            Some(rest) => (paths::home().unwrap_or_default(), rest),
            None if text.starts_with('/') => (PathBuf::new(), text),
            None if text.starts_with('*') => (PathBuf::new(), &*format!("/**/{text}")),
            None => return Err(value.problem(format!("`workspace` needs a whole path. Write \"~/{text}\", or \"**/{text}\" for any folder of that name"))),
        };
        let glob = Pattern::escape(&base.to_string_lossy()) + glob.trim_end_matches('/');
        Ok(Self {
            folder,
            pattern: pattern(value, &glob)?,
        })
    }

    pub fn covers(&self, path: &Path) -> bool {
        path.starts_with(&self.folder)
            || path.ancestors().any(|folder| {
                self.pattern
                    .matches_with(&folder.to_string_lossy(), PATH_RULES)
            })
    }

    /// For a path of this machine, where a symlink may lie on the way to either.
    pub fn covers_really(&self, path: &Path) -> bool {
        let path = real(path);
        let is_wild = |folder: &Path| folder.to_string_lossy().contains(['*', '?', '[']);
        let fixed = self
            .folder
            .ancestors()
            .find(|folder| !is_wild(folder))
            .unwrap_or(&self.folder);
        self.covers(&path)
            || path
                .strip_prefix(real(fixed))
                .is_ok_and(|rest| self.covers(&fixed.join(rest)))
            || self.folders().any(|folder| path.starts_with(real(&folder)))
    }

    /// Whether it names nothing that exists. That is not looked into for a glob of any depth.
    pub fn is_missing(&self) -> bool {
        !self.is_deep() && self.folders().next().is_none()
    }

    fn is_deep(&self) -> bool {
        self.pattern.as_str().contains("**")
    }

    fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let matches = (!self.is_deep())
            .then(|| glob::glob(self.pattern.as_str()).ok())
            .flatten();
        let itself = Some(self.folder.clone()).filter(|folder| folder.exists());
        itself
            .into_iter()
            .chain(matches.into_iter().flatten().flatten().take(MAX_FOLDERS))
    }
}

impl fmt::Display for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pattern.as_str().strip_prefix("/**/") {
            Some(anywhere) => f.write_str(anywhere),
            None => f.write_str(&show(&self.folder)),
        }
    }
}
