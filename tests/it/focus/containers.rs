//! An agy in a container or a sandbox, with real namespaces.

use crate::support::tmux::Tmux;
use crate::support::*;

/// Starts a script in a mount namespace of its own. Its pids stay ours, as with `--pid=host`.
fn in_container(world: &World, script: &str) -> Agy {
    world.executable("container", script);
    let mut holder = world.program("sh");
    holder.args([
        "-c",
        "export PIPES=/proc/$$/fd; exec unshare --map-root-user --mount sh -e ~/container",
    ]);
    Agy::start(holder, &world.data).unwrap()
}

const OWN_TERMINALS: &str = "mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts
mount --bind /dev/pts/ptmx /dev/ptmx
";

#[test]
#[ignore = "needs tmux and user namespaces"]
fn a_containers_terminal_and_tmux_are_not_taken_for_ours_of_the_same_name() {
    let mut world = World::new();
    // Ours: at least /dev/pts/0, and a pane %0 behind the socket ~/run/tmux.
    let _tmux = Tmux::start(&mut world);
    world.env.clear();
    std::fs::create_dir(world.path("run")).unwrap();
    std::fs::hard_link(world.path("tmux"), world.path("run/tmux")).unwrap();
    let mut watch = world.watch();
    let mut agy = in_container(
        &world,
        &format!(
            "{OWN_TERMINALS}mount -t tmpfs none ~/run
            tmux -f /dev/null -S ~/run/tmux new-session -d \
                'tty >~/theirs; echo $TMUX_PANE $TMUX >>~/theirs; exec agy-hookd fake-agy <$PIPES/0 >$PIPES/1'
            exec sleep 3600"
        ),
    );
    agy.does(Script::new("c").open());
    let open = watch.expect("conversation_open");
    assert_has(
        &read(world.path("theirs")),
        &["/dev/pts/0\n%0 ", "/run/tmux,"],
    );
    assert!(open["pid"].is_number(), "{open}");
    for field in ["tty", "tmux_pane", "tmux_socket"] {
        assert!(open[field].is_null(), "{open}");
    }
}

#[test]
#[ignore = "needs tmux and user namespaces"]
fn a_sandbox_that_is_on_our_terminal_and_shares_our_tmux_keeps_both() {
    let mut world = World::new();
    let tmux = Tmux::start(&mut world);
    world.env.clear();
    let mut watch = world.watch();
    world.executable("sandbox", &format!("{OWN_TERMINALS}exec \"$@\""));
    // The fake agy's pipes are opened outside, where they can be reached.
    let mut holder = world.program("sh");
    holder.args([
        "-c",
        r#"tmux -S ~/tmux respawn-pane -k -t %0 \
            "exec unshare --map-root-user --mount sh -e ~/sandbox agy-hookd fake-agy </proc/$$/fd/0 >/proc/$$/fd/1"
        exec sleep 3600"#,
    ]);
    let mut agy = Agy::start(holder, &world.data).unwrap();
    agy.does(Script::new("c").open());
    assert_fields(
        &watch.expect("conversation_open"),
        json!({
            "tty": tmux.ask("display-message -p -t %0 #{pane_tty}").trim(),
            "tmux_pane": "%0",
            "tmux_socket": world.path("tmux"),
        }),
    );
}
