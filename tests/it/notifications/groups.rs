//! Many late ends become one notification, and so do a workspace's headless runs.

use crate::support::desktop::{Banner, Desktop};
use crate::support::*;

fn late_end(project: &str, name: &str) -> Value {
    let workspace = format!("/w/{project}");
    event(
        name,
        json!({ "conversation_id": project, "workspace": workspace, "late": true }),
    )
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn three_late_ends_are_one_notification_and_a_click_takes_the_error_off_it() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let notify = |project, name| {
        let ran = world.feed(&["notify"], late_end(project, name).to_string());
        assert_eq!(ran.code, 0, "{}", ran.err);
    };
    notify("api", "turn_end:error");
    notify("web", "turn_end:completed");
    desktop.await_up(&["api: error", "web: done"]);
    notify("shop", "turn_end:completed");
    let group = desktop.await_only("3 turns ended");
    assert_eq!(group.body, "api: error\n— shop: done\n— web: done");
    assert_eq!(group.timeout, 0);

    desktop.click(&world);
    assert_eq!(desktop.await_only("2 turns ended").timeout, -1);
    assert_has(&read(world.state("visits.json")), &["api"]);
    desktop.dismiss(&world);
    until_true("the helper's exit", || desktop.helper().is_none());
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn the_ends_of_a_gap_are_one_notification_which_shrinks_and_goes_with_them() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let mut daemon = world.relay("[notifications]\nsound = true");
    let projects = Vec::from_iter((0..40).map(|number| format!("p{number}")));
    for project in &projects {
        daemon.send(&late_end(project, "turn_end:completed"));
    }
    let group = desktop.await_only("40 turns ended");
    assert_has(&group.body, &["p39: done", "and 35 more"]);
    assert!(group.sound.is_some());

    let mut prompt = |project: &str| {
        daemon.send(&event("turn_start", json!({ "conversation_id": project })));
    };
    projects[2..].iter().for_each(|project| prompt(project));
    until_true("two to be left", || {
        let is_it = |up: &Banner| up.summary.starts_with("2 turns ended") && up.sound.is_none();
        matches!(&desktop.up()[..], [only] if is_it(only))
    });
    prompt("p0");
    desktop.await_only("p1: done");
    prompt("p1");
    desktop.await_up(&[]);
}

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn a_workspaces_completed_runs_share_one_popup_and_jump_passes_over_them() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    let mut daemon = world.daemon(&format!("[notifications]\nsound = true{RECORDER}"));
    let mut run = |id: &str, workspace: &str, ending, end: &str| {
        let mut agy = Agy::start_with(world.program(BINARY), &world.data, &["-p", "x"]).unwrap();
        let mut c = Script::new(id);
        c.workspace_uris = format!(r#"["file://{workspace}"]"#);
        agy.does([c.open().to_vec(), c.prompt()].concat());
        daemon.expect("conversation_open turn_start");
        agy.does(c.end(ending));
        assert_eq!(daemon.expect(end)["headless"], true);
        drop(agy);
        daemon.expect("conversation_close:exited");
    };
    for number in 0..10 {
        run(
            &format!("r{number}"),
            "/w/shop",
            Ending::Reply,
            "turn_end:completed",
        );
    }
    desktop.await_only("shop: 10 runs done");
    let sent = desktop.sent();
    assert_eq!(sent.iter().filter(|it| it.replaces == 0).count(), 1);
    assert_eq!(sent.iter().filter(|it| it.sound.is_some()).count(), 1);

    run(
        "other",
        "/elsewhere/shop",
        Ending::Reply,
        "turn_end:completed",
    );
    run("bad", "/w/shop", Ending::Error, "turn_end:error");
    run("worse", "/w/shop", Ending::Error, "turn_end:error");
    desktop.await_up(&["10 runs done", "shop: done", "error", "error"]);
    assert_has(&world.run(&["jump"]).err, &["no dialog waits"]);
}
