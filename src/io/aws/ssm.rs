//! Parameter Store.

use aws_sdk_ssm::types::{ParameterTier, ParameterType};

use super::{Aws, Explain, Quota};
use crate::model::{Failure, Result};

const READ: &str = "ssm:GetParameter";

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
        request.tier(ParameterTier::IntelligentTiering).send().await.explain("ssm:PutParameter", label(name)).map(drop)
    }

    /// One that does not exist is no error.
    pub async fn delete_parameter(&self, name: &str) -> Result<()> {
        match self.ssm().delete_parameter().name(name).send().await {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_parameter_not_found()) => Ok(()),
            reply => reply.explain("ssm:DeleteParameter", label(name)).map(drop),
        }
    }

    /// Names and values of the parameters under `path`, sorted by name. Stops once it has more than `most`.
    pub async fn parameters(&self, path: &str, most: usize) -> Result<Vec<(String, String)>> {
        let request = self.ssm().get_parameters_by_path().path(path).recursive(true).with_decryption(true);
        let mut pages = request.into_paginator().send();
        let mut found = Vec::new();
        let (call, resource) = ("ssm:GetParametersByPath", format!("path {path:?}"));
        while let Some(page) = self.paced(Quota::Parameters, || pages.try_next()).await.explain(call, &resource)? {
            found.extend(page.parameters.into_iter().flatten().filter_map(|p| p.name.zip(p.value)));
            if found.len() > most {
                break;
            }
        }
        found.sort();
        Ok(found)
    }
}
