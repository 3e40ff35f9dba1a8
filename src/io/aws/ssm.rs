//! Parameter Store.

use aws_sdk_ssm::types::{ParameterTier, ParameterType};

use super::{Aws, Explain, Quota};
use crate::io::clock::pause;
use crate::model::{Failure, Result};

const READ: &str = "ssm:GetParameter";
pub const LIST: &str = "ssm:GetParametersByPath";

const MOST_WAITS: usize = 10;

/// The names and values under a path, as far as they have been read.
#[derive(Default)]
pub struct Listing {
    pub found: Vec<(String, String)>,
    token: Option<String>,
}

fn label(name: &str) -> String {
    format!("parameter {name:?}")
}

impl Aws {
    pub async fn parameter(&self, name: &str) -> Result<String> {
        let missing = || Failure::new(READ, label(name), "ParameterNotFound", "Check its name, region and account");
        self.parameter_if_any(name).await?.ok_or_else(missing)
    }

    pub async fn parameter_if_any(&self, name: &str) -> Result<Option<String>> {
        let request = self.ssm().get_parameter().name(name).with_decryption(true);
        match self.paced(Quota::Parameters, || request.send()).await {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_parameter_not_found()) => Ok(None),
            reply => {
                let value = reply.explain(READ, label(name))?.parameter.and_then(|parameter| parameter.value);
                value.map(Some).ok_or_else(|| Failure::nonsense(READ, label(name), "the reply has no value"))
            }
        }
    }

    pub async fn put_parameter(&self, name: &str, text: &str) -> Result<()> {
        let request = self.ssm().put_parameter().name(name).value(text).r#type(ParameterType::String).overwrite(true);
        let request = request.tier(ParameterTier::IntelligentTiering);
        patiently(async || request.clone().send().await.explain("ssm:PutParameter", label(name)).map(drop)).await
    }

    /// One that does not exist is no error.
    pub async fn delete_parameter(&self, name: &str) -> Result<()> {
        patiently(async || match self.ssm().delete_parameter().name(name).send().await {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_parameter_not_found()) => Ok(()),
            reply => reply.explain("ssm:DeleteParameter", label(name)).map(drop),
        })
        .await
    }

    /// Names and values of the parameters under `path`, sorted by name. Stops once it has more than `most`.
    pub async fn parameters(&self, path: &str, most: usize) -> Result<Vec<(String, String)>> {
        let mut listing = Listing::default();
        while self.list_more(path, &mut listing).await? && listing.found.len() <= most {}
        listing.found.sort();
        Ok(listing.found)
    }

    /// Adds a page, of ten at most. Returns whether there is another.
    pub async fn list_more(&self, path: &str, listing: &mut Listing) -> Result<bool> {
        let request = self.ssm().get_parameters_by_path().path(path).recursive(true).with_decryption(true);
        let page = self.paced(Quota::Parameters, || request.set_next_token(listing.token.clone()).send()).await;
        let page = page.explain(LIST, format!("path {path:?}"))?;
        listing.found.extend(page.parameters.into_iter().flatten().filter_map(|p| p.name.zip(p.value)));
        let asked = std::mem::replace(&mut listing.token, page.next_token.filter(|token| !token.is_empty()));
        Ok(listing.token.is_some() && listing.token != asked)
    }
}

/// Parameter Store takes three writes a second, so hundreds in a row use up the SDK's own retries.
async fn patiently(write: impl AsyncFn() -> Result<()>) -> Result<()> {
    for _ in 0..MOST_WAITS {
        match write().await {
            Err(failure) if failure.what.contains("Throttl") => pause(1.0).await,
            done => return done,
        }
    }
    write().await
}
