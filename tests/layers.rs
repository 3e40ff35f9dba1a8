//! The shape that `docs/architecture.md` describes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each may import only those before it.
const LAYERS: [&str; 13] = [
    "model", "config", "metric", "control", "io", "source", "fleet", "tick", "deploy", "chart", "simulate", "review",
    "cli",
];
const PURE: [&str; 3] = ["model", "metric", "control"];

/// Each file's path and text, without its tests.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match std::fs::read_to_string(&path) {
        Ok(text) => vec![(path, text.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned())],
        Err(_) => sources(&path),
    };
    paths.filter(|path| path.file_stem().unwrap() != "tests").flat_map(read).collect()
}

fn words_after<'a>(text: &'a str, mark: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(mark).skip(1).map(|rest| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap())
}

#[test]
fn imports_run_one_way_and_decisions_are_pure() {
    for (path, text) in sources(Path::new("src")) {
        let layer = Path::new(path.iter().nth(1).unwrap()).file_stem().unwrap().to_str().unwrap();
        let Some(rank) = LAYERS.iter().position(|known| *known == layer) else {
            assert!(["lib", "bin"].contains(&layer), "{layer} is in no layer");
            continue;
        };
        for used in words_after(&text, "crate::") {
            assert!(LAYERS[..=rank].contains(&used), "{} imports {used}", path.display());
            assert!(!PURE.contains(&layer) || PURE.contains(&used), "{} imports {used}", path.display());
        }
        assert!(
            !PURE.contains(&layer) || !(text.contains("async ") || text.contains("std::env")),
            "{}",
            path.display()
        );
    }
}

#[test]
fn one_name_means_one_type() {
    let mut homes = BTreeMap::new();
    for (path, text) in sources(Path::new("src")) {
        let names = ["\npub struct ", "\npub enum ", "\nstruct ", "\nenum "]
            .into_iter()
            .flat_map(|mark| words_after(&text, mark));
        for name in names {
            assert_eq!(homes.insert(name.to_owned(), path.clone()), None, "{name} in {}", path.display());
        }
    }
    assert!(homes.len() > 100);
}
