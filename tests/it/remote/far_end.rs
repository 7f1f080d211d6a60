//! A far end that is noisy, broken, missing or of another release.

use super::{Pair, directly, tunnel};
use crate::support::*;

pub const HELLO: &str = r#"{"link":"hello","protocol":1,"time":"2026-01-01T00:00:00Z"}"#;
const OTHER_RELEASE: &str = "Install the same release of agy-hookd on both machines";

/// A batch's line, sent in the second of [`HELLO`].
fn batch(updates: impl IntoIterator<Item = Value>, is_whole: bool) -> String {
    let updates = Vec::from_iter(updates);
    let time = "2026-01-01T00:00:00Z";
    let batch = json!({ "time": time, "updates": updates, "changes": [], "is_whole": is_whole });
    format!("{}\n", json!({ "batch": batch }))
}

fn update(events: &[Value], pairs: &[Value]) -> Value {
    let stored = |lines: &[Value]| Vec::from_iter(lines.iter().map(|line| json!({ "line": line })));
    json!({ "events": stored(events), "pairs": stored(pairs) })
}

/// A daemon whose remote says hello, sends these lines, and stays.
fn told(laptop: &World, lines: &str) -> Running {
    laptop.write("lines", format!("{HELLO}\n{lines}"));
    linked_to(laptop, "cat ~/lines; exec cat >/dev/null")
}

/// A daemon whose remote is this script.
pub fn linked_to(laptop: &World, script: &str) -> Running {
    laptop.executable("bin/far", &format!("#!/bin/sh\n{script}"));
    laptop.daemon(&tunnel(laptop, "far"))
}

#[test]
fn what_a_login_script_prints_changes_nothing() {
    let (laptop, remote) = (World::new(), World::new());
    let stray = event("turn_end:error", json!({}));
    laptop.executable(
        "bin/noisy",
        &format!(
            "#!/bin/sh\necho Welcome\necho '{stray}'\nprintf x\nexec {} \"$@\"",
            directly(&remote)
        ),
    );
    let mut pair = Pair::over("noisy", laptop, remote);
    pair.stage.start();
    pair.stage.ask();
    pair.outage(Pair::answer_and_ask_again);
    pair.expect_the_difference();
    assert!(!pair.stage.watch.log().contains("skipped"));
}

#[test]
fn a_far_end_that_prints_only_garbage_is_dropped_and_named_once() {
    for garbage in [
        "exec yes".to_owned(),
        "exec cat /dev/zero".to_owned(),
        format!("echo '{HELLO}'; exec yes"),
    ] {
        let laptop = World::new();
        let daemon = linked_to(&laptop, &format!("echo >> ~/tries; {garbage}"));
        laptop.await_lines("tries", 3);
        assert_eq!(
            daemon.log().matches("is not from agy-hookd").count(),
            1,
            "{}",
            daemon.log()
        );
        assert!(daemon.log().len() < 2000, "{}", daemon.log());
        assert_has(&laptop.output(&["status"]), &["the link to box is down"]);
    }
}

#[test]
fn status_and_doctor_say_what_is_wrong_with_the_far_program() {
    // The start of a program for a processor that does not exist.
    let foreign = r"printf '\177ELF\2\1\1\0\0\0\0\0\0\0\0\0\2\0\377\177\1\0\0\0' > ~/foreign; chmod +x ~/foreign; exec ~/foreign";
    for (script, said) in [
        ("exec no-such-program", "is not found there. Copy it there"),
        (foreign, "built for another processor"),
        (
            "echo \"error: unexpected argument '--link' found\" >&2; exit 2",
            OTHER_RELEASE,
        ),
    ] {
        let laptop = World::new();
        let daemon = linked_to(&laptop, script);
        daemon.await_log(said);
        for command in ["status", "doctor"] {
            assert_has(&laptop.run(&[command]).out, &[said]);
        }
    }
}

#[test]
fn doctor_does_not_blame_ssh_for_a_bad_config_on_the_remote() {
    let (laptop, remote) = (World::new(), World::new());
    remote.config("no_such_key = 1");
    let daemon = linked_to(&laptop, &format!("exec {} \"$@\"", directly(&remote)));
    daemon.await_log("no_such_key");
    assert_has(
        &laptop.run(&["doctor"]).out,
        &["no_such_key", "mend it there"],
    );
}

