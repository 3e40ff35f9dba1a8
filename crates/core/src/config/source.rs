//! The items of `sources`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::database::{DatabaseKeys, MskKeys};
use super::http::HttpKeys;
use super::one_or_more::OneOrMore;
use super::problem::{Problem, Under, require};
use super::series::LatestKeys;
use super::source_rules::{Times, check_literal_url, check_server, check_times, source_keys};
use crate::model::{
    Dialect, Dimensions, Layout, Rabbitmq, Redis, Scheduler, Seconds, Secret, Server, Source, Sqs, SqsAddress,
    Statistic,
};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Source")]
pub enum SourceKeys {
    Sqs(SqsKeys),
    Redis(RedisKeys),
    Rabbitmq(RabbitmqKeys),
    Cloudwatch(CloudwatchKeys),
    Postgres(DatabaseKeys),
    Mysql(DatabaseKeys),
    Msk(MskKeys),
    Http(HttpKeys),
}

source_keys!("Sqs" struct SqsKeys {
    /// The queue's name, URL or ARN; or a list of them.
    queue: OneOrMore<SqsAddress>,
    /// The ARN of a role to read the queue and its metrics through.
    role: Option<String>,
    external_id: Option<String>,
});

source_keys!("Redis" struct RedisKeys {
    /// redis:// or rediss://, with the database number as its path; or ssm:/path or env:NAME.
    url: Secret,
    layout: LayoutName,
    /// The queue's name in the framework; for list and stream, the key. Or a list of them.
    queue: OneOrMore<String>,
    /// The consumer group of a stream.
    group: Option<String>,
    /// What the framework puts before its keys, where that is not its default.
    prefix: Option<String>,
    /// Celery's `sep` transport option.
    separator: Option<String>,
    /// Celery's `priority_steps` transport option.
    priority_steps: Option<Vec<u32>>,
    /// Elsewhere, if recurring jobs are enqueued outside this fleet. Otherwise one worker stays for them.
    scheduler: Option<Scheduler>,
    /// True for a server in cluster mode.
    #[serde(default)]
    cluster: bool,
    username: Option<String>,
    /// ssm:/path or env:NAME.
    password: Option<Secret>,
    /// A private certificate authority: PEM text, ssm:/path, env:NAME or file:path.
    ca: Option<Secret>,
});

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Layout")]
enum LayoutName {
    List,
    Stream,
    Sidekiq,
    Resque,
    Bullmq,
    Celery,
    Rq,
    Laravel,
}

source_keys!("Rabbitmq" struct RabbitmqKeys {
    /// The management API, such as https://broker:15671; or ssm:/path or env:NAME.
    url: Secret,
    /// The queue's name, or a list of them.
    queue: OneOrMore<String>,
    /// `/` if left out.
    vhost: Option<String>,
    username: Option<String>,
    /// ssm:/path or env:NAME.
    password: Option<Secret>,
    /// A private certificate authority: PEM text, ssm:/path, env:NAME or file:path.
    ca: Option<Secret>,
});

source_keys!("Cloudwatch" struct CloudwatchKeys {
    namespace: String,
    #[serde(alias = "metric")]
    name: String,
    #[serde(default)]
    dimensions: Dimensions,
    /// How one minute's data become one value. Maximum if left out.
    statistic: Option<Statistic>,
    /// An older value is unknown. Five minutes if left out.
    max_age: Option<Seconds>,
});

impl SourceKeys {
    /// One source for each queue that it lists.
    pub fn resolve(self) -> Result<(Vec<Source>, Times), Problem> {
        let one = |source| vec![source];
        let (kind, times, sources) = match self {
            Self::Sqs(keys) => ("sqs", keys.times(), keys.resolve()),
            Self::Redis(keys) => ("redis", keys.times(), keys.resolve()),
            Self::Rabbitmq(keys) => ("rabbitmq", keys.times(), keys.resolve()),
            Self::Cloudwatch(keys) => ("cloudwatch", keys.times(), keys.resolve().map(one)),
            Self::Postgres(keys) => ("postgres", keys.times(), keys.resolve(Dialect::Postgres).map(one)),
            Self::Mysql(keys) => ("mysql", keys.times(), keys.resolve(Dialect::Mysql).map(one)),
            Self::Msk(keys) => ("msk", keys.times(), keys.resolve().map(one)),
            Self::Http(keys) => ("http", keys.times(), keys.resolve().map(one)),
        };
        check_times(times).and(sources).map(|sources| (sources, times)).under(kind)
    }
}

