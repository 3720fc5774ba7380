//! Tests that the modules of this crate depend on each other one way only, which also rules out a circle.

use std::path::{Path, PathBuf};

/// A module may use only those of later rows.
type Layers = &'static [&'static [&'static str]];

const CRATE: Layers = &[
    &["controller", "health", "leader"],
    &["snapshots"],
    &["observe", "apply"],
    &["context"],
    &["memory", "metrics"],
    &["caches", "follower", "rate_limiter"],
    // Nothing from here on does I/O.
    &["decide"],
    &["observation", "decision"],
    &["children", "job_manager"],
    &["certificate", "spec", "pods"],
    &["error", "names", "notice", "ports", "status"],
];
const SNAPSHOTS: Layers = &[
    &["observe", "apply"],
    &["shared"],
    &["requester"],
    &["decide", "policy"],
    &["observation", "decision"],
    &["operation", "metadata", "referenced_job"],
];
/// The roots of modules, and what only tests use.
const UNLISTED: [&str; 6] = ["main", "mod", "layers", "fixtures", "tests", "converted"];

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}

/// The first name of each path that starts with `prefix`, as `a` and `c` in `crate::{a::b, c}`.
fn names_after<'a>(prefix: &str, code: &'a str) -> Vec<&'a str> {
    let name = |text: &'a str| text.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.extend(name(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (..=0, _) => break,
                (1, '{' | ',') => names.extend(name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

/// Each source file below `folder`, with the module of `folder` that it belongs to and each other one that it names.
fn uses(folder: &str, prefix: &str, layers: Layers) -> Vec<(PathBuf, String, String)> {
    let entries = |folder: &Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let (modules, mut found) = (layers.concat(), Vec::new());
    let tops = entries(&root).filter(|path| !UNLISTED.contains(&stem(path)));
    let mut paths: Vec<_> = tops.map(|path| (stem(&path).to_owned(), path, 1)).collect();
    while let Some((module, path, depth)) = paths.pop() {
        assert!(modules.contains(&module.as_str()), "give {} a place in layers.rs", path.display());
        if stem(&path) != "mod" && UNLISTED.contains(&stem(&path)) {
            continue;
        }
        if path.is_dir() {
            let depth_of = |inner: &Path| depth + usize::from(stem(inner) != "mod");
            paths.extend(entries(&path).map(|inner| (module.clone(), inner.clone(), depth_of(&inner))));
            continue;
        }
        let text = std::fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
        let named = [names_after(prefix, &code), names_after(&"super::".repeat(depth), &code)].concat();
        let others = named.into_iter().filter(|name| *name != module && modules.contains(name));
        found.extend(others.map(|other| (path.clone(), module.clone(), other.to_owned())));
    }
    found
}

#[test]
fn a_module_uses_only_those_below_it() {
    for (folder, prefix, layers) in
        [("src", "crate::", CRATE), ("src/snapshots", "crate::snapshots::", SNAPSHOTS)]
    {
        let row = |module: &str| layers.iter().position(|row| row.contains(&module));
        let mut uses = uses(folder, prefix, layers);
        assert!(uses.len() > 20, "the sources in {folder} were not read");
        uses.retain(|(_, from, to)| row(to) <= row(from));
        assert!(uses.is_empty(), "{uses:#?}");
    }
}

#[test]
fn only_the_controllers_call_the_deciding_modules() {
    let mut uses =
        [uses("src", "crate::", CRATE), uses("src/snapshots", "crate::snapshots::", SNAPSHOTS)].concat();
    uses.retain(|(_, from, to)| ["decide", "policy"].contains(&to.as_str()) && from != "controller");
    assert!(uses.is_empty(), "{uses:#?}");
}

#[test]
fn grouped_imports_are_read() {
    let mut names = names_after("crate::", "use crate::{a::{b, c}, d}; crate::e::f(x, y)");
    names.retain(|name| !name.is_empty());
    assert_eq!(names, ["a", "d", "e"]);
}
