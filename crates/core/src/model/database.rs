//! Queues that are tables, and Kafka's lag.

use schemars::JsonSchema;
use serde::Deserialize;

use super::series::Latest;
use super::server_url::{Scheduler, Server};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Database {
    pub dialect: Dialect,
    pub server: Server,
    /// In place of the URL's.
    pub sslmode: Option<SslMode>,
    /// Log in with an RDS token in place of a password.
    pub iam: bool,
    pub selection: Selection,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Dialect {
    Postgres,
    Mysql,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Selection {
    Tables(Tables),
    /// One statement of the user's own.
    Query(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Tables {
    pub framework: Framework,
    /// Every queue where absent.
    pub queue: Option<String>,
    pub schema: Option<String>,
    pub prefix: String,
    /// Seconds without a sign of life after which a job's worker is dead, in place of the framework's default.
    pub lost_after: Option<u64>,
    pub scheduler: Scheduler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Framework {
    SolidQueue,
    GoodJob,
    DelayedJob,
    Oban,
    River,
    PgBoss,
    GraphileWorker,
    Procrastinate,
    Laravel,
}

/// With libpq's meanings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// One consumer group's lag on one topic.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Msk {
    pub topic: String,
    pub lag: Latest,
    /// No more consumers than this can work.
    pub partitions: Option<u32>,
}

impl SslMode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Disable => "disable",
            Self::Prefer => "prefer",
            Self::Require => "require",
            Self::VerifyCa => "verify-ca",
            Self::VerifyFull => "verify-full",
        }
    }
}

impl Framework {
    pub fn name(self) -> &'static str {
        match self {
            Self::SolidQueue => "solid_queue",
            Self::GoodJob => "good_job",
            Self::DelayedJob => "delayed_job",
            Self::Oban => "oban",
            Self::River => "river",
            Self::PgBoss => "pg_boss",
            Self::GraphileWorker => "graphile_worker",
            Self::Procrastinate => "procrastinate",
            Self::Laravel => "laravel",
        }
    }
}
