//! Parameter Store, and the secrets that configurations refer to.

use std::collections::HashMap;

use secrecy::SecretString;
use tokio::sync::Mutex;

use super::Aws;
use crate::config::Secret;
use crate::io::clock;
use crate::model::failure::{Explain, Failure, Result};
use crate::model::observation::Time;

/// How long a parameter is used before it is read again, in seconds.
pub const REFRESH: f64 = 180.0;

impl Aws {
    pub async fn parameter(&self, name: &str) -> Result<String> {
        let (call, resource) = ("ssm:GetParameter", format!("parameter {name:?}"));
        let reply = Box::pin(self.ssm().get_parameter().name(name).with_decryption(true).send()).await;
        let value = reply.explain(call, &resource)?.parameter.and_then(|parameter| parameter.value);
        value.ok_or_else(|| Failure::nonsense(call, resource, "the reply has no value"))
    }

    /// Names and values of the parameters under `path`, sorted by name. Stops once it has more than `most`.
    pub async fn parameters(&self, path: &str, most: usize) -> Result<Vec<(String, String)>> {
        let request = self.ssm().get_parameters_by_path().path(path).recursive(true).with_decryption(true);
        let mut pages = request.into_paginator().send();
        let mut found = Vec::new();
        while let Some(page) = pages.try_next().await.explain("ssm:GetParametersByPath", format!("path {path:?}"))? {
            found.extend(page.parameters.into_iter().flatten().filter_map(|p| p.name.zip(p.value)));
            if found.len() > most {
                break;
            }
        }
        found.sort();
        Ok(found)
    }
}

/// Secrets from Parameter Store, each with the time at which it was read.
#[derive(Default)]
pub struct Secrets(Mutex<HashMap<String, (Time, SecretString)>>);

impl Secrets {
    pub async fn reveal(&self, aws: &Aws, secret: &Secret) -> Result<SecretString> {
        let missing = |cause: &str, fix| Failure::new("reading the secret", secret, cause, fix);
        let text = match secret {
            Secret::Literal(text) => text.clone(),
            Secret::Variable(name) => std::env::var(name).map_err(|_| missing("it is not set", "Set that variable"))?,
            Secret::File(path) => {
                std::fs::read_to_string(path).map_err(|error| missing(&error.to_string(), "Check the path"))?
            }
            Secret::Parameter(name) => return self.fetch(aws, name).await,
        };
        Ok(text.trim_end_matches(['\r', '\n']).into())
    }

    pub async fn reveal_if_set(&self, aws: &Aws, secret: &Option<Secret>) -> Result<Option<SecretString>> {
        let Some(secret) = secret else { return Ok(None) };
        self.reveal(aws, secret).await.map(Some)
    }

    async fn fetch(&self, aws: &Aws, name: &str) -> Result<SecretString> {
        // Held across the call, so that many queues on one broker ask once.
        let mut known = self.0.lock().await;
        if let Some((_, text)) = known.get(name).filter(|(at, _)| (0.0..REFRESH).contains(&(clock::now() - at))) {
            return Ok(text.clone());
        }
        let text = SecretString::from(aws.parameter(name).await?.trim_end_matches(['\r', '\n']));
        known.insert(name.to_owned(), (clock::now(), text.clone()));
        Ok(text)
    }
}
