//! AWS clients over one connection pool, each built when it is first needed.

pub mod cloudwatch;
mod ec2;
pub mod ecs;
mod explain;
pub mod lambda;
mod logs;
mod metric_batch;
mod quota;
mod request;
mod sign;
pub mod ssm;
mod whole_reply;

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, Region, SdkConfig};
use aws_sdk_sqs::config::{SharedCredentialsProvider, StalledStreamProtectionConfig};
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};

pub use self::explain::Explain;
use self::quota::Pacer;
pub use self::quota::Quota;
pub use self::sign::signature;
use crate::io::clock::Deadline;
use crate::io::net;
use crate::io::sharing::Once;
use crate::model::{Failure, Result, Sqs};

/// The clients for one region and one identity.
pub struct Aws {
    config: SdkConfig,
    clients: Clients,
    pub pacer: Pacer,
    account: tokio::sync::OnceCell<Result<String>>,
    /// By region, role and external id.
    elsewhere: Once<[Option<String>; 3], Rc<Aws>>,
}

#[derive(Default)]
struct Clients {
    sqs: OnceCell<aws_sdk_sqs::Client>,
    autoscaling: OnceCell<aws_sdk_autoscaling::Client>,
    cloudwatch: OnceCell<aws_sdk_cloudwatch::Client>,
    ecs: OnceCell<aws_sdk_ecs::Client>,
    application_autoscaling: OnceCell<aws_sdk_applicationautoscaling::Client>,
    ssm: OnceCell<aws_sdk_ssm::Client>,
}

impl Aws {
    pub async fn connect(loader: ConfigLoader) -> Result<Rc<Self>> {
        let trust =
            net::trusted()?.map_or_else(TrustStore::default, |pem| TrustStore::empty().with_pem_certificate(pem));
        let tls = TlsContext::builder().with_trust_store(trust).build();
        let tls = tls.map_err(|error| Failure::new("setting up TLS", "AWS", error, "Check SSL_CERT_FILE"))?;
        let http = aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::AwsLc));
        // The tick's deadline, not the number of attempts, ends the longest retries.
        let retries = RetryConfig::standard().with_max_attempts(6).with_initial_backoff(Duration::from_millis(100));
        let config = loader
            .http_client(http.tls_context(tls).build_https())
            .retry_config(retries)
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(net::ATTEMPT).build())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .load()
            .await;
        if config.region().is_none() {
            return Err(Failure::new("connecting", "AWS", "no region is set", "Set AWS_REGION, or pass --region"));
        }
        Ok(Self::new(config))
    }

    fn new(config: SdkConfig) -> Rc<Self> {
        let (clients, pacer, account, elsewhere) = Default::default();
        Rc::new(Self { config, clients, pacer, account, elsewhere })
    }

    pub fn region(&self) -> &str {
        self.config.region().map_or("", Region::as_ref)
    }

    /// Makes a call when its quota has room.
    pub async fn paced<F: Future>(&self, quota: Quota, call: impl FnOnce() -> F) -> F::Output {
        self.pacer.pass(quota, 1, call).await
    }

    /// Lambda names the function, and so its account, with each event.
    pub fn note_own_arn(&self, arn: &str) {
        let account = arn.split(':').nth(4).filter(|account| !account.is_empty());
        account.map(|account| self.account.set(Ok(account.to_owned())));
    }

    /// Absent if it could not be found out.
    pub async fn account(&self) -> Option<&str> {
        self.identify().await.ok()
    }

    /// The credentials' account. Asking for it needs no permission.
    pub async fn identify(&self) -> Result<&str> {
        let (call, resource) = ("sts:GetCallerIdentity", "the credentials");
        let ask = async {
            let reply = aws_sdk_sts::Client::new(&self.config).get_caller_identity().send().await;
            reply.explain(call, resource)?.account.ok_or_else(|| Failure::nonsense(call, resource, "no account"))
        };
        let ask = || Box::pin(Deadline::after(net::ATTEMPT.as_secs_f64()).limit(call, resource, ask));
        self.account.get_or_init(ask).await.as_deref().map_err(Failure::clone)
    }

    /// The clients that see a queue and its metrics: in its region, and through its role.
    pub async fn for_queue(self: &Rc<Self>, source: &Sqs) -> Rc<Self> {
        let region = source.queue.region.clone().filter(|region| region != self.region());
        if region.is_none() && source.role.is_none() {
            return Rc::clone(self);
        }
        let key = [region.clone(), source.role.clone(), source.external_id.clone()];
        self.elsewhere.get(key, || self.in_region_and_role(region, source)).await
    }

    async fn in_region_and_role(&self, region: Option<String>, source: &Sqs) -> Rc<Self> {
        let mut config = self.config.to_builder();
        if let Some(region) = region {
            config = config.region(Region::new(region));
        }
        if let Some(role) = &source.role {
            let mut provider = AssumeRoleProvider::builder(role).session_name("backlog-scaler").configure(&self.config);
            if let Some(id) = &source.external_id {
                provider = provider.external_id(id);
            }
            config = config.credentials_provider(SharedCredentialsProvider::new(provider.build().await));
        }
        Self::new(config.build())
    }

    pub fn sqs(&self) -> &aws_sdk_sqs::Client {
        self.clients.sqs.get_or_init(|| aws_sdk_sqs::Client::new(&self.config))
    }

    pub fn autoscaling(&self) -> &aws_sdk_autoscaling::Client {
        self.clients.autoscaling.get_or_init(|| {
            let config = aws_sdk_autoscaling::config::Builder::from(&self.config).interceptor(whole_reply::WholeReply);
            aws_sdk_autoscaling::Client::from_conf(config.build())
        })
    }

    pub fn cloudwatch(&self) -> &aws_sdk_cloudwatch::Client {
        self.clients.cloudwatch.get_or_init(|| {
            // CPU time is billed, and bytes sent are not.
            let config = aws_sdk_cloudwatch::config::Builder::from(&self.config).disable_request_compression(true);
            aws_sdk_cloudwatch::Client::from_conf(config.build())
        })
    }

    pub fn ecs(&self) -> &aws_sdk_ecs::Client {
        self.clients.ecs.get_or_init(|| aws_sdk_ecs::Client::new(&self.config))
    }

    pub fn application_autoscaling(&self) -> &aws_sdk_applicationautoscaling::Client {
        self.clients.application_autoscaling.get_or_init(|| aws_sdk_applicationautoscaling::Client::new(&self.config))
    }

    pub fn ssm(&self) -> &aws_sdk_ssm::Client {
        self.clients.ssm.get_or_init(|| aws_sdk_ssm::Client::new(&self.config))
    }
}
