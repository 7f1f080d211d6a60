//! The whole core, with made-up sources, hooks and screen around it, through random lives: turns,
//! dialogs, links that drop, reloads, pauses, a clock that steps and suspends, and a crash between
//! any two effects.
//!
//! `CORE_TURNS` and `CORE_SEED` widen it.

mod checkouts;
mod checks;
mod configs;
mod dice;
mod life;
mod machine;
mod rare;
mod source;

fn number(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |value| value.parse().unwrap())
}

/// A dialog's notification was due when the daemon was killed, and then the clock was set back.
#[test]
fn a_clock_set_back_across_a_restart_puts_no_run_off() {
    life::play(5040, &mut checks::Tally::default());
}

#[test]
fn random_lives_keep_every_promise() {
    let (mut seed, wanted) = (number("CORE_SEED", 1), number("CORE_TURNS", 2000));
    let mut tally = checks::Tally::default();
    while tally.turns < wanted {
        // A failing test shows its output, whose last line then names the life.
        println!("CORE_SEED={seed}");
        life::play(seed, &mut tally);
        seed += 1;
    }
    println!("{tally:#?}");
    // The lives must reach what they are meant to try.
    assert!(tally.crashes_with_runs > 0);
    assert!(tally.repeats > 0 && tally.outages > 0 && tally.notifications > 0);
    assert!(tally.workspace_runs > 0 && tally.stops > 0 && tally.inherited_files > 0);
    for outcome in [
        "Ok",
        "Failed",
        "Dropped",
        "Skipped after",
        "Skipped pause",
        "Skipped superseded",
        "Skipped unless_focused",
        "Skipped unless_seen",
    ] {
        assert!(tally.outcomes.contains_key(outcome), "no run was {outcome}");
    }
}
