//! Imports run one way. `docs/architecture.md` says what each part is for.
#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// A module may import only those in later rows.
const ORDER: &[&[&str]] = &[
    &["app"],
    &["http", "ask", "eval", "init"],
    &["alerts", "outbox", "mcp_server"],
    &["slack"],
    &["sessions"],
    &["tools"],
    &["sandbox"],
    &["projects"],
    &["gate"],
    &["pools", "services"],
    &["auth"],
    &["credentials"],
    &["cluster"],
    &["store"],
    &["agent", "metrics"],
    &["model", "oauth", "outbound"],
    &["event", "config"],
    &["principal"],
    &["cache", "clock", "current", "id", "logging", "private", "shell"],
];

type Module = Vec<String>;

/// Each path in the text that starts with `crate`, `super` or `self`, in full. `{a, b}` counts as two.
fn paths_in(text: &str, module: &Module) -> Vec<Module> {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"//.*").unwrap());
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u:\b)((?:crate|super|self)::(?:\w+::)*)(?:\{([^;]*)\}|(\w+|\*))").unwrap());
    let code = COMMENT.replace_all(text.split("#[cfg(test)]\nmod tests {").next().unwrap(), "");
    let code = code.split("#[cfg(test)]\nmod properties {").next().unwrap();
    let mut paths = Vec::new();
    for found in PATH.captures_iter(code) {
        for rest in found.get(2).or(found.get(3)).unwrap().as_str().split(',') {
            let mut path = module.clone();
            for name in found[1].split("::").chain(rest.split("::")).map(str::trim) {
                match name {
                    "crate" => path.clear(),
                    "super" => drop(path.pop()),
                    "self" | "" => {}
                    name => path.push(name.to_owned()),
                }
            }
            paths.push(path);
        }
    }
    paths
}

/// For each file's module, the modules of the other files that it imports or declares.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = BTreeMap::new();
    for entry in ignore::Walk::new(&root).flatten() {
        let path = entry.path().strip_prefix(&root).unwrap().to_str().unwrap();
        if let Some(name) =
            path.strip_suffix(".rs").filter(|name| !["lib", "main"].contains(name) && !name.ends_with("tests"))
        {
            let module: Module = name.trim_end_matches("/mod").split('/').map(str::to_owned).collect();
            files.insert(module, std::fs::read_to_string(entry.path()).unwrap());
        }
    }
    let file_of =
        |path: Module| files.keys().filter(|module| path.starts_with(module)).max_by_key(|module| module.len());
    let imported = |(module, text): (&Module, &String)| {
        let children = files.keys().filter(|other| other.starts_with(module));
        let all = paths_in(text, module).into_iter().filter_map(file_of).chain(children);
        (module.clone(), all.filter(|other| *other != module).cloned().collect())
    };
    files.iter().map(imported).collect()
}

#[test]
fn a_module_imports_only_those_below_it() {
    let row = |name: &str| {
        ORDER.iter().position(|row| row.contains(&name)).unwrap_or_else(|| panic!("add `{name}` to ORDER"))
    };
    let imports = imports();
    assert!(imports[&vec!["sessions".to_owned()]].contains(&vec!["store".to_owned()]));
    for (module, imported) in &imports {
        for other in imported.iter().map(|other| other[0].as_str()).filter(|other| *other != module[0]) {
            let is_open_to_agent = ["model", "event"].contains(&other) || row(other) >= row("principal");
            let is_allowed = row(other) > row(&module[0]) && (module[0] != "agent" || is_open_to_agent);
            assert!(is_allowed, "{} may not import {other}", module.join("::"));
        }
    }
}

#[test]
fn the_files_of_http_have_no_cycle() {
    let mut left = imports();
    left.retain(|module, _| module[0] == "http");
    assert!(left.len() > 10);
    while let Some(leaf) = left.keys().find(|module| left[*module].iter().all(|other| !left.contains_key(other))) {
        left.remove(&leaf.clone());
    }
    assert!(left.is_empty(), "these are in a cycle, or import one: {:?}", left.keys());
}
