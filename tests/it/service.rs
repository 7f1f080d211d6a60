//! The systemd user unit. Here `systemctl` is a mock that records; `tests/rigs` has the real one.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;

use crate::support::*;

const UNIT: &str = ".config/systemd/user/agy-hookd.service";
const ODD: &str = r#"my "odd" 100% $HOME\dir"#;

fn with_systemctl(script: &str) -> World {
    let world = World::new();
    world.executable(
        "bin/systemctl",
        &format!("#!/bin/sh\necho \"$*\" >> ~/calls\n{script}"),
    );
    world
}

#[test]
fn install_can_be_run_twice_and_uninstall_undoes_it() {
    let world = with_systemctl(
        "case $2 in restart) touch ~/up;; disable) rm -f ~/up;; is-active) [ -e ~/up ] && echo active || { echo inactive; exit 3; };; esac",
    );
    assert_eq!(world.run(&["service", "status"]).code, 1);
    for _ in 0..2 {
        assert_has(
            &world.output(&["service", "install"]),
            &["journalctl --user -u agy-hookd", "loginctl enable-linger"],
        );
    }
    assert_eq!(read(world.path(UNIT)), world.output(&["service", "print"]));
    assert_has(
        &read(world.path(UNIT)),
        &[
            BINARY,
            "Type=notify",
            "run --service",
            &format!("PATH={}:", world.path("bin").display()),
        ],
    );
    assert_eq!(
        Vec::from_iter(
            lines(world.path("calls"))
                .into_iter()
                .skip_while(|call| !call.contains("daemon-reload"))
                .filter(|call| !call.contains("reset-failed"))
                .take(3)
        ),
        [
            "--user daemon-reload",
            "--user enable agy-hookd.service",
            "--user restart agy-hookd.service"
        ]
    );
    assert_has(&world.output(&["service", "status"]), &["running"]);

    let app_files = [
        world.path(".local/share/applications/agy-hookd.desktop"),
        world.path(".local/share/icons/hicolor/scalable/apps/agy-hookd.svg"),
    ];
    assert!(app_files.iter().all(|file| file.exists()));

    world.output(&["service", "uninstall"]);
    assert!(!app_files.iter().any(|file| file.exists()));
    assert!(!world.path(UNIT).exists() && !world.path("up").exists());
    assert_has(&world.output(&["service", "uninstall"]), &["not installed"]);
}

#[test]
fn with_no_user_manager_it_says_what_was_done_and_how_to_run_without() {
    let world = with_systemctl(
        "[ $2 = disable ] && echo Removed a link >&2; echo Failed to connect to bus >&2; exit 1",
    );
    let ran = world.run(&["service", "install"]);
    assert_eq!(ran.code, 1);
    assert_has(
        &ran.err,
        &[
            "Failed to connect to bus",
            "written and enabled",
            "not started",
            "`agy-hookd run`",
        ],
    );
    let link = world.path(".config/systemd/user/default.target.wants/agy-hookd.service");
    assert!(link.exists());
    assert_has(
        &world.output(&["service", "uninstall"]),
        &["removed", "could not stop it (Failed to connect to bus)"],
    );
    assert!(!link.is_symlink());
}

#[test]
fn a_bad_config_or_someone_elses_unit_stops_the_install() {
    let world = with_systemctl("");
    world.write(UNIT, "mine");
    for action in ["install", "uninstall"] {
        assert_has(
            &world.run(&["service", action]).err,
            &["not written by agy-hookd"],
        );
    }
    assert_eq!(read(world.path(UNIT)), "mine");
    assert_eq!(
        world
            .run(&["service", "install", "--config", "absent"])
            .code,
        78
    );
    assert!(
        lines(world.path("calls"))
            .iter()
            .all(|call| call.contains(" show "))
    );
}

#[test]
fn paths_are_absolute_and_escaped() {
    let world = World::new();
    let home = world.home.display();
    let unit = world.output(&[
        "service",
        "print",
        "--config",
        "c.toml",
        "--data-dir",
        ODD,
        "--data-dir",
        "new\nline",
    ]);
    assert_has(
        &unit,
        &[&format!(
            r#" run --config {home}/c.toml --data-dir "{home}/my \"odd\" 100%% $$HOME\\dir" --data-dir "{home}/new\x0aline""#
        )],
    );
}

/// Installs a version as Homebrew does, and removes the one before it.
fn brew(world: &World, version: u32) {
    let script = format!(
        "rm -rf Cellar; mkdir -p Cellar/{version}; cp {BINARY} Cellar/{version}
        ln -sf ../Cellar/{version}/agy-hookd bin/agy-hookd"
    );
    let status = world.program("sh").args(["-ec", &script]).status();
    assert!(status.unwrap().success());
}

