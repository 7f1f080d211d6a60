//! The fake agy's process, and the handle that drives it. They speak lines of JSON.

use std::io::{self, BufRead, BufReader, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::time::{ClockId, clock_gettime};

use super::script::Write;
use super::writer::Writer;

/// The data directory, and what to write in it.
type Order = (PathBuf, Write);

/// `CLOCK_MONOTONIC` just before the order was carried out, or why it failed.
type Receipt = Result<Duration, String>;

/// Killed when it is dropped.
pub struct Agy {
    data_dir: PathBuf,
    child: Child,
    orders: Option<ChildStdin>,
    receipts: BufReader<ChildStdout>,
}

impl Agy {
    /// `program` runs the `agy-hookd` binary, in the folder and environment that agy should have.
    pub fn start(program: Command, data_dir: &Path) -> Result<Self> {
        Self::start_with(program, data_dir, &[])
    }

    /// An agy with these words on its command line, such as `-p` and a prompt. It ignores them.
    pub fn start_with(mut program: Command, data_dir: &Path, arguments: &[&str]) -> Result<Self> {
        let mut child = program
            .arg("fake-agy")
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let receipts = BufReader::new(child.stdout.take().context("no stdout")?);
        Ok(Self {
            data_dir: data_dir.to_owned(),
            orders: child.stdin.take(),
            receipts,
            child,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Returns `CLOCK_MONOTONIC` from just before the last write.
    pub fn play(&mut self, writes: impl IntoIterator<Item = Write>) -> Result<Duration> {
        let mut writes = writes.into_iter();
        writes.try_fold(Duration::ZERO, |_, write| self.send(write))
    }

    /// A clean exit, which closes the databases.
    pub fn exit(mut self) -> Result<()> {
        self.orders = None;
        Ok(self.child.wait().map(drop)?)
    }

    fn send(&mut self, write: Write) -> Result<Duration> {
        let line = serde_json::to_string(&(&self.data_dir, write))? + "\n";
        self.orders
            .as_mut()
            .context("it has exited")?
            .write_all(line.as_bytes())
            .map_err(|error| anyhow!("the fake agy has gone: {error}"))?;
        let mut receipt = String::new();
        self.receipts.read_line(&mut receipt)?;
        serde_json::from_str::<Receipt>(&receipt)?
            .map_err(|why| anyhow!("the fake agy failed: {why}"))
    }
}

impl Drop for Agy {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Carries out the orders on stdin until it closes.
pub fn serve() -> Result<()> {
    // With no terminal of its own, no hook rings the one where the tests run.
    let _ = nix::unistd::setsid();
    let mut writer = None;
    for line in io::stdin().lines() {
        let (data_dir, write): Order = serde_json::from_str(&line?)?;
        let writer = writer.get_or_insert_with(|| Writer::new(&data_dir));
        let receipt: Receipt = obey(writer, &write).map_err(|error| format!("{error:#}"));
        writeln!(io::stdout(), "{}", serde_json::to_string(&receipt)?)?;
    }
    if let Some(writer) = &mut writer {
        writer.write(&Write::CloseDatabases)?;
    }
    // As with agy, the exit is what releases the locks.
    std::process::exit(0)
}

fn obey(writer: &mut Writer, write: &Write) -> Result<Duration> {
    let began = clock_gettime(ClockId::CLOCK_MONOTONIC)?.into();
    writer.write(write)?;
    writer.follow_up(write)?;
    Ok(began)
}
