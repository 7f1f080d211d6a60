//! Orders of inputs that random lives do not check, given to the core one by one.

use std::sync::Arc;

use agy_hookd::config::Config;
use agy_hookd::core::{Action, Core, Input, Notice, Now, Role, RunId, Totals};
use agy_hookd::model::moment::Steady;
use agy_hookd::model::outcome::{Outcome, Record};
use agy_hookd::model::{Event, Focus, Kind, LinkBatch, Pause, Pauses, Reason, Snapshot, Update};
use jiff::Timestamp;

fn time(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn step(core: &mut Core, second: i64, inputs: impl IntoIterator<Item = Input>) -> Vec<Action> {
    let now = Now {
        wall: time(second),
        awake: Steady(second * 1_000_000),
    };
    core.step(inputs, now).save(drop)
}

fn started(config: &str) -> (Core, Vec<Action>) {
    let mut core = Core::new(Role::Daemon, Vec::new(), Totals::default());
    let config = Arc::new(Config::parse(config, None).unwrap());
    let actions = step(&mut core, 0, [Input::Config(config)]);
    (core, actions)
}

fn update(event: Event) -> Update {
    let mut snapshot = Snapshot::default();
    snapshot.infer_from(&event);
    Update {
        conversation: event.conversation.clone(),
        events: vec![event],
        snapshot,
    }
}

#[test]
fn a_quota_is_back_once_if_another_error_about_it_comes_in_late() {
    let used_up = |id| {
        let mut end = Event::new(Kind::TurnEnd, id, time(1));
        end.reason = Some(Reason::Error);
        end.resets_at = Some(time(100));
        Input::Update(update(end))
    };
    let is_back = |action: &Action| matches!(action, Action::Show(Notice::QuotaBack));
    let (mut core, _) = started("");
    step(&mut core, 1, [used_up("a")]);
    assert!(step(&mut core, 100, []).iter().any(is_back));
    assert!(!step(&mut core, 200, [used_up("b")]).iter().any(is_back));
    assert!(!step(&mut core, 201, []).iter().any(is_back));
}

fn running_on_box() -> LinkBatch {
    let mut start = Event::new(Kind::TurnStart, "c", time(0));
    start.conversation.remote = Some("box".to_owned());
    LinkBatch {
        updates: vec![update(start)],
        is_complete: true,
        ..LinkBatch::default()
    }
}

/// A core whose first connection has told it of a running turn.
fn linked() -> Core {
    let (mut core, _) = started("[[remote]]\nname = 'box'\nrun = 'link'");
    let (connection, batch) = (1, running_on_box());
    step(&mut core, 0, [Input::LinkBatch { connection, batch }]);
    core
}

#[test]
fn a_link_is_given_up_after_35_seconds_of_silence_and_not_while_a_batch_comes_in() {
    let mut core = linked();
    let is_end = |action: &Action| matches!(action, Action::Disconnect(1));
    for second in [34, 68] {
        let progress = Input::LinkProgress { connection: 1 };
        assert!(!step(&mut core, second, [progress]).iter().any(is_end));
    }
    assert!(!step(&mut core, 102, []).iter().any(is_end));
    assert!(step(&mut core, 103, []).iter().any(is_end));
    let is_retry = |action: &Action| matches!(action, Action::Connect { connection: 2, .. });
    assert!(step(&mut core, 104, []).iter().any(is_retry));
}

#[test]
fn a_link_that_stays_down_for_a_minute_is_notified_once_until_it_is_back() {
    let mut core = linked();
    let (mut connected, mut screen) = (Some(1), Vec::new());
    for second in 1..240 {
        let news = connected.take().map(|connection| match second {
            ..200 => Input::LinkEnded {
                connection,
                why: "no route".to_owned(),
            },
            _ => Input::LinkBatch {
                connection,
                batch: running_on_box(),
            },
        });
        for action in step(&mut core, second, news) {
            match action {
                Action::Connect { connection, .. } => connected = Some(connection),
                Action::Show(Notice::LinkDown { link, .. }) => {
                    screen.push(format!("{second} {}", link.last_error.unwrap()))
                }
                Action::TakeDown(topic, _) if topic == "link box" => {
                    screen.push(format!("down, back: {}", second >= 200))
                }
                _ => {}
            }
        }
    }
    assert_eq!(screen, ["61 no route", "down, back: true"]);
}

#[test]
fn a_link_that_always_dies_before_it_has_caught_up_is_notified_as_down() {
    let (mut core, mut actions) = started("[[remote]]\nname = 'box'\nrun = 'link'");
    let mut first_batch = Some(running_on_box());

    let mut notices = 0;
    let mut connected = None;
    for second in 1..120 {
        let mut inputs = Vec::new();
        if let Some(connection) = connected.take() {
            let why = "broken pipe".to_owned();
            inputs.push(Input::LinkEnded { connection, why });
        }
        for action in actions {
            match action {
                Action::Connect { connection, .. } => {
                    let batch = first_batch.take().unwrap_or_default();
                    inputs.push(Input::LinkBatch { connection, batch });
                    connected = Some(connection);
                }
                Action::Show(Notice::LinkDown { .. }) => notices += 1,
                _ => {}
            }
        }
        actions = step(&mut core, second, inputs);
    }
    assert_eq!(notices, 1);
}

#[test]
fn a_quota_that_came_back_long_ago_is_no_news() {
    const HOUR: i64 = 3600;
    let is_back = |action: &Action| matches!(action, Action::Show(Notice::QuotaBack));
    // We hear of the error before the gap, or after it.
    for (gap, is_late, is_news) in [
        (9 * HOUR, false, true),
        (9 * HOUR, true, true),
        (720 * HOUR, false, false),
        (720 * HOUR, true, false),
    ] {
        let mut end = Event::new(Kind::TurnEnd, "c", time(1));
        end.reason = Some(Reason::Error);
        end.resets_at = Some(time(100));
        end.late = is_late;
        let (mut core, _) = started("");
        let heard = if is_late { gap } else { 1 };
        let mut actions = step(&mut core, heard, [Input::Update(update(end))]);
        actions.extend(step(&mut core, gap + 1, []));
        assert_eq!(actions.iter().any(is_back), is_news, "{gap} {is_late}");
        assert_eq!(core.next_wake(), Default::default());
    }
}

/// Answers all that the core asks for but the end of a run, and returns the runs that start.
fn starts(core: &mut Core, second: i64, inputs: Vec<Input>) -> Vec<RunId> {
    let (mut started, mut answers) = (Vec::new(), Vec::new());
    for action in step(core, second, inputs) {
        match action {
            Action::Start(start) if !start.hook.is_built_in() => started.push(start.run),
            Action::ReadAgain(id) => answers.push(Input::UpToDate(id)),
            Action::FollowSymlinks { run, hook, event } => {
                let workspace = hook.choose_by_real_paths(&event);
                answers.push(Input::Matched { run, workspace });
            }
            _ => {}
        }
    }
    if !answers.is_empty() {
        started.extend(starts(core, second, answers));
    }
    started
}

fn end_in(id: &str, workspace: &str) -> Input {
    let mut end = Event::new(Kind::TurnEnd, id, time(0));
    end.reason = Some(Reason::Error);
    end.workspaces = vec![workspace.into()];
    end.resets_at = Some(time(100));
    Input::Update(update(end))
}

fn success(run: &RunId) -> Vec<Input> {
    let record = Record::new(&run.hook, Outcome::Ok, None);
    vec![Input::RunEnded {
        run: run.clone(),
        record,
    }]
}

#[test]
fn a_run_that_waits_behind_its_own_hook_is_not_dropped_for_its_age() {
    for keys in ["", "cwd = '{workspace}'"] {
        let (mut core, _) = started(&format!(
            "max_parallel = 1\n[[hook]]\non = 'turn_end'\nrun = 'true'\n{keys}"
        ));
        let mut runs = starts(&mut core, 1, vec![end_in("a", "/w"), end_in("b", "/w")]);
        runs.extend(starts(&mut core, 2, Vec::new()));
        assert_eq!(runs.len(), 1);
        assert_eq!(starts(&mut core, 3600, success(&runs[0])).len(), 1);
    }
}

#[test]
fn a_run_that_is_dropped_for_want_of_a_slot_is_notified() {
    let (mut core, _) = started(
        "max_parallel = 1\n[[hook]]\non = 'turn_end'\nrun = 'true'
         [[hook]]\nname = 'tests'\non = 'turn_end'\nworkspace = '/w'\nrun = 'true'",
    );
    let runs = starts(&mut core, 1, vec![end_in("a", "/w")]);
    assert_eq!(starts(&mut core, 2, Vec::new()), []);
    let told = step(&mut core, 70, success(&runs[0]))
        .into_iter()
        .find_map(|action| match action {
            Action::Show(Notice::HookFailed { state, .. }) => {
                Some((state.hook, state.failure.unwrap()))
            }
            _ => None,
        });
    assert_eq!(
        told,
        Some(("tests".into(), "it was over 1m overdue".into()))
    );
}

#[test]
fn a_pause_puts_off_a_run_at_the_quotas_reset() {
    let (mut core, _) =
        started("[[hook]]\non = 'turn_end'\nafter = 'reset'\ncwd = '{workspace}'\nrun = 'true'");
    let pauses = Pauses {
        all: Some(Pause {
            since: time(1),
            until: Some(time(30_000)),
        }),
        notifications: None,
    };
    assert_eq!(
        starts(&mut core, 1, vec![Input::Pauses(pauses), end_in("a", "/w")]),
        []
    );
    assert_eq!(starts(&mut core, 100, Vec::new()), []);
    assert_eq!(starts(&mut core, 30_000, Vec::new()).len(), 1);
}

fn shows_failure(actions: &[Action]) -> bool {
    let is_failure = |action: &Action| matches!(action, Action::Show(Notice::HookFailed { .. }));
    actions.iter().any(is_failure)
}

#[test]
fn a_revert_is_dropped_behind_a_slow_hook_and_the_tests_are_not() {
    for (on, runs_late) in [("turn_end", true), ("turn_end:denied", false)] {
        let (mut core, _) = started(&format!(
            "[[hook]]\non = 'turn_end'\nrun = 'true {{files}}'
             [[hook]]\non = '{on}'\ncwd = '{{workspace}}'\nrun = 'true'"
        ));
        let mut end = Event::new(Kind::TurnEnd, "c", time(0));
        end.reason = Some(Reason::Denied);
        end.workspaces = vec![env!("CARGO_MANIFEST_DIR").into()];
        end.files = Some(vec![end.workspaces[0].join("Cargo.toml")]);
        starts(&mut core, 1, vec![Input::Update(update(end))]);
        let slow = starts(&mut core, 2, Vec::new());
        assert_eq!(slow.len(), 1);
        let actions = step(&mut core, 300, success(&slow[0]));
        let has_started = actions.iter().any(|it| matches!(it, Action::Start(_)));
        assert_eq!(
            (has_started, shows_failure(&actions)),
            (runs_late, !runs_late)
        );
    }
}

#[test]
fn a_run_that_the_user_takes_out_of_the_config_is_not_notified() {
    let hook = "[[hook]]\nname = 'later'\nafter = '1h'\nrun = 'true'\non = ";
    for edited in [String::new(), format!("{hook}'waiting'")] {
        let (mut core, _) = started(&format!("{hook}'turn_end'"));
        starts(&mut core, 1, vec![end_in("a", "/w")]);
        let owed = core.owed_runs();
        let config = Arc::new(Config::parse(&edited, None).unwrap());
        assert!(!shows_failure(&step(&mut core, 2, [Input::Config(config)])));
        assert_eq!((core.owed_runs(), core.hooks()), (owed - 1, Vec::new()));
    }
}

#[test]
fn what_is_held_back_while_the_user_looks_follows_after_20_seconds_unless_they_have_seen_it() {
    for (kind, reason, is_seen) in [
        (Kind::Waiting, Reason::Permission, false),
        (Kind::TurnEnd, Reason::Completed, false),
        (Kind::TurnEnd, Reason::Completed, true),
    ] {
        let mut event = Event::new(kind, "c", time(0));
        event.reason = Some(reason);
        event.terminal.tty = Some("/dev/pts/1".into());
        let id = event.conversation.clone();
        let (mut core, _) = started("");
        let mut is_shown = |second, input| {
            let actions = step(&mut core, second, [input]);
            actions.iter().any(|it| matches!(it, Action::Start(_)))
        };
        assert!(!is_shown(1, Input::Update(update(event))));
        assert!(!is_shown(1, Input::Focus(id.clone(), Focus::Certain)));
        if is_seen {
            assert!(!is_shown(5, Input::Seen(id.clone())));
        }
        // The first report at each time only lets the timer fire.
        for (second, is_due) in [(20, false), (20, false), (21, false), (21, !is_seen)] {
            let shown = is_shown(second, Input::UpToDate(id.clone()));
            assert_eq!(shown, is_due, "{kind} at {second}");
        }
    }
}
