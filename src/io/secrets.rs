//! The secrets that configurations refer to.

use std::rc::Rc;

use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::Services;
use super::clock::{self, Deadline};
use super::sharing::Once;
use crate::model::{Failure, Result, Secret, Server, Time, Unusable, UrlParameter};

/// How long a parameter is used before it is read again, in seconds.
pub const REFRESH: f64 = 180.0;

/// With a value in hand, how long a newer one is waited for, and how soon it is asked for again.
const PATIENCE: f64 = 2.0;
const RETRY: f64 = 50.0;

/// A value from Parameter Store, and when it was last asked for.
type Cached = Option<(Time, SecretString)>;

pub type Secrets = Once<String, Rc<Mutex<Cached>>>;

/// A server with its secrets revealed. Connections are kept by it, so a changed secret opens a new one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Login {
    /// Without the user and the password before its host. Its parameters may still hold them.
    pub url: Url,
    pub username: Option<String>,
    pub password: Option<String>,
    /// PEM text.
    pub authority: Option<String>,
}

pub fn unusable_url(server: &Server, unusable: Unusable) -> Failure {
    Failure::new("reading `url`", &server.url, unusable.cause, unusable.fix)
}

impl Services {
    pub async fn reveal(&self, secret: &Secret) -> Result<SecretString> {
        let missing = |cause: &str, fix| Failure::new("reading the secret", secret, cause, fix);
        let text = match secret {
            Secret::Literal(text) => text.clone(),
            Secret::Variable(name) => std::env::var(name).map_err(|_| missing("it is not set", "Set that variable"))?,
            Secret::File(path) => {
                std::fs::read_to_string(path).map_err(|error| missing(&error.to_string(), "Check the path"))?
            }
            Secret::Parameter(name) => self.fetch(name).await?.expose_secret().to_owned(),
            Secret::Key(whole, key) => {
                let object = serde_json::from_str(Box::pin(self.reveal(whole)).await?.expose_secret());
                let Ok(Value::Object(mut object)) = object else {
                    return Err(missing("it is not a JSON object", "Leave out the `#` and the key, to use all of it"));
                };
                match object.remove(key) {
                    Some(Value::String(text)) => text,
                    Some(Value::Number(number)) => number.to_string(),
                    _ => return Err(missing("it has no text under that key", "Check the key after the `#`")),
                }
            }
        };
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }

    pub async fn reveal_any(&self, secret: &Option<Secret>) -> Result<Option<String>> {
        let Some(secret) = secret else { return Ok(None) };
        Ok(Some(self.reveal(secret).await?.expose_secret().to_owned()))
    }

    /// With whatever credentials it holds.
    pub async fn url(&self, server: &Server) -> Result<Url> {
        let url = Url::parse(self.reveal(&server.url).await?.expose_secret().trim()).ok().filter(Url::has_host);
        let fix = "Give one with a host, and percent-encode any password in it";
        url.ok_or_else(|| Failure::new("reading `url`", &server.url, "it is not a URL", fix))
    }

    pub async fn login(&self, server: &Server) -> Result<Login> {
        let (mut url, password, authority) =
            tokio::try_join!(self.url(server), self.reveal_any(&server.password), self.reveal_any(&server.ca))?;
        let decode = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned());
        let parameter = |is_wanted: fn(&UrlParameter) -> bool| {
            UrlParameter::all(&url).into_iter().rfind(is_wanted).map(|parameter| parameter.value)
        };
        // As in libpq, a parameter comes before what precedes the host.
        let username = server.username.clone().or_else(|| parameter(UrlParameter::is_user));
        let username = username.or_else(|| decode(url.username()));
        let password = password.or_else(|| parameter(UrlParameter::is_password)).or_else(|| decode(url.password()?));
        // Neither can fail on a URL with a host.
        _ = (url.set_username(""), url.set_password(None));
        Ok(Login { url, username, password, authority })
    }

    /// While Parameter Store is throttled or down, the last value serves.
    async fn fetch(&self, name: &str) -> Result<SecretString> {
        let slot = self.secrets.get(name.to_owned(), async || Rc::default()).await;
        // Held across the call, so that many queues on one server ask once.
        let mut cached = slot.lock().await;
        let (asked, text) = match cached.clone() {
            Some((at, text)) if (0.0..REFRESH).contains(&(clock::now() - at)) => return Ok(text),
            None => (clock::now(), self.aws.parameter(name).await?.into()),
            Some((_, last)) => {
                match Deadline::after(PATIENCE).limit("ssm:GetParameter", name, self.aws.parameter_if_any(name)).await {
                    Ok(Some(text)) => (clock::now(), text.into()),
                    Ok(None) => {
                        return Err(Failure::new("ssm:GetParameter", name, "it has been deleted", "Restore it"));
                    }
                    Err(failure) if failure.denied => return Err(failure),
                    Err(failure) => {
                        tracing::warn!(
                            kind = "secret",
                            "The secret could not be read again, so its last value is used. {failure}"
                        );
                        (clock::now() - REFRESH + RETRY, last)
                    }
                }
            }
        };
        Ok(cached.insert((asked, text)).1.clone())
    }
}
