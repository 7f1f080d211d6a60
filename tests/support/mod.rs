//! The harness. Every wait is for a condition, with a deadline.

pub mod desktop;
pub mod probe;

use std::fs::{self, File};
use std::io::Write as _;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

pub use agy_hookd::agy::fake::{Agy, Ending, Script, Write};
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
pub use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = crate::BINARY;
pub const DENY: Ending = Ending::Deny { run: None };
/// A hook that writes every event where [`Running::next`] reads it.
pub const RECORDER: &str = r#"
[[hook]]
name = "recorder"
on = ["conversation_open", "turn_start", "waiting", "answered", "turn_end", "conversation_close"]
subagents = true
nested = true
shell = 'cat >> "$EVENTS"'
"#;

fn serial() -> u32 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// `check` returns what it has seen so far as its error.
#[track_caller]
pub fn until<T>(what: &str, check: impl FnMut() -> Result<T, String>) -> T {
    within(crate::DEADLINE_SECONDS, what, check)
}

#[track_caller]
pub fn within<T>(seconds: u64, what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match check() {
            Ok(value) => return value,
            Err(seen) => assert!(
                Instant::now() < deadline,
                "gave up waiting for {what}; saw:\n{seen}"
            ),
        }
        thread::sleep(Duration::from_millis(2));
    }
}

#[track_caller]
pub fn until_true(what: &str, mut check: impl FnMut() -> bool) {
    until(what, || check().then_some(()).ok_or_else(String::new));
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_fields(event: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(event.get(name), Some(value), "{name} of {event}");
    }
}

pub fn read(path: impl AsRef<Path>) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The lines that are complete so far.
pub fn lines(path: impl AsRef<Path>) -> Vec<String> {
    read(path)
        .split_inclusive('\n')
        .filter_map(|line| line.strip_suffix('\n'))
        .map(str::to_owned)
        .collect()
}

pub fn hostname() -> String {
    read("/proc/sys/kernel/hostname").trim().to_owned()
}

pub fn signal(pid: u32, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid as i32), signal).unwrap();
}

pub fn is_alive(pid: &str) -> bool {
    let stat = read(format!("/proc/{pid}/stat"));
    !stat.is_empty() && !stat.contains(") Z ")
}

/// `event` or `event:reason`.
pub fn name(event: &Value) -> String {
    let kind = event["event"].as_str().unwrap();
    event["reason"]
        .as_str()
        .map_or(kind.to_owned(), |reason| format!("{kind}:{reason}"))
}

pub trait Play {
    fn does(&mut self, writes: impl IntoIterator<Item = Write>);
}

impl Play for Agy {
    #[track_caller]
    fn does(&mut self, writes: impl IntoIterator<Item = Write>) {
        self.play(writes).unwrap();
    }
}

