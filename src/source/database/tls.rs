//! How far a database's certificate is checked, by `sslmode`, and against which authorities.

use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::exchange::Destination;
use crate::io::net;
use crate::model::SslMode;

/// RDS's authorities are in no public bundle, so `make dist` packs them beside the program.
const RDS_AUTHORITIES: &str = "rds-authorities.pem";

/// Where macOS keeps a bundle. The drivers cannot ask its keychain.
const SYSTEM_BUNDLE: &str = "/etc/ssl/cert.pem";

/// As PEM; none unless the mode checks them.
pub fn authorities(target: &Destination) -> Result<Vec<u8>, String> {
    Ok(match &target.login.authority {
        _ if target.mode < SslMode::VerifyCa => Vec::new(),
        Some(pem) => pem.clone().into_bytes(),
        None => {
            let beside =
                std::env::current_exe().and_then(|program| std::fs::read(program.with_file_name(RDS_AUTHORITIES)));
            let system = net::trusted().map_err(|failure| failure.to_string())?;
            let system = system.or_else(|| std::fs::read(SYSTEM_BUNDLE).ok());
            [system.unwrap_or_default(), beside.unwrap_or_default()].join(&b'\n')
        }
    })
}

pub fn client(target: &Destination) -> Result<ClientConfig, String> {
    let (provider, mut roots) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&authorities(target)?).flatten());
    let chain = (target.mode >= SslMode::VerifyCa)
        .then(|| WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build());
    let checker = Checker {
        chain: chain.transpose().map_err(|_| "no certificate authority is known; set `ca`")?,
        checks_name: target.mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|e| e.to_string())?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(checker)).with_no_client_auth())
}

#[derive(Debug)]
struct Checker {
    /// Absent where the connection is only encrypted.
    chain: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Checker {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        // The name is checked last, so that error means a sound chain.
        match self.chain.as_ref().map(|chain| chain.verify_server_cert(certificate, intermediates, name, ocsp, now)) {
            Some(Err(Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. })))
                if !self.checks_name => {}
            Some(checked) => return checked,
            None => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
