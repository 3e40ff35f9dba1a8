//! The `http` source.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::problem::{Problem, Under, require};
use super::source_rules::{Times, check_literal_url, check_reference, check_server, source_keys};
use crate::model::{Http, Seconds, Secret, Server, Source, is_word};

source_keys!("Http" struct HttpKeys {
    /// What to GET, with its query; or ssm:/path or env:NAME.
    url: Secret,
    /// A JSON Pointer to the number of messages that wait, such as /data/result/0/value/1.
    waiting: String,
    /// A JSON Pointer to the number that are being worked on.
    running: Option<String>,
    /// A JSON Pointer to the age of the oldest message.
    oldest_seconds: Option<String>,
    /// Each header's whole value: text, or for a secret, ssm:/path or env:NAME.
    #[serde(default, deserialize_with = "headers")]
    headers: BTreeMap<String, Secret>,
    /// A private certificate authority: PEM text, ssm:/path, env:NAME or file:path.
    ca: Option<Secret>,
    /// What logs, metrics and alarms call this queue. `http` if left out.
    name: Option<String>,
});

impl HttpKeys {
    pub fn resolve(self) -> Result<Source, Problem> {
        let Self { url, waiting, running, oldest_seconds, headers, ca, name, .. } = self;
        let server = Server { url, username: None, password: None, ca };
        check_server(&server, &["http", "https"])?;
        for (key, pointer) in
            [("waiting", Some(&waiting)), ("running", running.as_ref()), ("oldest_seconds", oldest_seconds.as_ref())]
        {
            let expected = "expected a JSON Pointer, such as /data/result/0/value/1, or \"\" for the whole reply";
            require(pointer.is_none_or(|pointer| pointer.is_empty() || pointer.starts_with('/')), key, expected)?;
        }
        for (name, value) in headers.iter().filter(|(name, _)| Http::names_credential(name)) {
            check_reference(name, value).under("headers")?;
        }
        let name = name.unwrap_or_else(|| "http".to_owned());
        let http = Http { server, name, headers, waiting, running, oldest_seconds };
        check_literal_url(&http.server, |url| http.check_url(url))?;
        Ok(Source::Http(http))
    }
}

/// Its error repeats no name: with a space left out, a whole line and its secret are read as one.
fn headers<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, Secret>, D::Error> {
    let headers = BTreeMap::<String, _>::deserialize(input)
        .ok()
        .filter(|headers| headers.keys().all(|name| is_word(name, "-_.")));
    headers.ok_or_else(|| Error::custom("expected names and values, such as {Authorization: ssm:/shop/token}"))
}
