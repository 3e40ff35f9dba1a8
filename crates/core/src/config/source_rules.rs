//! The keys and the checks that every kind of source shares.

use super::problem::{Problem, require};
use crate::model::{Seconds, Secret, Server, Unusable};

/// Latency, duration and longest.
pub type Times = [Option<Seconds>; 3];

/// Adds the keys that every kind of source takes. Serde's `flatten` would lose the check for unknown keys.
macro_rules! source_keys {
    ($schema:literal struct $name:ident { $($fields:tt)* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        #[schemars(rename = $schema)]
        pub struct $name {
            $($fields)*
            /// This queue's own promise, in place of the scaler's.
            latency: Option<Seconds>,
            /// This queue's own, in place of the scaler's.
            duration: Option<Seconds>,
            /// This queue's own, in place of the scaler's.
            longest: Option<Seconds>,
        }

        impl $name {
            pub fn times(&self) -> Times {
                [self.latency, self.duration, self.longest]
            }
        }
    };
}

pub(super) use source_keys;

pub fn check_times(times: Times) -> Result<(), Problem> {
    for (key, time) in ["latency", "duration", "longest"].into_iter().zip(times) {
        require(time.is_none_or(|time| time.0 >= 1e-6), key, "must be above 0")?;
    }
    let [_, duration, longest] = times;
    require(longest.is_none() || longest >= duration, "longest", "cannot be below `duration`")
}

pub fn check_server(server: &Server, schemes: &[&str]) -> Result<(), Problem> {
    let fits = |text| url::Url::parse(text).is_ok_and(|url| schemes.contains(&url.scheme()) && url.has_host());
    let (one, other) = (schemes[0], schemes[1]);
    let expected =
        format!("expected {one}://HOST or {other}://HOST with any password percent-encoded, ssm:/path or env:NAME");
    require(server.url.literal().is_none_or(fits), "url", expected)?;
    server.password.iter().try_for_each(|password| check_reference("password", password))
}

/// A URL that is a reference meets the same check when it is read.
pub fn check_literal_url(server: &Server, check: impl Fn(&url::Url) -> Result<(), Unusable>) -> Result<(), Problem> {
    let checked = server.url.literal_url().map_or(Ok(()), |url| check(&url));
    checked.map_err(|unusable| Problem::new(unusable.to_string()).under("url"))
}

pub fn check_reference(key: &str, secret: &Secret) -> Result<(), Problem> {
    require(secret.literal().is_none(), key, "keep secrets out of the configuration: write ssm:/path or env:NAME")
}
