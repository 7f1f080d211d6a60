//! The user service, under a real user manager, with a home on btrfs.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// The real home, which is the manager's too. The service is removed when this is dropped.
struct Login(World);

impl Login {
    fn new(config: &str) -> Self {
        let mut world = World::new();
        world.home = PathBuf::from(std::env::var("HOME").unwrap());
        world.data = world.path(".gemini/antigravity-cli");
        world.env = vec![
            ("XDG_RUNTIME_DIR".into(), "/run/user/1000".into()),
            (
                "DBUS_SESSION_BUS_ADDRESS".into(),
                "unix:path=/run/user/1000/bus".into(),
            ),
        ];
        world.config(config);
        Self(world)
    }

    #[track_caller]
    fn shell(&self, line: &str) -> String {
        let output = self.0.program("sh").args(["-c", line]).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    #[track_caller]
    fn await_new_daemon(&self, old: &str) -> String {
        until("a new daemon", || {
            let shown = self.shell("systemctl --user show agy-hookd -p MainPID -p SubState");
            let is_new = shown.contains("SubState=running") && shown != old;
            is_new.then(|| shown.clone()).ok_or(shown)
        })
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.0.run(&["service", "uninstall"]);
        let _ = self
            .0
            .program("sh")
            .args(["-c", "cd; rm -rf .gemini .local .config/agy-hookd ./*"])
            .status();
    }
}

const LOG: &str = "[[hook]]\non = ['turn_start', 'turn_end', 'conversation_close']\nshell = 'echo $AGY_EVENT $AGY_REASON $AGY_LATE $DISPLAY >> ~/log'\n";

#[test]
fn it_outlasts_restarts_and_kills_and_its_hooks_get_a_desktop_that_came_later() {
    let background = "[[hook]]\non = 'turn_end:interrupted'\nshell = '(until [ -e ~/go ]; do echo alive; sleep 0.5; done; echo >> ~/lived) &'\n";
    let login = Login::new(&format!("{LOG}{background}"));
    let (world, mut agy, mut c) = (&login.0, login.0.agy(), Script::new("c"));
    c.title = "SECRET".into();
    world.output(&["service", "install"]);
    assert!(
        !login
            .shell("systemctl --user cat agy-hookd")
            .contains("man:")
    );
    agy.does([c.open().to_vec(), c.prompt()].concat());
    world.await_lines("log", 1);
    login.shell("systemctl --user set-environment DISPLAY=:7");
    agy.does(c.end(Ending::Esc));
    assert_eq!(
        world.await_lines("log", 2),
        ["turn_start false", "turn_end interrupted false :7"]
    );
    world.outcomes("turn_end:interrupted");

    login.shell("systemctl --user unset-environment DISPLAY; systemctl --user stop agy-hookd");
    agy.does(c.turn(DENY));
    login.shell("systemctl --user start agy-hookd");
    assert_eq!(
        world.await_lines("log", 4)[2..],
        ["turn_start true", "turn_end denied true"]
    );

    let mut daemon = String::new();
    for _ in 0..7 {
        daemon = login.await_new_daemon(&daemon);
        login.shell("systemctl --user kill --kill-whom main --signal KILL agy-hookd");
    }
    login.await_new_daemon(&daemon);
    world.write("go", "");
    world.await_lines("lived", 1);
    assert_eq!(lines(world.path("log")).len(), 4);

    let journal = login.shell("journalctl --user -u agy-hookd");
    assert!(
        journal.contains("turn_end denied")
            && !journal.contains("SECRET")
            && !journal.contains("rm -rf"),
        "{journal}"
    );
}

#[test]
fn a_hook_loses_the_variables_that_the_manager_has_unset_and_keeps_the_units_own() {
    let login = Login::new(
        "[[hook]]\non = 'turn_start'\nshell = 'echo ${WAYLAND_DISPLAY-unset} ${SWAYSOCK-unset} ${BROWSER-unset} >> ~/log'",
    );
    let drop_in = ".config/systemd/user/agy-hookd.service.d";
    login.0.write(
        &format!("{drop_in}/own.conf"),
        "[Service]\nEnvironment=BROWSER=lynx\n",
    );
    login.shell("systemctl --user set-environment WAYLAND_DISPLAY=wayland-1 SWAYSOCK=/old");
    login.0.output(&["service", "install"]);
    login.shell("systemctl --user unset-environment WAYLAND_DISPLAY SWAYSOCK");
    let mut agy = login.0.agy();
    agy.does(Script::new("c").prompt());
    let log = login.0.await_lines("log", 1);
    fs::remove_dir_all(login.0.path(drop_in)).unwrap();
    assert_eq!(log, ["unset unset lynx"]);
}

#[test]
fn it_starts_again_after_an_upgrade_and_the_end_of_the_installing_shell() {
    let login = Login::new("[[hook]]\non = 'turn_start'\nrun = 'npx'");
    login.shell(&format!(
        "mkdir -p bin node Cellar/1; cp {BINARY} Cellar/1; ln -s ../Cellar/1/agy-hookd bin
        ln -s ~/node $XDG_RUNTIME_DIR/shell"
    ));
    login.0.executable("node/npx", "#!/bin/sh\necho >> ~/log");
    login.shell("PATH=$XDG_RUNTIME_DIR/shell:$PATH agy-hookd service install");
    login.shell(
        "rm $XDG_RUNTIME_DIR/shell; mv Cellar/1 Cellar/2; ln -sf ../Cellar/2/agy-hookd bin
        systemctl --user restart agy-hookd",
    );
    let mut agy = login.0.agy();
    agy.does(Script::new("c").prompt());
    login.0.await_lines("log", 1);
}

#[test]
fn a_typo_at_login_heals_at_the_next_good_save_and_uninstall_leaves_no_failed_unit() {
    let login = Login::new(LOG);
    let world = &login.0;
    world.output(&["service", "install"]);
    world.config("[[hook]]\non = 'turn_ned'");
    login.shell("systemctl --user restart agy-hookd");
    assert_has(&world.run(&["doctor"]).out, &["FAIL  config"]);
    world.config(LOG);
    until_true("the reload", || {
        login
            .shell("journalctl --user -u agy-hookd -n 1")
            .contains("watching")
    });
    let mut agy = world.agy();
    agy.does(Script::new("c").prompt());
    world.await_lines("log", 1);

    login.shell("mkdir ~/.config/systemd/user/agy-hookd.service.d; printf '[Service]\\nRestart=no\\n' > ~/.config/systemd/user/agy-hookd.service.d/once.conf; systemctl --user daemon-reload");
    login.shell("systemctl --user kill --kill-whom main --signal KILL agy-hookd");
    until_true("the failure", || {
        login
            .shell("systemctl --user --failed")
            .contains("agy-hookd")
    });
    world.output(&["service", "uninstall"]);
    assert!(
        !login
            .shell("systemctl --user list-units --all")
            .contains("agy-hookd")
    );
    fs::remove_dir_all(world.path(".config/systemd/user/agy-hookd.service.d")).unwrap();
}

#[test]
fn install_works_with_a_config_home_that_only_the_shell_knows() {
    let mut login = Login::new("");
    login.0.write("xdg/agy-hookd/config.toml", LOG);
    login.0.env.push((
        "XDG_CONFIG_HOME".into(),
        login.0.path("xdg").display().to_string(),
    ));
    login.0.output(&["service", "install"]);
    assert_eq!(
        login.shell("systemctl --user is-enabled agy-hookd"),
        "enabled"
    );
    login.0.agy().does(Script::new("c").prompt());
    login.0.await_lines("log", 1);
}

/// On btrfs a file's device differs from the one in /proc/locks.
#[test]
fn a_lock_is_seen_on_btrfs_when_its_process_is_hidden_from_us() {
    let login = Login::new("");
    let world = &login.0;
    assert_eq!(login.shell("stat --file-system --format %T ~"), "btrfs");
    // The kernel hides the descriptors of a program that its user cannot read.
    login.shell(&format!("cp {BINARY} ~/hidden; chmod 111 ~/hidden"));
    let mut watch = world.watch();
    let mut agy = Agy::start(world.program(world.path("hidden")), &world.data).unwrap();
    agy.does(Script::new("c").open());
    assert!(fs::read_dir(format!("/proc/{}/fd", agy.pid())).is_err());
    assert_eq!(watch.expect("conversation_open")["pid"], agy.pid());
    drop(agy);
    watch.expect("conversation_close:exited");
}

const GROUP: &str =
    "/sys/fs/cgroup/user.slice/user-1000.slice/user@1000.service/app.slice/agy-hookd.service";

/// A service whose hook has left a child that runs until a line is written to `~/gate`.
fn with_background_child(more: &str) -> Login {
    let login = Login::new(&format!(
        "[[hook]]\nname = 'h'\non = 'turn_end'\nshell = '(read line < ~/gate; echo late; echo >> ~/lived) & {more}'"
    ));
    login.shell("mkfifo ~/gate");
    login.0.output(&["service", "install"]);
    login.0.output(&["test", "turn_end", "--hook", "h"]);
    login
}

fn has_no_trace(login: &Login) -> bool {
    let units = login.shell("systemctl --user list-units --all");
    !units.contains("agy-hookd") && !PathBuf::from(GROUP).exists()
}

#[test]
fn uninstall_ends_all_that_is_ours_and_names_what_a_hook_has_left() {
    let login = with_background_child("agy-hookd watch >/dev/null 2>&1 & echo $! > ~/ours");
    let world = &login.0;
    let ours = world.await_lines("ours", 1).remove(0);
    until_true("its start", || {
        read(format!("/proc/{ours}/comm")) == "agy-hookd\n"
    });
    assert_has(
        &world.output(&["service", "uninstall"]),
        &["left in the background still runs", "sh (pid "],
    );
    assert!(!is_alive(&ours));
    assert!(!has_no_trace(&login));

    login.shell("echo > ~/gate");
    world.await_lines("lived", 1);
    until_true("the end of the unit", || has_no_trace(&login));
}

#[test]
fn uninstall_spares_a_script_that_is_named_like_us() {
    let login = Login::new(
        "[[hook]]\nname = 'h'\non = 'turn_end'\nshell = '~/agy-hookd-backup.sh >/dev/null 2>&1 &'",
    );
    let script = "#!/bin/sh\necho $$ > ~/pid; read line < ~/gate";
    login.0.executable("agy-hookd-backup.sh", script);
    login.shell("mkfifo ~/gate");
    login.0.output(&["service", "install"]);
    login.0.output(&["test", "turn_end", "--hook", "h"]);
    let pid = login.0.await_lines("pid", 1).remove(0);
    assert_has(
        &login.0.output(&["service", "uninstall"]),
        &["still runs", "agy-hookd-back"],
    );
    assert!(is_alive(&pid));
    login.shell("echo > ~/gate");
    until_true("the end of the unit", || has_no_trace(&login));
}

#[test]
fn uninstall_leaves_no_trace_when_the_last_child_ends_while_systemd_reloads() {
    let login = with_background_child("");
    // A reload drops the manager's watch on the group, and this ends the child in the gap.
    let script = r#"#!/bin/bash
        if [ "$2" = daemon-reload ] && [ -p ~/gate ]; then
            manager=$(/usr/bin/systemctl show --value -p MainPID user@1000.service)
            watch=ino:$(printf %x "$(stat -c %i GROUP/cgroup.events)")
            /usr/bin/systemctl "$@" &
            while kill -0 $! && grep -qs "$watch " /proc/$manager/fdinfo/*; do :; done
            kill -STOP "$manager"
            echo > ~/gate
            rm ~/gate
            while grep -qs . GROUP/cgroup.procs; do sleep 0.1; done
            kill -CONT "$manager"
            wait $!
            exit
        fi
        exec /usr/bin/systemctl "$@""#;
    login.shell("mkdir -p ~/bin");
    login
        .0
        .executable("bin/systemctl", &script.replace("GROUP", GROUP));
    let said = login.0.output(&["service", "uninstall"]);
    assert!(!said.contains("still runs"), "{said}");
    until_true("the end of the unit", || has_no_trace(&login));
}
