//! What a hook runs: a program with arguments, or a script for a shell. Never a mix of the two.

use std::ffi::OsString;
use std::path::Path;

use super::template::Template;
use super::value::{Problem, Value};
use crate::event::FIELDS;

/// As a program's name, this means the running binary.
pub const OWN_PROGRAM: &str = "agy-hookd";
const OPERATORS: [&str; 5] = ["|", "||", "&&", ">", ">>"];
/// These are also arguments that programs take, so they are refused only where they are bare.
const BARE_OPERATORS: [&str; 7] = [";", "&", "<", "2>", "2>&1", "&>", ">/dev/null"];
const SHELLS: [&str; 11] = [
    "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "su",
];

#[derive(Debug)]
pub enum Command {
    Run {
        program: OsString,
        arguments: Vec<Template>,
    },
    Shell(String),
}

impl Command {
    pub(super) fn run(value: Value<'_>) -> Result<Self, Problem> {
        let (words, operator) = if value.is_list() {
            let words = value
                .list()?
                .into_iter()
                .map(Value::scalar)
                .collect::<Result<Vec<_>, _>>()?;
            let operator = words
                .iter()
                .find(|word| OPERATORS.contains(&word.as_str()))
                .cloned();
            (words, operator)
        } else {
            let line = value.text()?;
            let words = shell_words::split(line).map_err(|error| {
                value.problem(format!(
                    "`run` has a {error}. Close it, or give `run` as a list"
                ))
            })?;
            let is_bare = |word: &&String| {
                OPERATORS
                    .iter()
                    .chain(&BARE_OPERATORS)
                    .any(|operator| operator == word)
                    && line.split_whitespace().any(|bare| bare == *word)
            };
            let operator = words.iter().find(is_bare).cloned();
            (words, operator)
        };
        if let Some(operator) = operator {
            return Err(value.problem(format!("`run` starts no shell, so `{operator}` would be a mere argument. Use `shell = '...'`, which reads $AGY_* variables")));
        }

        let mut arguments = words
            .iter()
            .map(|word| Template::parse(word))
            .collect::<Result<Vec<_>, _>>()
            .map_err(|why| value.problem(why))?;
        if let Some(field) = scripts(&words).find_map(|at| arguments[at].fields().next()) {
            let (name, variable) = (field.name, field.variable());
            return Err(value.problem(format!("the placeholder {{{name}}} in a shell's -c script would run agy's text as code. Write \"${variable}\" instead")));
        }
        if words.first().is_none_or(String::is_empty) {
            return Err(value.problem("`run` names no program. Give it one"));
        }
        let program = arguments.remove(0).literal();
        let program = program.ok_or_else(|| value.problem("a placeholder may not be in the program's name. Name a script of your own, and pass the value to it"))?;
        Ok(Self::Run { program, arguments })
    }

    pub(super) fn shell(value: Value<'_>, warnings: &mut Vec<Problem>) -> Result<Self, Problem> {
        let script = value.text()?;
        let is_written = |name: &str| {
            script
                .match_indices(&format!("{{{name}}}"))
                .any(|(at, _)| !script[..at].ends_with('$'))
        };
        if let Some(field) = FIELDS.iter().find(|field| is_written(field.name)) {
            warnings.push(value.problem(format!("`shell` has no placeholders, so {{{}}} stays as it is. For the value, write \"${}\"", field.name, field.variable())));
        }
        Ok(Self::Shell(script.to_owned()))
    }

    /// The program's last component, for a hook's default name.
    pub(super) fn label(&self) -> String {
        match self {
            Self::Run { program, .. } => Path::new(program)
                .file_name()
                .unwrap_or(program)
                .to_string_lossy()
                .into_owned(),
            Self::Shell(_) => "sh".to_owned(),
        }
    }
}

/// The places of the words that a shell would run as code, wherever the shell stands in the
/// command: it may follow `env`, `timeout` or the like.
fn scripts(words: &[String]) -> impl Iterator<Item = usize> {
    let is_shell = |word: &String| SHELLS.contains(&word.rsplit('/').next().unwrap_or_default());
    words
        .iter()
        .enumerate()
        .filter(move |(_, word)| is_shell(word))
        .filter_map(|(shell, _)| {
            let mut rest = words.iter().enumerate().skip(shell + 1);
            let (at, option) = rest.find(|(_, word)| {
                word.starts_with("--command")
                    || (word.starts_with('-') && !word.starts_with("--") && word.contains('c'))
            })?;
            if option.contains(['=', '{']) {
                return Some(at);
            }
            let is_option =
                |at: usize| words[at].starts_with(['-', '+']) && !words[at].contains('{');
            rest.map(|(at, _)| at).find(|&at| {
                !(is_option(at)
                    || (is_option(at - 1)
                        && words[at - 1].ends_with(['o', 'O'])
                        && !words[at].contains('{')))
            })
        })
}
