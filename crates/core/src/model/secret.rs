//! Text that must not be printed, or the place to fetch it from.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub enum Secret {
    Parameter(String),
    Variable(String),
    File(String),
    Literal(String),
}

impl Secret {
    pub fn holds_password(&self) -> bool {
        self.literal().and_then(|text| url::Url::parse(text).ok()).is_some_and(|url| url.password().is_some())
    }

    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        match text.split_once(':') {
            Some(("ssm", name)) => Self::Parameter(name.to_owned()),
            Some(("env", name)) => Self::Variable(name.to_owned()),
            Some(("file", path)) => Self::File(path.to_owned()),
            _ => Self::Literal(text),
        }
    }
}

/// The reference; of a literal URL, only its host and port.
impl fmt::Display for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Parameter(name) => write!(out, "ssm:{name}"),
            Self::Variable(name) => write!(out, "env:{name}"),
            Self::File(path) => write!(out, "file:{path}"),
            // Whatever precedes the last `@` may be a password, even one that breaks the URL.
            Self::Literal(text) => match text.split_once("://").and_then(|(_, rest)| rest.rsplit('@').next()) {
                Some(rest) => out.write_str(rest.split(['/', '?', '#']).next().unwrap_or_default()),
                None => out.write_str("(hidden)"),
            },
        }
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}
