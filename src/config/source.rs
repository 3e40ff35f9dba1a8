//! Where a scaler's backlog is read from.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use super::problem::{Problem, require};
use super::{Latest, Queue, Secret};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Sqs(Sqs),
    Redis(Redis),
    Rabbitmq(Rabbitmq),
    Cloudwatch(Latest),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sqs {
    /// The queue's name, URL or ARN.
    pub queue: Queue,
    /// The ARN of a role to read the queue and its metrics through.
    pub role: Option<String>,
    pub external_id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redis {
    /// redis:// or rediss://, with the database number as its path; or ssm:/path or env:NAME.
    pub url: Secret,
    pub layout: Layout,
    /// The queue's name in the framework; for list and stream, the key.
    pub queue: String,
    /// The consumer group of a stream.
    pub group: Option<String>,
    /// What the framework puts before its keys, where that is not its default.
    pub prefix: Option<String>,
    /// Celery's `sep` transport option.
    pub separator: Option<String>,
    /// Celery's `priority_steps` transport option.
    pub priority_steps: Option<Vec<u32>>,
    /// True for a server in cluster mode.
    #[serde(default)]
    pub cluster: bool,
    pub username: Option<String>,
    /// ssm:/path or env:NAME.
    pub password: Option<Secret>,
    /// A private certificate authority: PEM text, ssm:/path, env:NAME or file:path.
    pub ca: Option<Secret>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    List,
    Stream,
    Sidekiq,
    Resque,
    Bullmq,
    Celery,
    Rq,
    Laravel,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rabbitmq {
    /// The management API, such as https://broker:15671; or ssm:/path or env:NAME.
    pub url: Secret,
    pub queue: String,
    /// `/` if left out.
    pub vhost: Option<String>,
    pub username: Option<String>,
    /// ssm:/path or env:NAME.
    pub password: Option<Secret>,
    /// A private certificate authority: PEM text, ssm:/path, env:NAME or file:path.
    pub ca: Option<Secret>,
}

impl Source {
    pub fn secrets(&self) -> Vec<&Secret> {
        match self {
            Self::Redis(Redis { url, password, ca, .. }) | Self::Rabbitmq(Rabbitmq { url, password, ca, .. }) => {
                std::iter::once(url).chain(password).chain(ca).collect()
            }
            Self::Sqs(_) | Self::Cloudwatch(_) => Vec::new(),
        }
    }

    /// False where jobs can be running unseen. Celery shows them only under `acks_late`.
    pub fn shows_running(&self) -> bool {
        !matches!(self, Self::Cloudwatch(_) | Self::Redis(Redis { layout: Layout::List | Layout::Celery, .. }))
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        match self {
            Self::Sqs(sqs) => sqs.check().map_err(|problem| problem.under("sqs")),
            Self::Redis(redis) => redis.check().map_err(|problem| problem.under("redis")),
            Self::Rabbitmq(Rabbitmq { url, queue, password, .. }) => {
                check_broker(url, ["http", "https"], queue, password).map_err(|problem| problem.under("rabbitmq"))
            }
            Self::Cloudwatch(latest) => latest.check().map_err(|problem| problem.under("cloudwatch")),
        }
    }
}

impl Sqs {
    fn check(&self) -> Result<(), Problem> {
        let is_role = |arn: &str| arn.starts_with("arn:") && arn.contains(":role/");
        require(self.role.as_deref().is_none_or(is_role), "role", "expected the role's ARN")?;
        require(self.external_id.is_none() || self.role.is_some(), "external_id", "needs `role`")
    }
}

impl Redis {
    fn check(&self) -> Result<(), Problem> {
        check_broker(&self.url, ["redis", "rediss"], &self.queue, &self.password)?;
        let is_stream = self.layout == Layout::Stream;
        require(is_stream == self.group.is_some(), "group", "`layout: stream` needs it, and no other takes it")?;
        let is_celery = self.layout == Layout::Celery;
        require(is_celery || self.separator.is_none(), "separator", "only `layout: celery` takes it")?;
        require(is_celery || self.priority_steps.is_none(), "priority_steps", "only `layout: celery` takes it")
    }
}

fn check_broker(url: &Secret, schemes: [&str; 2], queue: &str, password: &Option<Secret>) -> Result<(), Problem> {
    let fits = |text| url::Url::parse(text).is_ok_and(|url| schemes.contains(&url.scheme()) && url.has_host());
    let [plain, tls] = schemes;
    let expected =
        format!("expected {plain}://HOST or {tls}://HOST with any password percent-encoded, ssm:/path or env:NAME");
    require(url.literal().is_none_or(fits), "url", expected)?;
    require(!queue.is_empty(), "queue", "cannot be empty")?;
    password.iter().try_for_each(|password| check_reference("password", password))
}

pub(super) fn check_reference(key: &str, secret: &Secret) -> Result<(), Problem> {
    require(secret.literal().is_none(), key, "keep secrets out of the configuration: write ssm:/path or env:NAME")
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Sqs(sqs) => write!(out, "queue {:?}", sqs.queue.name),
            Self::Redis(redis) => write!(out, "Redis queue {:?} at {}", redis.queue, redis.url),
            Self::Rabbitmq(rabbitmq) => write!(out, "RabbitMQ queue {:?} at {}", rabbitmq.queue, rabbitmq.url),
            Self::Cloudwatch(latest) => write!(out, "metric {}", latest.series()),
        }
    }
}
