//! The real queues, and calls to them under the guard's own signature.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use aws_sdk_sqs::config::Credentials;
use aws_sdk_sqs::error::ProvideErrorMetadata;
use aws_sdk_sqs::types::QueueAttributeName as Attribute;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings};
use url::Url;

use super::held::Message;
use super::log::warn;
use super::wire::{Call, Reply, TRACE};
use crate::io::aws::{Aws, Explain, signature};
use crate::io::clock::each;
use crate::io::net::Web;
use crate::model::{Failure, Result, Sqs, SqsAddress, causes};
use crate::source::sqs;

/// The longest poll, and time for its reply.
pub const LONGEST_CALL: Duration = Duration::from_secs(25);

/// Credentials are fetched again this long before they expire.
const EXPIRY_MARGIN: Duration = Duration::from_secs(120);

pub struct Queue {
    pub name: String,
    pub account: String,
    url: String,
    endpoint: Url,
    aws: Rc<Aws>,
    /// The seconds that apply to a receive that names none.
    pub visibility: Cell<f64>,
    pub wait: Cell<f64>,
}

pub struct Upstream {
    pub queues: Vec<Queue>,
    client: reqwest::Client,
    credentials: RefCell<Option<Credentials>>,
}

/// Where SQS is, if AWS's usual variables say.
pub fn endpoint() -> Option<Url> {
    ["AWS_ENDPOINT_URL_SQS", "AWS_ENDPOINT_URL"].iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

impl Queue {
    async fn find(aws: &Rc<Aws>, queue: &SqsAddress) -> Result<Self> {
        let source = Sqs { queue: queue.clone(), ..Sqs::default() };
        let aws = aws.for_queue(&source).await;
        let SqsAddress { name, account, url, .. } = sqs::locate(&aws, &source).await?;
        let (account, url) = (account.unwrap_or_default(), url.unwrap_or_default());
        let endpoint = endpoint().or_else(|| Url::parse(&url).ok()?.join("/").ok());
        let endpoint =
            endpoint.ok_or_else(|| Failure::nonsense(sqs::READ, format!("queue {name:?}"), "it has no URL"))?;
        let queue = Self { name, account, url, endpoint, aws, visibility: Cell::default(), wait: Cell::default() };
        queue.read_timeouts().await?;
        Ok(queue)
    }

    async fn read_timeouts(&self) -> Result<()> {
        let label = format!("queue {:?}", self.name);
        let wanted = [Attribute::VisibilityTimeout, Attribute::ReceiveMessageWaitTimeSeconds];
        let request = self.aws.sqs().get_queue_attributes().queue_url(&self.url);
        let reply = request.set_attribute_names(Some(wanted.to_vec())).send().await.explain(sqs::READ, &label)?;
        let [visibility, wait] = wanted.map(|key| reply.attributes()?.get(&key)?.parse::<f64>().ok());
        let nonsense = || Failure::new(sqs::READ, &label, "the reply has no visibility timeout", "Check the endpoint");
        self.visibility.set(visibility.ok_or_else(nonsense)?);
        self.wait.set(wait.unwrap_or(0.0));
        Ok(())
    }
}

impl Upstream {
    pub async fn find(aws: &Rc<Aws>, queues: &[SqsAddress]) -> Result<Self> {
        let queues: Vec<_> = each(queues, |queue| Queue::find(aws, queue)).await.into_iter().collect::<Result<_>>()?;
        let has_twin = |queue: &&Queue| {
            queues.iter().any(|it| {
                (&it.name, &it.account) == (&queue.name, &queue.account) && it.aws.region() != queue.aws.region()
            })
        };
        if let Some(Queue { name, .. }) = queues.iter().find(has_twin) {
            let cause = "it is named in two regions, which the guard's own URLs cannot tell apart";
            return Err(Failure::new("guarding", format!("queue {name:?}"), cause, "Name only one of them"));
        }
        Ok(Self { queues, client: Web::default().client(None)?, credentials: RefCell::default() })
    }

    /// A queue's settings may be changed under a running worker. Where they cannot be read, the last ones stand.
    pub async fn read_timeouts(&self) {
        each(&self.queues, Queue::read_timeouts).await;
    }

    /// The place of the guarded queue that a URL or a path ends in, unless its host is in another region.
    pub fn place_of(&self, url: &str) -> Option<usize> {
        let mut parts = url.trim_end_matches('/').rsplit('/');
        let (name, account) = (parts.next()?, parts.next()?);
        let region = url.parse::<SqsAddress>().ok().and_then(|queue| queue.region);
        self.queues.iter().position(|queue| {
            queue.name == name && queue.account == account && region.as_ref().is_none_or(|it| it == queue.aws.region())
        })
    }

    pub async fn send(&self, place: usize, call: &mut Call) -> Result<Reply, String> {
        let queue = &self.queues[place];
        call.set_queue(&queue.url);
        let (headers, body) = call.encode();
        let signed = headers.iter().map(|(name, value)| (*name, value.as_str()));
        let request = SignableRequest::new("POST", queue.endpoint.as_str(), signed.clone(), SignableBody::Bytes(&body));
        let request = request.map_err(|error| causes(&error))?;
        let credentials = self.credentials(&queue.aws).await?;
        let signature = signature(credentials, ("sqs", queue.aws.region()), request, SigningSettings::default())?;

        let request = self.client.post(queue.endpoint.clone()).timeout(LONGEST_CALL);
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
    }

    async fn credentials(&self, aws: &Aws) -> Result<Credentials, String> {
        let lasts = |it: &Credentials, margin| it.expiry().is_none_or(|at| at > SystemTime::now() + margin);
        let known = self.credentials.borrow().clone();
        if let Some(known) = known.clone().filter(|known| lasts(known, EXPIRY_MARGIN)) {
            return Ok(known);
        }
        let fresh = aws.credentials().await.inspect(|fresh| _ = self.credentials.replace(Some(fresh.clone())));
        fresh.or_else(|cause| known.filter(|known| lasts(known, Duration::ZERO)).ok_or(cause))
    }

    /// Makes them visible again now. One that cannot be comes back at its timeout.
    pub async fn hand_back(&self, messages: Vec<(String, Message)>, why: &str) {
        if messages.is_empty() {
            return;
        }
        warn(format!("Handing back {} of the queue's messages: {why}.", messages.len()));
        let results = each(messages, async |(receipt, message)| {
            let Queue { aws, url, name, .. } = &self.queues[message.queue];
            let request =
                aws.sqs().change_message_visibility().queue_url(url).receipt_handle(receipt).visibility_timeout(0);
            // SQS's own words would quote the receipt.
            request.send().await.map_err(|error| format!("queue {name:?}: {}", error.code().unwrap_or("no answer")))
        });
        if let Some(cause) = results.await.into_iter().find_map(Result::err) {
            warn(format!("sqs:ChangeMessageVisibility failed on {cause}. They come back at their visibility timeout."));
        }
    }
}
