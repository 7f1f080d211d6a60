//! What a hook runs: a program with arguments, or a script for a shell. Never a mix of the two.

use std::ffi::OsString;
use std::path::Path;

use super::template::Template;
use super::value::{Problem, Value};
use crate::model::{FIELDS, Field};

/// As a program's name, this means the running binary.
pub const OWN_PROGRAM: &str = "agy-hookd";
const OPERATORS: [&str; 5] = ["|", "||", "&&", ">", ">>"];
/// These are also arguments that programs take, so they are refused only where they are bare.
const BARE_OPERATORS: [&str; 7] = [";", "&", "<", "2>", "2>&1", "&>", ">/dev/null"];
const SHELLS: [&str; 9] = [
    "sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "csh", "tcsh",
];
const RUN_EACH_COMMAND_OPTION: [&str; 4] = ["fish", "su", "runuser", "flock"];
const EXPANDERS: [&str; 2] = ["ssh", "tmux"];
const LANGUAGES: [&str; 4] = ["python", "perl", "ruby", "node"];
/// The fields whose text a model or a stranger's repository can choose.
const FREE_TEXT: [&str; 8] = [
    "title",
    "detail",
    "message",
    "tool",
    "tool_input",
    "project",
    "workspace",
    "files",
];

#[derive(Debug)]
pub enum Command {
    Run {
        program: OsString,
        arguments: Vec<Template>,
    },
    Shell(String),
    /// The daemon shows a notification, and starts no process.
    BuiltInNotification,
}

impl Command {
    pub(super) fn run(value: Value<'_>, warnings: &mut Vec<Problem>) -> Result<Self, Problem> {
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
        let scripts = scripts(&words);
        if let Some(field) = scripts.iter().find_map(|&at| arguments[at].fields().next()) {
            let (name, variable) = (field.name, field.variable());
            return Err(value.problem(format!("the placeholder {{{name}}} in a shell's -c script would run agy's text as code. Write \"${variable}\" instead")));
        }
        let holds_files = |word: &&Template| word.has("files") && !word.is_only("files");
        if let Some(word) = arguments.iter().find(holds_files) {
            return Err(value.problem(format!("{{files}} becomes one argument for each file, so it cannot be a part of `{word}`. Make it a word of its own")));
        }
        let wants_shell = |word: &&String| {
            word.starts_with(">>")
                || word.starts_with(">~")
                || word.contains("$AGY_")
                || word.contains("${AGY_")
                || word.contains("$HOME")
                || word.contains("${HOME")
                // A sentence may hold one, and `find` takes one alone.
                || (word.contains(';') && word.len() > 1 && !word.contains(' '))
        };
        if let Some(word) = words
            .iter()
            .find(wants_shell)
            .filter(|_| scripts.is_empty())
        {
            warnings.push(value.problem(format!("`run` starts no shell, so `{word}` is passed as it is. Use a {{placeholder}}, ~ for the home folder, or `shell = '...'`")));
        }
        if let Some(program) = interpreter(&words, &arguments) {
            warnings.push(value.problem(format!("{program} may run a placeholder's text as code. Call it from a script that reads the $AGY_* variables and quotes them for {program}")));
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

    pub fn is_notification(&self) -> bool {
        matches!(self, Self::BuiltInNotification)
    }

    pub fn has_placeholder(&self, name: &str) -> bool {
        match self {
            Self::Run { arguments, .. } => arguments.iter().any(|word| word.has(name)),
            Self::Shell(_) | Self::BuiltInNotification => false,
        }
    }

    /// Whether its text names a field's variable. A script in a file of its own is not looked into.
    pub fn reads_variable(&self, field: &Field) -> bool {
        let variable = field.variable();
        let is_separator = |c: char| !(c.is_ascii_alphanumeric() || c == '_');
        self.text().split(is_separator).any(|word| word == variable)
    }

    /// Whether it is `agy-hookd notify` and no more, by any path.
    pub(super) fn is_exactly_notify(&self) -> bool {
        match &Vec::from_iter(self.text().split_whitespace())[..] {
            [program, "notify"] => program_name(program) == OWN_PROGRAM,
            _ => false,
        }
    }

    /// As it was written, near enough to search.
    fn text(&self) -> String {
        match self {
            Self::Run { program, arguments } => {
                let mut words = vec![program.to_string_lossy().into_owned()];
                words.extend(arguments.iter().map(Template::to_string));
                words.join(" ")
            }
            Self::Shell(script) => {
                let is_comment = |line: &&str| line.trim_start().starts_with('#');
                Vec::from_iter(script.lines().filter(|line| !is_comment(line))).join("\n")
            }
            Self::BuiltInNotification => format!("{OWN_PROGRAM} notify"),
        }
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
            Self::BuiltInNotification => OWN_PROGRAM.to_owned(),
        }
    }
}

fn program_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// The places of the words that a shell would run as code, wherever the shell stands in the
/// command: it may follow `env`, `timeout` or the like.
fn scripts(words: &[String]) -> Vec<usize> {
    let is_short = |word: &str| word.starts_with(['-', '+']) && !word.starts_with("--");
    let mut scripts = Vec::new();
    for (place, program) in words.iter().enumerate() {
        let mut rest = words.iter().enumerate().skip(place + 1);
        if RUN_EACH_COMMAND_OPTION.contains(&program_name(program)) {
            let takes_script = |word: &str| {
                word.starts_with("--") && word.contains("command")
                    || is_short(word) && word.contains(['c', 'C'])
            };
            scripts.extend(
                rest.filter(|&(at, word)| takes_script(word) || takes_script(&words[at - 1]))
                    .map(|(at, _)| at),
            );
        } else if SHELLS.contains(&program_name(program)) {
            // With a `c` anywhere among the options, the first operand is the script.
            let mut has_script = false;
            while let Some((at, word)) = rest.next() {
                let values = if is_short(word) {
                    word.matches(['o', 'O']).count()
                } else {
                    usize::from(word.ends_with("file"))
                };
                if !word.starts_with(['-', '+']) || word.contains('{') {
                    scripts.extend(has_script.then_some(at));
                    break;
                }
                has_script |= is_short(word) && word.contains('c');
                rest.by_ref().take(values).for_each(drop);
            }
        }
    }
    scripts
}

/// A program among the words that may read a placeholder's value as code of its own. Unlike a
/// shell's script this can be meant, and safe, so it draws only a warning.
fn interpreter<'a>(words: &'a [String], arguments: &[Template]) -> Option<&'a str> {
    let has_text = |at: usize| {
        arguments[at]
            .fields()
            .any(|field| FREE_TEXT.contains(&field.name))
    };
    words
        .iter()
        .map(|word| program_name(word))
        .enumerate()
        .find_map(|(place, name)| {
            let takes_code = |at: usize| {
                EXPANDERS.contains(&name)
                    || (LANGUAGES.iter().any(|language| name.starts_with(language))
                        && ["-c", "-e"].contains(&words[at - 1].as_str()))
            };
            (place + 1..words.len())
                .any(|at| has_text(at) && takes_code(at))
                .then_some(name)
        })
}
