//! The source keeps its shape: no circle of imports, and no I/O in the parts that decide.
//! The paths in the docs exist.
//!
//! Each check is also run on a copy of the source with a fault planted in it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

const DECIDING_PARTS: [&str; 2] = ["core", "tracker"];
/// The modules of ours that those may use.
const PLAIN_MODULES: [&str; 3] = ["config", "model", "text"];
const IO: [&str; 14] = [
    "std::fs",
    "std::io",
    "std::env",
    "std::thread",
    "std::process",
    "std::net",
    "std::os",
    "std::time::Instant",
    "std::time::SystemTime",
    "log",
    "crossbeam_channel",
    "nix",
    "rusqlite",
    "notify",
];
/// Parts of the paths that the docs name outside the repository: in agy's folder, and a build's.
const NOT_OURS: [&str; 3] = ["/ID", "server/tool", "target/"];

/// The text of each file, by its path below `src`.
#[derive(Clone)]
struct Source(BTreeMap<String, String>);

/// A module, and a whole path that it names, such as `crate::core::state` and `std::mem::take`.
type Import = (String, String);

impl Source {
    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let (mut files, mut folders) = (BTreeMap::new(), vec![root.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else {
                    let name = path.strip_prefix(&root).unwrap().display().to_string();
                    files.insert(name, crate::support::read(&path));
                }
            }
        }
        Self(files)
    }

    /// With this code at the top of these files.
    fn with(&self, planted: &[(&str, &str)]) -> Self {
        let mut source = self.clone();
        for (file, code) in planted {
            let text = source.0.entry(file.to_string()).or_default();
            *text = format!("{code}\n{text}");
        }
        source
    }

    fn modules(&self) -> BTreeMap<String, &String> {
        let module = |file: &String| {
            let path = file.strip_suffix(".rs").filter(|&path| path != "main")?;
            let path = format!("crate::{}", path.replace('/', "::"));
            Some(match path.rsplit_once("::") {
                Some((folder, "mod" | "lib")) => folder.to_owned(),
                _ => path,
            })
        };
        let files = self.0.iter();
        files
            .filter_map(|(file, text)| Some((module(file)?, text)))
            .collect()
    }

    /// A name that a folder passes on is followed to the module that it is from.
    fn imports(&self) -> Vec<Import> {
        let modules = self.modules();
        let mut imports = Vec::new();
        for (module, text) in &modules {
            for path in paths(&code(text)) {
                let (mut base, mut rest) = (module.as_str(), path.as_str());
                while let Some(after) = rest.strip_prefix("super::") {
                    (base, rest) = (base.rsplit_once("::").unwrap().0, after);
                }
                rest = rest.trim_start_matches("self::");
                let is_child = modules.contains_key(&format!("{base}::{}", first(rest)));
                let whole = match is_child || rest != path {
                    true => format!("{base}::{rest}"),
                    false => path,
                };
                imports.push((module.clone(), whole));
            }
        }
        let mut passed_on = Vec::new();
        for (module, path) in imports.iter().filter(|(from, path)| is_in(path, from)) {
            match path.rsplit_once("::").unwrap() {
                (child, "*") => passed_on.extend(modules.keys().filter_map(|it| {
                    let name = child_of(child, it)?;
                    Some((format!("{module}::{name}"), format!("{child}::{name}")))
                })),
                (_, name) => passed_on.push((format!("{module}::{name}"), path.clone())),
            }
        }
        passed_on.retain(|(alias, _)| !modules.contains_key(alias));
        for (_, path) in &mut imports {
            if let Some((alias, real)) = passed_on.iter().find(|(alias, _)| is_in(path, alias)) {
                *path = path.replacen(alias, real, 1);
            }
        }
        imports
    }

    /// In each folder, the imports that are left when those of a module that imports no other are
    /// taken away, again and again.
    fn circles(&self) -> Vec<String> {
        let (imports, mut found) = (self.imports(), Vec::new());
        for folder in self.modules().keys() {
            let mut left = between_children(folder, &imports);
            loop {
                let before = left.clone();
                left.retain(|(_, to)| before.iter().any(|(from, _)| from == to));
                if left == before {
                    break;
                }
            }
            found.extend(
                left.iter()
                    .map(|(from, to)| format!("in {folder}: {from} -> {to}")),
            );
        }
        found
    }

    fn io_in_deciding_parts(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (module, path) in self.imports() {
            let part = child_of("crate", &module).filter(|it| DECIDING_PARTS.contains(it));
            let is_wrong = match child_of("crate", &path) {
                Some(other) => Some(other) != part && !PLAIN_MODULES.contains(&other),
                None => path.ends_with("::now") || IO.iter().any(|io| is_in(&path, io)),
            };
            if part.is_some() && is_wrong {
                found.push(format!("{module} uses {path}"));
            }
        }
        found
    }

    /// The map is the table in `lib.rs`.
    fn against_the_map(&self) -> Vec<String> {
        let place = |name: &str| self.0["lib.rs"].find(&format!("[`{name}`]"));
        let mut found = Vec::new();
        for module in self.modules().keys() {
            if let Some(name) = child_of("crate", module).filter(|name| place(name).is_none()) {
                found.push(format!("the map lacks {name}"));
            }
        }
        for (from, to) in between_children("crate", &self.imports()) {
            if place(from) > place(to) {
                found.push(format!("{from} imports {to}"));
            }
        }
        found
    }
}

