//! Links through a real ssh and sshd, on loopback.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;

use super::{Pair, tunnel};
use crate::support::*;

/// An sshd for this user alone. The laptop's `ssh_config` calls it `box`.
struct Sshd {
    _server: Running,
    ssh: String,
}

impl Sshd {
    fn start(laptop: &World, remote: &World) -> Self {
        for key in ["host-key", "key"] {
            let mut keygen = laptop.program("ssh-keygen");
            assert!(
                keygen
                    .args(["-q", "-t", "ed25519", "-N", "", "-f", key])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        let home = laptop.home.display();
        let port = free_port();
        let config = laptop.write("sshd_config", format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {home}/host-key\nAuthorizedKeysFile {home}/key.pub\nPidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv HOME={}\n",
            remote.home.display()
        ));
        let server = laptop.spawn(
            laptop
                .program("/usr/sbin/sshd")
                .args(["-D", "-e", "-f"])
                .arg(config),
        );
        server.await_log("listening");
        laptop.write(
            "known",
            format!("[127.0.0.1]:{port} {}", read(laptop.path("host-key.pub"))),
        );
        laptop.write("ssh_config", format!("Host box\nHostName 127.0.0.1\nPort {port}\nIdentityFile {home}/key\nUserKnownHostsFile {home}/known\n"));
        Self {
            _server: server,
            ssh: format!("ssh -F {home}/ssh_config box"),
        }
    }

    fn command(&self, remote: &World) -> String {
        format!(
            "{} env -i HOME={} {BINARY}",
            self.ssh,
            remote.home.display()
        )
    }

    /// A config in which ssh itself is the remote's program.
    fn config(&self, remote: &World) -> String {
        format!(
            "[[remote]]\nname = 'box'\nrun = '{}'\n{RECORDER}",
            self.command(remote)
        )
    }
}

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

fn add_to_ssh_config(laptop: &World, lines: &str) {
    laptop.write("ssh_config", read(laptop.path("ssh_config")) + lines);
}

#[test]
#[ignore = "needs OpenSSH"]
fn over_a_real_sshd_a_cut_link_heals() {
    let (laptop, remote) = (World::new(), World::new());
    let server = Sshd::start(&laptop, &remote);
    let command = server.command(&remote);
    let mut pair = Pair::over(&command, laptop, remote);
    pair.stage.start();
    pair.stage.ask();
    pair.outage(Pair::answer_and_ask_again);
    pair.expect_the_difference();
}

#[test]
#[ignore = "needs OpenSSH"]
fn sshs_own_error_is_shown() {
    let (laptop, remote) = (World::new(), World::new());
    let server = Sshd::start(&laptop, &remote);
    let command = server.command(&remote);
    laptop.write("key.pub", "");
    let daemon = laptop.daemon(&tunnel(&laptop, &command));
    daemon.await_log("Permission denied");
    assert_has(
        &laptop.run(&["doctor"]).out,
        &["FAIL  remote", "Permission denied"],
    );
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_link_never_becomes_the_master_of_the_users_own_sessions() {
    let (laptop, remote) = (World::new(), World::new());
    let server = Sshd::start(&laptop, &remote);
    let socket = laptop.path("master");
    add_to_ssh_config(
        &laptop,
        &format!("ControlMaster auto\nControlPath {}\n", socket.display()),
    );
    let mut daemon = laptop.daemon(&server.config(&remote));
    daemon.await_log("the link to box is up");
    assert!(!socket.exists());

    let mut own = laptop.program("sh");
    own.args(["-c", &format!("exec {} cat", server.ssh)]);
    let mut own = laptop.spawn(own.stdin(std::process::Stdio::piped()));
    own.send(&json!("before"));
    assert_eq!(own.next(), "before");
    daemon.stop();
    own.send(&json!("after"));
    assert_eq!(own.next(), "after");
}

#[test]
#[ignore = "needs OpenSSH"]
fn what_the_user_has_set_up_for_a_login_does_not_apply_to_the_link() {
    let (laptop, remote) = (World::new(), World::new());
    let server = Sshd::start(&laptop, &remote);
    let port = free_port();
    add_to_ssh_config(
        &laptop,
        &format!(
            "RequestTTY force\nRemoteCommand tmux attach\nLocalForward 127.0.0.1:{port} 127.0.0.1:{port}\nPermitLocalCommand yes\nLocalCommand touch {}\n",
            laptop.path("ran").display()
        ),
    );
    let daemon = laptop.daemon(&server.config(&remote));
    daemon.await_log("the link to box is up");
    let mut stage = Stage::with(daemon, remote);
    stage.start();
    assert!(TcpListener::bind(("127.0.0.1", port)).is_ok());
    assert!(!laptop.path("ran").exists());
}

#[test]
#[ignore = "needs OpenSSH"]
fn no_password_dialog_opens_and_doctor_says_when_only_the_shell_has_the_agent() {
    let (mut laptop, remote) = (World::new(), World::new());
    let server = Sshd::start(&laptop, &remote);
    let socket = laptop.path("agent").display().to_string();
    let _agent = laptop.spawn(laptop.program("ssh-agent").args(["-D", "-a", &socket]));
    until_true("the agent to take the key", || {
        let mut add = laptop.program("ssh-add");
        add.arg("key")
            .env("SSH_AUTH_SOCK", &socket)
            .output()
            .unwrap()
            .status
            .success()
    });
    let mut lock = laptop.program("ssh-keygen");
    assert!(
        lock.args(["-q", "-p", "-P", "", "-N", "a passphrase", "-f", "key"])
            .output()
            .unwrap()
            .status
            .success()
    );
    laptop.executable("bin/askpass", "#!/bin/sh\ntouch ~/asked");
    let askpass = laptop.path("bin/askpass").display().to_string();
    laptop.env.extend([
        ("DISPLAY".into(), "nowhere".into()),
        ("SSH_ASKPASS".into(), askpass),
    ]);

    let daemon = laptop.daemon(&server.config(&remote));
    daemon.await_log("Permission denied");
    assert!(!laptop.path("asked").exists());
    assert!(!laptop.run(&["doctor"]).out.contains("in this shell only"));
    laptop.env.push(("SSH_AUTH_SOCK".into(), socket));
    assert_has(
        &laptop.run(&["doctor"]).out,
        &["in this shell only", "import-environment SSH_AUTH_SOCK"],
    );
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_tilde_is_our_home_in_sshs_options_and_the_far_home_in_its_command() {
    let (laptop, remote) = (World::new(), World::new());
    let _server = Sshd::start(&laptop, &remote);
    let config = "[[remote]]\nname = 'box'\nrun = 'ssh -F ~/ssh_config box ~/bin/far-hookd'";
    let daemon = laptop.daemon(config);
    daemon.await_log("agy-hookd is not found there");
    symlink(BINARY, remote.path("bin/far-hookd")).unwrap();
    daemon.await_log("the link to box is up");
    assert!(fs::symlink_metadata(laptop.path("bin/far-hookd")).is_err());
}
