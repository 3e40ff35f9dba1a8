//! Calls to the services of which little is asked. Their SDK crates take minutes to build, so these are signed here.

use std::time::Duration;

use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use reqwest::{Client, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Aws;
use super::explain::{UNREACHED, refusal};
use super::sign::signature;
use crate::io::{Services, net};
use crate::model::{Failure, Result, causes};

/// One that changes nothing.
pub struct Request {
    /// As in its host name.
    service: &'static str,
    method: Method,
    /// With its query, and without the first slash.
    path: String,
    headers: Vec<(&'static str, &'static str)>,
    body: String,
    pub patience: Duration,
}

impl Request {
    pub fn get(service: &'static str, path: String) -> Self {
        Self { service, method: Method::GET, path, headers: Vec::new(), body: String::new(), patience: net::ATTEMPT }
    }

    pub fn form(service: &'static str, body: String) -> Self {
        let headers = vec![("content-type", "application/x-www-form-urlencoded")];
        Self { method: Method::POST, headers, body, ..Self::get(service, String::new()) }
    }

    pub fn json(service: &'static str, target: &'static str, body: &Value) -> Self {
        let headers = vec![("content-type", "application/x-amz-json-1.1"), ("x-amz-target", target)];
        Self { headers, ..Self::form(service, body.to_string()) }
    }
}

impl Services {
    /// For a service that answers in JSON. `call` is its name in IAM.
    pub(super) async fn ask<T: DeserializeOwned>(&self, request: &Request, call: &str, resource: &str) -> Result<T> {
        let sent = self.aws.send(&self.web.client(None).await?, request).await;
        let (status, body) = sent.map_err(|cause| Failure::new(call, resource, cause, UNREACHED))?;
        if status.is_success() {
            // The parser's own words could quote a function's variables.
            let unreadable = |_| Failure::new(call, resource, "the reply cannot be read", "Check the endpoint");
            return serde_json::from_slice(&body).map_err(unreadable);
        }
        let error: Value = serde_json::from_slice(&body).unwrap_or_default();
        // Lambda gives no code in the body.
        let code = error["__type"].as_str().unwrap_or(match status {
            StatusCode::FORBIDDEN => "AccessDenied",
            StatusCode::NOT_FOUND => "ResourceNotFound",
            StatusCode::TOO_MANY_REQUESTS => "Throttling",
            _ => status.as_str(),
        });
        Err(refusal(call, resource, code, error["message"].as_str().or(error["Message"].as_str())))
    }
}

impl Aws {
    pub(super) async fn send(&self, client: &Client, request: &Request) -> Result<(StatusCode, Vec<u8>), String> {
        let Request { service, method, path, headers, body, patience } = request;
        let url = format!("{}/{path}", self.endpoint_in(service, self.region()).trim_end_matches('/'));
        let signable =
            SignableRequest::new(method.as_str(), &url, headers.iter().copied(), SignableBody::Bytes(body.as_bytes()));
        let signable = signable.map_err(causes)?;
        let signature =
            signature(self.credentials().await?, (service, self.region()), signable, SigningSettings::default())?;
        net::fetch(|| {
            let bare = client.request(method.clone(), &url).timeout(*patience).body(body.clone());
            let headers = signature.headers().chain(headers.iter().map(|&(name, value)| (name, value)));
            headers.fold(bare, |request, (name, value)| request.header(name, value))
        })
        .await
    }

    /// Whether FIPS or dual-stack endpoints are switched on.
    pub fn wants_endpoint_variant(&self) -> bool {
        [self.config.use_fips(), self.config.use_dual_stack()].contains(&Some(true))
    }

    pub fn endpoint_in(&self, service: &str, region: &str) -> String {
        let domain = match region {
            _ if region.starts_with("cn-") => "amazonaws.com.cn",
            _ if region.starts_with("eusc-") => "amazonaws.eu",
            _ => "amazonaws.com",
        };
        let id = if service == "logs" { "CLOUDWATCH_LOGS".to_owned() } else { service.to_uppercase() };
        let given = std::env::var(format!("AWS_ENDPOINT_URL_{id}")).ok();
        let given = given.or(self.config.endpoint_url().map(str::to_owned));
        given.unwrap_or_else(|| format!("https://{service}.{region}.{domain}"))
    }
}