/// Without its comments and its tests.
fn code(text: &str) -> String {
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

/// Each path of two names or more, with groups such as `std::{fs, io::{self, Read}}` spelled out.
fn paths(code: &str) -> Vec<String> {
    let is_part = |c: char| c.is_alphanumeric() || "_:*".contains(c);
    let (mut found, mut prefixes) = (Vec::new(), Vec::<String>::new());
    for piece in code.split_inclusive(|c| !is_part(c)) {
        let word = piece.trim_end_matches(|c| !is_part(c));
        let path = prefixes.last().cloned().unwrap_or_default() + word.trim_start_matches("::");
        if piece.ends_with("::{") {
            prefixes.push(path);
            continue;
        }
        if !word.is_empty() && path.contains("::") {
            found.push(path);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    found
}

fn first(path: &str) -> &str {
    path.split("::").next().unwrap()
}

/// The name that follows `folder` in a path.
fn child_of<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    Some(first(path.strip_prefix(folder)?.strip_prefix("::")?))
}

fn is_in(path: &str, folder: &str) -> bool {
    path == folder || child_of(folder, path).is_some()
}

fn between_children<'a>(folder: &str, imports: &'a [Import]) -> BTreeSet<(&'a str, &'a str)> {
    let pair = |(from, to): &'a Import| child_of(folder, from).zip(child_of(folder, to));
    let pairs = imports.iter().filter_map(pair);
    pairs.filter(|(from, to)| from != to).collect()
}

/// The check must pass on the source, and fail with each of the faults in it.
#[track_caller]
fn assert_holds(check: fn(&Source) -> Vec<String>, faults: &[&[(&str, &str)]]) {
    let source = Source::read();
    assert_eq!(check(&source), [""; 0]);
    for fault in faults {
        assert!(!check(&source.with(fault)).is_empty(), "missed {fault:?}");
    }
}

#[test]
fn no_imports_go_in_a_circle() {
    let a_uses_b = ("model/a.rs", "use super::b::B;");
    assert_holds(
        Source::circles,
        &[
            &[("model/a.rs", "use crate::{text::{a, b}, core::Core};")],
            &[a_uses_b, ("model/b.rs", "use super::{a, text};")],
            &[a_uses_b, ("model/b.rs", "fn f() { crate::model::a::f() }")],
            &[a_uses_b, ("model/b/mod.rs", "use super::a::A;")],
            &[a_uses_b, ("model/b/c.rs", "use super::super::a::A;")],
            &[
                a_uses_b,
                ("model/b.rs", "use crate::model::A;"),
                ("model/mod.rs", "pub use a::A;"),
            ],
            &[
                ("platform/a.rs", "use crate::platform::b::B;"),
                ("platform/b.rs", "use crate::platform::a::A;"),
            ],
        ],
    );
}

#[test]
fn the_parts_that_decide_have_no_file_clock_thread_or_process() {
    assert_holds(
        Source::io_in_deciding_parts,
        &[
            &[("core/a.rs", "use std::fs;")],
            &[("core/a.rs", "use std::{\n    mem,\n    thread,\n};")],
            &[("core/a.rs", "use std::time::{Duration, Instant};")],
            &[("tracker/a.rs", r#"log::warn!("")"#)],
            &[("tracker/a.rs", "time.unwrap_or_else(Timestamp::now)")],
            &[(
                "tracker/a.rs",
                "use crate::{model::{A, B}, platform::clock};",
            )],
            &[("tracker/a.rs", "use super::super::sqlite::Database;")],
        ],
    );
}

#[test]
fn the_map_names_every_module_and_each_imports_only_those_below_it() {
    assert_holds(
        Source::against_the_map,
        &[
            &[("newcomer.rs", "")],
            &[("model/a.rs", "use crate::cli::run;")],
        ],
    );
}

/// The names in backticks that look like a path in the repository, and the targets of links.
fn named_paths(page: &str) -> Vec<&str> {
    let is_path = |word: &&str| {
        let is_plain = word
            .chars()
            .all(|c| c.is_alphanumeric() || "/._-".contains(c));
        let is_source = [".rs", ".py", ".md"].iter().any(|end| word.ends_with(end));
        let is_outside = word.starts_with('/') || NOT_OURS.iter().any(|part| word.contains(part));
        is_plain && !is_outside && (is_source || word.contains('/'))
    };
    let prose = page.split("```").step_by(2);
    let spans = prose.flat_map(|text| text.split('`').skip(1).step_by(2));
    let words = spans.filter_map(|span| span.split(' ').next());
    let links = page.split("](").skip(1);
    let links = links.filter_map(|rest| rest.split([')', '#']).next());
    let links = links.filter(|target| !target.is_empty() && !target.contains(':'));
    words.filter(is_path).chain(links).collect()
}

/// A path starts at the page's folder, at the top, or at `src`. A bare name is any file of `src`.
fn missing_paths(file: &str, page: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let starts = [
        root.join(file).with_file_name(""),
        root.into(),
        root.join("src"),
    ];
    let source = Source::read();
    let exists = |path: &&str| {
        let is_bare = !path.trim_end_matches('/').contains('/');
        starts.iter().any(|start| start.join(path).exists())
            || (is_bare && source.0.keys().any(|it| it.contains(&format!("/{path}"))))
    };
    let missing = named_paths(page).into_iter().filter(|path| !exists(path));
    missing.map(|path| format!("{file}: {path}")).collect()
}

#[test]
fn each_path_that_the_docs_name_exists() {
    let planted = "`core/gone.rs`, `gone.rs`, `gone/`, `tests/gone ARG` and [it](gone.md#part); `core/mod.rs`";
    assert_eq!(missing_paths("docs/page.md", planted).len(), 5);

    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files = vec!["README.md".to_owned(), "src/lib.rs".to_owned()];
    for entry in fs::read_dir(root.join("docs")).unwrap() {
        files.push(format!("docs/{}", entry.unwrap().file_name().display()));
    }
    files.retain(|file| !file.ends_with(".png"));
    let missing = |file: &String| missing_paths(file, &crate::support::read(root.join(file)));
    assert_eq!(Vec::from_iter(files.iter().flat_map(missing)), [""; 0]);
}
