//! What every server's URL may hold. Applications share their URLs, so a parameter is obeyed, harmless or refused.

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::address::is_word;
use super::secret::Secret;

/// Settings of an application's own client, which change neither what is read nor who may see it.
const HARMLESS: &str = "application_name fallback_application_name client_name \
    encoding charset client_encoding character_encoding use_unicode collation decode_responses parse_time \
    pool pool_size min_pool_size max_pool_size max_connections connection_limit max_overflow reaping_frequency \
    pool_max_conns pool_min_conns pool_max_conn_lifetime pool_max_conn_idle_time conn_max_age \
    timeout connect_timeout connection_timeout read_timeout write_timeout socket_timeout socket_connect_timeout \
    dial_timeout pool_timeout checkout_timeout idle_timeout statement_timeout tcp_user_timeout \
    keepalives keepalives_idle keepalives_interval keepalives_count socket_keepalive health_check_interval heartbeat \
    reconnect auto_reconnect reconnect_attempts retry_on_timeout max_retries \
    pgbouncer prepared_statements statement_cache_size advisory_locks server_version";

/// Why a URL cannot be used. It repeats no value, since any may be a secret.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{cause}. {fix}")]
pub struct Unusable {
    pub cause: String,
    pub fix: &'static str,
}

pub struct UrlParameter {
    /// In lower case and without `-` and `_`, since each client has its own spelling.
    pub key: String,
    pub value: String,
    /// As it was typed, unless it may be a piece of a password that was not percent-encoded.
    name: Option<String>,
}

impl UrlParameter {
    pub fn all(url: &Url) -> Vec<Self> {
        // As in libpq, `+` is no space.
        let query = url.query().unwrap_or_default().replace('+', "%2B");
        let mut follows_password = false;
        let read = |(name, value): (String, String)| {
            let is_shown = name.len() <= 40
                && is_word(&name, "_-.[]")
                && !follows_password
                && !value.is_empty()
                && !value.contains('@');
            let key = folded(&name);
            follows_password = key == "password";
            Self { key, value, name: is_shown.then_some(name) }
        };
        form_urlencoded::parse(query.as_bytes()).into_owned().map(read).collect()
    }

    /// The value, spelled as `key` is.
    pub fn word(&self) -> String {
        folded(&self.value)
    }

    pub fn is_user(&self) -> bool {
        matches!(self.key.as_str(), "user" | "username")
    }

    pub fn is_password(&self) -> bool {
        self.key == "password"
    }

    /// For what no kind of server obeys in a way of its own.
    pub(super) fn check_common(&self) -> Result<(), Unusable> {
        let is_harmless = HARMLESS.split(' ').any(|name| folded(name) == self.key);
        // A value with `=` in it hides another parameter, as in `user=me;password=x`.
        match self.is_password() || ((is_harmless || self.is_user()) && !self.value.contains('=')) {
            true => Ok(()),
            false => Err(self.refused("Take it out, or give the scaler a URL of its own")),
        }
    }

    pub(super) fn refused(&self, fix: &'static str) -> Unusable {
        let cause = match &self.name {
            Some(name) => format!("the URL's parameter `{name}` cannot be obeyed"),
            None => "the URL has a parameter that cannot be obeyed, and that may be part of a password".to_owned(),
        };
        Unusable { cause, fix }
    }
}

pub(super) fn folded(word: &str) -> String {
    word.to_lowercase().replace(['-', '_'], "")
}

/// A password that is not percent-encoded can spill into the host, the path or the fragment, and those are printed.
pub(super) fn check_shape(url: &Url) -> Result<(), Unusable> {
    let has_stray = |part: &str| part.contains(['@', '=']);
    if url.fragment().is_none() && !has_stray(url.path()) && !url.host_str().is_some_and(has_stray) {
        return Ok(());
    }
    let fix = "Percent-encode any password, and write parameters after a `?`";
    Err(Unusable { cause: "the URL has a `#`, or a stray `@` or `=`".to_owned(), fix })
}

/// How to reach a broker or a database.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Server {
    pub url: Secret,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// A private certificate authority, as PEM.
    pub ca: Option<Secret>,
}

/// Where the framework's scheduler of recurring jobs runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scheduler {
    /// Beside the workers, so one stays while there are recurring jobs.
    #[default]
    Fleet,
    Elsewhere,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<(), String> {
        let url = Url::parse(text).unwrap();
        let checked =
            check_shape(&url).and_then(|()| UrlParameter::all(&url).iter().try_for_each(|it| it.check_common()));
        checked.map_err(|unusable| unusable.to_string())
    }

    #[test]
    fn a_clients_own_settings_pass_in_any_spelling_and_the_rest_are_named() {
        assert_eq!(check("mysql://h/db?pool=5&connectTimeout=2&Application-Name=web&reconnect=true&user=a@b"), Ok(()));
        assert!(check("mysql://h/db?pool=5&socketPath=/run/my").unwrap_err().contains("`socketPath`"));
    }

    #[test]
    fn no_refusal_repeats_a_secret() {
        for text in [
            "postgres://h/db?sslpassword=hunter2",
            "postgres://h/db?hunter2",
            "postgres://h/db?password=a&hunter2=b",
            "postgres://h/db?pool=5;password=hunter2",
            "postgres://h/db?user=me;password=hunter2",
            "postgres://h/db;password=hunter2",
            "postgres://me:1?hunter2=a@h/db",
            "postgres://me:1/hunter2@h/db",
            "postgres://me:1#hunter2@h/db",
            "redis://h,password=hunter2",
        ] {
            assert!(!check(text).unwrap_err().contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn a_plus_in_a_value_stays() {
        let url = Url::parse("postgres://h/db?password=a+b%26c").unwrap();
        assert_eq!(UrlParameter::all(&url)[0].value, "a+b&c");
    }
}
