//! What a notification says.

use super::notify;
use crate::desktop::Desktop;
use crate::world::*;

#[test]
#[ignore = "needs dunst, Xvfb and D-Bus"]
fn it_says_the_project_what_happened_and_how_long_and_markup_stays_text() {
    let mut world = World::new();
    let desktop = Desktop::start(&mut world);
    for (name, fields, summary, body, is_urgent) in [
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
    ] {
        notify(&world, name, fields);
        let shown = desktop.await_only(summary);
        assert_eq!((&*shown.summary, &*shown.body), (summary, body));
        assert_eq!(shown.is_urgent, is_urgent, "{summary}");
        desktop.dismiss(&world);
    }
    assert_has(&world.run(&["doctor"]).out, &["dunst shows notifications"]);
}
