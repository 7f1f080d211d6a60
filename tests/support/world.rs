//! A throwaway HOME, and the commands that run in it.

use std::env;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::*;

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
