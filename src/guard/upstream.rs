//! The real queues, and calls to SQS under the guard's own signature.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Error, Result, ensure};
use aws_sdk_sqs::config::Credentials;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::QueueAttributeName as Attribute;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use backlog_scaler_guard::Message;
use reqwest::Client;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use tokio::net::TcpListener;
use url::Url;

use super::log::{say, warn};
use super::wire::{Call, Reply, TRACE};
use crate::io::aws::{Aws, Explain, signature};
use crate::io::clock::each;
use crate::io::net::Web;
use crate::model::{Sqs, SqsAddress, excerpt, is_plain_name};
use crate::source::sqs;

/// The longest poll, and time for its reply.
const LONGEST_CALL: Duration = Duration::from_secs(25);

/// Credentials are fetched again this long before they expire.
const EXPIRY_MARGIN: Duration = Duration::from_secs(120);

pub struct Queue {
    pub index: usize,
    pub name: String,
    account: String,
    /// It was named with its account, which may be another than the guard's.
    may_be_foreign: bool,
    url: String,
    /// Some SDKs call the host in a queue's URL whatever their endpoint, so the worker is given this one.
    pub own_url: String,
    aws: Rc<Aws>,
    /// The seconds that apply to a receive that names none.
    pub visibility: Cell<f64>,
    pub wait: Cell<f64>,
    /// The worker has polled it, or sent to it, through the guard.
    pub is_used: Cell<bool>,
}

pub struct Upstream {
    pub aws: Rc<Aws>,
    /// The guard's own, which the worker calls.
    pub listener: TcpListener,
    pub address: SocketAddr,
    pub queues: Vec<Queue>,
    client: Client,
    /// Those that have not expired, the newest last. A worker with the same role may sign with any of them.
    credentials: RefCell<Vec<Credentials>>,
}

fn lasts(credentials: &Credentials, margin: Duration) -> bool {
    credentials.expiry().is_none_or(|at| at > SystemTime::now() + margin)
}

impl Queue {
    async fn find(aws: &Rc<Aws>, address: SocketAddr, (index, queue): (usize, &SqsAddress)) -> Result<Self> {
        let source = Sqs { queue: queue.clone(), ..Sqs::default() };
        let aws = aws.for_queue(&source).await;
        let SqsAddress { name, account, url, .. } = sqs::locate(&aws, &source).await?;
        let (account, url) = (account.unwrap_or_default(), url.unwrap_or_default());
        let (own_url, may_be_foreign) = (format!("http://{address}/{account}/{name}"), queue.account.is_some());
        let (visibility, wait, is_used) = Default::default();
        let queue = Self { index, name, account, may_be_foreign, url, own_url, aws, visibility, wait, is_used };
        queue.read_settings().await?;
        Ok(queue)
    }

    pub async fn read_settings(&self) -> Result<()> {
        let label = format!("queue {:?}", self.name);
        let wanted = [Attribute::VisibilityTimeout, Attribute::ReceiveMessageWaitTimeSeconds];
        let request = self.aws.sqs().get_queue_attributes().queue_url(&self.url);
        let reply = request.set_attribute_names(Some(wanted.to_vec())).send().await.explain(sqs::READ, &label)?;
        let [visibility, wait] = wanted.map(|key| reply.attributes()?.get(&key)?.parse().ok());
        self.visibility
            .set(visibility.with_context(|| format!("{} on {label} gives no visibility timeout", sqs::READ))?);
        self.wait.set(wait.unwrap_or(0.0));
        Ok(())
    }
}

