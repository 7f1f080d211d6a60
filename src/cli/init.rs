//! `init`: a first config.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use anyhow::{Context, Result, bail};

use super::options::Options;
use crate::platform::paths::show;

const EXAMPLE: &str = include_str!("../../config.example.toml");

pub fn run(options: &Options) -> Result<()> {
    let path = options.in_force()?.origin.path;
    let shown = show(&path);
    let cannot = || format!("cannot write {shown}; name another place with --config");
    if let Some(folder) = path.parent() {
        let made = DirBuilder::new().recursive(true).mode(0o755).create(folder);
        made.with_context(cannot)?;
    }
    // A config may come to hold tokens.
    let mut file = match File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{shown} already exists, and is left as it is. Edit it, or move it away first")
        }
        file => file.with_context(cannot)?,
    };
    file.write_all(EXAMPLE.as_bytes()).with_context(cannot)?;
    Ok(writeln!(
        io::stdout(),
        "wrote {shown}\nUncomment what you want in it, and then run `agy-hookd check`."
    )?)
}
