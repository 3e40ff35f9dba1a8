//! Text that must not be printed, or the place to fetch it from.

use std::fmt;

use derive_more::Display;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema, Display)]
#[serde(from = "String")]
pub enum Secret {
    #[display("ssm:{_0}")]
    Parameter(String),
    #[display("env:{_0}")]
    Variable(String),
    #[display("file:{_0}")]
    File(String),
    // Of a URL, only the host and the port are shown.
    #[display("{}", host_and_port(_0).unwrap_or("(hidden)"))]
    Literal(String),
    /// One key of the JSON object that a parameter or a variable holds.
    #[display("{_0}#{_1}")]
    Key(Box<Secret>, String),
}

impl Secret {
    /// What has to be fetched for it.
    pub fn whole(&self) -> &Self {
        if let Self::Key(whole, _) = self { whole } else { self }
    }

    /// `None` for a reference too.
    pub fn literal_url(&self) -> Option<url::Url> {
        url::Url::parse(self.literal()?).ok()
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
        // No parameter or variable has a `#` in its name, though a file may.
        let keyed = |kind: fn(String) -> Self, name: &str| match name.split_once('#') {
            Some((name, key)) => Self::Key(Box::new(kind(name.to_owned())), key.to_owned()),
            None => kind(name.to_owned()),
        };
        match text.split_once(':') {
            Some(("ssm", name)) => keyed(Self::Parameter, name),
            Some(("env", name)) => keyed(Self::Variable, name),
            Some(("file", path)) => Self::File(path.to_owned()),
            _ => Self::Literal(text),
        }
    }
}

/// `None` where they cannot be told from a password.
fn host_and_port(url: &str) -> Option<&str> {
    let rest = url.split_once("://")?.1;
    // Whatever precedes the last `@` may be a password, even one that breaks the URL.
    let (before, after) = rest.rsplit_once('@').unwrap_or(("", rest));
    let host = after.split(['/', '?', '#']).next()?;
    // In a parameter, what follows the `@` may be one too.
    let is_parameter = before.contains('?') || host.contains('=');
    // With the host left out, `user:password` stands where it would.
    let port = host.rsplit(']').next()?.split_once(':').map_or("", |(_, port)| port);
    (!is_parameter && (port.is_empty() || port.parse::<u16>().is_ok())).then_some(host)
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_a_url_only_the_host_and_port_are_shown() {
        for (url, shown) in [
            ("redis://:hunter2/x@host:1/2", "host:1"),
            ("postgres://host/db?password=hunter2", "host"),
            ("postgres://host/db?password=a@hunter2", "(hidden)"),
            ("redis://me:hunter2", "(hidden)"),
            ("redis://:hunter2/0", "(hidden)"),
            ("redis://[::1]:6379", "[::1]:6379"),
            ("redis://host,password=hunter2", "(hidden)"),
        ] {
            assert_eq!(Secret::from(url.to_owned()).to_string(), shown);
        }
    }
}
