//! The fake agy's process, and the handle that drives it. They speak lines of JSON.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use nix::time::{ClockId, clock_gettime};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::script::{STORE_SCHEMA, SUMMARIES_SCHEMA, Write};
use crate::agy::Layout;

#[derive(Serialize, Deserialize)]
enum Order {
    Lock(PathBuf),
    Unlock(PathBuf),
    Sql {
        database: PathBuf,
        schema: String,
        sql: String,
    },
    CloseDatabases,
}

/// `CLOCK_MONOTONIC` just before the order was carried out, or why it failed.
type Receipt = Result<Duration, String>;

/// Killed when it is dropped.
pub struct Agy {
    layout: Layout,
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
            layout: Layout(data_dir.to_owned()),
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
        let layout = self.layout.clone();
        let order = |write| {
            Some(match write {
                Write::Lock(id) => Order::Lock(layout.lock(&id)?),
                Write::Unlock(id) => Order::Unlock(layout.lock(&id)?),
                Write::Summaries(sql) => Order::Sql {
                    database: layout.summaries(),
                    schema: SUMMARIES_SCHEMA.to_owned(),
                    sql,
                },
                Write::Store(id, sql) => Order::Sql {
                    database: layout.store(&id)?,
                    schema: STORE_SCHEMA.to_owned(),
                    sql,
                },
                Write::CloseDatabases => Order::CloseDatabases,
            })
        };
        writes.into_iter().try_fold(Duration::ZERO, |_, write| {
            self.send(&order(write).context("the id is no file name")?)
        })
    }

    /// Writes the summaries without agy's schema, unless this process has opened them already.
    pub fn raw_summaries(&mut self, sql: &str) -> Result<Duration> {
        self.send(&Order::Sql {
            database: self.layout.summaries(),
            schema: String::new(),
            sql: sql.to_owned(),
        })
    }

    /// A clean exit, which closes the databases.
    pub fn exit(mut self) -> Result<()> {
        self.orders = None;
        Ok(self.child.wait().map(drop)?)
    }

    fn send(&mut self, order: &Order) -> Result<Duration> {
        let line = serde_json::to_string(order)? + "\n";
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

#[derive(Default)]
struct Open {
    databases: HashMap<PathBuf, Connection>,
    locks: HashMap<PathBuf, File>,
}

/// Carries out the orders on stdin until it closes.
pub fn serve() -> Result<()> {
    // With no terminal of its own, no hook rings the one where the tests run.
    let _ = nix::unistd::setsid();
    let mut open = Open::default();
    for line in io::stdin().lines() {
        let order = serde_json::from_str(&line?)?;
        let began = clock_gettime(ClockId::CLOCK_MONOTONIC)?.into();
        let receipt: Receipt = open
            .obey(order)
            .map(|()| began)
            .map_err(|error| format!("{error:#}"));
        writeln!(io::stdout(), "{}", serde_json::to_string(&receipt)?)?;
    }
    open.databases.clear();
    // As with agy, the exit is what releases the locks.
    std::process::exit(0)
}

impl Open {
    fn obey(&mut self, order: Order) -> Result<()> {
        let create_folder = |file: &Path| file.parent().map_or(Ok(()), fs::create_dir_all);
        match order {
            Order::Lock(path) => {
                create_folder(&path)?;
                let file = File::options().append(true).create(true).open(&path)?;
                file.try_lock().context("Conversation already open")?;
                self.locks.insert(path, file);
            }
            Order::Unlock(path) => drop(self.locks.remove(&path)),
            Order::CloseDatabases => self.databases.clear(),
            Order::Sql {
                database,
                schema,
                sql,
            } => {
                let connection = match self.databases.entry(database) {
                    Entry::Occupied(open) => open.into_mut(),
                    Entry::Vacant(place) => {
                        create_folder(place.key())?;
                        let connection = Connection::open(place.key())?;
                        connection.busy_timeout(Duration::ZERO)?;
                        // No test needs its files to survive a power cut.
                        connection.execute_batch(&format!(
                            "PRAGMA synchronous = OFF; {schema} PRAGMA journal_mode = WAL;"
                        ))?;
                        place.insert(connection)
                    }
                };
                connection.execute_batch(&sql)?;
            }
        }
        Ok(())
    }
}
