//! Whom to trust over TLS, and HTTP clients for what is not AWS.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::{Certificate, Client, RequestBuilder, StatusCode};

use crate::model::{Failure, Result, causes};

/// How long one attempt at any call may take.
pub const ATTEMPT: Duration = Duration::from_secs(5);

const MOST_MEBIBYTES: usize = 8;

/// The PEM bundle to trust; `None` leaves the choice to the platform.
///
/// Reading one bundle spares a scan of the certificate directories, which would dominate a cold start.
pub fn trusted() -> Result<Option<Vec<u8>>> {
    let named = std::env::var_os("SSL_CERT_FILE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let usual = || cfg!(target_os = "linux").then(|| openssl_probe::probe().cert_file).flatten();
    let Some(path) = named.or_else(usual) else { return Ok(None) };
    let pem = std::fs::read(&path).map_err(|error| bad_certificates(path.display(), error))?;
    certificates(path.display(), &pem)?;
    Ok(Some(pem))
}

fn certificates(origin: impl std::fmt::Display, pem: &[u8]) -> Result<Vec<Certificate>> {
    let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| bad_certificates(origin, "it holds no PEM certificates"))
}

fn bad_certificates(origin: impl std::fmt::Display, cause: impl std::fmt::Display) -> Failure {
    Failure::new("reading certificates", origin, cause, "Point SSL_CERT_FILE, or `ca`, at a PEM bundle")
}

/// One client, with its open connections, for each private authority and one for the rest.
#[derive(Default)]
pub struct Web(RefCell<HashMap<Option<String>, Client>>);

impl Web {
    pub fn client(&self, authority: Option<&str>) -> Result<Client> {
        let key = authority.map(str::to_owned);
        if let Some(client) = self.0.borrow().get(&key) {
            return Ok(client.clone());
        }
        // A redirect would carry an API key to another host.
        let mut builder = Client::builder().timeout(ATTEMPT).redirect(reqwest::redirect::Policy::none());
        if let Some(pem) = authority.map_or_else(trusted, |pem| Ok(Some(pem.into())))? {
            builder = builder.tls_certs_only(certificates("`ca`", &pem)?);
        }
        let client = builder.build().map_err(|error| bad_certificates("`ca`", causes(&error)))?;
        self.0.borrow_mut().insert(key, client.clone());
        Ok(client)
    }
}

/// Sends a request that changes nothing, and once more if the connection fails: a kept one may have died.
pub async fn fetch(request: impl Fn() -> RequestBuilder) -> Result<(StatusCode, Vec<u8>), String> {
    fetch_within(MOST_MEBIBYTES, request).await
}

/// As [`fetch`], with a limit of its own on the reply.
pub async fn fetch_within(
    mebibytes: usize,
    request: impl Fn() -> RequestBuilder,
) -> Result<(StatusCode, Vec<u8>), String> {
    // The URL may hold a password.
    let describe = |error: reqwest::Error| causes(&error.without_url());
    let mut response = match request().send().await {
        Ok(response) => response,
        Err(_) => request().send().await.map_err(describe)?,
    };
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend_from_slice(&chunk);
        if body.len() > mebibytes << 20 {
            return Err(format!("the reply is larger than {mebibytes} MiB"));
        }
    }
    Ok((response.status(), body))
}
