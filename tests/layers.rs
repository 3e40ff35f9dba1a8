//! The shape that `docs/architecture.md` describes.

use std::path::{Path, PathBuf};

/// Each may import only those before it.
const LAYERS: [&str; 15] = [
    "model",
    "config",
    "metric",
    "control",
    "simulate",
    "hindsight",
    "io",
    "source",
    "fleet",
    "tick",
    "guard",
    "deploy",
    "chart",
    "review",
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

/// The files of `control/` that one of them imports, by the first name after `super::` or `crate::control::`.
fn imports(path: &Path, text: &str, control: &Path) -> Vec<PathBuf> {
    let module = if path.ends_with("mod.rs") { path.parent().unwrap().to_owned() } else { path.with_extension("") };
    let roots = [
        ("super::", module.parent().unwrap()),
        ("crate::control::", control),
        ("self::", &module),
        ("\nmod ", &module),
    ];
    let names = |mark| {
        text.split(mark).skip(1).flat_map(|rest: &str| match rest.strip_prefix('{') {
            Some(list) => list.split('}').next().unwrap().split(", ").collect(),
            None => vec![rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()],
        })
    };
    let file = |root: &Path, name: &str| {
        // What is no module of its own is an item of the parent's.
        let places = [root.join(name).with_extension("rs"), root.join(name).join("mod.rs"), root.join("mod.rs")];
        places.into_iter().find(|place| place.exists())
    };
    roots
        .into_iter()
        .flat_map(|(mark, root)| names(mark).filter_map(move |name| file(root, name)))
        .filter(|it| it != path)
        .collect()
}

#[test]
fn the_controller_has_no_circle_of_imports_and_its_stages_change_nothing() {
    let control = Path::new(CORE).join("control");
    let files = sources(&control);
    let mut left: Vec<_> = files.iter().map(|(path, text)| (path, imports(path, text, &control))).collect();
    assert!(left.iter().map(|(_, imports)| imports.len()).sum::<usize>() > 100);
    while !left.is_empty() {
        let waits = |imports: &[PathBuf]| imports.iter().any(|import| left.iter().any(|(path, _)| *path == import));
        let free = left.iter().position(|(_, imports)| !waits(imports));
        left.remove(free.unwrap_or_else(|| panic!("a circle among {left:#?}")));
    }
    for (path, text) in files {
        assert!(["&mut Memory", "&mut Plan", "&mut Beliefs"].iter().all(|it| !text.contains(it)), "{}", path.display());
    }
}
