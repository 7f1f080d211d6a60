//! The man pages and the completions say what the binary does.
//!
//! `UPDATE_MANUAL=1 cargo test manual` writes their generated parts anew.

use std::fs;
use std::path::Path;

use agy_hookd::cli::Cli;
use agy_hookd::config::keys;
use agy_hookd::model::{FIELDS, Kind};
use clap::{Command, CommandFactory};

use crate::support::*;

fn man(name: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("man").join(name)
}

fn assert_current(name: &str, expected: &str) {
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(man(name), expected).unwrap();
    }
    assert!(
        read(man(name)) == expected,
        "man/{name} is stale: run `UPDATE_MANUAL=1 cargo test manual`"
    );
}

/// The page, with these between its `BEGIN` and `END` comments.
fn with_parts(name: &str, parts: &[String]) -> String {
    let (page, mut parts, mut inside) = (read(man(name)), parts.iter(), false);
    let mut result = String::new();
    for line in page.split_inclusive('\n') {
        inside &= !line.starts_with(".\\\" END");
        result += if inside { "" } else { line };
        if line.starts_with(".\\\" BEGIN") {
            inside = true;
            result += parts.next().unwrap();
        }
    }
    assert_eq!(parts.next(), None);
    result
}

fn roff(text: &str) -> String {
    text.replace('-', "\\-").replace("\n\n", "\n.PP\n")
}

fn options(command: &Command) -> String {
    let mut page = Vec::new();
    let command = command
        .clone()
        .disable_help_flag(true)
        .disable_version_flag(true);
    clap_mangen::Man::new(command)
        .render_options_section(&mut page)
        .unwrap();
    // Its headings and its preamble are for a page of its own.
    let page = String::from_utf8(page)
        .unwrap()
        .replace("\\*(Aq", "\\(aq")
        .replace("\n\n", "\n.IP\n");
    page.split_inclusive('\n')
        .filter(|line| {
            ![".SH", ".ie", ".el"]
                .iter()
                .any(|start| line.starts_with(start))
        })
        .collect()
}

fn commands(parent: &Command, prefix: &str) -> String {
    let section = |command: &Command| {
        let name = format!("{prefix}{}", command.get_name());
        if command.has_subcommands() {
            return commands(command, &format!("{name} "));
        }
        let about = command
            .get_long_about()
            .or(command.get_about())
            .unwrap()
            .to_string()
            .replacen("\n\n", ". ", 1);
        format!(
            ".SS {name}\n{}.\n{}",
            roff(about.trim_end_matches('.')),
            options(command)
        )
    };
    parent
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .map(section)
        .collect()
}

#[test]
fn the_page_of_commands_is_current() {
    let cli = Cli::command();
    assert_current(
        "agy-hookd.1",
        &with_parts("agy-hookd.1", &[options(&cli), commands(&cli, "")]),
    );
}

#[test]
fn the_page_of_the_config_has_every_key_field_event_and_reason_and_no_other() {
    let page = read(man("agy-hookd.toml.5"));
    let tags = |heading: &str| {
        let section = page.split("\n.SH ").find(|it| it.starts_with(heading));
        let entries = section.unwrap().split(".TP\n").skip(1);
        Vec::from_iter(entries.map(|it| it.lines().next().unwrap().trim_start_matches(".B ")))
    };
    assert_eq!(tags("TOP-LEVEL KEYS"), keys::TOP);
    assert_eq!(tags("NOTIFICATION KEYS"), keys::NOTIFICATIONS);
    assert_eq!(tags("HOOK KEYS"), keys::HOOK);
    assert_eq!(tags("REMOTE KEYS"), keys::REMOTE);
    let fields = FIELDS
        .iter()
        .map(|it| format!("\\fB{}\\fR, {{{}}}", it.variable(), it.name));
    assert_eq!(tags("FIELDS"), Vec::from_iter(fields));
    for kind in Kind::ALL {
        let entry = page
            .split(".TP\n")
            .find(|entry| entry.starts_with(&format!(".B {kind}\n")))
            .unwrap();
        assert_has(
            entry,
            &kind
                .reasons()
                .iter()
                .map(|reason| reason.name())
                .collect::<Vec<_>>(),
        );
    }
}

#[test]
fn the_completions_are_current() {
    let world = World::new();
    for (shell, name) in [
        ("bash", "agy-hookd"),
        ("zsh", "_agy-hookd"),
        ("fish", "agy-hookd.fish"),
    ] {
        let script = world.output(&["completions", shell]);
        assert!(
            script.contains("doctor")
                && !script.contains("fake-agy")
                && !script.contains("desktop-helper")
        );
        assert_current(&format!("completions/{name}"), &script);
    }
}

#[test]
fn the_binary_shows_both_pages_as_plain_text() {
    let world = World::new();
    for (arguments, parts) in [
        (&["manual"][..], ["RESTARTS", "--waybar"]),
        (&["manual", "config"], ["unless_focused", "[[remote]]"]),
    ] {
        let page = world.output(arguments);
        assert_has(&page, &parts);
        let is_markup = |line: &&str| {
            line.starts_with('.')
                || ["\\f", "\\-", "\\(", "\x1b"]
                    .iter()
                    .any(|mark| line.contains(mark))
        };
        assert_eq!(page.lines().find(is_markup), None);
    }
}
