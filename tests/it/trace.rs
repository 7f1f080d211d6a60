//! `watch --trace`: how a user shows us a wrong event.
//!
//! `TRACE=FILE cargo test a_users_trace -- --nocapture` plays a user's file again.

use std::collections::BTreeMap;

use agy_hookd::model::Event;
use agy_hookd::sources::local::trace::Line;
use agy_hookd::tracker::{Conclusions, Conversation};

use crate::support::*;

/// One observation of a trace, played again.
#[derive(Debug)]
struct Replayed {
    conversation_id: String,
    /// The names of the events that it gave then.
    recorded: Vec<String>,
    outcome: Conclusions,
}

fn replay(trace: &str) -> serde_json::Result<Vec<Replayed>> {
    let mut conversations = BTreeMap::new();
    let mut replayed = Vec::new();
    for line in trace.lines() {
        match serde_json::from_str(line)? {
            Line::Version(_) => {}
            Line::Observed {
                folder,
                conversation_id,
                mark,
                read,
                observation,
                events,
                ..
            } => {
                let conversation = conversations
                    .entry((folder, conversation_id.clone()))
                    .or_insert_with(|| Conversation::new(mark));
                let outcome = conversation.observe(&conversation_id, &observation, read);
                replayed.push(Replayed {
                    conversation_id,
                    recorded: events,
                    outcome,
                });
            }
        }
    }
    Ok(replayed)
}

fn names(events: &[Event]) -> Vec<String> {
    events.iter().map(Event::name).collect()
}

#[test]
fn a_trace_has_nothing_private_and_gives_the_same_events_when_it_is_played_again() {
    let world = World::new();
    let watch = world.start(
        world
            .command(&["watch", "--json", "--message", "--trace", "trace"])
            .env("RUST_LOG", "debug"),
    );
    let mut stage = Stage::with(watch, world);
    (stage.c.title, stage.c.workspace_uris) =
        ("secret title".into(), r#"["file:///secret/folder"]"#.into());
    stage.start();
    stage.act(
        |c| {
            [
                vec![c.say("secret reply")],
                c.ask_permission("secret command"),
            ]
            .concat()
        },
        "waiting:permission",
    );
    stage.end(DENY, "answered:denied turn_end:denied");
    stage.start();
    stage.end(Ending::Error, "turn_end:error");
    stage.kill("conversation_close:exited");

    let trace = read(stage.world.path("trace"));
    for private in ["secret", "overloaded", "/"] {
        assert!(!trace.contains(private), "{private} in {trace}");
    }
    let replayed = replay(&trace).unwrap();
    let fired = lines(&stage.watch.out)
        .into_iter()
        .map(|line| name(&serde_json::from_str(&line).unwrap()));
    assert_eq!(
        Vec::from_iter(replayed.iter().flat_map(|it| names(&it.outcome.events))),
        Vec::from_iter(fired)
    );
    for why in replayed.iter().flat_map(|it| &it.outcome.whys) {
        assert_has(&trace, &[why]);
        assert_has(&stage.watch.log(), &[why]);
    }
}

/// With no `TRACE` it plays one that this release wrote, so that such files stay readable.
#[test]
fn a_users_trace_gives_the_events_that_it_recorded() {
    let trace =
        std::env::var_os("TRACE").map_or(include_str!("../fixtures/deny.trace").to_owned(), read);
    let replayed = replay(&trace).unwrap();
    assert!(replayed.iter().any(|it| !it.recorded.is_empty()));
    for it in replayed {
        println!(
            "{} {:?} {:?}",
            it.conversation_id, it.outcome.whys, it.recorded
        );
        assert_eq!(names(&it.outcome.events), it.recorded);
    }
}
