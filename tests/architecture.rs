//! The shape of the source that `docs/architecture.md` describes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each part of a crate, with the parts that it may use. They come before it, so there is no circle.
type Arrows = &'static [(&'static str, &'static str)];

const BTL: Arrows = &[
    ("config", ""),
    ("base", "config"),
    ("wire", "base"),
    ("proto", "base wire"),
    ("uct", "base wire"),
    ("device", "config base wire uct"),
    ("memory", "config base wire uct device"),
    ("lane", "config base wire uct device memory"),
    ("endpoint", "config base wire proto device memory lane"),
    ("context", "base wire proto device lane endpoint"),
    ("engine", "config base wire lane endpoint context"),
    ("api", "config base wire proto device memory lane endpoint context engine"),
    ("job", "config base wire proto lane endpoint context engine api"),
];

const RMA: Arrows = &[
    ("flavor", ""),
    ("control", ""),
    ("reduce", ""),
    ("datatype", "reduce"),
    ("error", "flavor reduce datatype"),
    ("hints", "error"),
    ("via", "error"),
    ("members", "control"),
    ("op", "control reduce datatype error"),
    ("memory", "flavor control datatype error hints op"),
    ("service", "control reduce datatype error members op memory"),
    ("target", "flavor control datatype error via members op memory"),
    ("sync", "control error via members op target"),
    ("raw", "flavor control reduce datatype error hints via members op memory service target sync"),
    ("window", "flavor reduce datatype error hints via target raw"),
];

/// They are compiled only into tests, and may use anything.
const TEST_PARTS: [&str; 2] = ["fuzz", "simulation"];

struct Source {
    /// From the crate's `src`.
    path: PathBuf,
    /// Without comments, and without the tests at its end.
    code: String,
}

impl Source {
    fn part(&self) -> &str {
        Path::new(self.path.iter().next().unwrap()).file_stem().unwrap().to_str().unwrap()
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap()
    }
}

fn sources(name: &str) -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(name).join("src");
    let (mut paths, mut all) = (vec![root.clone()], Vec::new());
    while let Some(path) = paths.pop() {
        if path.file_stem().unwrap() == "tests" {
            continue;
        } else if path.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().unwrap() == "rs" {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            let code =
                Vec::from_iter(lines.filter(|line| !line.trim().starts_with("//"))).join("\n");
            all.push(Source { path: path.strip_prefix(&root).unwrap().into(), code });
        }
    }
    all.retain(|source| !TEST_PARTS.contains(&source.part()));
    all
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that follows `prefix`, also in a group such as `{a::b, C}`.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let mut names = Vec::new();
    for rest in code.split(prefix).skip(1) {
        names.extend(words(rest).next());
        let mut depth = 0;
        for (at, symbol) in rest.char_indices() {
            depth += i32::from(symbol == '{') - i32::from(symbol == '}');
            match (depth, symbol) {
                (0, _) => break,
                (1, ',') if !rest[at + 1..].trim_start().starts_with('}') => {
                    names.extend(words(&rest[at..]).next())
                }
                _ => {}
            }
        }
    }
    names
}

/// The uses that `arrows` do not allow.
fn violations(sources: &[Source], arrows: Arrows) -> BTreeSet<String> {
    let root = sources.iter().find(|source| source.part() == "lib").unwrap();
    let exports = root.code.split("pub use ").skip(1).map(|it| it.split(';').next().unwrap());
    let homes = BTreeMap::from_iter(
        exports.flat_map(|it| words(it).map(move |name| (name, words(it).next().unwrap()))),
    );
    let mut found = BTreeSet::new();
    for source in sources.iter().filter(|source| source.part() != "lib") {
        let (part, path) = (source.part(), source.path.display());
        let Some((_, allowed)) = arrows.iter().find(|it| it.0 == part) else {
            found.insert(format!("{part} has no place among the arrows"));
            continue;
        };
        // So many steps up lead from this file to the crate's root.
        let depth = source.path.iter().count() - usize::from(source.path.ends_with("mod.rs"));
        let used = ["crate::".into(), "super::".repeat(depth)]
            .map(|prefix| names_after(&source.code, &prefix));
        for name in used.concat() {
            let home = homes.get(name).unwrap_or(&name);
            if *home != part && !allowed.split(' ').any(|it| it == *home) {
                found.insert(format!("{path} uses {name} of {home}"));
            }
        }
    }
    found
}

#[test]
fn arrows_run_one_way() {
    for (name, arrows) in [("btl", BTL), ("rma", RMA)] {
        for (place, (part, allowed)) in arrows.iter().enumerate() {
            let is_earlier = |used| arrows[..place].iter().any(|it| it.0 == used);
            assert!(words(allowed).all(is_earlier), "{part} may use what comes after it");
        }
        assert_eq!(violations(&sources(name), arrows), BTreeSet::new(), "in {name}");
    }
}

#[test]
fn an_arrow_the_wrong_way_is_found_however_it_is_written() {
    for code in [
        "use crate::engine::Engine;",
        "use crate::{base::{os, fork}, Engine};",
        "super::super::api::x()",
    ] {
        let mut all = sources("btl");
        all.push(Source { path: "endpoint/new.rs".into(), code: code.into() });
        assert_eq!(violations(&all, BTL).len(), 1, "{code}");
    }
}

#[test]
fn a_types_methods_are_in_its_own_folder() {
    for name in ["btl", "rma"] {
        let all = sources(name);
        for source in &all {
            let headers =
                source.code.lines().filter(|it| it.starts_with("impl") && !it.contains(" for "));
            for header in headers {
                let after_generics =
                    header.split_once("> ").filter(|_| header.starts_with("impl<"));
                let name = words(after_generics.map_or(&header[4..], |it| it.1)).next().unwrap();
                let defines = |it: &Source| {
                    ["struct ", "enum "]
                        .iter()
                        .any(|kind| names_after(&it.code, kind).contains(&name))
                };
                // The public methods of these are the API, which has a file for each topic.
                let is_api = source.part() == "api"
                    && ["Engine", "Context", "SharedContext"].contains(&name);
                let is_at_home = all.iter().any(|it| it.folder() == source.folder() && defines(it));
                assert!(is_at_home || is_api, "{} has methods of {name}", source.path.display());
            }
        }
    }
}

#[test]
fn only_one_folder_calls_uct_and_nothing_of_the_engine_is_hidden() {
    for source in sources("btl") {
        let path = source.path.display();
        assert!(source.part() == "uct" || !source.code.contains("ferry_uct_sys"), "{path}");
        assert!(!source.code.contains("doc(hidden)"), "{path}");
    }
}
