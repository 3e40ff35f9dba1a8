//! Who is calling. The guard signs afresh, and so lends its role to whomever it answers.

use aws_sdk_sqs::config::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use hyper::http::request::Parts;

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

/// A part of the `Authorization` header, which a link or a forged form cannot set.
pub fn authorization<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    header(head, "authorization")?.split([' ', ',']).find_map(|field| field.strip_prefix(name))
}

/// Whether these credentials made the request's signature. Absent if it cannot be checked.
pub fn is_signed_by(credentials: &Credentials, head: &Parts, body: &[u8]) -> Option<bool> {
    let time = jiff::Timestamp::strptime("%Y%m%dT%H%M%S%z", header(head, "x-amz-date")?.replace('Z', "+0000")).ok()?;
    // A session's token is among the signed headers already.
    let identity = Credentials::new("", credentials.secret_access_key(), None, None, "").into();
    let mut settings = SigningSettings::default();
    settings.excluded_headers = None;
    let signer = v4::SigningParams::builder().identity(&identity).region(region(head)?).name("sqs");
    let signer = signer.time(time.into()).settings(settings).build().ok()?.into();
    let headers = authorization(head, "SignedHeaders=")?.split(';').filter_map(|it| Some((it, header(head, it)?)));
    let url = format!("http://{}{}", header(head, "host")?, head.uri);
    let request = SignableRequest::new(head.method.as_str(), url, headers, SignableBody::Bytes(body)).ok()?;
    Some(sign(request, &signer).ok()?.signature() == authorization(head, "Signature=")?)
}

/// The one that the caller's client is set to.
pub fn region(head: &Parts) -> Option<&str> {
    authorization(head, "Credential=")?.split('/').nth(2)
}
