//! `demo`: a scripted agy, through the real watcher and runner.

use std::fs;
use std::io::{self, Write as _};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::options::Options;
use crate::agy::fake::{Agy, Ending, Script, Write};
use crate::config::Config;
use crate::console::{Palette, Tone};
use crate::model::Kind;
use crate::platform::process::OWN_PATH;
use crate::runtime::{Daemon, Settings};

const CONFIG: &str = r#"
[notifications]
enabled = false

[[hook]]
name = "after-deny"
on = "turn_end:denied"
shell = 'echo "this hook ran: you denied \`$AGY_DETAIL\` in $AGY_CONVERSATION_ID"'
"#;
/// Slow enough to follow.
const BEAT: Duration = Duration::from_millis(200);
const EVENT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn run(options: &Options) -> Result<()> {
    let folder = tempfile::Builder::new()
        .prefix("agy-hookd-demo-")
        .tempdir()?;
    let (data_dir, workspace) = (folder.path().join("agy"), folder.path().join("shop"));
    fs::create_dir(&workspace)?;
    let config = match options.config {
        Some(_) => options.origin()?.load()?,
        None => Config::parse(CONFIG, Some(&folder.path().join("config.toml")))?,
    };
    let mut program = Command::new(&*OWN_PATH);
    program.current_dir(&workspace).env_remove("AGY_EVENT");
    let mut agy = Agy::start(program, &data_dir)?;
    let mut daemon = Daemon::demo(Settings::new(config, None, vec![data_dir]))?;
    daemon.read_first();

    let mut script = Script::new("7f3a9c52-1d4e-4b8a-9c60-5e2f8d1b7a34");
    script.title = "Fix the checkout page".to_owned();
    script.workspace_uris = "[]".to_owned();
    let mut play = |writes: Vec<Write>, shows: Kind| {
        agy.play(writes)?;
        expect(&mut daemon, shows)
    };
    writeln!(
        io::stdout(),
        "A scripted agy plays in a temporary folder, and the real daemon watches it."
    )?;

    narrate("You send a prompt, and agy answers.")?;
    play(script.open().into(), Kind::ConversationOpen)?;
    play(script.prompt(), Kind::TurnStart)?;
    play(script.end(Ending::Reply), Kind::TurnEnd)?;

    narrate("agy asks to run a command, and you approve.")?;
    play(script.prompt(), Kind::TurnStart)?;
    play(script.ask_permission("cargo test"), Kind::Waiting)?;
    play(script.end(Ending::Reply), Kind::TurnEnd)?;

    narrate("agy asks again, and you deny.")?;
    play(script.prompt(), Kind::TurnStart)?;
    play(script.ask_permission("rm -rf build"), Kind::Waiting)?;
    play(script.end(Ending::Deny { run: None }), Kind::TurnEnd)?;

    narrate("agy has a question, and you press Esc.")?;
    play(script.prompt(), Kind::TurnStart)?;
    play(script.ask_question("Postgres or SQLite?"), Kind::Waiting)?;
    play(script.end(Ending::Esc), Kind::TurnEnd)?;

    narrate("You quit agy in mid-turn.")?;
    play(script.prompt(), Kind::TurnStart)?;
    agy.exit()?;
    expect(&mut daemon, Kind::ConversationClose)?;
    while daemon.is_busy() {
        daemon.step(None);
    }
    Ok(writeln!(
        io::stdout(),
        "\nFor notifications from your own agy: agy-hookd service install\nFor hooks of your own:               agy-hookd init"
    )?)
}

fn narrate(words: &str) -> io::Result<()> {
    let words = Palette::of(&io::stdout()).paint(Tone::Strong, words);
    writeln!(io::stdout(), "\n{words}")
}

/// Runs the daemon until it has reported this event, and for a beat more.
fn expect(daemon: &mut Daemon, kind: Kind) -> Result<()> {
    let (mut until, mut seen) = (Instant::now() + EVENT_TIMEOUT, false);
    while Instant::now() < until && daemon.takes_events() {
        if daemon
            .step(Some(until))
            .iter()
            .any(|event| event.kind == kind)
        {
            (until, seen) = (Instant::now() + BEAT, true);
        }
    }
    while !daemon.takes_events() && daemon.is_busy() {
        daemon.step(None);
    }
    ensure!(daemon.takes_events(), "the demo was interrupted");
    ensure!(
        seen,
        "the demo saw no {kind}. Run `agy-hookd doctor`, and check that the temporary folder is on a local file system"
    );
    Ok(())
}
