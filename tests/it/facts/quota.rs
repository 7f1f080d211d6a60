//! A used-up quota, and the time of its reset.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

#[test]
fn the_reset_counts_from_agys_own_time_of_the_error() {
    let mut stage = Stage::new();
    stage.start();
    // Another clock than the daemon's, so that the time of the event cannot pass for it.
    let second = Timestamp::now().as_second() + 20;
    stage.c.clock = Some(Timestamp::new(second, 250_000_000).unwrap());
    let end = stage.act(|c| c.end_with_quota(Some("47h5m13s")), "turn_end:error");
    let reset = Timestamp::from_second(second + 47 * 3600 + 5 * 60 + 14).unwrap();
    assert_fields(
        &end,
        json!({ "quota": true, "resets_at": reset.to_string() }),
    );
}

#[test]
fn only_an_error_about_the_quota_is_one_and_only_a_stated_time_is_given() {
    let mut stage = Stage::new();
    let far = format!(
        "{} Individual quota reached. Resets in 2m.",
        "x".repeat(2000)
    );
    let cases = [
        (
            "You have exhausted your capacity. Your quota will reset after 25h20m26s.",
            true,
            Some(91226),
        ),
        (
            "Individual quota reached. Resets in 4h 5m. Ask your administrator",
            true,
            Some(14700),
        ),
        (
            "Individual quota reached. Resets in 2 days, sorry",
            true,
            Some(172_800),
        ),
        (&far, true, Some(120)),
        ("Individual quota reached.", true, None),
        ("Individual quota reached. Resets in a while.", true, None),
        (
            "Individual quota reached. Resets in 99999999999999999999h.",
            true,
            None,
        ),
        (
            "Error 429, Message: You exceeded your current quota",
            true,
            None,
        ),
        (
            "Error 429, Message: No capacity available. Resets in 5s.",
            false,
            None,
        ),
        (
            "Error 429, Message: Resource has been exhausted (e.g. check quota)., Status: RESOURCE_EXHAUSTED, Details: []",
            false,
            None,
        ),
        (
            "Error 429, Message: Resource has been exhausted (e.g. check quota)., Details: [reason:QUOTA_EXHAUSTED]",
            true,
            None,
        ),
        ("cannot write quota.txt", false, None),
        ("The model is overloaded", false, None),
    ];
    for (error, is_quota, seconds) in cases {
        stage.start();
        let end = stage.act(|c| c.end_with_error(error), "turn_end:error");
        assert_eq!(end["quota"], is_quota, "{error}");
        let reset = end["resets_at"]
            .as_str()
            .map(|time| time.parse::<Timestamp>().unwrap());
        let wait = reset.map(|reset| reset.duration_since(stage.c.time.unwrap()));
        assert_eq!(
            wait.as_ref().map(SignedDuration::as_secs),
            seconds,
            "{error}"
        );
    }
}

#[test]
fn a_quota_error_that_agy_got_over_is_not_the_turns() {
    let mut stage = Stage::new();
    stage.start();
    let note = stage.c.end_with_quota(Some("1h")).swap_remove(0);
    stage.quietly(|_| [note]);
    let end = stage.act(
        |c| {
            [
                c.reply(),
                c.execution(1, c.steps - 1, "Bad request"),
                c.idle(),
            ]
        },
        "turn_end:error",
    );
    assert_fields(&end, json!({ "quota": false, "resets_at": null }));
}
