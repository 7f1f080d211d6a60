//! `import`: agy's Stop hooks as a config of ours.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use toml::Value;

use crate::agy::layout::DEFAULT_HOOKS_FILE;
use crate::agy::stop_hooks::{self, ENDS_WITHOUT_STOP};
use crate::config::{Config, Template};
use crate::platform::paths::{self, show};
use crate::text::{count, printable, shorten};

const MAX_SIZE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// agy's hooks file
    #[arg(default_value = DEFAULT_HOOKS_FILE)]
    file: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let file = paths::absolute(&arguments.file)?;
    let mut text = String::new();
    let read = File::open(&file).and_then(|file| file.take(MAX_SIZE + 1).read_to_string(&mut text));
    let size = read.with_context(|| {
        format!(
            "cannot read {}; name the hooks.json that agy uses",
            show(&file)
        )
    })?;
    ensure!(
        size as u64 <= MAX_SIZE,
        "{} is over the limit of 1 MiB. Name the hooks.json that agy uses",
        show(&file)
    );
    let folder = file.parent().and_then(Path::to_str).context(
        "the file's folder is not named in UTF-8, as TOML needs. Give a path through a symlink",
    )?;
    let listing = stop_hooks::list(&file, &text)?;

    let mut config = format!(
        "# The Stop hooks of {}, for the ends at which agy does not run them.\n",
        show(&file)
    );
    // The output may be added to a config from an earlier `init`, which has hooks of these names.
    let mut names = BTreeSet::from(["notify", "notify-waiting"].map(String::from));
    for hook in &listing.hooks {
        let base = shorten(&printable(&hook.group), 100);
        let mut candidates = (1..).map(|nth| {
            if nth == 1 {
                base.clone()
            } else {
                format!("{base}-{nth}")
            }
        });
        let name = candidates
            .find(|name| !name.trim().is_empty() && names.insert(name.clone()))
            .unwrap_or_default();
        config += &format!(
            "\n[[hook]]\nname = {}\non = {}\nhost = \"localhost\"\nshell = {}\ncwd = {}\ntimeout = {}\npayload = \"agy\"\n",
            Value::from(name),
            Value::from(
                ENDS_WITHOUT_STOP
                    .map(|reason| format!("turn_end:{reason}"))
                    .to_vec()
            ),
            Value::from(hook.command.as_str()),
            Value::from(Template::escape(folder)),
            hook.timeout_s,
        );
    }
    Config::parse(&config, None).map_err(|error| {
        anyhow::anyhow!("a hook in {} cannot be imported: {error}", show(&file))
    })?;

    for skipped in &listing.skipped {
        writeln!(io::stderr(), "skipped {}", printable(skipped))?;
    }
    writeln!(
        io::stderr(),
        "imported {}. Add the output to {}",
        count(listing.hooks.len(), "Stop hook"),
        show(&paths::config_file()?)
    )?;
    Ok(io::stdout().write_all(config.as_bytes())?)
}
