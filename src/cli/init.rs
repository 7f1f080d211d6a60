//! `init`: a first config.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use anyhow::{Context, Result, bail};

use super::options::Options;
use crate::config::BUILT_IN;
use crate::platform::places::show;

pub fn run(options: &Options) -> Result<()> {
    let path = options.origin()?.path;
    let cannot = || {
        format!(
            "cannot write {}; name another place with --config",
            show(&path)
        )
    };
    path.parent()
        .map(|folder| DirBuilder::new().recursive(true).mode(0o755).create(folder))
        .transpose()
        .with_context(cannot)?;
    // A config may come to hold tokens.
    match File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&path)
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(
            "{} already exists, and is left as it is. Edit it, or move it away first",
            show(&path)
        ),
        file => file
            .and_then(|mut file| file.write_all(BUILT_IN.as_bytes()))
            .with_context(cannot)?,
    }
    Ok(writeln!(
        io::stdout(),
        "wrote {}\nEdit it, and then try it with `agy-hookd test turn_end`.",
        show(&path)
    )?)
}
