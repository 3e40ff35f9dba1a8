//! Whom to trust over TLS, and HTTP clients for what is not AWS.

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::{Certificate, Client, RequestBuilder, StatusCode};
use tokio::sync::Semaphore;

use super::clock;
use super::sharing::Once;
use crate::model::{Failure, Result, causes};

/// How long one attempt at any call may take.
pub const ATTEMPT: Duration = Duration::from_secs(5);

const MOST_MEBIBYTES: u32 = 8;

/// A reply that passes `SMALL` bytes waits for room for its limit, in MiB, so that slow ones do not add up.
static ROOM: Semaphore = Semaphore::const_new(32);
const SMALL: usize = 32 << 10;

/// For each host. An idle connection keeps the buffer that its largest reply needed.
const MOST_IDLE: usize = 16;

/// The waits after each throttled attempt, in milliseconds, before up to as much again of jitter.
const BACKOFF: [u64; 4] = [100, 200, 400, 800];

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

fn certificates(origin: impl Display, pem: &[u8]) -> Result<Vec<Certificate>> {
    let found = Certificate::from_pem_bundle(pem).ok().filter(|found| !found.is_empty());
    found.ok_or_else(|| bad_certificates(origin, "it holds no PEM certificates"))
}

fn bad_certificates(origin: impl Display, cause: impl Display) -> Failure {
    Failure::new("reading certificates", origin, cause, "Point SSL_CERT_FILE, or `ca`, at a PEM bundle")
}

/// One client, with its open connections, for each private authority and one for the rest.
#[derive(Default)]
pub struct Web(Once<Option<String>, Client>);

impl Web {
    pub async fn client(&self, authority: Option<&str>) -> Result<Client> {
        let build = async || {
            // A redirect would carry an API key to another host.
            let mut builder = Client::builder()
                .timeout(ATTEMPT)
                .pool_max_idle_per_host(MOST_IDLE)
                .redirect(reqwest::redirect::Policy::none());
            if let Some(pem) = authority.map_or_else(trusted, |pem| Ok(Some(pem.into())))? {
                builder = builder.tls_certs_only(certificates("`ca`", &pem)?);
            }
            builder.build().map_err(|error| bad_certificates("`ca`", causes(error)))
        };
        self.0.try_get(authority.map(str::to_owned), build).await
    }
}

/// Sends a request that changes nothing, and again while it is throttled.
pub async fn fetch(request: impl Fn() -> RequestBuilder) -> Result<(StatusCode, Vec<u8>), String> {
    for wait in BACKOFF {
        let (status, body) = fetch_within(MOST_MEBIBYTES, &request).await?;
        // AWS says so with 429, with 503, or with 400 and a code.
        let has_code = status == StatusCode::BAD_REQUEST && String::from_utf8_lossy(&body).contains("Throttl");
        if !has_code && !matches!(status.as_u16(), 429 | 503) {
            return Ok((status, body));
        }
        tokio::time::sleep(Duration::from_millis(wait + (clock::now() * 1e6) as u64 % wait)).await;
    }
    fetch_within(MOST_MEBIBYTES, request).await
}

/// Sends it once more only if the connection fails: a kept one may have died.
pub async fn fetch_within(
    mebibytes: u32,
    request: impl Fn() -> RequestBuilder,
) -> Result<(StatusCode, Vec<u8>), String> {
    // The URL may hold a password.
    let describe = |error: reqwest::Error| causes(error.without_url());
    let mut response = match request().send().await {
        Ok(response) => response,
        Err(_) => request().send().await.map_err(describe)?,
    };
    let (mut body, mut room, most) = (Vec::new(), None, (mebibytes as usize) << 20);
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > most {
            return Err(format!("the reply is larger than {mebibytes} MiB"));
        }
        body.extend_from_slice(&chunk);
        if body.len() > SMALL && room.is_none() {
            room = ROOM.acquire_many(mebibytes).await.ok();
            body.reserve_exact(most - body.len());
        }
    }
    Ok((response.status(), body))
}
