//! The shape that `docs/architecture.md` describes. Each pure crate's `clippy.toml` keeps clocks and the environment out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each may import only those before it.
const LAYERS: &str = "model config metric control ticker simulate hindsight \
    io source fleet tick guard deploy chart review cli";
/// The crates that are divided into those layers.
const LAYERED: [&str; 2] = ["crates/core/src", "src"];

/// A module's path from its crate's root, such as `["io", "aws"]`.
type Module = Vec<String>;

/// The text of each module in a crate, without tests and comments.
struct Crate(BTreeMap<Module, String>);

impl Crate {
    fn read(root: &Path) -> Self {
        let (mut files, mut left) = (Vec::new(), vec![root.to_owned()]);
        while let Some(path) = left.pop() {
            let name = path.strip_prefix(root).unwrap().with_extension("").to_str().unwrap().to_owned();
            if name.ends_with("tests") || name == "bin" || name == "main" {
                continue;
            } else if path.is_dir() {
                left.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                files.push((name, std::fs::read_to_string(path).unwrap()));
            }
        }
        Self::of(files)
    }

    fn of(files: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let modules = files.into_iter().map(|(name, text)| {
            let module = name.as_ref().split('/').filter(|part| !["mod", "lib"].contains(part)).map(str::to_owned);
            let code = text.as_ref().split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            (module.collect(), Vec::from_iter(code.filter(|line| !line.trim().starts_with("//"))).join("\n"))
        });
        Self(modules.collect())
    }

    /// Each path into the crate that a module writes, made absolute.
    fn paths(&self, module: &Module) -> Vec<Module> {
        let absolute = |path: Module| {
            let is_child = self.0.contains_key(&[module, &path[..1]].concat());
            let mut whole = module.clone();
            for part in &path {
                match part.as_str() {
                    "crate" => whole.clear(),
                    "super" => _ = whole.pop(),
                    "self" => {}
                    _ => whole.push(part.clone()),
                }
            }
            (path.len() > 1 && (is_child || ["crate", "super", "self"].contains(&&*path[0]))).then_some(whole)
        };
        written_paths(&self.0[module]).into_iter().filter_map(absolute).collect()
    }

    /// The module that defines what a path names, through any `use` that passes it on.
    fn home(&self, path: &[String]) -> Module {
        let length = (0..=path.len()).rfind(|&length| self.0.contains_key(&path[..length])).unwrap();
        let (module, Some(item)) = (path[..length].to_vec(), path.get(length)) else { return path.to_vec() };
        let defines = |module: &[String]| {
            let words = Vec::from_iter(self.0[module].split(|c: char| !is_word(c)));
            let kinds = ["struct", "enum", "trait", "type", "fn", "const", "static"];
            words.windows(2).any(|pair| kinds.contains(&pair[0]) && pair[1] == item)
        };
        if defines(&module) {
            return module;
        }
        let passed_on = self.paths(&module).into_iter().find(|used| match used.split_last().unwrap() {
            (last, from) if last == "*" => self.0.contains_key(from) && defines(from),
            (last, _) => last == item && used[..] != path[..=length],
        });
        passed_on.map_or(module, |used| self.home(&used))
    }

    /// The modules that are in a circle of imports, or that lie between two circles.
    ///
    /// A folder's `mod.rs` may define what its files share, and also call them. The controller does without that.
    fn in_circles(&self) -> Vec<String> {
        let imports = self.0.keys().map(|module| {
            let is_strict = module.first().is_some_and(|layer| layer == "control");
            let counts = |home: &Module| home != module && (is_strict || !module.starts_with(home));
            (module, BTreeSet::from_iter(self.paths(module).iter().map(|path| self.home(path)).filter(counts)))
        });
        let mut left = BTreeMap::from_iter(imports);
        while let Some(free) = left.iter().find_map(|(&module, imports)| {
            let is_imported = left.values().any(|others| others.contains(module));
            (!is_imported || imports.iter().all(|import| !left.contains_key(import))).then_some(module)
        }) {
            left.remove(free);
        }
        left.into_keys().map(|module| module.join("/")).collect()
    }

    fn against_the_layers(&self) -> Vec<String> {
        let rank = |module: &[String]| LAYERS.split(' ').position(|layer| layer == module[0]);
        let mut faults = Vec::new();
        for module in self.0.keys().filter(|module| !module.is_empty()) {
            faults.extend(rank(module).is_none().then(|| format!("{} is in no layer", module[0])));
            for used in self.paths(module).iter().filter(|used| rank(used).is_none() || rank(used) > rank(module)) {
                faults.push(format!("{} imports {}", module.join("/"), used[0]));
            }
        }
        faults
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '*'
}

/// The paths in some code, with `a::{b, c::d}` spread into `a::b` and `a::c::d`.
fn written_paths(code: &str) -> Vec<Module> {
    let (mut paths, mut path, mut lists) = (Vec::new(), Module::new(), Vec::<Module>::new());
    for piece in code.replace("::", "\0").split_inclusive(|c| !is_word(c)) {
        let word = piece.trim_end_matches(|c| !is_word(c));
        path.extend((!word.is_empty()).then(|| word.to_owned()));
        match &piece[word.len()..] {
            "\0" => continue,
            "{" if word.is_empty() && !path.is_empty() => lists.push(path),
            end => {
                paths.extend((!word.is_empty()).then_some(path));
                lists.pop_if(|_| end == "}");
            }
        }
        path = lists.last().cloned().unwrap_or_default();
    }
    paths
}

#[test]
fn imports_run_down_the_layers() {
    for root in LAYERED {
        assert_eq!(Crate::read(Path::new(root)).against_the_layers(), [""; 0], "in {root}");
    }
}

#[test]
fn no_crate_has_a_circle_of_imports() {
    let members = Path::new("crates").read_dir().unwrap().map(|entry| entry.unwrap().path().join("src"));
    let circles = members.chain(["src".into()]).flat_map(|root| {
        Crate::read(&root).in_circles().into_iter().map(move |module| format!("{}/{module}", root.display()))
    });
    assert_eq!(Vec::from_iter(circles), [""; 0]);
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let circles = |import: &str| {
        let root = "mod a; mod b; pub use self::{a::*, b::B}; pub struct Shared;";
        let (a, b) = ("use super::{B, Shared}; pub struct A;", format!("pub struct B; {import}"));
        Crate::of([("lib", ""), ("io/mod", root), ("io/a", a), ("io/b", &b)]).in_circles()
    };
    for import in
        ["use super::a::A;", "use crate::io::{Shared, a::{self, A}};", "use super::A;", "fn f(_: super::a::A) {}"]
    {
        assert_eq!(circles(import), ["io/a", "io/b"], "{import}");
    }
    assert_eq!(circles("use super::Shared;\n// super::A"), [""; 0]);
}

#[test]
fn an_import_from_a_higher_layer_is_found() {
    let files = [("lib", ""), ("io/mod", "use crate::{cli::X, model::Y};"), ("cli", "use super::io;"), ("misc", "")];
    assert_eq!(Crate::of(files).against_the_layers(), ["io imports cli", "misc is in no layer"]);
}
