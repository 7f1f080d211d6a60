//! Hooks that run in the workspace or take the turn's files.

mod failures;
mod files;
mod foreign;
mod nested;
mod order;
mod real_tools;
mod state;
mod subagents;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::support::*;

const QUIET: &str = "[notifications]\nenabled = false\n";
/// For a hook's script: waits until the test has made the file `go`, or is over.
const UNTIL_GO: &str = "until [ -e ~/go ] || [ ! -e ~ ]; do sleep 0.02; done";

/// An agy with one conversation open in a folder.
struct Checkout {
    agy: Agy,
    c: Script,
    path: PathBuf,
}

impl Checkout {
    /// `folder` starts at the home folder.
    fn open(world: &World, id: &str, folder: &str) -> Self {
        Self::open_with(world.agy(), id, world.path(folder))
    }

    fn open_with(mut agy: Agy, id: &str, path: PathBuf) -> Self {
        fs::create_dir_all(&path).unwrap();
        let mut c = Script::new(id);
        c.workspace_uris = json!([format!("file://{}", path.display())]).to_string();
        agy.does(c.open());
        agy.does([c.store("DELETE FROM steps".into())]);
        let made = Instant::now();
        until_true("a time when no fork is still copying", || {
            made.elapsed() > Duration::from_millis(600)
        });
        Self { agy, c, path }
    }

    fn prompt(&mut self) {
        self.agy.does(self.c.prompt());
    }

    fn edit(&mut self, name: &str, content: &str) {
        let file = self.path.join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(&file, content).unwrap();
        self.agy.does(self.c.edit(file.to_str().unwrap()));
    }

    fn end(&mut self, ending: Ending) {
        let writes = self.ending(ending);
        self.agy.does(writes);
    }

    /// Ends the turn, and begins the next at once.
    fn end_with_queued_prompt(&mut self, ending: Ending) {
        let writes = [self.ending(ending), self.c.prompt()].concat();
        self.agy.does(writes);
    }

    fn ending(&mut self, ending: Ending) -> Vec<Write> {
        let mut writes = Vec::new();
        if ending == DENY {
            writes = self.c.ask_permission("rm -rf build");
        }
        writes.extend(self.c.end(ending));
        writes
    }

    fn turn(&mut self, files: &[&str], ending: Ending) {
        self.prompt();
        for name in files {
            self.edit(name, "by agy\n");
        }
        self.end(ending);
    }

    fn read(&self, name: &str) -> String {
        read(self.path.join(name))
    }
}

/// What became of a hook for each end of a turn, oldest first, once it has `count` and none is pending.
#[track_caller]
fn outcomes_of(world: &World, hook: &str, count: usize) -> Vec<String> {
    until("the outcomes", || {
        let ends = world.json(&["history", "--json", "--event", "turn_end"]);
        let records = ends.iter().flat_map(|end| end["hooks"].as_array().unwrap());
        let describe = |record: &Value| {
            let why = record["why"].as_str().unwrap_or_default();
            format!("{} {why}", record["outcome"].as_str().unwrap())
                .trim()
                .to_owned()
        };
        let all = Vec::from_iter(
            records
                .filter(|record| record["hook"] == hook)
                .map(describe),
        );
        if all.len() < count || all.iter().any(|it| it == "pending") {
            return Err(format!("{all:?}"));
        }
        Ok(all)
    })
}

#[track_caller]
fn await_status(world: &World, arguments: &[&str], part: &str) -> String {
    until(part, || {
        let shown = world.output(&[&["status"], arguments].concat());
        if shown.contains(part) {
            Ok(shown)
        } else {
            Err(shown)
        }
    })
}