pub struct World {
    root: TempDir,
    pub home: PathBuf,
    pub data: PathBuf,
    /// Added to every command's environment.
    pub env: Vec<(String, String)>,
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl World {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let home = root.path().canonicalize().unwrap().join("home");
        fs::create_dir_all(root.path().join("capture")).unwrap();
        fs::create_dir_all(home.join("bin")).unwrap();
        Self {
            data: home.join(".gemini/antigravity-cli"),
            home,
            root,
            env: Vec::new(),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.join(name)
    }

    pub fn state(&self, name: &str) -> PathBuf {
        self.path(".local/state/agy-hookd").join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        path
    }

    /// Another process writes it, or a thread that forks meanwhile would make it "text file busy".
    pub fn executable(&self, name: &str, content: &str) {
        let mut write = Command::new("sh");
        assert!(
            write
                .args(["-c", r#"printf %s "$1" > "$0" && chmod 755 "$0""#])
                .arg(self.path(name))
                .arg(content)
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn config(&self, text: impl AsRef<[u8]>) -> PathBuf {
        self.write(".config/agy-hookd/config.toml", text)
    }

    pub fn search_path(&self) -> String {
        let folder = Path::new(BINARY).parent().unwrap().display();
        format!(
            "{}:{folder}:{}",
            self.path("bin").display(),
            env::var("PATH").unwrap()
        )
    }

    /// Any program, cut off from the real user's files, bus and tmux.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.home)
            .env("LANG", "C.UTF-8")
            .current_dir(&self.home)
            .stdin(Stdio::null());
        command.env("PATH", self.search_path());
        command.env(
            "DBUS_SESSION_BUS_ADDRESS",
            format!("unix:path={}", self.path("no-bus").display()),
        );
        command
            .env("XDG_RUNTIME_DIR", self.root.path())
            .envs(self.env.iter().cloned());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
        let file = self.root.path().join(format!("capture/{}.in", serial()));
        fs::write(&file, input).unwrap();
        let mut running = self.spawn(self.command(arguments).stdin(File::open(file).unwrap()));
        Ran {
            code: running.wait().code().unwrap(),
            out: read(&running.out),
            err: running.log(),
        }
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn output(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
        ran.out
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        serde_json::from_str(&self.output(arguments)).unwrap()
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        let out = self.root.path().join(format!("capture/{}.out", serial()));
        let log = out.with_extension("log");
        let append = |path| {
            File::options()
                .append(true)
                .create(true)
                .open(path)
                .unwrap()
        };
        let child = command
            .env("EVENTS", &out)
            .stdout(append(&out))
            .stderr(append(&log))
            .spawn()
            .unwrap();
        Running {
            child,
            out,
            log,
            taken: 0,
        }
    }

    /// Returns once it has taken its first look.
    pub fn start(&self, command: &mut Command) -> Running {
        let running = self.spawn(command);
        running.await_log("watching");
        running
    }

    pub fn watch(&self) -> Running {
        self.start(&mut self.command(&["watch", "--json"]))
    }

    pub fn daemon(&self, config: &str) -> Running {
        self.config(config);
        self.start(&mut self.command(&["run"]))
    }

    /// A daemon that is told its events by [`Running::send`].
    pub fn relay(&self, config: &str) -> Running {
        self.config(config);
        self.relay_as_configured()
    }

    pub fn relay_as_configured(&self) -> Running {
        self.start(
            self.command(&["run", "--events", "-"])
                .stdin(Stdio::piped()),
        )
    }

    /// For a daemon that another program has started.
    pub fn daemon_pid(&self) -> u32 {
        let said = self.run(&["doctor"]).out;
        let pid = said.split_once("with pid ").unwrap().1;
        pid.split_whitespace().next().unwrap().parse().unwrap()
    }

    pub fn agy(&self) -> Agy {
        self.agy_in(&self.data)
    }

    /// An agy on a terminal of its own, which this command makes for the program that follows it.
    pub fn agy_inside(&self, terminal: &str) -> Agy {
        let mut holder = self.program("sh");
        let agy = "exec agy-hookd fake-agy </proc/$$/fd/0 >/proc/$$/fd/1";
        holder.args([
            "-c",
            &format!("{terminal} sh -c \"{agy}\" >/dev/null & exec sleep 3600"),
        ]);
        Agy::start(holder, &self.data).unwrap()
    }

    /// An agy with another data directory, which may be relative to HOME.
    pub fn agy_in(&self, data: impl AsRef<Path>) -> Agy {
        Agy::start(self.program(BINARY), &self.home.join(data)).unwrap()
    }

    #[track_caller]
    pub fn await_lines(&self, name: &str, count: usize) -> Vec<String> {
        until(name, || {
            Some(lines(self.path(name)))
                .filter(|lines| lines.len() >= count)
                .ok_or_else(|| read(self.path(name)))
        })
    }

    /// Each hook's outcome for the newest event of this name, once none is pending. The built-in
    /// notifications are left out.
    #[track_caller]
    pub fn outcomes(&self, of: &str) -> Vec<String> {
        of_hooks(self.outcomes_where(|event| name(event) == of))
    }

    /// For a name that has fired before, as the history is written after the hooks have started.
    #[track_caller]
    pub fn outcomes_of(&self, this: &Value) -> Vec<String> {
        of_hooks(self.outcomes_where(|event| event["time"] == this["time"]))
    }

    /// What became of the built-in notification of an event, such as `ok` or `skipped pause`.
    #[track_caller]
    pub fn notification_of(&self, this: &Value) -> Option<String> {
        let all = self.outcomes_where(|event| event["time"] == this["time"]);
        all.iter()
            .find_map(|line| Some(line.strip_prefix(BUILT_IN)?.to_owned()))
    }

    #[track_caller]
    fn outcomes_where(&self, is_it: impl Fn(&Value) -> bool) -> Vec<String> {
        until("the outcomes", || {
            let history = self.json(&["history", "--json"]);
            let hooks = history
                .iter()
                .rfind(|event| is_it(event))
                .map(|event| event["hooks"].as_array().unwrap());
            let text = |hook: &Value, key: &str| hook[key].as_str().unwrap_or_default().to_owned();
            let line = |hook| {
                format!(
                    "{} {} {}",
                    text(hook, "hook"),
                    text(hook, "outcome"),
                    text(hook, "why")
                )
                .trim_end()
                .to_owned()
            };
            let done = hooks.filter(|hooks| hooks.iter().all(|hook| hook["outcome"] != "pending"));
            done.map(|hooks| hooks.iter().map(line).collect())
                .ok_or_else(|| format!("{history:#?}"))
        })
    }
}

const BUILT_IN: &str = "notifications ";

fn of_hooks(mut outcomes: Vec<String>) -> Vec<String> {
    outcomes.retain(|line| !line.starts_with(BUILT_IN));
    outcomes
}

/// A process of ours. It is killed when it is dropped.
pub struct Running {
    pub child: Child,
    pub out: PathBuf,
    log: PathBuf,
    taken: usize,
}

impl Running {
    pub fn log(&self) -> String {
        read(&self.log)
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        self.await_log_count(text, 1);
    }

    #[track_caller]
    pub fn await_log_count(&self, text: &str, count: usize) {
        until(text, || {
            (self.log().matches(text).count() >= count)
                .then_some(())
                .ok_or_else(|| self.log())
        });
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        let line = until("an event", || {
            lines(&self.out)
                .get(self.taken)
                .cloned()
                .ok_or_else(|| read(&self.out) + &self.log())
        });
        self.taken += 1;
        serde_json::from_str(&line).unwrap()
    }

    /// Takes the next events, which must have these names. Returns the last.
    #[track_caller]
    pub fn expect(&mut self, names: &str) -> Value {
        let mut last = Value::Null;
        for expected in names.split(' ') {
            last = self.next();
            assert_eq!(
                name(&last),
                expected,
                "in:\n{}{}",
                read(&self.out),
                self.log()
            );
        }
        last
    }

    /// Proves that all writes so far have been read and have fired nothing more: a whole turn of
    /// another conversation comes through first.
    #[track_caller]
    pub fn expect_nothing(&mut self, agy: &mut Agy) {
        self.pass_marker(agy, false);
    }

    /// The same, past the second for which a turn's end can wait: the other turn's store never ends.
    #[track_caller]
    pub fn expect_nothing_for_a_while(&mut self, agy: &mut Agy) {
        self.pass_marker(agy, true);
    }

    #[track_caller]
    fn pass_marker(&mut self, agy: &mut Agy, slow: bool) {
        let mut marker = Script::new(&format!("marker-{}", serial()));
        agy.does(if slow {
            marker.prompt()
        } else {
            vec![marker.running()]
        });
        assert_eq!(self.expect("turn_start")["conversation_id"], marker.id);
        agy.does([marker.idle()]);
        assert_eq!(
            self.expect("turn_end:unknown")["conversation_id"],
            marker.id
        );
    }

    pub fn send(&mut self, event: &Value) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{event}").unwrap();
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    /// Runs `meanwhile` while the process is stopped.
    pub fn frozen(&self, meanwhile: impl FnOnce()) {
        self.signal(Signal::SIGSTOP);
        let is_stopped = |task: PathBuf| read(task.join("stat")).contains(") T ");
        until_true("the stop", || self.tasks().into_iter().all(is_stopped));
        meanwhile();
        self.signal(Signal::SIGCONT);
    }

    pub fn tasks(&self) -> Vec<PathBuf> {
        fs::read_dir(format!("/proc/{}/task", self.child.id()))
            .unwrap()
            .map(|task| task.unwrap().path())
            .collect()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        let log = self.log.clone();
        until("the exit", || {
            self.child.try_wait().unwrap().ok_or_else(|| read(&log))
        })
    }

    /// Ends it as a user would, and so lets its hooks end.
    #[track_caller]
    pub fn stop(&mut self) {
        match self.child.stdin.take() {
            Some(input) => drop(input),
            None => self.signal(Signal::SIGTERM),
        }
        assert!(self.wait().success(), "{}", self.log());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A watcher, and an agy with the conversation `c` open and one turn behind it.
pub struct Stage {
    pub watch: Running,
    pub agy: Agy,
    pub c: Script,
    pub world: World,
}

impl Stage {
    pub fn new() -> Self {
        let world = World::new();
        Self::with(world.watch(), world)
    }

    /// The watcher is a daemon with the recorder and these hooks.
    pub fn daemon(hooks: &str) -> Self {
        let world = World::new();
        Self::with(world.daemon(&format!("{hooks}{RECORDER}")), world)
    }

    pub fn with(watch: Running, world: World) -> Self {
        let mut stage = Self {
            watch,
            agy: world.agy(),
            c: Script::new("c"),
            world,
        };
        stage.agy.does(stage.c.open());
        stage.watch.expect("conversation_open");
        stage.start();
        stage.end(Ending::Reply, "turn_end:completed");
        stage
    }

    #[track_caller]
    pub fn start(&mut self) -> Value {
        self.act(Script::prompt, "turn_start")
    }

    #[track_caller]
    pub fn ask(&mut self) -> Value {
        self.act(|c| c.ask_permission("rm -rf build"), "waiting:permission")
    }

    #[track_caller]
    pub fn end(&mut self, ending: Ending, events: &str) -> Value {
        self.act(|c| c.end(ending), events)
    }

    #[track_caller]
    pub fn act<W: IntoIterator<Item = Write>>(
        &mut self,
        writes: impl FnOnce(&mut Script) -> W,
        events: &str,
    ) -> Value {
        self.agy.does(writes(&mut self.c));
        self.watch.expect(events)
    }

    /// These writes fire nothing.
    #[track_caller]
    pub fn quietly<W: IntoIterator<Item = Write>>(
        &mut self,
        writes: impl FnOnce(&mut Script) -> W,
    ) {
        self.agy.does(writes(&mut self.c));
        self.watch.expect_nothing(&mut self.agy);
    }

    /// kill -9, and a new process for what follows.
    pub fn crash(&mut self) {
        drop(std::mem::replace(&mut self.agy, self.world.agy()));
    }

    /// A [`Self::crash`] that fires these events.
    #[track_caller]
    pub fn kill(&mut self, events: &str) {
        self.crash();
        self.watch.expect(events);
    }

    /// Kills the daemon, and starts another after `meanwhile`.
    pub fn restart(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.watch.signal(Signal::SIGKILL);
        self.watch.wait();
        meanwhile(self);
        self.watch = self.world.start(&mut self.world.command(&["run"]));
    }
}

/// Splits writes into the row's and the store's, so that either can lag.
pub fn row_and_store(writes: Vec<Write>) -> (Vec<Write>, Vec<Write>) {
    writes
        .into_iter()
        .partition(|write| matches!(write, Write::Summaries(_)))
}

pub fn sql(statement: &str) -> [Write; 1] {
    [Write::Summaries(statement.to_owned())]
}

/// A line for `run --events -`.
pub fn event(name: &str, fields: Value) -> Value {
    let (kind, reason) = name
        .split_once(':')
        .map_or((name, None), |(kind, reason)| (kind, Some(reason)));
    let mut event = json!({ "v": 1, "event": kind, "reason": reason, "conversation_id": "c" });
    event
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    event
}
