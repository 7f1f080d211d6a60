//! One `[[remote]]`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::command::Command;
use super::keys;
use super::template::Template;
use super::value::{Problem, Table};
use crate::text::clean;

#[derive(Clone, Debug, PartialEq)]
pub struct Remote {
    pub name: String,
    /// What runs `agy-hookd` there, without that one's arguments.
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// The config's folder.
    pub folder: PathBuf,
}

impl Remote {
    pub(super) fn parse(table: &Table<'_>, folder: &Path) -> Result<Self, Problem> {
        keys::check(table, keys::REMOTE, "[[remote]]")?;
        let get = |key: &str, example: &str| {
            table.get(key).ok_or_else(|| {
                table.problem(format!(
                    "this remote has no `{key}`. Add one, such as {key} = \"{example}\""
                ))
            })
        };
        let name = get("name", "box")?;
        let run = get("run", "ssh box agy-hookd")?;
        let refuse = |why: &str| {
            run.problem(format!(
                "a remote's `run` {why}. End it with the program, as in \"ssh box agy-hookd\""
            ))
        };
        // A `$HOME` or a `;` may be meant for the other machine's shell, so there are no warnings.
        let Command::Run { program, arguments } = Command::run(run, &mut Vec::new())? else {
            return Err(refuse("is no script"));
        };
        let arguments: Option<Vec<_>> = arguments.iter().map(Template::literal).collect();
        let arguments = arguments.ok_or_else(|| refuse("has no placeholders"))?;
        if arguments.ends_with(&["watch".into(), "--json".into()]) {
            return Err(refuse("is given `watch --json` by us"));
        }
        Ok(Self {
            name: clean(name.text()?),
            program,
            arguments,
            folder: folder.to_owned(),
        })
    }
}
