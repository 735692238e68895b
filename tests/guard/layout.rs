//! The parts of `src` stand in the order of the first table in ARCHITECTURE.md.

use crate::harness::{ROOT, read};
use std::{collections::BTreeSet, fs, path::Path};

/// They only wire the parts up.
const ENTRY_POINTS: [&str; 3] = ["internals", "lib", "main"];

fn documented_order() -> Vec<String> {
    read("ARCHITECTURE.md")
        .lines()
        .skip_while(|line| !line.starts_with("| `"))
        .map_while(|line| Some(line.strip_prefix("| `")?.split_once('`')?.0.to_owned()))
        .collect()
}

/// The Rust code in a file or a folder, without its comments.
fn code(path: &Path) -> String {
    if path.is_dir() {
        let entries = fs::read_dir(path).unwrap();
        return entries.map(|entry| code(&entry.unwrap().path())).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return String::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let is_code = |line: &&str| !line.trim_start().starts_with("//");
    text.lines().filter(is_code).collect()
}

fn first_word(path: &str) -> &str {
    let mut words = path
        .trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap()
}

/// The first name of each path that starts with `crate::`.
fn parts_used(code: &str) -> BTreeSet<&str> {
    let mut parts = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        parts.insert(first_word(path));
        let mut depth = 0;
        for (at, character) in path.char_indices() {
            match character {
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => parts.insert(first_word(&path[at + 1..])),
                _ => continue,
            };
        }
    }
    parts
}

#[test]
fn both_forms_of_import_are_seen() {
    let parts = parts_used("use crate::{a::{x, y}, b}; fn f() { crate::c::g(d, e) }");
    assert_eq!(parts, ["", "a", "b", "c"].into());
}

#[test]
fn each_part_knows_only_those_above_it() {
    let order = documented_order();
    let mut found = BTreeSet::new();
    for entry in fs::read_dir(format!("{ROOT}/src")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if ENTRY_POINTS.contains(&name.as_str()) {
            continue;
        }
        let code = code(&path);
        let used = parts_used(&code);
        for below in order.iter().skip_while(|part| **part != name).skip(1) {
            assert!(!used.contains(below.as_str()), "{name} uses {below}");
        }
        found.insert(name);
    }
    assert_eq!(found, order.into_iter().collect());
}
