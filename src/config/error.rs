//! Why a config is refused.

use std::path::Path;

use crate::text::printable;

/// A refusal, with its file, its line and the remedy. It means exit code 78.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(super) fn at(file: &Path, line: Option<usize>, message: &str) -> Self {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Self(printable(&format!("{}{line}: {message}", file.display())))
    }
}
