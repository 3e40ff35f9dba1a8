//! Finds the configuration, in each of the forms that `CONFIG` takes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Read;
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::config::{Config, MOST_BYTES, MOST_ENTRIES, Problem};
use crate::io::aws::Aws;
use crate::model::{Failure, Result};

pub enum Origin {
    Text(String),
    File(String),
    /// One parameter; or, ending in `/`, all those under a path.
    Parameters(String),
    Variables(HashMap<String, String>),
}

impl Origin {
    pub fn from_environment() -> Self {
        let text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        Self::among(std::env::vars_os().filter_map(text).collect())
    }

    /// Where a function with these variables would look.
    pub fn among(mut variables: HashMap<String, String>) -> Self {
        variables.retain(|_, value| !value.trim().is_empty());
        match variables.remove("CONFIG") {
            Some(text) => Self::reference(&text).unwrap_or(Self::Text(text)),
            None => Self::Variables(variables),
        }
    }

    pub fn reference(text: &str) -> Option<Self> {
        match text.trim().split_once(':')? {
            ("file", path) => Some(Self::File(path.to_owned())),
            ("ssm", name) => Some(Self::Parameters(name.to_owned())),
            _ => None,
        }
    }
}

pub struct Loader {
    origin: Origin,
    /// By parameter: the last text in which nothing was refused.
    good: HashMap<String, String>,
    ignored: Vec<Problem>,
}

impl Loader {
    pub fn new(origin: Origin) -> Self {
        Self { origin, good: HashMap::new(), ignored: Vec::new() }
    }

    pub fn can_change(&self) -> bool {
        matches!(self.origin, Origin::Parameters(_))
    }

    /// The mistakes for which a parameter's last good text was used instead.
    pub fn ignored_edits(&self) -> impl Iterator<Item = Failure> {
        let fix = || "The last good settings are used until it is mended.".to_owned();
        self.ignored.iter().map(move |problem| Failure { what: format!("{problem}."), fix: fix(), denied: false })
    }

    /// Calls `connect` only if the configuration is in AWS.
    pub async fn load(&mut self, connect: impl AsyncFnOnce() -> Result<Rc<Aws>>) -> Result<Config> {
        Ok(match &self.origin {
            Origin::Text(text) => Config::parse("CONFIG", text),
            Origin::File(path) => Config::parse(path, &read_file(path)?),
            Origin::Variables(variables) => Config::from_variables(|name| variables.get(name).cloned()),
            Origin::Parameters(path) if path.ends_with('/') => {
                // Two more than the entries, for the settings that they share and for their holds.
                let parts = connect().await?.parameters(path, MOST_ENTRIES + 2).await?;
                if parts.is_empty() {
                    return Err(Problem::new(format!("there are no parameters under {path:?}")).into());
                }
                self.mended(parts, Config::from_parts)
            }
            Origin::Parameters(name) => {
                let parts = vec![(name.clone(), connect().await?.parameter(name).await?)];
                self.mended(parts, |parts| Config::parse(&parts[0].0, &parts[0].1))
            }
        }?)
    }

    /// Parses the parts, with the last good text in place of each that an edit has broken.
    fn mended(
        &mut self,
        mut parts: Vec<(String, String)>,
        parse: impl Fn(&[(String, String)]) -> Result<Config, Problem>,
    ) -> Result<Config, Problem> {
        self.ignored.clear();
        loop {
            let parsed = parse(&parts);
            let problems: Vec<_> = match &parsed {
                Ok(config) => config.rejected.iter().map(|(_, problem)| problem).collect(),
                Err(problem) => vec![problem],
            };
            let is_blamed = |name: &str| problems.iter().any(|problem| problem.origin() == Some(name));
            let is_edited = |(name, text): &&mut (String, String)| self.good.get(name).is_some_and(|good| good != text);
            let (blamed, others): (Vec<_>, Vec<_>) =
                parts.iter_mut().filter(is_edited).partition(|part| is_blamed(&part.0));
            // A mistake in `defaults` is found in the scalers that take them, which were not edited.
            let is_new = |problem: &&Problem| problem.origin().is_some_and(|name| self.good.contains_key(name));
            let suspects = if blamed.is_empty() && problems.iter().any(is_new) { others } else { blamed };
            if suspects.is_empty() {
                if parsed.is_ok() {
                    self.good = parts.into_iter().filter(|(name, _)| !is_blamed(name)).collect();
                }
                return parsed;
            }
            self.ignored.extend(problems.into_iter().filter(is_new).cloned());
            for (name, text) in suspects {
                text.clone_from(&self.good[name]);
            }
        }
    }
}

/// Reads just past the limit, so that parsing can refuse it. UTF-16 is known by its mark.
fn read_file(path: &str) -> Result<String, Problem> {
    let file = std::fs::File::open(path).map(|file| DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file));
    let read = file.and_then(|file| std::io::read_to_string(file.take(MOST_BYTES as u64 + 1)));
    read.map_err(|error| Problem::new(format!("cannot read {path:?}: {error}")))
}
