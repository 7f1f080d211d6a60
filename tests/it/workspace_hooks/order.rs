//! The order of the hooks in one workspace.

use std::os::unix::fs::symlink;

use super::*;

#[test]
fn hooks_that_take_files_go_first_and_one_at_a_time_so_that_no_result_is_lost() {
    let rewrite = |word: &str, seconds| {
        format!(
            "[[hook]]\nname = '{word}'\non = 'turn_end'\nfiles = '*.py'
             shell = 'text=$(cat a.py); sleep {seconds}; echo $text {word} > a.py'\n"
        )
    };
    let world = World::new();
    let _daemon = world.daemon(&format!(
        "[[hook]]\non = 'turn_end'\nworkspace = '~/api'\nshell = 'cat a.py >> ~/tested'\n{}{}",
        rewrite("fixed", 0.3),
        rewrite("formatted", 0.1),
    ));
    let mut api = Checkout::open(&world, "c", "api");
    for nth in 1..=3 {
        api.turn(&["a.py"], Ending::Reply);
        assert_eq!(
            world.await_lines("tested", nth),
            vec!["by agy fixed formatted"; nth]
        );
    }
}

#[test]
fn a_hook_runs_once_at_a_time_in_a_workspace_and_holds_up_nothing_else() {
    let world = World::new();
    fs::create_dir(world.path("api")).unwrap();
    symlink(world.path("api"), world.path("link")).unwrap();
    let _daemon = world.daemon(&format!(
        "[[hook]]\nname = 'tests'\non = 'turn_end'\ncwd = '{{workspace}}'
         shell = 'mkdir busy || exit; echo $AGY_CONVERSATION_ID >> ~/began; {UNTIL_GO}; rmdir busy'
         [[hook]]\non = 'turn_end'\nshell = 'echo >> ~/plain'"
    ));
    let mut all = [("one", "api"), ("two", "link"), ("three", "web")]
        .map(|(id, folder)| Checkout::open(&world, id, folder));
    for (nth, checkout) in all.iter_mut().enumerate() {
        checkout.turn(&[], Ending::Reply);
        world.await_lines("plain", nth + 1);
    }
    let mut began = world.await_lines("began", 2);
    began.sort();
    assert_eq!(began, ["one", "three"]);
    world.write("go", "");
    assert_eq!(outcomes_of(&world, "tests", 3), ["ok"; 3]);
}

#[test]
fn the_default_timeout_is_ten_minutes_for_a_workspace_hook() {
    let timeout = |keys: &str| {
        let text = format!("[[hook]]\non = 'turn_end'\nrun = 'make'\n{keys}");
        agy_hookd::config::Config::parse(&text, None).unwrap().hooks[0]
            .timeout
            .as_secs()
    };
    let keys = [
        "",
        "workspace = '/w'",
        "files = '*.c'",
        "files = '*.c'\ntimeout = 5",
    ];
    assert_eq!(keys.map(timeout), [30, 600, 600, 5]);
}
