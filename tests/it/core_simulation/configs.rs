//! The configs that a life goes through.

use std::sync::Arc;

use agy_hookd::config::Config;

use super::dice::Dice;

pub const DATA_DIRS: [&str; 2] = ["home", "work"];
pub const REMOTES: [&str; 2] = ["box", "vm"];
/// It is in every config, and nothing but a crash or a full queue may keep it from running.
pub const EVERY_EVENT: &str = "every-event";
pub const FORMAT: &str = "format";
pub const REVERT: &str = "revert";
pub const TESTS: &str = "tests";
/// In the order in which they must run. All but the last take files.
pub const WORKSPACE_HOOKS: [&str; 4] = ["fix", FORMAT, REVERT, TESTS];

const IN_WORKSPACE: [&str; 4] = [
    "name = 'tests'\non = 'turn_end'\nworkspace = '/w'",
    "name = 'fix'\non = 'turn_end:completed'\nfiles = '*.py'",
    "name = 'format'\non = 'turn_end'\nfiles = '*.py'",
    "name = 'revert'\non = 'turn_end:denied'\nfiles = '*.py'",
];
const ALWAYS: &str = "name = 'every-event'\nlate = true\nignore_pause = true\nsubagents = true
    on = ['conversation_open', 'turn_start', 'waiting', 'answered', 'turn_end', 'conversation_close']";
const SOMETIMES: [&str; 10] = [
    "name = 'plain'\non = ['waiting', 'turn_end']",
    "name = 'later'\non = ['waiting', 'turn_end']\nafter = '10s'",
    "name = 'after-exit'\non = 'turn_end:exited'\nafter = '5s'",
    "name = 'nag'\non = 'waiting'\nafter = '5s'\nrepeat = '40s'",
    "name = 'nag-end'\non = 'turn_end'\nrepeat = '50s'",
    "name = 'phone'\non = 'turn_end'\nafter = '15s'\nrepeat = '3h'\nunless_seen = true",
    "name = 'sound'\non = ['waiting', 'turn_end']\nunless_focused = true",
    "name = 'retry'\non = 'turn_end:error'\nafter = 'reset'",
    "name = 'linked'\non = 'turn_end'\nworkspace = '/elsewhere'",
    "name = 'linked-nag'\non = 'waiting'\nworkspace = '/elsewhere'\nrepeat = '30s'",
];
const OWN_NOTIFICATIONS: &str = "[[hook]]\nname = 'notify'\non = ['turn_start', 'waiting', 'turn_end']\nrun = 'agy-hookd notify'\n";

#[derive(Clone)]
pub struct Setup {
    pub config: Arc<Config>,
    pub data_dirs: Vec<&'static str>,
    text: String,
}

/// `has_all_sources` is for a life's end, when every event must come through.
pub fn random(dice: &mut Dice, is_built_in: bool, has_all_sources: bool) -> Setup {
    let mut text = format!("max_parallel = {}\n", dice.pick(&[1, 2, 8]));
    for keys in [ALWAYS]
        .into_iter()
        .chain(IN_WORKSPACE)
        .chain(SOMETIMES.into_iter().filter(|_| !dice.one_in(4)))
    {
        text += &format!("[[hook]]\n{keys}\nrun = 'true'\n");
    }
    if !is_built_in && dice.one_in(2) {
        text += OWN_NOTIFICATIONS;
    }
    for name in REMOTES {
        if !has_all_sources && dice.one_in(5) {
            continue;
        }
        text += &format!(
            "[[remote]]\nname = '{name}'\nrun = 'reach {}'\n",
            dice.pick(&["one-way", "one-way", "another"])
        );
    }
    Setup {
        config: Arc::new(Config::parse(&text, None).unwrap()),
        data_dirs: DATA_DIRS
            .into_iter()
            .filter(|_| has_all_sources || !dice.one_in(5))
            .collect(),
        text,
    }
}

/// The same hooks, with the data directories alone.
pub fn without_remotes(setup: &Setup) -> Setup {
    let hooks = setup.text.split("[[remote]]").next().unwrap();
    Setup {
        config: Arc::new(Config::parse(hooks, None).unwrap()),
        ..setup.clone()
    }
}