#[test]
fn the_unit_and_the_launcher_have_the_path_by_which_we_were_called() {
    let world = with_systemctl("[ $2 != is-active ]");
    brew(&world, 1);
    let stable = world.path("bin/agy-hookd").display().to_string();
    for call in [
        "agy-hookd",
        "bin/agy-hookd",
        "Cellar/1/../../bin/agy-hookd",
        &stable,
    ] {
        let line = format!("{call} service install");
        let output = world.program("sh").args(["-c", &line]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        assert_has(
            &read(world.path(UNIT)),
            &[&format!("ExecStart={stable} run")],
        );
        let launcher = read(world.path(".local/share/applications/agy-hookd.desktop"));
        assert_has(&launcher, &[&stable]);
    }
    // A name that leads to another program does not count.
    let unit = world.command(&["service", "print"]).arg0("sh").output();
    let unit = String::from_utf8(unit.unwrap().stdout).unwrap();
    assert_has(&unit, &[&format!("ExecStart={BINARY} run")]);
}

#[test]
fn a_hook_still_finds_agy_hookd_after_an_upgrade_has_removed_the_daemons_version() {
    let world = World::new();
    brew(&world, 1);
    world.config(format!(
        "[[hook]]\nname = 'own'\non = 'turn_end:denied'\nrun = 'agy-hookd --version'{RECORDER}"
    ));
    let daemon = world.start(world.program("sh").args(["-c", "exec agy-hookd run"]));
    let mut stage = Stage::with(daemon, world);
    brew(&stage.world, 2);
    stage.start();
    stage.ask();
    stage.end(DENY, "answered:denied turn_end:denied");
    assert_eq!(stage.world.outcomes("turn_end:denied")[0], "own ok");
}

#[test]
fn a_path_entry_that_dies_with_the_shell_is_written_as_the_folder_that_it_leads_to() {
    let mut world = World::new();
    world.write("fnm/v22/bin/npx", "");
    symlink("v22", world.path("fnm/default")).unwrap();
    let shells = world.home.with_file_name("fnm_multishells");
    fs::create_dir(&shells).unwrap();
    let entry = |shell: &str| {
        symlink(world.path("fnm/default"), shells.join(shell)).unwrap();
        format!("{}/{shell}/bin", shells.display())
    };
    let path = format!("{}:{}:/not/yet:.:/usr/bin", entry("1"), entry("2"));
    world.env.push(("PATH".into(), path));
    let lasting = world.path("fnm/default/bin");
    assert_has(
        &world.output(&["service", "print"]),
        &[&format!("=PATH={}:/not/yet:/usr/bin\n", lasting.display())],
    );
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit_and_reads_back_the_same_paths() {
    let world = World::new();
    let unit = world.write(UNIT, world.output(&["service", "print", "--data-dir", ODD]));
    let verify = |level| {
        let mut command = world.program("systemd-analyze");
        command
            .args(["--user", "--recursive-errors=no", "--man=no", "verify"])
            .arg(&unit)
            .env("SYSTEMD_LOG_LEVEL", level)
            .output()
            .unwrap()
    };
    let verdict = verify("warning");
    assert!(
        verdict.status.success() && !String::from_utf8_lossy(&verdict.stderr).contains("agy-hookd"),
        "{verdict:?}"
    );
    // The dump quotes for a shell, and comes before `$$` becomes `$`.
    assert_has(
        &String::from_utf8_lossy(&verify("debug").stdout),
        &[r#"/my \"odd\" 100% \$\$HOME\\dir""#],
    );
    assert!(
        world
            .program("systemctl")
            .args(["--user", "enable", "agy-hookd"])
            .env("SYSTEMD_OFFLINE", "1")
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn lines_for_the_journal_have_their_levels_and_no_time() {
    let world = World::new();
    let journal = world.write("journal", "");
    let metadata = fs::metadata(&journal).unwrap();
    let run = || {
        let input = File::open(world.write(
            "input",
            format!("garbage\n{}", event("turn_start", json!({}))),
        ))
        .unwrap();
        let mut command = world.command(&["run", "--events", "-"]);
        command
            .env(
                "JOURNAL_STREAM",
                format!("{}:{}", metadata.dev(), metadata.ino()),
            )
            .stdin(input)
            .stderr(File::create(&journal).unwrap())
            .status()
            .unwrap();
        format!("\n{}", read(&journal))
    };
    assert_has(
        &run(),
        &["\n<6>watching", "\n<4>skipped line 1", "\n<6>turn_start"],
    );
    world.config("x");
    assert_has(&run(), &["\n<3>agy-hookd: "]);
}
