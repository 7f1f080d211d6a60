//! The source has no circle of imports, between folders or between the files of one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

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

fn source() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn no_imports_go_in_a_circle() {
    let top = imports(&source(), &["crate::"]);
    assert!(top["daemon"].contains("hooks"));
    assert_eq!(in_circles(top.clone()), [""; 0], "{top:#?}");
    assert!(
        top["os"]
            .iter()
            .all(|name| ["os", "moment", "text"].contains(&name.as_str())),
        "{:?}",
        top["os"]
    );
    for folder in top.keys().filter(|name| source().join(name).is_dir()) {
        let files = imports(
            &source().join(folder),
            &["super::", &format!("crate::{folder}::")],
        );
        assert_eq!(
            in_circles(files.clone()),
            [""; 0],
            "in {folder}: {files:#?}"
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
