//! Any server that tells a backlog in JSON. No error quotes its reply, which may repeat the request's secrets.

mod pointer;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::IgnoredAny;
use url::Url;

use super::Round;
use crate::io::{Services, net, unusable_url};
use crate::model::{Count, Counts, Failure, Http, Reading, Result, fingerprint};

pub const READ: &str = "GET";

/// Many replies may be in memory at once.
const MOST_MEBIBYTES: u32 = 1;

/// More messages, or seconds, than any queue has.
const LARGEST: f64 = 1e12;

pub async fn read(round: &Round<'_>, source: &Http) -> Result<Reading> {
    let fail = |cause: &str, fix: &str| Failure::new(READ, source, cause, fix);
    let services = round.services;
    let (url, authority, headers) = tokio::try_join!(
        services.url(&source.server),
        services.reveal_any(&source.server.ca),
        headers(services, source)
    )?;
    source.check_url(&url).map_err(|unusable| unusable_url(&source.server, unusable))?;
    let client = services.web.client(authority.as_deref()).await?;
    let reply = net::fetch_within(MOST_MEBIBYTES, || client.get(url.clone()).headers(headers.clone())).await;
    let unreached = "Check that the server can be reached, `ca` for TLS, and that `url` asks for little";
    let (status, body) = reply.map_err(|cause| fail(&cause, unreached))?;
    if status != StatusCode::OK {
        return Err(fail(&status.to_string(), advice(status)));
    }
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    if let Some((cause, fix)) = ambiguity(body, source) {
        return Err(fail(cause, fix));
    }
    let number = |key: &str, pointer: &str| {
        let found = pointer::number(body, pointer).map_err(|error| match error.is_data() {
            true => fail(&format!("the reply has a key of {pointer:?} twice"), "Have the server give it once"),
            false => fail("the reply is not JSON", "Check that `url` is the API's, and not a page's"),
        })?;
        let (what, fix) = match found {
            Some(number) if (0.0..=LARGEST).contains(&number) => return Ok(number),
            Some(number) if number < 0.0 => ("a negative number", "Check what `url` asks for"),
            Some(number) if number > LARGEST => ("a number above 1e12", "Check what `url` asks for"),
            Some(_) => ("something that is not a number", "Point at the number itself, and check what `url` asks for"),
            None => ("nothing", "Check the pointer, and that the server gives a 0 for an empty queue"),
        };
        Err(fail(&format!("the reply has {what} at {pointer:?}, which `{key}` names"), fix))
    };
    let if_named = |key, pointer: &Option<String>| pointer.as_deref().map(|pointer| number(key, pointer)).transpose();
    // Part of a message still takes a worker.
    let count = |number: f64| Count::Exactly(number.ceil() as u64);
    let counts = Counts {
        waiting: count(number("waiting", &source.waiting)?),
        running: if_named("running", &source.running)?.map_or(Count::NotOffered, count),
        delayed: Count::NotOffered,
    };
    let age = if_named("oldest_seconds", &source.oldest_seconds)?;
    Ok(Reading { identity: identity(&url, &headers, &source.waiting), age, ..Reading::of(counts) })
}

/// Prometheus gives a query's series in no fixed order, so a pointer to one of several means nothing.
fn ambiguity(body: &[u8], source: &Http) -> Option<(&'static str, &'static str)> {
    #[derive(Deserialize)]
    struct Reply {
        data: Data,
        #[serde(default)]
        warnings: Vec<IgnoredAny>,
        #[serde(default, rename = "isPartial")]
        is_partial: bool,
    }
    #[derive(Deserialize)]
    struct Data {
        result: Vec<Series>,
    }
    #[derive(Deserialize)]
    struct Series {
        #[serde(default)]
        values: Vec<IgnoredAny>,
    }
    source.waiting.strip_prefix("/data/result/")?;
    let Reply { data, warnings, is_partial } = serde_json::from_slice(body).ok()?;
    let pointers = || source.running.iter().chain(&source.oldest_seconds).chain([&source.waiting]);
    let is_read = |place| pointers().any(|pointer| pointer.starts_with(&format!("/data/result/{place}/")));
    if is_partial || !warnings.is_empty() {
        Some(("the server warns that its result may be partial", "Run the query by hand to see why"))
    } else if !(0..data.result.len()).all(is_read) {
        Some(("the reply has several series, and no pointer names some of them", "Put the query in sum()"))
    } else {
        let is_range = data.result.iter().any(|series| series.values.len() > 1);
        is_range.then_some(("the reply has values from several times", "Use an instant query"))
    }
}

async fn headers(services: &Services, source: &Http) -> Result<HeaderMap> {
    let mut headers = HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
    for (name, secret) in &source.headers {
        let value = HeaderValue::from_str(services.reveal(secret).await?.expose_secret());
        let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), value) else {
            let (call, cause) = (format!("reading the header {name}"), "it has a line break or a control character");
            return Err(Failure::new(&call, secret, cause, "Keep it to one line"));
        };
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..400 => "No redirect is followed, so give the final address as `url`",
        401 | 403 => "Check `headers`. A secret holds the whole value, such as `Bearer` and the token",
        400..500 => "Check the path and the query in `url`",
        _ => "Check the server",
    }
}

/// A header may choose the tenant, and so the queue. It is a hash, so that it holds no secret.
fn identity(url: &Url, headers: &HeaderMap, pointer: &str) -> String {
    let request = (url, Vec::from_iter(headers), pointer);
    format!("http:{:x}", fingerprint(request))
}