impl Upstream {
    pub async fn open(aws: &Rc<Aws>, listen: SocketAddr, local: &Client, queues: &[SqsAddress]) -> Result<Self> {
        ensure!(
            !aws.wants_endpoint_variant(),
            "FIPS or dual-stack endpoints are switched on, and AWS's SDKs then refuse the guard's endpoint. Switch off \
             AWS_USE_FIPS_ENDPOINT and AWS_USE_DUALSTACK_ENDPOINT, in the profile too, and give the guard SQS's FIPS \
             or dual-stack address in AWS_ENDPOINT_URL_SQS"
        );
        let listener = TcpListener::bind(listen).await.with_context(|| format!("listening on {listen}"))?;
        let (address, endpoint) = (listener.local_addr()?, Url::parse(&aws.endpoint_in("sqs", aws.region()))?);
        let given = if endpoint.scheme() == "http" { endpoint.socket_addrs(|| None)? } else { Vec::new() };
        ensure!(!given.contains(&address), "the guard's own SQS endpoint is {address}; set that for the worker alone");
        // A proxy would take a loopback address for its own.
        let client = if given.iter().any(|it| it.ip().is_loopback()) {
            local.clone()
        } else {
            Web::default().client(None).await?
        };

        let queues = each(queues.iter().enumerate(), |queue| Queue::find(aws, address, queue)).await;
        let queues: Vec<_> = queues.into_iter().collect::<Result<_>>()?;
        for Queue { name, own_url, aws, .. } in &queues {
            ensure!(
                queues.iter().all(|it| it.own_url != *own_url || it.aws.region() == aws.region()),
                "the queue {name:?} is named in two regions, which the guard's own URLs cannot tell apart"
            );
            say(format!("Guarding {own_url}"));
        }
        Ok(Self { aws: Rc::clone(aws), listener, address, queues, client, credentials: RefCell::default() })
    }

    pub fn warn_of_unused_queues(&self) {
        for Queue { name, own_url, .. } in self.queues.iter().filter(|queue| !queue.is_used.get()) {
            warn(format!(
                "The worker has not asked the guard for a message from {name:?}. Unless it is still \
                 starting, it calls SQS directly and is NOT GUARDED. Give it the queue URL {own_url}, or set its SQS \
                 client's endpoint to that host. If it only sends to that queue, leave it out of --queue."
            ));
        }
    }

    /// The guarded queue that a URL or a path ends in. `region` is the caller's, and counts where the URL names none.
    pub fn guarded(&self, url: &str, region: &str) -> Option<&Queue> {
        let mut parts = url.trim_end_matches('/').rsplit('/');
        let (name, account) = (parts.next()?, parts.next()?);
        let is_own = url.starts_with('/') || url.contains(&format!(":{}/", self.address.port()));
        let region = region_of(url, region);
        self.queues.iter().find(|it| it.name == name && it.account == account && (is_own || it.aws.region() == region))
    }

    /// The guard's own URLs for the guarded queues that a call asks for by name.
    pub async fn urls_asked_for(&self, call: &Call, region: &str) -> Vec<String> {
        let mut urls = Vec::new();
        for queue in self.queues.iter().filter(|queue| queue.aws.region() == region) {
            let is_asked_for = match (&call.action[..], call.text("QueueOwnerAWSAccountId")) {
                ("ListQueues", _) => queue.name.starts_with(call.text("QueueNamePrefix").unwrap_or_default()),
                _ if call.text("QueueName") != Some(&queue.name) => false,
                (_, Some(owner)) => owner == queue.account,
                _ => !queue.may_be_foreign || self.aws.account().await.is_none_or(|own| own == queue.account),
            };
            urls.extend(is_asked_for.then(|| queue.own_url.clone()));
        }
        urls
    }

    pub async fn send(&self, queue: &Queue, call: &mut Call) -> Reply {
        call.set_queue(&queue.url);
        self.post(queue.aws.region(), call).await
    }

    /// A call for a queue that is not guarded, or for none. It goes to SQS, whatever host its URL names.
    pub async fn send_elsewhere(&self, call: &mut Call, url: &str, region: &str) -> Reply {
        let region = region_of(url, region);
        let in_region = || self.queues.iter().filter(|queue| queue.aws.region() == region);
        // An endpoint that is given serves one region, and might hold a namesake of the queue that was meant.
        let endpoint = self.aws.endpoint_in("sqs", &region);
        let is_served = endpoint.contains(&region) || region == self.aws.region() || in_region().next().is_some();
        if !is_served || !is_plain_name(&region) {
            return call.refuse(403, "AccessDenied", "the guard's SQS endpoint does not serve that region");
        }
        if url.starts_with('/') && url.len() > 1 {
            call.set_queue(&format!("{}{url}", endpoint.trim_end_matches('/')));
        }
        if call.action == "ReceiveMessage" {
            let name = excerpt(url.rsplit('/').next().unwrap_or_default(), 80);
            warn(format!("The worker receives from {name:?}, which is NOT GUARDED. Name it with --queue."));
        }
        let mut reply = self.post(&region, call).await;
        if call.action.ends_with("Queues") || call.text("QueueName").is_some() {
            for queue in in_region() {
                reply.replace_url(&queue.url, &queue.own_url);
            }
        }
        reply
    }

