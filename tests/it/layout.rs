//! The source keeps its shape: no circle of imports, no I/O in the parts that decide, and Linux in one folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

type Imports = BTreeMap<String, BTreeSet<String>>;

/// All code at a path, without its comments and its tests.
fn code(path: &Path) -> String {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .map(|entry| code(&entry.unwrap().path()))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect()
}

/// The first word of each path that follows `prefix`, in a group too.
fn named_after(prefix: &str, code: &str) -> BTreeSet<String> {
    let word = |text: &str| {
        text.trim_start()
            .split(|c: char| !c.is_alphanumeric() && c != '_')
            .next()
            .unwrap()
            .to_owned()
    };
    let words = |rest: &str| match rest.strip_prefix('{') {
        Some(group) => group
            .split('}')
            .next()
            .unwrap()
            .split(',')
            .map(word)
            .collect(),
        None => vec![word(rest)],
    };
    code.split(prefix).skip(1).flat_map(words).collect()
}

/// What each module of a folder takes from the others. `prefixes` are the ways to name them.
fn imports(folder: &Path, prefixes: &[&str]) -> Imports {
    let module = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let prefixes = prefixes
            .iter()
            .filter(|&&prefix| !(path.is_dir() && prefix == "super::"));
        let named = prefixes
            .flat_map(|prefix| named_after(prefix, &code(&path)))
            .collect();
        (
            path.file_stem().unwrap().to_str().unwrap().to_owned(),
            named,
        )
    };
    fs::read_dir(folder).unwrap().map(module).collect()
}

/// The modules that are left when those that import no other are taken away, again and again.
fn in_circles(mut imports: Imports) -> Vec<String> {
    loop {
        let is_leaf = |(name, named): &(&String, &BTreeSet<String>)| {
            named
                .iter()
                .all(|other| other == *name || !imports.contains_key(other))
        };
        match imports.iter().find(is_leaf).map(|(name, _)| name.clone()) {
            Some(leaf) => imports.remove(&leaf),
            None => return imports.into_keys().collect(),
        };
    }
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn no_imports_go_in_a_circle() {
    let top = imports(&source(), &["crate::"]);
    assert!(top["runtime"].contains("hooks"));
    assert_eq!(in_circles(top.clone()), [""; 0], "{top:#?}");
    for folder in all_below(&source()).iter().filter(|path| path.is_dir()) {
        let module = folder
            .strip_prefix(source())
            .unwrap()
            .to_str()
            .unwrap()
            .replace('/', "::");
        let files = imports(folder, &["super::", &format!("crate::{module}::")]);
        assert_eq!(
            in_circles(files.clone()),
            [""; 0],
            "in {module}: {files:#?}"
        );
    }
}

fn all_below(folder: &Path) -> Vec<PathBuf> {
    let mut all = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            all.extend(all_below(&path));
        }
        all.push(path);
    }
    all
}

#[test]
fn linux_is_named_in_one_folder() {
    let words = [
        "/proc",
        "inotify",
        "eventkindmask",
        "addwatchflags",
        "memfd",
        "timerfd",
        "systemd",
        "systemctl",
        "journalctl",
        "sd_notify",
    ];
    let linux = source().join("platform/linux");
    let mut found = Vec::new();
    for file in all_below(&source()).iter().filter(|path| path.is_file()) {
        let text = String::from_utf8_lossy(&fs::read(file).unwrap()).to_lowercase();
        let named = words.iter().filter(|word| text.contains(**word));
        found.extend(named.map(|word| (file.starts_with(&linux), file.clone(), word)));
    }
    assert!(found.iter().any(|&(is_in_linux, ..)| is_in_linux));
    found.retain(|&(is_in_linux, ..)| !is_in_linux);
    assert_eq!(found, []);
}

#[test]
fn the_parts_that_decide_have_no_file_clock_thread_or_process() {
    let words = [
        "std::fs",
        "std::io",
        "std::env",
        "std::thread",
        "std::process",
        "std::net",
        "Instant",
        "::now()",
        "use log",
        "crossbeam",
    ];
    for part in ["core", "tracker"] {
        let code = code(&source().join(part));
        let named = Vec::from_iter(words.iter().filter(|word| code.contains(**word)));
        assert_eq!(named, [&""; 0], "in {part}");
        let modules = named_after("crate::", &code);
        let allowed = ["config", "model", "observation", "text", part];
        assert!(
            modules.iter().all(|name| allowed.contains(&name.as_str())),
            "{part} uses {modules:?}"
        );
    }
}

#[test]
fn the_map_names_every_module_and_each_imports_only_those_below_it() {
    let map = fs::read_to_string(source().join("lib.rs")).unwrap();
    let place = |name: &str| {
        map.find(&format!("[`{name}`]"))
            .unwrap_or_else(|| panic!("the map lacks {name}"))
    };
    let top = imports(&source(), &["crate::"]);
    for (name, named) in top
        .iter()
        .filter(|(name, _)| !["lib", "main"].contains(&name.as_str()))
    {
        for other in named.iter().filter(|other| top.contains_key(*other)) {
            assert!(place(name) <= place(other), "{name} imports {other}");
        }
    }
}
