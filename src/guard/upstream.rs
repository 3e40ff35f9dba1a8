//! The real queues, and calls to SQS under the guard's own signature.

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use aws_sdk_sqs::config::Credentials;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::QueueAttributeName as Attribute;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use backlog_scaler_guard::Message;
use reqwest::Client;
use url::Url;

use super::caller::Signature;
use super::log::warn;
use super::wire::{Call, Reply, TRACE};
use crate::io::aws::{Aws, Explain, signature};
use crate::io::clock::each;
use crate::io::net::Web;
use crate::model::{Failure, Result, Sqs, SqsAddress, causes, excerpt, is_plain_name};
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
    endpoint: Url,
    aws: Rc<Aws>,
    /// The seconds that apply to a receive that names none.
    pub visibility: Cell<f64>,
    pub wait: Cell<f64>,
    pub has_dead_letter_queue: Cell<bool>,
    /// The worker has polled it, or sent to it, through the guard.
    pub is_used: Cell<bool>,
}

pub struct Upstream {
    pub aws: Rc<Aws>,
    /// The guard's own.
    pub address: SocketAddr,
    pub queues: Vec<Queue>,
    client: Client,
    /// Those that have not expired, the newest last. A worker with the same role may sign with any of them.
    credentials: RefCell<Vec<Credentials>>,
}

/// Where SQS is, if AWS's usual variables say.
pub fn endpoint() -> Option<Url> {
    ["AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"].iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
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
        let endpoint = endpoint().or_else(|| Url::parse(&url).ok()?.join("/").ok());
        let endpoint =
            endpoint.ok_or_else(|| Failure::nonsense(sqs::READ, format!("queue {name:?}"), "it has no URL"))?;
        let (own_url, may_be_foreign) = (format!("http://{address}/{account}/{name}"), queue.account.is_some());
        let (visibility, wait, has_dead_letter_queue, is_used) = Default::default();
        let queue = Self {
            index,
            name,
            account,
            may_be_foreign,
            url,
            own_url,
            endpoint,
            aws,
            visibility,
            wait,
            has_dead_letter_queue,
            is_used,
        };
        queue.read_settings().await?;
        Ok(queue)
    }

    pub async fn read_settings(&self) -> Result<()> {
        let label = format!("queue {:?}", self.name);
        let wanted = [Attribute::VisibilityTimeout, Attribute::ReceiveMessageWaitTimeSeconds, Attribute::RedrivePolicy];
        let request = self.aws.sqs().get_queue_attributes().queue_url(&self.url);
        let reply = request.set_attribute_names(Some(wanted.to_vec())).send().await.explain(sqs::READ, &label)?;
        let [visibility, wait, redrive] = wanted.map(|key| reply.attributes()?.get(&key));
        let [visibility, wait] = [visibility, wait].map(|text| text?.parse().ok());
        self.has_dead_letter_queue.set(redrive.is_some());
        let nonsense = || Failure::new(sqs::READ, &label, "the reply has no visibility timeout", "Check the endpoint");
        self.visibility.set(visibility.ok_or_else(nonsense)?);
        self.wait.set(wait.unwrap_or(0.0));
        Ok(())
    }
}

impl Upstream {
    pub async fn find(aws: &Rc<Aws>, address: SocketAddr, local: &Client, queues: &[SqsAddress]) -> Result<Self> {
        let queues = each(queues.iter().enumerate(), |queue| Queue::find(aws, address, queue)).await;
        let queues: Vec<_> = queues.into_iter().collect::<Result<_>>()?;
        let has_twin = |queue: &&Queue| {
            queues.iter().any(|it| it.own_url == queue.own_url && it.aws.region() != queue.aws.region())
        };
        if let Some(Queue { name, .. }) = queues.iter().find(has_twin) {
            let cause = "it is named in two regions, which the guard's own URLs cannot tell apart";
            return Err(Failure::new("guarding", format!("queue {name:?}"), cause, "Name only one of them"));
        }
        // A proxy would take a loopback address for its own.
        let is_local = endpoint().is_some_and(|it| {
            it.scheme() == "http"
                && it.socket_addrs(|| None).is_ok_and(|all| all.iter().all(|it| it.ip().is_loopback()))
        });
        let client = if is_local { local.clone() } else { Web::default().client(None)? };
        Ok(Self { aws: Rc::clone(aws), address, queues, client, credentials: RefCell::default() })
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
        self.post(&queue.endpoint, queue.aws.region(), call).await
    }

