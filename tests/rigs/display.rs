//! The desktop's session, and what the user sees of it: a screenshot, read by OCR.

use std::env;
use std::process::Command;

use crate::support::*;

const ZOOM: u32 = 3;
const SESSION_VARIABLES: [&str; 8] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DBUS_SYSTEM_BUS_ADDRESS",
    "DISPLAY",
    "GSETTINGS_BACKEND",
    "SWAYSOCK",
    "WAYLAND_DISPLAY",
    "XDG_CURRENT_DESKTOP",
    "XDG_SESSION_TYPE",
];

/// A world whose programs reach the desktop's session.
pub fn desktop_world() -> World {
    let mut world = World::new();
    let is_the_sessions = |(name, _): &(String, String)| SESSION_VARIABLES.contains(&name.as_str());
    world.env.extend(env::vars().filter(is_the_sessions));
    world
}

pub fn desktop() -> String {
    env::var("DESKTOP").expect("run these with tests/rigs/run")
}

/// Runs a line in the desktop's own session.
#[track_caller]
pub fn session(line: &str) -> String {
    let output = Command::new("bash")
        .args(["-o", "pipefail", "-ec", line])
        .env("OMP_THREAD_LIMIT", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

struct Word {
    text: String,
    x: u32,
    y: u32,
}

fn words() -> Vec<Word> {
    // Tesseract wants large dark letters, and only Plasma's are dark.
    let ink = if desktop() == "plasma" {
        "-threshold 60%"
    } else {
        "-negate -threshold 45%"
    };
    let table = session(&format!(
        "/job/user shoot /job/now.png; magick /job/now.png -colorspace Gray -resize {ZOOM}00% {ink} -depth 8 pgm:- | tesseract - - --psm 11 tsv"
    ));
    let word = |line: &str| {
        let cells: Vec<&str> = line.split('\t').collect();
        let middle = |start: usize| {
            Some(
                (cells[start].parse::<u32>().ok()? + cells[start + 2].parse::<u32>().ok()? / 2)
                    / ZOOM,
            )
        };
        Some(Word {
            text: cells.get(11).filter(|text| !text.is_empty())?.to_string(),
            x: middle(6)?,
            y: middle(7)?,
        })
    };
    table.lines().filter_map(word).collect()
}

pub fn text() -> String {
    Vec::from_iter(words().into_iter().map(|word| word.text)).join(" ")
}

/// Waits until all of these are on the screen at once, and keeps the picture under the first.
#[track_caller]
pub fn await_shown(parts: &[&str]) {
    until(&format!("{parts:?} on the screen"), || {
        let text = text();
        parts
            .iter()
            .all(|part| text.contains(part))
            .then_some(())
            .ok_or(text)
    });
    std::fs::copy(
        "/job/now.png",
        format!("/job/{}.png", parts[0].replace([' ', '/', ':'], "-")),
    )
    .unwrap();
}

/// Twice running, so that one misread word does not pass for its absence.
#[track_caller]
pub fn await_gone(part: &str) {
    until(&format!("{part:?} to leave the screen"), || {
        (0..2)
            .map(|_| text())
            .find(|text| text.contains(part))
            .map_or(Ok(()), Err)
    });
}

/// A notification moves while it appears, so a click can miss.
pub fn click_if_shown(text: &str) {
    let Some(word) = words().into_iter().find(|word| word.text.contains(text)) else {
        // GNOME moves a banner to its list after 4 s, which a slow machine can take to read it.
        if desktop() == "gnome" {
            session(
                "/job/user gnome 'Main.messageTray._expireNotification(); Main.messageTray._updateState();
                Main.messageTray.getSources().flatMap(it => it.notifications).forEach(it => it.acknowledged = false)'",
            );
        }
        return;
    };
    match desktop().as_str() {
        // A sway with no screen has no pointer.
        "sway" => session("makoctl invoke"),
        _ => session(&format!("/job/user click {} {}", word.x, word.y)),
    };
}

pub fn focused_title() -> String {
    session("/job/user focused").trim().to_owned()
}
