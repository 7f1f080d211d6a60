//! A real tmux server. Its clients attach from the panes of a second one.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;

use super::*;

/// A server with agy's pane `%0` and the pane `%1` in the session `work`, and `%2` in `mail`.
pub struct Tmux {
    home: PathBuf,
    path: String,
    /// By pid, since their sockets may be deleted first.
    servers: RefCell<BTreeSet<i32>>,
}

impl Tmux {
    /// From now on, the world's agy runs in pane `%0`.
    pub fn start(world: &mut World) -> Self {
        let tmux = Self {
            home: world.home.clone(),
            path: world.search_path(),
            servers: RefCell::default(),
        };
        tmux.ask("new-session -d -s work cat ; new-window -d cat ; new-session -d -s mail cat ; set -g focus-events on");
        tmux.servers.borrow_mut().insert(
            tmux.ask("display-message -p #{pid}")
                .trim()
                .parse()
                .unwrap(),
        );
        world.env.extend([
            (
                "TMUX".into(),
                format!("{},1,0", world.path("tmux").display()),
            ),
            ("TMUX_PANE".into(), "%0".into()),
        ]);
        tmux
    }

    fn server(&self, name: &str) -> Command {
        let mut command = Command::new("tmux");
        command
            .env_remove("TMUX")
            .env("HOME", &self.home)
            .env("PATH", &self.path)
            .env_remove("XDG_STATE_HOME")
            .env_remove("XDG_CONFIG_HOME")
            .env("SHELL", "/bin/sh")
            .current_dir(&self.home);
        command
            .args(["-f", "/dev/null", "-S"])
            .arg(self.home.join(name));
        command
    }

    pub fn ask(&self, words: &str) -> String {
        let output = self.server("tmux").args(words.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a command in a terminal of its own.
    pub fn terminal(&self, name: &str, command: &str) {
        assert!(
            self.server("terminals")
                .args(["new-session", "-d", "-x", "160", "-s", name, command])
                .status()
                .unwrap()
                .success()
        );
        self.servers.borrow_mut().insert(
            self.of_terminals("display-message -p #{pid}")
                .trim()
                .parse()
                .unwrap(),
        );
    }

    pub fn of_terminals(&self, words: &str) -> String {
        String::from_utf8(
            self.server("terminals")
                .args(words.split(' '))
                .output()
                .unwrap()
                .stdout,
        )
        .unwrap()
    }

    pub fn attach(&self, session: &str) {
        self.terminal(
            session,
            &format!("TMUX= tmux -S ~/tmux attach -t {session}"),
        );
        until_true("the client", || {
            self.ask("list-clients -F #{session_name}")
                .contains(session)
        });
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        for &pid in self.servers.get_mut().iter() {
            // The server of the terminals ends by itself with its last client.
            let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid), Signal::SIGTERM);
        }
    }
}
