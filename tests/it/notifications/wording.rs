//! What a notification says.

use super::notify;
use crate::support::desktop::Desktop;
use crate::support::*;

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn it_says_the_project_what_happened_and_how_long_and_markup_stays_text() {
    let mut world = World::new();
    world.env.push(("TZ".into(), "UTC0".into()));
    let desktop = Desktop::start(&mut world);
    for (name, fields, summary, body, is_lasting) in [
        (
            "turn_end:completed",
            json!({ "workspace": "/w/<i>shop", "duration_ms": 72_000, "title": "<b>Tom</b> & Jerry" }),
            "<i>shop: done in 1m 12s",
            "&lt;b&gt;Tom&lt;/b&gt; &amp; Jerry",
            false,
        ),
        (
            "waiting:permission",
            json!({ "workspace": "/w/shop", "host": "box", "tool": "run_command", "detail": "rm -rf build" }),
            "shop on box: agy needs permission",
            "run_command: rm -rf build",
            true,
        ),
        (
            "turn_end:error",
            json!({ "detail": "overloaded" }),
            "agy: error",
            "overloaded",
            true,
        ),
        (
            "turn_end:completed",
            json!({ "needs_review": true, "detail": "/b/plan.md", "message": "See **the** plan", "title": "Cart" }),
            "agy: a plan needs your review",
            "/b/plan.md\n— See the plan\n— Cart",
            false,
        ),
        (
            "turn_end:completed",
            json!({ "duration_ms": 5000, "files": ["/w/a", "/w/b"], "message": "## Changes\n- a\n- b" }),
            "agy: done in 5s, 2 files changed",
            "Changes: • a • b",
            false,
        ),
        (
            "turn_end:error",
            json!({ "quota": true, "resets_at": "2099-03-02T14:05:00Z", "files": ["/w/a"] }),
            "agy: quota used up, back on Mon 2 Mar at 14:05",
            "1 file changed",
            true,
        ),
        (
            "waiting:permission",
            json!({ "tool": "run_command", "detail": "# tidy\nrm *.o *.a", "message": "It deletes *.o and *.a" }),
            "agy: agy needs permission",
            "run_command: # tidy↵rm *.o *.a\n— It deletes *.o and *.a",
            true,
        ),
        (
            "turn_end:unknown",
            json!({ "tool": "run_command", "detail": "make" }),
            "agy: stopped at run_command, as nobody could answer",
            "run_command: make",
            false,
        ),
    ] {
        notify(&world, name, fields);
        let shown = desktop.await_only(summary);
        assert_eq!((&*shown.summary, &*shown.body), (summary, body));
        assert!(!shown.is_urgent, "{summary}");
        assert_eq!(shown.timeout, if is_lasting { 0 } else { -1 });
        assert_eq!(shown.desktop_entry.as_deref(), Some("agy-hookd"));
        assert_eq!(shown.sound, None);
        desktop.dismiss(&world);
    }
    assert_has(&world.run(&["doctor"]).out, &["dunst shows notifications"]);
}
