//! Where a backlog is read from, and what each kind of queue can show.

use derive_more::Display;

use super::address::SqsAddress;
use super::database::{Database, Framework, Msk, Selection, Tables};
use super::http::Http;
use super::secret::Secret;
use super::series::{Latest, Series, dimension};
use super::server_url::{Scheduler, Server, UrlParameter};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Display, strum::EnumIs)]
pub enum Source {
    Sqs(Sqs),
    Redis(Redis),
    Rabbitmq(Rabbitmq),
    #[display("metric {}", _0.series)]
    Cloudwatch(Latest),
    Database(Database),
    Msk(Msk),
    Http(Http),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Display)]
#[display("queue {:?}", queue.name)]
pub struct Sqs {
    pub queue: SqsAddress,
    /// The ARN of a role to read the queue and its metrics through.
    pub role: Option<String>,
    pub external_id: Option<String>,
}

impl Sqs {
    pub fn series(&self, metric: &str) -> Series {
        Series::new("AWS/SQS", metric, dimension("QueueName", &self.queue.name))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Display)]
#[display("Redis queue {queue:?} at {}", server.url)]
pub struct Redis {
    pub server: Server,
    pub cluster: bool,
    pub layout: Layout,
    pub queue: String,
    /// Exactly what stands before each of the framework's keys.
    pub prefix: String,
    pub scheduler: Scheduler,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Layout {
    List,
    Stream { group: String },
    Sidekiq,
    Resque,
    Bullmq,
    Celery { separator: String, priority_steps: Vec<u32> },
    Rq,
    Laravel,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Display)]
#[display("RabbitMQ queue {queue:?} at {}", server.url)]
pub struct Rabbitmq {
    pub server: Server,
    pub vhost: String,
    pub queue: String,
}

/// What a kind of queue shows beside the number waiting.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Offers {
    /// Every running job.
    pub running: bool,
    /// Its workers often acknowledge a message before they work on it, as Celery does unless it has `acks_late`.
    pub acks_early: bool,
    pub record: Record,
    /// The age of the oldest message.
    pub age: bool,
    /// When scheduled jobs fall due.
    pub due: bool,
    /// A failed message stays in flight until its retry.
    pub parks_failures: bool,
    pub rescue: Rescue,
    /// Absent where it cannot be seen which host holds which job.
    pub exit: Option<Exit>,
}

/// What becomes of a job whose worker has died.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Rescue {
    /// It waits again, for any worker to take.
    #[default]
    Requeued,
    /// A worker's clean-up retries or fails it. Where that may be off, a job that has outlasted its chance is stranded.
    ByWorker,
    /// The framework does nothing about it.
    Never,
}

/// What is known of finished work.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Record {
    #[default]
    Nothing,
    /// AWS keeps each minute in CloudWatch.
    Metrics,
    /// The broker keeps running totals.
    Totals,
    /// Totals, and how long the last jobs took.
    Timings,
}

/// How a worker is taken out of service.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Exit {
    /// It cannot be told anything, so it is removed while idle.
    WhileIdle,
    /// Told to, it takes no more and stays up.
    Quiet,
    /// Told to, it finishes its job and ends.
    Shutdown,
}

impl Source {
    pub fn offers(&self) -> Offers {
        use Framework::*;
        let counted = Offers { running: true, record: Record::Totals, age: true, ..Offers::default() };
        let scheduling = Offers { due: true, rescue: Rescue::ByWorker, ..counted };
        let timed = Offers { record: Record::Timings, ..scheduling };
        let unrecorded = Offers { due: true, record: Record::Nothing, ..counted };
        match self {
            Self::Sqs(_) => Offers { record: Record::Metrics, parks_failures: true, ..counted },
            Self::Rabbitmq(_) => Offers { acks_early: true, ..counted },
            Self::Cloudwatch(_) | Self::Msk(_) => Offers::default(),
            Self::Http(http) => {
                Offers { running: http.running.is_some(), age: http.oldest_seconds.is_some(), ..Offers::default() }
            }
            Self::Database(_) => match self.tables().map(|tables| tables.framework) {
                // The columns that a query may add are not known until it runs.
                None => Offers { age: true, ..Offers::default() },
                Some(SolidQueue) => Offers { exit: Some(Exit::WhileIdle), ..scheduling },
                Some(GoodJob) => Offers { exit: Some(Exit::WhileIdle), rescue: Rescue::Requeued, ..timed },
                Some(Oban | River | PgBoss) => timed,
                Some(Procrastinate) => Offers { rescue: Rescue::Never, ..timed },
                Some(GraphileWorker) => Offers { rescue: Rescue::ByWorker, ..unrecorded },
                Some(DelayedJob | Laravel) => unrecorded,
            },
            Self::Redis(redis) => match redis.layout {
                Layout::List => Offers { rescue: Rescue::Never, ..Offers::default() },
                Layout::Celery { .. } => {
                    Offers { acks_early: true, due: true, rescue: Rescue::ByWorker, ..Offers::default() }
                }
                Layout::Stream { .. } => Offers { due: false, ..scheduling },
                Layout::Sidekiq => Offers { exit: Some(Exit::Quiet), rescue: Rescue::Never, ..scheduling },
                Layout::Resque => Offers { age: false, exit: Some(Exit::WhileIdle), ..scheduling },
                Layout::Rq => Offers { exit: Some(Exit::Shutdown), ..timed },
                Layout::Bullmq => timed,
                Layout::Laravel => unrecorded,
            },
        }
    }

    pub fn tables(&self) -> Option<&Tables> {
        if let Self::Database(Database { selection: Selection::Tables(tables), .. }) = self {
            Some(tables)
        } else {
            None
        }
    }

    pub fn sqs(&self) -> Option<&Sqs> {
        if let Self::Sqs(sqs) = self { Some(sqs) } else { None }
    }

    pub fn server(&self) -> Option<&Server> {
        match self {
            Self::Redis(Redis { server, .. }) | Self::Rabbitmq(Rabbitmq { server, .. }) => Some(server),
            Self::Database(Database { server, .. }) | Self::Http(Http { server, .. }) => Some(server),
            Self::Sqs(_) | Self::Cloudwatch(_) | Self::Msk(_) => None,
        }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        let headers = if let Self::Http(http) = self { Some(http.headers.values()) } else { None };
        let of_server = self.server().map(|server| [&server.url].into_iter().chain(&server.password).chain(&server.ca));
        of_server.into_iter().flatten().chain(headers.into_iter().flatten())
    }

    /// Whether the configuration itself shows one, in the URL.
    pub fn holds_password(&self) -> bool {
        let Some(server) = self.server() else { return false };
        let Some(url) = server.url.literal_url() else { return false };
        if self.is_http() {
            return Http::has_credentials(&url);
        }
        // A broker's user is of no use without a password, and redis-cli reads `redis://x@host` as the password x.
        let is_lone = !self.is_database() && !url.username().is_empty() && server.password.is_none();
        is_lone || url.password().is_some() || UrlParameter::all(&url).iter().any(UrlParameter::is_password)
    }

    /// The queue's own name.
    pub fn name(&self) -> &str {
        match self {
            Self::Sqs(sqs) => &sqs.queue.name,
            Self::Redis(Redis { queue, .. }) | Self::Rabbitmq(Rabbitmq { queue, .. }) => queue,
            Self::Cloudwatch(latest) => &latest.series.name,
            Self::Database(database) => database.name(),
            Self::Msk(msk) => &msk.topic,
            Self::Http(http) => &http.name,
        }
    }
}
