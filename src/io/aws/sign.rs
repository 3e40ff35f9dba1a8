//! Signatures for what no SDK client here sends.

use std::time::{Duration, SystemTime};

use aws_sdk_sts::config::{Credentials, ProvideCredentials};
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningInstructions, SigningSettings, sign,
};
use aws_sigv4::sign::v4;
use url::Url;

use super::Aws;
use crate::model::{causes, rds_region};

pub fn signature(
    credentials: Credentials,
    (service, region): (&str, &str),
    request: SignableRequest<'_>,
    settings: SigningSettings,
) -> Result<SigningInstructions, String> {
    let identity = credentials.into();
    let signer = v4::SigningParams::builder().identity(&identity).region(region).name(service);
    let signer = signer.time(SystemTime::now()).settings(settings).build().map_err(causes)?;
    Ok(sign(request, &signer.into()).map_err(causes)?.into_parts().0)
}

impl Aws {
    /// Fetched afresh, which may take a call.
    pub async fn credentials(&self) -> Result<Credentials, String> {
        let provider = self.config.credentials_provider().ok_or("there are no credentials")?;
        provider.provide_credentials().await.map_err(causes)
    }

    /// What RDS takes in place of a password: a signed request to connect, which is never sent.
    pub async fn database_token(&self, host: &str, port: u16, user: &str) -> Result<String, String> {
        let url = Url::parse_with_params(&format!("https://{host}:{port}/"), [("Action", "connect"), ("DBUser", user)]);
        let mut url = url.map_err(|error| error.to_string())?;
        let mut settings = SigningSettings::default();
        (settings.signature_location, settings.expires_in) =
            (SignatureLocation::QueryParams, Some(Duration::from_secs(900)));
        let request =
            SignableRequest::new("GET", url.as_str(), std::iter::empty(), SignableBody::Bytes(&[])).map_err(causes)?;
        let region = rds_region(host).unwrap_or(self.region());
        let signature = signature(self.credentials().await?, ("rds-db", region), request, settings)?;
        url.query_pairs_mut().extend_pairs(signature.params());
        Ok(url.as_str().trim_start_matches("https://").to_owned())
    }
}
