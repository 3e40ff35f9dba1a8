//! Queues that are tables, and Kafka's lag.

use derive_more::Display;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::IntoStaticStr;

use super::series::Latest;
use super::server_url::{Scheduler, Server};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Display)]
#[display("{dialect} queue {:?} at {}", self.name(), server.url)]
pub struct Database {
    pub dialect: Dialect,
    pub server: Server,
    /// In place of the URL's.
    pub sslmode: Option<SslMode>,
    /// Log in with an RDS token in place of a password.
    pub iam: bool,
    pub selection: Selection,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display)]
pub enum Dialect {
    Postgres,
    #[display("MySQL")]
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// One consumer group's lag on one topic.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Display)]
#[display("Kafka topic {topic:?}")]
pub struct Msk {
    pub topic: String,
    pub lag: Latest,
    /// No more consumers than this can work.
    pub partitions: Option<u32>,
}

impl Database {
    pub fn name(&self) -> &str {
        match &self.selection {
            Selection::Tables(tables) => tables.queue.as_deref().unwrap_or(tables.framework.name()),
            Selection::Query(_) => "query",
        }
    }
}

impl Framework {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
