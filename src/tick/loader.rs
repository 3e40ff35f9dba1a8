//! Finds the configuration, in each of the forms that `CONFIG` takes.

use std::io::Read;

use crate::config::{Config, MOST_BYTES, MOST_ENTRIES, Problem};
use crate::io::aws::Aws;
use crate::model::failure::Result;

pub enum Origin {
    Text(String),
    File(String),
    /// One parameter; or, ending in `/`, all those under a path.
    Parameters(String),
    Variables,
}

impl Origin {
    pub fn from_environment() -> Self {
        variable("CONFIG").map_or(Self::Variables, |text| Self::reference(&text).unwrap_or(Self::Text(text)))
    }

    pub fn reference(text: &str) -> Option<Self> {
        match text.trim().split_once(':')? {
            ("file", path) => Some(Self::File(path.to_owned())),
            ("ssm", name) => Some(Self::Parameters(name.to_owned())),
            _ => None,
        }
    }

    /// Calls `connect` only if the configuration is in AWS.
    pub async fn load<A: AsRef<Aws>>(&self, connect: impl AsyncFnOnce() -> Result<A>) -> Result<Config> {
        Ok(match self {
            Self::Text(text) => Config::parse("CONFIG", text),
            Self::File(path) => Config::parse(path, &read_file(path)?),
            Self::Variables => Config::from_variables(variable),
            Self::Parameters(path) if path.ends_with('/') => {
                // One more than the entries, for the settings that they share.
                let parts = connect().await?.as_ref().parameters(path, MOST_ENTRIES + 1).await?;
                if parts.is_empty() {
                    return Err(Problem::new(format!("there are no parameters under {path:?}")).into());
                }
                Config::from_parts(&parts)
            }
            Self::Parameters(name) => Config::parse(name, &connect().await?.as_ref().parameter(name).await?),
        }?)
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Reads just past the limit, so that parsing can refuse it.
fn read_file(path: &str) -> Result<String, Problem> {
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(MOST_BYTES as u64 + 1).read_to_string(&mut text));
    read.map(|_| text).map_err(|error| Problem::new(format!("cannot read {path:?}: {error}")))
}
