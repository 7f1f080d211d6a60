//! The builds of agy-hookd that a run measures, each set up as its users have it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, iter};

use anyhow::{Context, Result, ensure};

use crate::rig::{BINARY, Group, Home};

/// Names a second binary, such as an earlier release, to measure in the same run.
const OTHER: &str = "AGY_HOOKD_BENCH_OTHER";

#[derive(PartialEq)]
pub struct Binary {
    pub name: String,
    path: PathBuf,
    /// Where in a home it has its config and its state. Another build may not be able to read them.
    folder: &'static str,
}

static ALL: LazyLock<Vec<Binary>> = LazyLock::new(|| {
    let ours = Binary {
        name: "agy-hookd".to_owned(),
        path: BINARY.into(),
        folder: "ours",
    };
    let other = env::var_os(OTHER).map(PathBuf::from).map(|path| Binary {
        name: path.display().to_string(),
        path: std::path::absolute(&path).unwrap_or(path),
        folder: "other",
    });
    iter::once(ours).chain(other).collect()
});

impl Binary {
    /// This build, and then the other one if there is one.
    pub fn all() -> &'static [Self] {
        &ALL
    }

    pub fn ours() -> &'static Self {
        &ALL[0]
    }

    pub fn copy_to(&self, path: &Path) -> Result<Self> {
        fs::copy(&self.path, path)?;
        Ok(Self {
            name: self.name.clone(),
            path: path.to_owned(),
            folder: self.folder,
        })
    }

    pub fn command(&self, home: &Home) -> Command {
        let folder = home.path(self.folder);
        let path = env::var("PATH").unwrap_or_default();
        let mut command = home.command(&self.path);
        command.env("XDG_CONFIG_HOME", folder.join("config"));
        command.env("XDG_STATE_HOME", folder.join("state"));
        command.env("PATH", format!("{}:{path}", folder.display()));
        command
    }

    pub fn history(&self, home: &Home) -> PathBuf {
        home.path(self.folder).join("state/agy-hookd/history.db")
    }

    /// Starts `run --service` with the config that `init` writes, so with notifications on, and
    /// with these hooks added. Returns how long it took to be ready.
    pub fn service(&self, home: &Home, hooks: &str) -> Result<(Group, Duration)> {
        let folder = home.path(self.folder);
        let config = folder.join("config/agy-hookd/config.toml");
        if folder.exists() {
            fs::remove_file(&config)?;
        } else {
            fs::create_dir(&folder)?;
            symlink(&self.path, folder.join("agy-hookd"))?;
        }
        let init = self.command(home).arg("init").output();
        let init = init.with_context(|| format!("cannot run {}: check {OTHER}", self.name))?;
        ensure!(init.status.success(), "init failed: {init:?}");
        fs::write(&config, fs::read_to_string(&config)? + "\n" + hooks)?;
        home.await_ready(self.command(home).args(["run", "--service"]))
    }
}
