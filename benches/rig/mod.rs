//! What both benchmarks need: a throwaway HOME, a filled table, a daemon, and its figures.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use agy_hookd::agy::fake::{Agy, Ending, Script, Write};
use anyhow::Result;
use nix::sys::signal::{Signal, killpg};
use nix::sys::stat::Mode;
use nix::unistd::{Pid, mkfifo};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_agy-hookd");

pub struct Home {
    root: TempDir,
    pub data: PathBuf,
    /// The address of a session bus for all commands.
    pub bus: Option<String>,
}

impl Home {
    /// With this many old conversations, of about 600 bytes each.
    pub fn new(rows: u32) -> Result<Self> {
        let root = TempDir::new()?;
        let home = Self {
            data: root.path().join(".gemini/antigravity-cli"),
            root,
            bus: None,
        };
        fs::create_dir_all(home.data.join("presence"))?;
        fs::create_dir_all(home.data.join("conversations"))?;
        let mut agy = home.agy()?;
        agy.play([Write::Summaries(format!(
            "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})
             INSERT INTO conversation_summaries (conversation_id, title, preview, step_count, status, raw_summary)
             SELECT lower(hex(randomblob(18))), 'An old conversation', printf('%.*c', 200, 'p'), 40, 'CASCADE_RUN_STATUS_IDLE', zeroblob(250) FROM n"
        ))])?;
        agy.exit()?;
        Ok(home)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", self.root.path())
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        let no_bus = format!("unix:path={}", self.path("no-bus").display());
        command.env(
            "DBUS_SESSION_BUS_ADDRESS",
            self.bus.as_ref().unwrap_or(&no_bus),
        );
        command.env("XDG_RUNTIME_DIR", self.root.path());
        command.current_dir(self.root.path()).stdin(Stdio::null());
        command
    }

    /// Makes a FIFO, and opens it both ways so that it never reads as closed.
    pub fn fifo(&self, name: &str) -> Result<File> {
        mkfifo(&self.path(name), Mode::S_IRWXU)?;
        Ok(File::options()
            .read(true)
            .write(true)
            .open(self.path(name))?)
    }

    pub fn agy(&self) -> Result<Agy> {
        Agy::start(self.command(BINARY), &self.data)
    }

    /// Plays turns until a store's log has the size at which the engine's levels off.
    pub fn fill_log(&self, agy: &mut Agy, c: &mut Script) -> Result<()> {
        let log = self.data.join(format!("conversations/{}.db-wal", c.id));
        while fs::metadata(&log).map_or(0, |log| log.len()) < 31 << 20 {
            agy.play(c.turn(Ending::Reply))?;
        }
        Ok(())
    }

    /// Starts `run` with this config, and returns how long it took to be ready.
    pub fn daemon(&self, config: &str) -> Result<(Group, Duration)> {
        let file = self.path("config.toml");
        fs::write(&file, config)?;
        self.await_ready(self.command(BINARY).args(["run", "--config"]).arg(file))
    }

    /// Starts a daemon as systemd would, and returns how long it took to be ready.
    pub fn await_ready(&self, command: &mut Command) -> Result<(Group, Duration)> {
        let socket = self.path("ready");
        let _ = fs::remove_file(&socket);
        let systemd = UnixDatagram::bind(&socket)?;
        systemd.set_read_timeout(Some(Duration::from_secs(10)))?;
        command.env("NOTIFY_SOCKET", socket);
        let log = File::create(self.path("log"))?;
        let stream = log.metadata()?;
        command.env(
            "JOURNAL_STREAM",
            format!("{}:{}", stream.dev(), stream.ino()),
        );
        command.stderr(log);
        let start = Instant::now();
        let daemon = Group::spawn(command)?;
        systemd.recv(&mut [0; 64])?;
        Ok((daemon, start.elapsed()))
    }
}

/// A process group of ours, killed when it is dropped.
pub struct Group {
    pub child: Child,
}

impl Group {
    pub fn spawn(command: &mut Command) -> Result<Self> {
        Ok(Self {
            child: command.process_group(0).spawn()?,
        })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.pid()).into()
    }

    /// A figure from `/proc/PID/status`, such as `VmHWM`, in MB.
    pub fn memory(&self, key: &str) -> Result<f64> {
        let status = fs::read_to_string(self.proc("status"))?;
        let kilobytes = status
            .split(&format!("{key}:"))
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next());
        Ok(kilobytes.unwrap_or_default().parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = killpg(self.pid(), Signal::SIGKILL);
        let _ = self.child.wait();
    }
}
