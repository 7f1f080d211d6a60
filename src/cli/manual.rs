//! `manual`: the man pages, for an install that has put none where `man` looks.

use std::io::{self, IsTerminal, Write};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::console::{Palette, Tone};

const WIDTH: usize = 80;
const MARGIN: usize = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// `config` for the config's keys, the events and their fields; without it, the commands
    #[arg(value_parser = ["config"], hide_possible_values = true)]
    page: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let page = match arguments.page {
        Some(_) => include_str!("../../man/agy-hookd.toml.5"),
        None => include_str!("../../man/agy-hookd.1"),
    };
    let text = render(page, Palette::of(&io::stdout()));
    if io::stdout().is_terminal() {
        let mut pager = Command::new("/bin/sh");
        pager.args([
            "-c",
            r#"export LESS="$LESS -FR"; eval "${PAGER:-$(command -v less || echo cat)}""#,
        ]);
        if let Ok(mut pager) = pager.stdin(Stdio::piped()).spawn() {
            // The reader may quit before the end.
            let _ = pager
                .stdin
                .take()
                .map(|mut input| input.write_all(text.as_bytes()));
            return Ok(pager.wait().map(drop)?);
        }
    }
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Lays out the few macros of man(7) that our pages use.
fn render(page: &str, palette: Palette) -> String {
    let (mut text, mut words) = (String::new(), String::new());
    let (mut indent, mut is_literal, mut wants_tag) = (MARGIN, false, false);
    for line in page.lines().filter(|line| !line.starts_with(".\\\"")) {
        let (name, rest) = match line.strip_prefix('.') {
            Some(request) => request.split_once(' ').unwrap_or((request, "")),
            None => ("", line),
        };
        let content = match name {
            "" | "B" | "I" => unescape(rest),
            // These alternate two fonts, with no space between their arguments.
            "BR" | "IR" => shell_words::split(&unescape(rest))
                .unwrap_or_default()
                .concat(),
            _ => {
                text += &fill(&std::mem::take(&mut words), indent);
                if matches!(name, "SH" | "SS" | "PP" | "TP" | "IP")
                    && !text.is_empty()
                    && !text.ends_with("\n\n")
                {
                    text.push('\n');
                }
                match name {
                    "SH" => text += &format!("{}\n", palette.paint(Tone::Strong, unescape(rest))),
                    "SS" => text += &format!("  {}\n", palette.paint(Tone::Strong, unescape(rest))),
                    "nf" | "fi" => is_literal = name == "nf",
                    _ => {}
                }
                if matches!(name, "SH" | "SS" | "PP" | "TP") {
                    (indent, wants_tag) = (MARGIN, name == "TP");
                }
                continue;
            }
        };
        if std::mem::take(&mut wants_tag) {
            text += &format!("{:MARGIN$}{}\n", "", palette.paint(Tone::Strong, content));
            indent = 2 * MARGIN;
        } else if is_literal {
            text += format!("{:1$}{content}", "", 2 * MARGIN).trim_end();
            text.push('\n');
        } else {
            words.extend([&content, " "]);
        }
    }
    text + &fill(&words, indent)
}

fn unescape(text: &str) -> String {
    let escapes = [
        ("\\fB", ""),
        ("\\fI", ""),
        ("\\fR", ""),
        ("\\&", ""),
        ("\\-", "-"),
        ("\\(aq", "'"),
        ("\\ ", " "),
        ("\\e", "\\"),
    ];
    escapes
        .iter()
        .fold(text.to_owned(), |text, (escape, plain)| {
            text.replace(escape, plain)
        })
}

fn fill(words: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in words.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < WIDTH => {
                line.extend([" ", word])
            }
            _ => lines.push(format!("{:indent$}{word}", "")),
        }
    }
    lines.into_iter().map(|line| line + "\n").collect()
}