    /// A call for a queue that is not guarded, or for none. It goes to SQS, whatever host its URL names.
    pub async fn send_elsewhere(&self, call: &mut Call, url: &str, region: &str) -> Reply {
        let region = region_of(url, region);
        let in_region = || self.queues.iter().filter(|queue| queue.aws.region() == region);
        // An endpoint that is given serves one region, and might hold a namesake of the queue that was meant.
        let is_served = endpoint().is_none() || region == self.aws.region() || in_region().next().is_some();
        let endpoint = Url::parse(&self.aws.endpoint_in("sqs", &region)).ok();
        let Some(endpoint) = endpoint.filter(|_| is_served && is_plain_name(&region)) else {
            return call.refuse(403, "AccessDenied", "the guard's SQS endpoint does not serve that region");
        };
        if url.starts_with('/') && url.len() > 1 {
            call.set_queue(&format!("{}{url}", endpoint.origin().ascii_serialization()));
        }
        if call.action == "ReceiveMessage" {
            let name = excerpt(url.rsplit('/').next().unwrap_or_default(), 80);
            warn(format!("The worker receives from {name:?}, which is NOT GUARDED. Name it with --queue."));
        }
        let mut reply = self.post(&endpoint, &region, call).await;
        if call.action.ends_with("Queues") || call.text("QueueName").is_some() {
            in_region().for_each(|queue| reply.replace_url(&queue.url, &queue.own_url));
        }
        reply
    }

    async fn post(&self, endpoint: &Url, region: &str, call: &Call) -> Reply {
        let post = async {
            let (headers, body) = call.encode();
            let signed = headers.iter().map(|(name, value)| (*name, value.as_str()));
            let request = SignableRequest::new("POST", endpoint.as_str(), signed.clone(), SignableBody::Bytes(&body));
            let request = request.map_err(|error| causes(&error))?;
            let signature = signature(self.credentials().await?, ("sqs", region), request, SigningSettings::default())?;

            let request = self.client.post(endpoint.clone()).timeout(LONGEST_CALL);
            let request =
                signed.chain(signature.headers()).fold(request, |request, (name, value)| request.header(name, value));
            let request = call.trace.iter().fold(request, |request, trace| request.header(TRACE, trace));
            // This asks for the error codes that older clients know, beside the newer.
            let response =
                request.header("x-amzn-query-mode", "true").body(body).send().await.map_err(|error| causes(&error))?;
            let kept = response
                .headers()
                .iter()
                .filter(|(name, _)| *name == "content-type" || name.as_str().starts_with("x-amzn-"));
            let headers =
                kept.filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned()))).collect();
            let status = response.status().as_u16();
            Ok(Reply { status, headers, body: response.bytes().await.map_err(|error| causes(&error))? })
        };
        post.await.unwrap_or_else(|cause: String| call.refuse(503, "ServiceUnavailable", &cause))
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

    /// Whether the guard's own credentials made this signature.
    pub async fn has_signed(&self, signature: &Signature<'_>, body: &[u8]) -> bool {
        let known = || self.credentials.borrow().iter().find(|it| it.access_key_id() == signature.key).cloned();
        if known().is_none() {
            _ = self.renew_credentials().await;
        }
        known().is_some_and(|credentials| signature.is_by(&credentials, body))
    }

    /// Makes them visible in so many seconds. One that cannot be comes back at its timeout.
    pub async fn hide(&self, messages: Vec<Message>, seconds: f64) {
        let results = each(messages, async |message| {
            let Queue { aws, url, name, .. } = &self.queues[message.queue];
            let request = aws.sqs().change_message_visibility().queue_url(url).receipt_handle(message.receipt);
            let reply = request.visibility_timeout(seconds as i32).send().await;
            // SQS's own words would quote the receipt.
            reply.map_err(|error| format!("queue {name:?}: {}", error.code().unwrap_or("no answer")))
        });
        if let Some(cause) = results.await.into_iter().find_map(Result::err) {
            warn(format!("sqs:ChangeMessageVisibility failed on {cause}. They come back at their visibility timeout."));
        }
    }
}

fn region_of(url: &str, otherwise: &str) -> String {
    url.parse::<SqsAddress>().ok().and_then(|queue| queue.region).unwrap_or_else(|| otherwise.to_owned())
}
