//! A backlog that some server tells in JSON.

use std::collections::BTreeMap;

use derive_more::Display;
use url::{Host, Url};

use super::secret::Secret;
use super::server_url::{Server, Unusable, UrlParameter, folded};

/// Each number is found by a JSON Pointer.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Display)]
#[display("HTTP source {name:?} at {}", server.url)]
pub struct Http {
    pub server: Server,
    pub name: String,
    pub headers: BTreeMap<String, Secret>,
    pub waiting: String,
    pub running: Option<String>,
    pub oldest_seconds: Option<String>,
}

impl Http {
    /// A secret goes over verified TLS, or stays on this machine.
    pub fn check_url(&self, url: &Url) -> Result<(), Unusable> {
        let has_secret = Self::has_credentials(url) || self.headers.values().any(|value| value.literal().is_none());
        let (cause, fix) = match url.scheme() {
            // Part of a password may then stand where the host, which is printed, should.
            _ if url.fragment().is_some() || url.path().contains('@') => {
                ("the URL has a `#`, or an `@` in its path", "Percent-encode it, and any password")
            }
            "https" => return Ok(()),
            "http" if self.server.ca.is_some() => {
                ("`ca` is given, but the URL's scheme has no TLS", "Write https://, or leave `ca` out")
            }
            "http" if has_secret && !is_loopback(url) => (
                "http:// would send a secret in clear, to a server that is not verified",
                "Write https://, and give a private authority as `ca`",
            ),
            "http" => return Ok(()),
            _ => ("the URL's scheme is not HTTP", "Write http:// or https://"),
        };
        Err(Unusable { cause: cause.to_owned(), fix })
    }

    pub fn has_credentials(url: &Url) -> bool {
        let has_login = !url.username().is_empty() || url.password().is_some();
        has_login || UrlParameter::all(url).iter().any(|parameter| Self::names_credential(&parameter.key))
    }

    /// Of a header or a URL's parameter.
    pub fn names_credential(name: &str) -> bool {
        let name = folded(name);
        ["authorization", "cookie", "token", "apikey", "secret", "password"].iter().any(|end| name.ends_with(end))
    }
}

fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_never_leaves_the_machine_in_clear() {
        for (url, header, is_usable) in [
            ("https://h", "env:A", true),
            ("http://h/?query=sum(a{b=\"c\"})", "tenant", true),
            ("http://127.0.0.1:9090", "env:A", true),
            ("http://[::1]", "env:A", true),
            ("http://h", "env:A", false),
            ("http://localhost.example", "ssm:/a#b", false),
            ("http://me:a@h", "tenant", false),
            ("http://h?api_key=a", "tenant", false),
            ("https://me:1/a@h", "tenant", false),
            ("ftp://h", "tenant", false),
        ] {
            let source = Http {
                server: Server { url: url.to_owned().into(), username: None, password: None, ca: None },
                name: String::new(),
                headers: [("x".to_owned(), header.to_owned().into())].into(),
                waiting: String::new(),
                running: None,
                oldest_seconds: None,
            };
            assert_eq!(source.check_url(&Url::parse(url).unwrap()).is_ok(), is_usable, "{url} {header}");
        }
    }
}
