//! The state folder as the binary of version 0.3 left it, when it was killed while it started a hook.

use std::fs;
use std::hash::Hasher;
use std::os::unix::fs::FileExt;

use jiff::{SignedDuration, Timestamp};
use rusqlite::Connection;

use crate::support::*;

/// agy's time of all its steps in the sample.
const START: &str = "2027-01-02T06:10:29.540056031Z";
const HOOKS: &str = "history_days = 36500
[[hook]]\nname = 'nag'\non = 'waiting'\nafter = '1h'\nrun = 'true'
[[hook]]\nname = 'later'\non = 'turn_end:error'\nafter = '20s'\nshell = 'echo $AGY_CONVERSATION_ID $AGY_DETAIL >> ~/later'
[[hook]]\nname = 'unstarted'\non = 'turn_end:interrupted'\nrun = '~/bin/unstarted'
[[hook]]\nname = 'started'\non = 'turn_end:interrupted'\nshell = 'echo >> ~/started; sleep 9'\n";

/// What agy had done: `rests` is idle, `closed` has been left, `failed` and `stopped` have ended so, and `waits` has a
/// dialog. Returns the last.
fn play(agy: &mut Agy, start: Timestamp) -> Script {
    let mut script = Script::new("");
    for (id, ending) in [
        ("rests", Some(Ending::Reply)),
        ("closed", Some(Ending::Reply)),
        ("failed", Some(Ending::Error)),
        ("stopped", Some(Ending::Esc)),
        ("waits", None),
    ] {
        script = Script::new(id);
        script.clock = Some(start);
        script.title = format!("The title of {id}");
        let mut writes = [script.open().to_vec(), script.prompt()].concat();
        writes.extend(match ending {
            Some(ending) => script.end(ending),
            None => script.ask_permission("rm -rf build"),
        });
        if id == "closed" {
            writes.extend(script.close());
        }
        agy.does(writes);
    }
    script.clock = None;
    script
}

/// Moves each time of a sample, and each id in the history, which is a time too.
fn shift(sample: &str, by: SignedDuration) -> String {
    let shift = |piece: &str| {
        let text = piece.trim_end_matches(['"', '\'', '(', ',']);
        let shifted = match (text.parse::<Timestamp>(), text.parse::<i64>()) {
            (Ok(time), _) if time != Timestamp::UNIX_EPOCH => (time + by).to_string(),
            (_, Ok(id)) if text.len() == 16 => (id + by.as_micros() as i64).to_string(),
            _ => return piece.to_owned(),
        };
        piece.replacen(text, &shifted, 1)
    };
    sample
        .split_inclusive(['"', '\'', '(', ','])
        .map(shift)
        .collect()
}

/// The sample, as if it had begun so many seconds ago, with an agy that has done the same.
/// Its pauses are in `paused.sample`.
fn with_sample(age: i64) -> (World, Agy, Script) {
    let world = World::new();
    world.config(format!("{HOOKS}{RECORDER}"));
    world.executable("bin/unstarted", "#!/bin/sh\necho $AGY_TITLE >> ~/unstarted");
    let mut agy = world.agy();
    let start = Timestamp::from_second(Timestamp::now().as_second() + 1 - age).unwrap();
    let sample_start: Timestamp = START.parse().unwrap();
    let by = SignedDuration::from_secs(start.as_second() - sample_start.as_second());
    let waits = play(&mut agy, sample_start + by);

    let stat = read(format!("/proc/{}/stat", agy.pid()));
    let fill = |sample: &str| {
        shift(sample, by)
            .replace("{HOME}", world.home.to_str().unwrap())
            .replace("{HOST}", &hostname())
            .replace("{PID}", &agy.pid().to_string())
            .replace("{TICKS}", stat.split(' ').nth(21).unwrap())
    };
    fs::create_dir_all(world.state("")).unwrap();
    for (name, sample) in [
        ("journal.db", include_str!("../../fixtures/0.3/journal.sql")),
        ("history.db", include_str!("../../fixtures/0.3/history.sql")),
    ] {
        let sql = Connection::open(world.state(name)).unwrap();
        sql.pragma_update(None, "journal_mode", "WAL").unwrap();
        sql.execute_batch(&format!("BEGIN; {} COMMIT", fill(sample)))
            .unwrap();
    }
    for (name, sample) in [
        ("paused.sample", include_str!("../../fixtures/0.3/paused")),
        ("paused.format-2", ""),
        (
            "visits.json",
            include_str!("../../fixtures/0.3/visits.json"),
        ),
        (
            "notifications.json",
            include_str!("../../fixtures/0.3/notifications.json"),
        ),
    ] {
        fs::write(world.state(name), fill(sample)).unwrap();
    }
    write_mark(&world);
    let end = start + SignedDuration::from_secs(5);
    until_true("the sample's last write", || Timestamp::now() > end);
    (world, agy, waits)
}

