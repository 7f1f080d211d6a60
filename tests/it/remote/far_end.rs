//! A far end that is noisy, broken, missing or of another release.

use super::{Pair, directly, tunnel};
use crate::world::*;

/// A daemon whose remote is this script.
fn linked_to(laptop: &World, script: &str) -> Running {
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
    let hello = r#"{"link":"hello","time":"2026-01-01T00:00:00Z"}"#;
    for garbage in [
        "exec yes".to_owned(),
        "exec cat /dev/zero".to_owned(),
        format!("echo '{hello}'; exec yes"),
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
            "too old for a link, which needs 0.2 or later. Upgrade it there",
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

/// Version 0.2 sends what is open once, and after that only events.
#[test]
fn a_box_on_version_0_2_works_and_its_lines_stay_untrusted() {
    let laptop = World::new();
    let now = jiff::Timestamp::now();
    let from_box = |name| {
        event(
            name,
            json!({ "time": now, "host": hostname(), "data_dir": "/d", "tty": "/dev/pts/0", "pid": 1, "title": "\u{1b}[2J" }),
        )
    };
    let open =
        |name| json!({ "link": "open", "event": from_box(name), "began": null, "last_end": null });
    let commit = |is_whole| json!({ "link": "commit", "time": now, "is_whole": is_whole });
    // A control line starts with its tag.
    let text = |lines: &[Value]| {
        let line = |line: &Value| match line.get("link") {
            Some(tag) => {
                let mut rest = line.clone();
                rest.as_object_mut().unwrap().remove("link");
                format!("{{\"link\":{tag},{}\n", &rest.to_string()[1..])
            }
            None => format!("{line}\n"),
        };
        String::from_iter(lines.iter().map(line))
    };
    laptop.write(
        "first",
        text(&[
            json!({ "link": "hello", "time": now }),
            open("conversation_open"),
            open("turn_start"),
            commit(true),
        ]),
    );
    laptop.write(
        "second",
        text(&[
            from_box("waiting:question"),
            json!({ "link": "began", "time": now }),
            commit(false),
        ]),
    );
    laptop.write(
        "third",
        text(&[
            from_box("answered:approved"),
            from_box("turn_end:completed"),
            commit(false),
        ]),
    );
    let script = "cat ~/first ~/second; until [ -e ~/go ] || ! [ -e ~ ]; do sleep 0.05; done; cat ~/third; exec cat >/dev/null";
    let mut daemon = linked_to(&laptop, script);
    assert_fields(
        &daemon.expect("conversation_open turn_start waiting:question"),
        json!({ "host": "box", "tty": null, "pid": null, "title": " [2J" }),
    );
    assert_eq!(
        laptop.output(&["status", "--format", "{state}"]),
        "waiting\n"
    );
    laptop.write("go", "");
    daemon.expect("answered:approved turn_end:completed");
    assert_eq!(
        laptop.output(&["status", "--format", "{state} {last_reason}"]),
        "idle completed\n"
    );
}

const HELLO: &str = r#"{"link":"hello","time":"2026-01-01T00:00:00Z"}"#;
const COMMIT: &str = r#"{"link":"commit","time":"2026-01-01T00:00:00Z","is_whole":false}"#;

#[test]
fn an_event_of_a_newer_release_is_skipped_with_all_that_belongs_to_it() {
    let laptop = World::new();
    let rest = r#"{"link":"rest","rest":{"whole_detail":"another command"}}"#;
    let (known, unknown) = (
        event("waiting:permission", json!({ "detail": "ls" })),
        event("newly_invented", json!({})),
    );
    laptop.write(
        "lines",
        format!("{HELLO}\n{known}\n{unknown}\n{rest}\n{COMMIT}\n"),
    );
    let mut daemon = linked_to(&laptop, "cat ~/lines; exec cat >/dev/null");
    assert_eq!(daemon.expect("waiting:permission")["detail"], "ls");
}

#[test]
fn hundreds_of_ends_from_a_gap_all_stay_unseen() {
    let laptop = World::new();
    let end = |nth| {
        format!(
            "{}\n",
            event(
                "turn_end:completed",
                json!({ "conversation_id": format!("c{nth}"), "late": true })
            )
        )
    };
    laptop.write(
        "lines",
        format!(
            "{HELLO}\n{}{COMMIT}\n",
            String::from_iter((0..300).map(end))
        ),
    );
    laptop.executable("bin/far", "#!/bin/sh\ncat ~/lines; exec cat >/dev/null");
    let daemon =
        laptop.daemon("[notifications]\nenabled = false\n[[remote]]\nname = 'box'\nrun = 'far'");
    daemon.await_log("is up");
    assert_eq!(laptop.output(&["status", "--format", "{unseen}"]), "300\n");
}
