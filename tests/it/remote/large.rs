//! Events of many megabytes, and a far end that never stops sending.

use super::far_end::{HELLO, linked_to};
use super::{Pair, directly, tunnel};
use crate::support::*;

/// The hook writes a line for each dialog, with the size of the event that it got.
fn wanting_tool_input() -> Pair {
    let (laptop, remote) = (World::new(), World::new());
    let hook = "[[hook]]\non = 'waiting'\ntool_input = true\nshell = 'wc -c >> ~/sizes'\n";
    let daemon = laptop.daemon(&format!("{hook}{}", tunnel(&laptop, &directly(&remote))));
    daemon.await_log("the link to box is up");
    Pair {
        stage: Stage::with(daemon, remote),
        laptop,
    }
}

fn ask_with(c: &mut Script, megabytes: usize) -> Vec<Write> {
    let arguments = json!({ "text": "x".repeat(megabytes * 1_000_000) });
    c.ask_mcp("files", "write", &arguments)
}

/// In whole megabytes.
fn sizes(laptop: &World, count: usize) -> Vec<usize> {
    let lines = laptop.await_lines("sizes", count);
    let size = |line: &String| line.parse::<usize>().unwrap() / 1_000_000;
    lines.iter().map(size).collect()
}

#[test]
fn after_forty_large_calls_in_an_outage_each_event_comes_and_the_newest_have_their_input() {
    let mut pair = wanting_tool_input();
    pair.stage.start();
    pair.outage(|pair| {
        let Stage { agy, c, .. } = &mut pair.stage;
        for _ in 0..40 {
            agy.does([ask_with(c, 1), c.approve()].concat());
        }
        agy.does(c.end(Ending::Reply));
    });
    // A build without optimisation takes many seconds over this much JSON.
    within(120, "the turn's end", || {
        let log = pair.stage.watch.log();
        let has_come = log.matches("turn_end completed").count() == 2;
        has_come.then_some(()).ok_or(log)
    });
    for _ in 0..40 {
        let daemon = &mut pair.stage.watch;
        daemon.expect("waiting:permission answered:approved");
    }
    pair.stage.watch.expect("turn_end:completed");
    pair.stage.quietly(|_| []);
    let sizes = sizes(&pair.laptop, 40);
    assert_eq!(sizes[30..], [1; 10]);
    let is_logged = || pair.stage.watch.log().contains("go without");
    until_true("the warning", || is_logged() == sizes.contains(&0));
}

#[test]
fn a_denied_call_of_nine_megabytes_comes_whole() {
    let mut pair = wanting_tool_input();
    pair.stage.start();
    pair.stage.act(|c| ask_with(c, 9), "waiting:permission");
    pair.stage.end(DENY, "answered:denied turn_end:denied");
    assert_eq!(sizes(&pair.laptop, 1), [9]);
}

#[test]
fn an_input_that_is_nested_too_deep_for_a_batch_is_dropped_and_not_its_event() {
    let mut pair = wanting_tool_input();
    pair.stage.start();
    let deep = (0..123).fold(json!(1), |inner, _| json!({ "a": inner }));
    let ask = |c: &mut Script| c.ask_mcp("files", "write", &deep);
    pair.stage.act(ask, "waiting:permission");
    pair.stage.end(DENY, "answered:denied turn_end:denied");
    assert!(!pair.stage.watch.log().contains("is down"));
}

#[test]
fn a_cut_between_the_batches_of_one_read_doubles_and_loses_nothing() {
    let mut pair = wanting_tool_input();
    let mut scripts = ["a", "b"].map(Script::new);
    for c in &mut scripts {
        pair.stage
            .agy
            .does([c.open().to_vec(), c.prompt()].concat());
        pair.stage.watch.expect("conversation_open turn_start");
    }
    pair.outage(|pair| {
        for c in &mut scripts {
            pair.stage.agy.does([ask_with(c, 1), c.end(DENY)].concat());
        }
        // The next connection ends with the first batch that has a deny.
        let far = directly(&pair.stage.world);
        let cut = format!(
            "#!/bin/bash\n[ -e ~/was-cut ] && exec {far} \"$@\"\ntouch ~/was-cut
            exec 3<&0; exec grep --line-buffered -m1 -B99 denied < <({far} \"$@\" <&3)"
        );
        pair.laptop.executable("bin/tunnel", &cut);
    });
    let mut ended = Vec::from_iter((0..2).map(|_| {
        let names = "waiting:permission answered:denied turn_end:denied";
        pair.stage.watch.expect(names)["conversation_id"].to_string()
    }));
    ended.sort();
    assert_eq!(ended, [r#""a""#, r#""b""#]);
    pair.stage.watch.await_log_count("the link to box is up", 3);
    pair.stage.quietly(|_| []);
    assert_eq!(sizes(&pair.laptop, 2), [1, 1]);
}

#[test]
fn a_far_end_that_never_ends_its_batch_costs_little_memory() {
    let laptop = World::new();
    let event = json!({ "line": event("turn_start", json!({})) });
    let start = r#"{"batch":{"updates":[{"events":["#;
    let endless = format!("echo '{HELLO}'; printf '{start}'; yes '{event},' | tr -d '\\n'");
    let script = format!("mkdir ~/once || exit; {endless}");
    let daemon = linked_to(&laptop, &script);
    daemon.await_log("more than a box can have to say");
    let mib = |key| daemon.memory_kb(key) >> 10;
    assert!(mib("VmHWM") < 100, "{} MiB", mib("VmHWM"));
    until_true("the memory to be given back", || mib("RssAnon") < 10);
}