/// The one mark in `journal.unstarted`. It is a hash of the run's id, which has the data directory.
fn write_mark(world: &World) {
    let mut hash = fnv::FnvHasher::default();
    hash.write_u64(13);
    hash.write(b"unstarted\xff");
    hash.write_isize(0);
    hash.write(world.data.as_os_str().as_encoded_bytes());
    hash.write(b"\xffstopped\xff");
    let (file, mark) = (world.state("journal.unstarted"), hash.finish());
    let file = fs::File::create(file).unwrap();
    file.write_all_at(&mark.to_le_bytes(), mark % 4096 * 8)
        .unwrap();
}

fn start(world: &World) -> Running {
    world.start(&mut world.command(&["run"]))
}

#[test]
fn an_agy_that_runs_through_the_upgrade_keeps_its_dialog_and_fires_nothing_twice() {
    let (world, mut agy, mut waits) = with_sample(0);
    let mut daemon = start(&world);
    let format = "{conversation_id} {state} {last_reason} {unseen},";
    assert_eq!(
        world.output(&["status", "--format", format]),
        "waits waiting  false, failed idle error true, rests idle completed false, stopped idle interrupted false,\n"
    );
    daemon.expect_nothing(&mut agy);
    agy.does(waits.end(DENY));
    assert_fields(
        &daemon.expect("answered:denied turn_end:denied"),
        json!({ "conversation_id": "waits", "detail": "rm -rf build", "late": false }),
    );
    assert!(!daemon.log().contains("cannot read"), "{}", daemon.log());
}

#[test]
fn the_gap_is_made_up_and_each_owed_run_starts_once() {
    let (world, mut agy, mut waits) = with_sample(120);
    let before = world.json(&["history", "--json"]);
    assert_eq!(before.len(), 16);
    agy.does(waits.end(DENY));
    agy.does(waits.close());
    let mut daemon = start(&world);
    assert_eq!(
        world.await_lines("later", 1),
        ["failed The model is overloaded"]
    );
    assert_eq!(world.await_lines("unstarted", 1), ["The title of stopped"]);
    assert_has(
        &world.outcomes("turn_end:interrupted").join(","),
        &[",started dropped", "unstarted ok"],
    );
    assert_has(
        &world.outcomes("waiting:permission").join(","),
        &["nag skipped after"],
    );
    world.outcomes("turn_end:denied");
    daemon.stop();
    assert!(!world.path("started").exists());

    let history = world.json(&["history", "--json"]);
    let (old, new) = history.split_at(before.len());
    assert!(old.iter().map(name).eq(before.iter().map(name)));
    let is_close = |event: &&Value| event["event"] == "conversation_close";
    let turns = new.iter().filter(|event| !is_close(event)).map(name);
    assert_eq!(
        Vec::from_iter(turns),
        ["answered:denied", "turn_end:denied"]
    );
}

#[test]
fn both_kinds_of_pause_stay_in_force() {
    let (world, mut agy, mut waits) = with_sample(120);
    fs::rename(world.state("paused.sample"), world.state("paused")).unwrap();
    agy.does(waits.end(DENY));
    let _daemon = start(&world);
    assert_has(
        &world.output(&["status"]),
        &[
            "hooks and notifications are paused until",
            "notifications are paused until `agy-hookd resume`",
        ],
    );
    assert_has(
        &world.outcomes("turn_end:denied").join(","),
        &["recorder skipped pause"],
    );
}
