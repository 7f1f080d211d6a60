//! Asks a helper process directly, which is exact where the daemon would wait 20 s.

use std::cell::RefCell;
use std::fs::{File, FileTimes};
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use crate::support::*;

pub const AWAY: &str = "Unknown";
pub const LIKELY: &str = "Likely";
pub const LOOKING: &str = "Certain";

/// To put before agy's command. The fake agy reads no keys, so this reads them for it.
pub const KEY_READER: &str = "~/bin/read-keys";

pub struct Probe {
    command: Command,
    socket: PathBuf,
    terminal: Value,
    watches: Vec<Helper>,
    last_id: u64,
}

#[derive(Clone, Copy)]
pub struct Watch(usize);

/// A helper ends when it has nothing to do, so each question and each watch gets its own.
struct Helper {
    child: std::process::Child,
    stream: UnixStream,
    heard: RefCell<Vec<u8>>,
}

pub fn install_key_reader(world: &World) {
    let script = "#!/bin/sh\nstty -icanon </dev/tty\ncat </dev/tty >/dev/null &\nexec \"$@\"\n";
    world.executable("bin/read-keys", script);
}

/// Makes it seem that nothing has been read from a terminal for a minute.
pub fn forget_keys(tty: &str) {
    date_last_key(tty, Duration::from_secs(60));
}

pub fn date_last_key(tty: &str, ago: Duration) {
    let flags = nix::fcntl::OFlag::O_NOCTTY.bits();
    let terminal = File::options().write(true).custom_flags(flags).open(tty);
    let times = FileTimes::new().set_accessed(SystemTime::now() - ago);
    terminal.unwrap().set_times(times).unwrap();
}

impl Probe {
    /// It asks about the terminal of this event.
    pub fn of(event: &Value, world: &World) -> Self {
        Self {
            command: world.command(&["desktop-helper"]),
            socket: world.path("probe"),
            terminal: json!({
                "pid": event["pid"],
                "tty": event["tty"],
                "tmux_pane": event["tmux_pane"],
                "tmux_socket": event["tmux_socket"],
                "started": Timestamp::now(),
            }),
            watches: Vec::new(),
            last_id: 0,
        }
    }

    pub fn tty(&self) -> &str {
        self.terminal["tty"].as_str().unwrap()
    }

    pub fn focus(&mut self) -> String {
        let helper = self.start(json!({ "AskFocus": self.terminal }));
        helper.await_answer(0)["Focus"].as_str().unwrap().to_owned()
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
        let watch = Watch(self.watches.len());
        let helper = self.start(watch_request("agy", &self.terminal));
        self.watches.push(helper);
        self.assert_unseen(watch);
        watch
    }

    /// All terminals are looked at together, so the news that another is gone proves a look.
    #[track_caller]
    pub fn assert_unseen(&mut self, watch: Watch) {
        self.last_id += 1;
        let helper = &self.watches[watch.0];
        let marker = watch_request("marker", &json!({ "tty": "/dev/pts/none" }));
        send(&helper.stream, self.last_id, marker);
        assert_eq!(helper.await_answer(self.last_id), "Done");
        assert_eq!(helper.answer(0), None);
    }

    #[track_caller]
    pub fn await_seen(&self, watch: Watch) {
        assert_eq!(self.watches[watch.0].await_answer(0), "Seen");
    }

    /// The user does `act` until it is noticed: input in a watch's first second may not count.
    #[track_caller]
    pub fn await_seen_after(&self, watch: Watch, act: impl Fn()) {
        until_true("a sign of the user", || {
            act();
            std::thread::sleep(Duration::from_millis(200));
            self.watches[watch.0].answer(0).is_some()
        });
        self.await_seen(watch);
    }

    #[track_caller]
    pub fn await_terminal_gone(&self, watch: Watch) {
        assert_eq!(self.watches[watch.0].await_answer(0), "Done");
    }

    /// Its first request has the id 0.
    fn start(&mut self, request: Value) -> Helper {
        let listener = UnixListener::bind(&self.socket).unwrap();
        let stream = UnixStream::connect(&self.socket).unwrap();
        std::fs::remove_file(&self.socket).unwrap();
        send(&stream, 0, request);
        stream.set_nonblocking(true).unwrap();
        Helper {
            child: self.command.stdin(OwnedFd::from(listener)).spawn().unwrap(),
            stream,
            heard: RefCell::default(),
        }
    }
}

fn watch_request(name: &str, terminal: &Value) -> Value {
    json!({ "Watch": { "name": name, "terminal": terminal, "since": Timestamp::now() } })
}

fn send(mut stream: &UnixStream, id: u64, request: Value) {
    let line = format!("{}\n", json!({ "id": id, "request": request }));
    stream.write_all(line.as_bytes()).unwrap();
}

impl Helper {
    fn answer(&self, id: u64) -> Option<Value> {
        let mut heard = self.heard.borrow_mut();
        // It keeps what has come, and then fails as no more has.
        let _ = (&self.stream).read_to_end(&mut heard);
        let replies = serde_json::Deserializer::from_slice(&heard).into_iter::<Value>();
        let mut replies = replies.map_while(Result::ok);
        Some(replies.find(|reply| reply["id"] == id)?["answer"].clone())
    }

    #[track_caller]
    fn await_answer(&self, id: u64) -> Value {
        until("the helper's answer", || {
            self.answer(id).ok_or_else(String::new)
        })
    }
}

impl Drop for Helper {
    /// Killed, it could leave a script in KWin.
    fn drop(&mut self) {
        let _ = self.stream.shutdown(std::net::Shutdown::Both);
        let _ = self.child.wait();
    }
}
