//! The shape that `docs/architecture.md` describes.

use std::path::{Path, PathBuf};

/// Each may import only those before it.
const LAYERS: [&str; 13] = [
    "model", "config", "metric", "control", "simulate", "io", "source", "fleet", "tick", "deploy", "chart", "review",
    "cli",
];
const CORE: &str = "crates/core/src";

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
fn imports_run_one_way() {
    for root in [CORE, "src"] {
        for (path, text) in sources(Path::new(root)) {
            let top = path.strip_prefix(root).unwrap().iter().next().unwrap();
            let layer = Path::new(top).file_stem().unwrap().to_str().unwrap();
            let Some(rank) = LAYERS.iter().position(|known| *known == layer) else {
                assert!(["lib", "bin"].contains(&layer), "{layer} is in no layer");
                continue;
            };
            for used in words_after(&text, "crate::") {
                assert!(LAYERS[..=rank].contains(&used), "{} imports {used}", path.display());
            }
        }
    }
}

#[test]
fn decisions_read_no_clock_and_no_environment() {
    for (path, text) in sources(Path::new(CORE)) {
        assert!(["async ", "std::env", "::now()"].iter().all(|mark| !text.contains(mark)), "{}", path.display());
    }
}
