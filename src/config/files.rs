//! Which of a turn's files a hook gets.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use super::value::{Problem, Value};
use crate::platform::paths::{self, real};

/// The key `files`. With no glob, every file inside a workspace passes.
#[derive(Debug, Default)]
pub struct FileGlobs {
    wanted: Vec<FileGlob>,
    /// Those that start with `!`.
    unwanted: Vec<FileGlob>,
    written: Vec<String>,
}

/// How far the disk is asked about a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Paths {
    /// Not at all: it is another machine's.
    AsWritten,
    /// Symlinks are followed, and a file must exist.
    Real,
    /// Symlinks are followed, and a file may be made up.
    OfSample,
}

/// It matches what is below a folder too.
#[derive(Debug)]
struct FileGlob {
    start: Start,
    glob: String,
}

/// Which part of a file's path a [`FileGlob`] is compared with.
#[derive(Debug)]
enum Start {
    /// It has no slash, as `*.rs`, and is compared with the file's name.
    AnyDepth,
    Workspace,
    /// The root or the home folder.
    Folder(PathBuf),
}

impl FileGlobs {
    pub(super) fn parse(values: Vec<Value<'_>>) -> Result<Self, Problem> {
        let mut globs = Self::default();
        for value in values {
            let text = value.text()?;
            globs.written.push(text.to_owned());
            match text.strip_prefix('!') {
                Some(rest) => globs.unwanted.push(FileGlob::parse(value, rest)?),
                None => globs.wanted.push(FileGlob::parse(value, text)?),
            }
        }
        Ok(globs)
    }

    pub fn written(&self) -> &[String] {
        &self.written
    }

    /// The files that pass, each once. Unless `paths` is `AsWritten`, a dead mount can hang it.
    pub fn select(&self, files: &[PathBuf], workspaces: &[PathBuf], paths: Paths) -> Vec<PathBuf> {
        let workspaces = Vec::from_iter(workspaces.iter().map(|path| paths.of_folder(path)));
        let mut seen = HashSet::new();
        let mut selected = Vec::new();
        for named in files {
            if let Some(file) = paths.of_file(named)
                && self.pass(&file, &without_dots(named), &workspaces)
                && seen.insert(file.clone())
            {
                selected.push(file);
            }
        }
        selected
    }

    /// `named` is the file as agy named it.
    fn pass(&self, file: &Path, named: &Path, workspaces: &[PathBuf]) -> bool {
        let matches = |glob: &FileGlob| glob.matches(file, named, workspaces);
        let is_wanted = if self.wanted.is_empty() {
            workspaces.iter().any(|folder| file.starts_with(folder))
        } else {
            self.wanted.iter().any(matches)
        };
        // `!vendor` leaves out a folder of that name too.
        let leaves_out = |glob: &FileGlob| {
            let mut folders = file.ancestors().skip(1);
            matches(glob) || folders.any(|folder| glob.matches(folder, folder, workspaces))
        };
        is_wanted && !self.unwanted.iter().any(leaves_out)
    }
}

impl Paths {
    pub(super) fn of_folder(self, path: &Path) -> PathBuf {
        match self {
            Self::AsWritten => without_dots(path),
            Self::Real | Self::OfSample => real(path),
        }
    }

    fn of_file(self, path: &Path) -> Option<PathBuf> {
        match self {
            Self::AsWritten | Self::OfSample => Some(self.of_folder(path)),
            Self::Real => path.canonicalize().ok().filter(|file| file.is_file()),
        }
    }
}

impl FileGlob {
    fn parse(value: Value<'_>, text: &str) -> Result<Self, Problem> {
        let (start, glob) = if let Some(rest) = text.strip_prefix("~/") {
            let home = paths::home().map_err(|error| value.problem(error.to_string()))?;
            (Start::Folder(home), rest)
        } else if let Some(rest) = text.strip_prefix('/') {
            (Start::Folder("/".into()), rest)
        } else if text.contains('/') {
            (Start::Workspace, text.trim_start_matches("./"))
        } else {
            (Start::AnyDepth, text)
        };
        let mut glob = glob.trim_end_matches('/').to_owned();
        fast_glob::validate(&glob)
            .map_err(|error| value.problem(format!("`files` is not a glob: {error}")))?;
        // Only the first character of what the user wrote leaves files out.
        if glob.starts_with('!') {
            glob.insert(0, '\\');
        }
        Ok(Self { start, glob })
    }

    fn matches(&self, file: &Path, named: &Path, workspaces: &[PathBuf]) -> bool {
        let is_match =
            |path: &Path| fast_glob::glob_match(&self.glob, path.as_os_str().as_encoded_bytes());
        let mut inside = workspaces
            .iter()
            .filter_map(|workspace| file.strip_prefix(workspace).ok());
        match &self.start {
            Start::AnyDepth => inside
                .filter_map(Path::file_name)
                .any(|name| is_match(name.as_ref())),
            Start::Workspace => inside.any(|path| path.ancestors().any(is_match)),
            // The glob itself may lead through a symlink.
            Start::Folder(folder) => [file, named]
                .into_iter()
                .filter_map(|path| path.strip_prefix(folder).ok())
                .any(|path| path.ancestors().any(is_match)),
        }
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain
}