#[test]
fn a_box_of_another_protocol_gets_one_message_with_the_upgrade_step() {
    let unnumbered = HELLO.replace(r#""protocol":1,"#, "");
    for hello in [unnumbered.as_str(), r#"{"link":"hello","protocol":2}"#] {
        let laptop = World::new();
        let script = format!("echo >> ~/tries; echo '{hello}'; exec cat >/dev/null");
        let daemon = linked_to(&laptop, &script);
        laptop.await_lines("tries", 3);
        let log = daemon.log();
        assert_eq!(log.matches(OTHER_RELEASE).count(), 1, "{log}");
        for command in ["status", "doctor"] {
            assert_has(&laptop.run(&[command]).out, &[OTHER_RELEASE]);
        }
    }
}

/// Every release shows the last line that a box prints on stderr.
#[test]
fn so_does_a_daemon_of_another_protocol() {
    for greeting in [
        "{}\n",
        "{\"folder /d\":\"x\"}\n",
        "{\"protocol\":2,\"saved\":7}\n",
    ] {
        let ran = World::new().feed(&["watch", "--json", "--link"], greeting);
        assert_eq!(ran.code, 1);
        assert_has(ran.err.lines().last().unwrap(), &[OTHER_RELEASE]);
    }
}

#[test]
fn a_boxs_lines_are_untrusted() {
    let laptop = World::new();
    let fields = json!({ "host": hostname(), "tty": "/dev/pts/0", "pid": 1, "title": "\u{1b}[2J" });
    let open = ["conversation_open", "turn_start", "waiting:question"];
    let open = open.map(|name| event(name, fields.clone()));
    let mut daemon = told(&laptop, &batch([update(&[], &open)], true));
    assert_fields(
        &daemon.expect("conversation_open turn_start waiting:question"),
        json!({ "host": "box", "tty": null, "pid": null, "title": " [2J" }),
    );
    assert_eq!(
        laptop.output(&["status", "--format", "{state}"]),
        "waiting\n"
    );
}

#[test]
fn stray_text_between_batches_is_skipped_and_a_broken_batch_is_asked_for_again() {
    let laptop = World::new();
    let end = |name| batch([update(&[event(name, json!({}))], &[])], false);
    let broken = end("turn_end:error").replace("updates", "upd\nYou have mail\nates");
    let (first, last) = (end("turn_end:completed"), end("turn_end:denied"));
    let mut daemon = told(&laptop, &format!("noise\nmore{first}{broken}{last}"));
    // Had it gone on past the broken one, that batch's events would be lost.
    daemon.expect("turn_end:completed turn_end:completed");
    assert_has(&daemon.log(), &["cannot be read"]);
}

/// The box's clock is years behind ours.
#[test]
fn the_age_of_an_event_is_neither_a_delay_nor_a_wrong_clock() {
    let laptop = World::new();
    let end = |id, time, late| {
        let fields = json!({ "conversation_id": id, "time": time, "late": late });
        batch([update(&[event("turn_end:completed", fields)], &[])], false)
    };
    let lines = [
        end("old", "2025-12-31T22:00:00Z", true),
        end("recent", "2025-12-31T23:59:00Z", true),
        end("live", "2026-01-01T00:00:00Z", false),
    ];
    laptop.write("lines", format!("{HELLO}\n{}", lines.concat()));
    laptop.executable("bin/far", "#!/bin/sh\ncat ~/lines; exec cat >/dev/null");
    // By the box's clock alone, both late events would be too old for this history.
    let _daemon = laptop.daemon(&format!("history_days = 1\n{}", tunnel(&laptop, "far")));
    let history = until("the history", || {
        let history = laptop.json(&["history", "--json"]);
        let has_all = history
            .last()
            .is_some_and(|it| it["conversation_id"] == "live");
        has_all.then_some(history).ok_or_else(String::new)
    });
    let late = Vec::from_iter(history.iter().map(|event| &event["late"]));
    assert_eq!(late, [true, true, false]);
    assert_eq!(history[0]["time"], "2025-12-31T22:00:00.000000Z");
}

#[test]
fn hundreds_of_ends_from_a_gap_all_stay_unseen() {
    let laptop = World::new();
    let end = |nth| {
        let fields = json!({ "conversation_id": format!("c{nth}"), "late": true, "time": "2026-01-01T00:00:00Z" });
        update(&[event("turn_end:completed", fields)], &[])
    };
    laptop.write(
        "lines",
        format!("{HELLO}\n{}", batch((0..300).map(end), false)),
    );
    laptop.executable("bin/far", "#!/bin/sh\ncat ~/lines; exec cat >/dev/null");
    let daemon =
        laptop.daemon("[notifications]\nenabled = false\n[[remote]]\nname = 'box'\nrun = 'far'");
    daemon.await_log("is up");
    assert_eq!(laptop.output(&["status", "--format", "{unseen}"]), "300\n");
}