    async fn post(&self, region: &str, call: &Call) -> Reply {
        self.try_post(region, call)
            .await
            .unwrap_or_else(|error| call.refuse(503, "ServiceUnavailable", &format!("{error:#}")))
    }

    async fn try_post(&self, region: &str, call: &Call) -> Result<Reply> {
        let (endpoint, (headers, body)) = (self.aws.endpoint_in("sqs", region), call.encode());
        let signed = headers.iter().map(|(name, value)| (*name, value.as_str()));
        let request = SignableRequest::new("POST", &endpoint, signed.clone(), SignableBody::Bytes(&body));
        let credentials = self.credentials().await.map_err(Error::msg)?;
        let signature =
            signature(credentials, ("sqs", region), request?, SigningSettings::default()).map_err(Error::msg)?;

        let request = self.client.post(&endpoint).timeout(LONGEST_CALL);
        let request =
            signed.chain(signature.headers()).fold(request, |request, (name, value)| request.header(name, value));
        let request = call.trace.iter().fold(request, |request, trace| request.header(TRACE, trace));
        // This asks for the error codes that older clients know, beside the newer.
        let response = request.header("x-amzn-query-mode", "true").body(body).send().await?;
        let mut headers = HeaderMap::new();
        for (name, value) in response.headers() {
            if name == CONTENT_TYPE || name.as_str().starts_with("x-amzn-") {
                headers.append(name, value.clone());
            }
        }
        Ok(Reply { status: response.status().as_u16(), headers, body: response.bytes().await? })
    }

    async fn credentials(&self) -> Result<Credentials, String> {
        let known = |margin| self.credentials.borrow().last().filter(|it| lasts(it, margin)).cloned();
        match known(EXPIRY_MARGIN) {
            Some(known) => Ok(known),
            None => self.renew_credentials().await.or_else(|cause| known(Duration::ZERO).ok_or(cause)),
        }
    }

    pub async fn renew_credentials(&self) -> Result<Credentials, String> {
        let fresh = self.aws.credentials().await?;
        let mut all = self.credentials.borrow_mut();
        all.retain(|it| lasts(it, Duration::ZERO) && it.access_key_id() != fresh.access_key_id());
        all.push(fresh.clone());
        Ok(fresh)
    }

    /// Whether any of the guard's credentials passes this test. Its role may have been given newer ones.
    pub async fn has_credentials(&self, test: impl Fn(&Credentials) -> bool) -> bool {
        self.credentials.borrow().iter().any(&test) || self.renew_credentials().await.is_ok_and(|fresh| test(&fresh))
    }

    /// Makes them visible in so many seconds. One that cannot be comes back at its timeout.
    pub async fn hide(&self, messages: Vec<Message>, seconds: f64) {
        each(messages, async |message| {
            let Queue { aws, url, name, .. } = &self.queues[message.queue];
            let request = aws.sqs().change_message_visibility().queue_url(url).receipt_handle(message.receipt);
            if let Err(error) = request.visibility_timeout(seconds as i32).send().await {
                // SQS's own words would quote the receipt.
                let code = error.code().unwrap_or("no answer");
                warn(format!("sqs:ChangeMessageVisibility failed on queue {name:?}: {code}. Its messages come back at their visibility timeout."));
            }
        })
        .await;
    }
}

fn region_of(url: &str, otherwise: &str) -> String {
    url.parse::<SqsAddress>().ok().and_then(|queue| queue.region).unwrap_or_else(|| otherwise.to_owned())
}
