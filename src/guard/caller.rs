//! Who is calling. The guard signs afresh, and so lends its role to whomever it answers.

use std::time::SystemTime;

use aws_sdk_sqs::config::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use hyper::http::request::Parts;

/// A signature is good for this many seconds, as it is at AWS.
const LIFETIME: u64 = 900;

pub fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

/// A request's `Authorization` header. A link or a forged form cannot set one.
pub struct Signature<'a> {
    head: &'a Parts,
    text: &'a str,
    pub key: &'a str,
    /// The one that the caller's client is set to.
    pub region: Option<&'a str>,
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.split([' ', ',']).find_map(|field| field.strip_prefix(name))
}

impl<'a> Signature<'a> {
    pub fn of(head: &'a Parts) -> Option<Self> {
        let text = header(head, "authorization")?.strip_prefix("AWS4-HMAC-SHA256 ")?;
        let mut scope = field(text, "Credential=")?.split('/');
        Some(Self { head, text, key: scope.next()?, region: scope.nth(1) })
    }

    pub fn is_by(&self, credentials: &Credentials, body: &[u8]) -> bool {
        self.expected(credentials, body).is_some_and(|it| field(self.text, "Signature=") == Some(&it))
    }

    fn expected(&self, credentials: &Credentials, body: &[u8]) -> Option<String> {
        let time = header(self.head, "x-amz-date")?.replace('Z', "+0000");
        let time = SystemTime::from(jiff::Timestamp::strptime("%Y%m%dT%H%M%S%z", time).ok()?);
        (time.elapsed().unwrap_or_default().as_secs() < LIFETIME).then_some(())?;
        // A session's token is among the signed headers already.
        let identity = Credentials::new(self.key, credentials.secret_access_key(), None, None, "").into();
        let mut settings = SigningSettings::default();
        settings.excluded_headers = None;
        let signer = v4::SigningParams::builder().identity(&identity).region(self.region?).name("sqs");
        let signer = signer.time(time).settings(settings).build().ok()?.into();
        let headers =
            field(self.text, "SignedHeaders=")?.split(';').filter_map(|it| Some((it, header(self.head, it)?)));
        let url = format!("http://{}{}", header(self.head, "host")?, self.head.uri);
        let request = SignableRequest::new(self.head.method.as_str(), url, headers, SignableBody::Bytes(body)).ok()?;
        Some(sign(request, &signer).ok()?.signature().to_owned())
    }
}