impl SqsKeys {
    fn resolve(self) -> Result<Vec<Source>, Problem> {
        let Self { queue, role, external_id, .. } = self;
        let is_role = |arn: &str| arn.starts_with("arn:") && arn.contains(":role/");
        require(role.as_deref().is_none_or(is_role), "role", "expected the role's ARN")?;
        require(external_id.is_none() || role.is_some(), "external_id", "needs `role`")?;
        let sqs = |queue| Source::Sqs(Sqs { queue, role: role.clone(), external_id: external_id.clone() });
        Ok(queue.0.into_iter().map(sqs).collect())
    }
}

impl RedisKeys {
    fn resolve(self) -> Result<Vec<Source>, Problem> {
        let Self { url, layout, queue, group, prefix, separator, priority_steps, cluster, .. } = self;
        let server = Server { url, username: self.username, password: self.password, ca: self.ca };
        check_server(&server, &["redis", "rediss"])?;
        require(!queue.0.contains(&String::new()), "queue", "cannot be empty")?;
        let (is_stream, is_celery) = (layout == LayoutName::Stream, layout == LayoutName::Celery);
        require(is_stream == group.is_some(), "group", "`layout: stream` needs it, and no other takes it")?;
        require(is_celery || separator.is_none(), "separator", "only `layout: celery` takes it")?;
        require(is_celery || priority_steps.is_none(), "priority_steps", "only `layout: celery` takes it")?;

        // Some frameworks put a colon after the prefix, whether or not it was configured with one.
        let bare = prefix.clone().unwrap_or_default();
        let with_colon = |usual| match prefix.as_deref().unwrap_or(usual) {
            "" => String::new(),
            prefix => format!("{}:", prefix.strip_suffix(':').unwrap_or(prefix)),
        };
        let (layout, prefix) = match layout {
            LayoutName::List => (Layout::List, bare),
            LayoutName::Stream => (Layout::Stream { group: group.unwrap_or_default() }, bare),
            LayoutName::Sidekiq => (Layout::Sidekiq, with_colon("")),
            LayoutName::Resque => (Layout::Resque, with_colon("resque")),
            LayoutName::Bullmq => (Layout::Bullmq, with_colon("bull")),
            LayoutName::Rq => (Layout::Rq, with_colon("rq")),
            LayoutName::Laravel => (Layout::Laravel, bare),
            LayoutName::Celery => {
                let separator = separator.unwrap_or_else(|| "\x06\x16".to_owned());
                (Layout::Celery { separator, priority_steps: priority_steps.unwrap_or_else(|| vec![3, 6, 9]) }, bare)
            }
        };
        let scheduler = self.scheduler.unwrap_or_default();
        let redis = Redis { server, cluster, layout, queue: String::new(), prefix, scheduler };
        check_literal_url(&redis.server, |url| redis.check_url(url))?;
        Ok(queue.0.into_iter().map(|queue| Source::Redis(Redis { queue, ..redis.clone() })).collect())
    }
}

impl RabbitmqKeys {
    fn resolve(self) -> Result<Vec<Source>, Problem> {
        let Self { url, queue, vhost, username, password, ca, .. } = self;
        let server = Server { url, username, password, ca };
        check_server(&server, &["http", "https"])?;
        require(!queue.0.contains(&String::new()), "queue", "cannot be empty")?;
        let rabbitmq = Rabbitmq { server, vhost: vhost.unwrap_or_else(|| "/".to_owned()), queue: String::new() };
        check_literal_url(&rabbitmq.server, |url| rabbitmq.check_url(url))?;
        Ok(queue.0.into_iter().map(|queue| Source::Rabbitmq(Rabbitmq { queue, ..rabbitmq.clone() })).collect())
    }
}

impl CloudwatchKeys {
    fn resolve(self) -> Result<Source, Problem> {
        let Self { namespace, name, dimensions, statistic, max_age, .. } = self;
        LatestKeys { namespace, name, dimensions, statistic, max_age }.resolve().map(Source::Cloudwatch)
    }
}
