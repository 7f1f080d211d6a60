//! Asks the daemon's helper process directly, which is exact where the daemon would wait 20 s.

use std::fs::{File, FileTimes};
use std::os::unix::fs::OpenOptionsExt;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::world::*;

pub const AWAY: &str = "NotLooking";
pub const LIKELY: &str = "LikelyLooking";
pub const LOOKING: &str = "Looking";

/// To put before agy's command. The fake agy reads no keys, so this reads them for it.
pub const KEY_READER: &str = "~/bin/read-keys";

pub struct Probe {
    helper: Running,
    terminal: Value,
    last_number: u64,
}

#[derive(Clone, Copy)]
pub struct Watch(u64);

pub fn install_key_reader(world: &World) {
    let script = "#!/bin/sh\nstty -icanon </dev/tty\ncat </dev/tty >/dev/null &\nexec \"$@\"\n";
    world.executable("bin/read-keys", script);
}

/// Makes it seem that nothing has been read from a terminal for a minute.
pub fn forget_keys(tty: &str) {
    let flags = nix::fcntl::OFlag::O_NOCTTY.bits();
    let terminal = File::options().write(true).custom_flags(flags).open(tty);
    let times = FileTimes::new().set_accessed(SystemTime::now() - Duration::from_secs(60));
    terminal.unwrap().set_times(times).unwrap();
}

impl Probe {
    /// It asks about the terminal of this event.
    pub fn of(event: &Value, world: &World) -> Self {
        let mut command = world.command(&["presence", "serve"]);
        Self {
            helper: world.spawn(command.stdin(Stdio::piped())),
            terminal: json!({
                "pid": event["pid"],
                "tty": event["tty"],
                "tmux_pane": event["tmux_pane"],
                "tmux_socket": event["tmux_socket"],
                "started": Timestamp::now(),
            }),
            last_number: 0,
        }
    }

    pub fn tty(&self) -> &str {
        self.terminal["tty"].as_str().unwrap()
    }

    pub fn focus(&mut self) -> String {
        let number = self.request("Ask", self.terminal.clone());
        self.await_finding(number)
    }

    #[track_caller]
    pub fn await_focus(&mut self, expected: &str) {
        self.await_focus_after(expected, || {});
    }

    /// Does `act` before each question.
    #[track_caller]
    pub fn await_focus_after(&mut self, expected: &str, act: impl Fn()) {
        until(expected, || {
            act();
            let found = self.focus();
            if found == expected {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(100));
            Err(found)
        });
    }

    /// Returns after the first look, which must find no sign.
    #[track_caller]
    pub fn watch(&mut self) -> Watch {
        let watch = Watch(self.request("Watch", self.terminal.clone()));
        self.assert_unseen(watch);
        watch
    }

    /// All terminals are looked at together, so the news that another is gone proves a look.
    #[track_caller]
    pub fn assert_unseen(&mut self, watch: Watch) {
        let marker = self.request("Watch", json!({ "tty": "/dev/pts/none" }));
        assert_eq!(self.await_finding(marker), "TerminalGone");
        assert_eq!(self.finding(watch.0), None);
    }

    #[track_caller]
    pub fn await_seen(&self, watch: Watch) {
        assert_eq!(self.await_finding(watch.0), "Seen");
    }

    /// The user does `act` until it is noticed: input in a watch's first second may not count.
    #[track_caller]
    pub fn await_seen_after(&self, watch: Watch, act: impl Fn()) {
        until_true("a sign of the user", || {
            act();
            std::thread::sleep(Duration::from_millis(200));
            self.finding(watch.0).is_some()
        });
        self.await_seen(watch);
    }

    #[track_caller]
    pub fn await_terminal_gone(&self, watch: Watch) {
        assert_eq!(self.await_finding(watch.0), "TerminalGone");
    }

    fn request(&mut self, kind: &str, terminal: Value) -> u64 {
        self.last_number += 1;
        let number = self.last_number;
        let fields = json!({ "number": number, "terminal": terminal, "since": Timestamp::now() });
        self.helper.send(&json!({ kind: fields }));
        number
    }

    fn finding(&self, number: u64) -> Option<String> {
        let parse = |line: String| serde_json::from_str::<Value>(&line).unwrap();
        let mut replies = lines(&self.helper.out).into_iter().map(parse);
        let reply = replies.find(|reply| reply["number"] == number)?;
        reply["finding"].as_str().map(str::to_owned)
    }

    #[track_caller]
    fn await_finding(&self, number: u64) -> String {
        until("the helper's reply", || {
            self.finding(number).ok_or_else(|| self.helper.log())
        })
    }
}
