//! The `postgres`, `mysql` and `msk` sources.

use schemars::JsonSchema;
use serde::Deserialize;

use super::one_or_more::OneOrMore;
use super::problem::{Problem, missing, require};
use super::series::LatestKeys;
use super::source_rules::{Times, check_literal_url, check_server, source_keys};
use crate::model::{
    Database, Dialect, Framework, Msk, Scheduler, Seconds, Secret, Selection, Server, Source, SslMode, Tables,
    is_plain_name,
};

source_keys!("Database" struct DatabaseKeys {
    /// postgres:// or mysql://, with the database as its path; or ssm:/path or env:NAME.
    url: Secret,
    /// The framework whose tables are read. Give this or `query`.
    layout: Option<Framework>,
    /// The queue's name, or a list of them; for graphile_worker, the task. Every queue if left out.
    queue: Option<OneOrMore<String>>,
    /// Where the tables are, if not where the framework puts them.
    schema: Option<String>,
    /// What stands before each table's name.
    prefix: Option<String>,
    /// How long the framework waits before it takes a job's worker for dead, if not its default.
    lost_after: Option<Seconds>,
    /// Elsewhere, if recurring jobs are enqueued outside this fleet. Otherwise one worker stays for them.
    scheduler: Option<Scheduler>,
    /// One statement that returns one row with waiting, and if it likes running, delayed and oldest_seconds.
    query: Option<String>,
    username: Option<String>,
    /// ssm:/path or env:NAME.
    password: Option<Secret>,
    /// Log in as `username` by RDS IAM authentication.
    #[serde(default)]
    iam: bool,
    /// In place of the URL's. verify-full if neither says.
    sslmode: Option<SslMode>,
    /// The certificate authorities: PEM text, ssm:/path, env:NAME or file:path.
    ca: Option<Secret>,
});

source_keys!("Msk" struct MskKeys {
    /// The cluster's name.
    cluster: String,
    group: String,
    topic: String,
    /// The topic's partitions, beyond which more consumers are idle.
    partitions: Option<u32>,
    /// An older lag is unknown. Five minutes if left out.
    max_age: Option<Seconds>,
});

impl DatabaseKeys {
    pub fn resolve(self, dialect: Dialect) -> Result<Source, Problem> {
        let Self {
            url, layout, queue, schema, prefix, lost_after, query, username, password, iam, sslmode, ca, ..
        } = self;
        let in_url = url.literal_url().map(|url| url.username().to_owned());
        let username = username.or(in_url.filter(|name| iam && is_plain_name(name)));
        let server = Server { url, username, password, ca };
        match dialect {
            Dialect::Postgres => check_server(&server, &["postgres", "postgresql"]),
            Dialect::Mysql => check_server(&server, &["mysql", "mariadb", "mysql2", "trilogy"]),
        }?;
        require(
            !iam || server.username.is_some(),
            "username",
            "missing; `iam` needs it, since the IAM policy names the user",
        )?;
        require(!iam || server.password.is_none(), "password", "leave it out, since `iam` signs in with a token")?;

        let selection = match (layout, query) {
            (Some(framework), None) => {
                let on_both = matches!(framework, Framework::SolidQueue | Framework::DelayedJob | Framework::Laravel);
                require(
                    on_both || dialect == Dialect::Postgres,
                    "layout",
                    "on MySQL, use solid_queue, delayed_job or laravel",
                )?;
                for (key, name) in [("schema", &schema), ("prefix", &prefix)] {
                    require(name.as_deref().is_none_or(is_plain_name), key, "use letters, digits, - and _")?;
                }
                let is_name = |name: &String| !name.is_empty() && !name.contains('\0');
                let are_names = queue.iter().flat_map(|names| &names.0).all(is_name);
                require(are_names, "queue", "cannot be empty; leave it out for every queue")?;
                // One source, so that a job which two patterns match counts once.
                let queue = queue.map(|names| names.0.join(if framework == Framework::GoodJob { ";" } else { "," }));
                let (prefix, lost_after) = (prefix.unwrap_or_default(), lost_after.map(|time| time.0.ceil() as u64));
                let scheduler = self.scheduler.unwrap_or_default();
                Selection::Tables(Tables { framework, queue, schema, prefix, lost_after, scheduler })
            }
            (None, Some(query)) => {
                let is_alone =
                    queue.is_none() && schema.or(prefix).is_none() && lost_after.is_none() && self.scheduler.is_none();
                require(
                    is_alone,
                    "query",
                    "`queue`, `schema`, `prefix`, `lost_after` and `scheduler` belong to a `layout`",
                )?;
                // A second statement could end the read-only transaction.
                let query = query.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
                require(
                    !query.is_empty() && !query.contains(';'),
                    "query",
                    "give one statement, with no semicolon in it",
                )?;
                Selection::Query(query.to_owned())
            }
            (None, None) => return Err(missing("layout", "give it, or a `query`")),
            (Some(_), Some(_)) => return Err(Problem::new("give either this or `layout`").under("query")),
        };
        let database = Database { dialect, server, sslmode, iam, selection };
        if let Some(mode) = sslmode {
            database.check_mode(mode).map_err(|unusable| Problem::new(unusable.to_string()).under("sslmode"))?;
        }
        check_literal_url(&database.server, |url| database.security(url).map(drop))?;
        Ok(Source::Database(database))
    }
}

impl MskKeys {
    pub fn resolve(self) -> Result<Source, Problem> {
        let Self { cluster, group, topic, partitions, max_age, .. } = self;
        let cluster =
            if cluster.starts_with("arn:") { cluster.split('/').nth(1).unwrap_or_default() } else { &cluster };
        for (key, name) in [("cluster", cluster), ("group", &group), ("topic", &topic)] {
            let has_lag = !name.is_empty() && name.is_ascii() && !name.contains(':');
            require(has_lag, key, "MSK publishes a lag only for names in ASCII, with no colon")?;
        }
        require(partitions != Some(0), "partitions", "must be 1 or more")?;
        let dimensions = [("Cluster Name", cluster), ("Consumer Group", &group), ("Topic", &topic)];
        let dimensions = dimensions.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let (namespace, name) = ("AWS/Kafka".to_owned(), "SumOffsetLag".to_owned());
        let lag = LatestKeys { namespace, name, dimensions, statistic: None, max_age }.resolve()?;
        Ok(Source::Msk(Msk { topic, lag, partitions }))
    }
}
