//! One `[[remote]]`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::command::Command;
use super::keys;
use super::template::Template;
use super::value::{Problem, Table, Value};
use crate::text::clean;

/// The options of ssh that take a value.
const SSH_VALUE_OPTIONS: &str = "BbcDEeFIiJLlmOoPpQRSWw";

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
        let mut arguments = arguments.ok_or_else(|| refuse("has no placeholders"))?;
        // The other machine's shell expands these, to the home folder there.
        let written = written_words(run)?;
        for (argument, word) in arguments
            .iter_mut()
            .zip(&written[1..])
            .skip(far_command(&written))
        {
            if word.starts_with('~') {
                *argument = word.into();
            }
        }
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

/// The words of a `run` that has been checked, with no `~` expanded.
fn written_words(run: Value<'_>) -> Result<Vec<String>, Problem> {
    if run.is_list() {
        return run.list()?.into_iter().map(Value::scalar).collect();
    }
    shell_words::split(run.text()?).map_err(|error| run.problem(error.to_string()))
}

/// How many of the arguments are for this machine: all, or those up to ssh's destination and its options.
fn far_command(words: &[String]) -> usize {
    let Some(ssh) = words
        .iter()
        .position(|word| word.ends_with("ssh") && !word.ends_with(".ssh"))
    else {
        return words.len();
    };
    let mut has_destination = false;
    let mut rest = words.iter().enumerate().skip(ssh + 1);
    while let Some((place, word)) = rest.next() {
        match word.strip_prefix('-') {
            // A value may be joined to its option, as in -p22.
            Some(letters)
                if letters.find(|c| SSH_VALUE_OPTIONS.contains(c))
                    == letters.len().checked_sub(1) =>
            {
                rest.next();
            }
            Some(_) => {}
            None if has_destination => return place - 1,
            None => has_destination = true,
        }
    }
    words.len()
}
