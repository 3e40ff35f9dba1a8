//! Redis job frameworks, read from outside with read-only commands of bounded cost.

mod bullmq;
mod celery;
mod connection;
mod laravel;
mod resque;
mod rq;
mod sample;
mod sidekiq;
mod stream;

use redis::{RedisError, RedisResult, cmd};

pub use self::connection::Connections;
use self::connection::{Endpoint, Link};
use super::Reading;
use crate::config::{Layout, Redis, Source};
use crate::control::history::Totals;
use crate::io::clock::Deadline;
use crate::model::failure::{Failure, Result};
use crate::model::observation::{Counts, Time};
use crate::tick::services::Services;

pub const READ: &str = "reading keys";

/// What a layout found.
#[derive(Default)]
struct Tally {
    counts: Counts,
    totals: Option<Totals>,
    paused: bool,
    /// Why more may be waiting than a bounded read could see.
    unseen: Option<&'static str>,
}

impl Tally {
    fn of(waiting: u64, running: Option<u64>, delayed: Option<u64>) -> Self {
        Self { counts: Counts { waiting, running, delayed }, ..Self::default() }
    }
}

pub async fn read(services: &Services, source: &Redis, now: Time, deadline: Deadline) -> Result<Reading> {
    let endpoint = Endpoint::resolve(services, source).await?;
    let tally = services.redis.with(&endpoint, deadline, async |link| tally(link, source, now).await).await;
    let Tally { mut counts, totals, paused, unseen } = tally.map_err(|error| explain(source, &error))?;
    if paused {
        counts.waiting = 0;
        counts.delayed = counts.delayed.map(|_| 0);
    }
    let fix = "The fleet may grow, but will not shrink until that is worked off";
    Ok(Reading {
        identity: format!("{} {:?} {:?}", endpoint.database(), keys(source), (&source.queue, &source.group)),
        counts,
        totals,
        paused,
        doubt: unseen.map(|why| Failure::new(READ, Source::Redis(source.clone()), why, fix)),
    })
}

async fn tally(link: &Link, source: &Redis, now: Time) -> RedisResult<Tally> {
    match source.layout {
        Layout::List => Ok(Tally::of(link.get(cmd("LLEN").arg(own_key(source))).await?, None, None)),
        Layout::Stream => stream::tally(link, source).await,
        Layout::Sidekiq => sidekiq::tally(link, source, now).await,
        Layout::Resque => resque::tally(link, source, now).await,
        Layout::Bullmq => bullmq::tally(link, source, now).await,
        Layout::Celery => celery::tally(link, source, now).await,
        Layout::Rq => rq::tally(link, source, now).await,
        Layout::Laravel => laravel::tally(link, source, now).await,
    }
}

/// Keys of which at least one exists while the framework uses this queue.
pub fn keys(source: &Redis) -> Vec<String> {
    match source.layout {
        Layout::List | Layout::Stream => vec![own_key(source)],
        Layout::Sidekiq => sidekiq::keys(source).into(),
        Layout::Resque => resque::keys(source).into(),
        Layout::Bullmq => bullmq::keys(source).into(),
        Layout::Celery => celery::keys(source),
        Layout::Rq => rq::keys(source).into(),
        Layout::Laravel => laravel::keys(source).into(),
    }
}

/// A wrong name, prefix or database looks just like an empty queue, except that no key exists.
pub async fn any_key_exists(services: &Services, source: &Redis, deadline: Deadline) -> Result<bool> {
    let endpoint = Endpoint::resolve(services, source).await?;
    let found = services.redis.with(&endpoint, deadline, async |link| link.each::<bool>("EXISTS", keys(source)).await);
    Ok(found.await.map_err(|error| explain(source, &error))?.contains(&true))
}

/// The prefix exactly as configured, for frameworks that add no separator of their own.
fn bare_prefix(source: &Redis) -> &str {
    source.prefix.as_deref().unwrap_or_default()
}

/// The prefix with one colon after it, whether or not it was configured with one.
fn namespace(source: &Redis, usual: &str) -> String {
    match source.prefix.as_deref().unwrap_or(usual) {
        "" => String::new(),
        prefix => format!("{}:", prefix.strip_suffix(':').unwrap_or(prefix)),
    }
}

fn own_key(source: &Redis) -> String {
    format!("{}{}", bare_prefix(source), source.queue)
}

fn explain(source: &Redis, error: &RedisError) -> Failure {
    let fix = match error.code() {
        Some("WRONGTYPE") => "A key has the wrong type: check `layout`, `queue` and `prefix`",
        Some("NOAUTH" | "WRONGPASS") => "Check the user and the password",
        Some("NOPERM") => "Allow this user the @read commands on these keys",
        Some("MOVED") => "Set `cluster: true`",
        _ if error.kind() == redis::ErrorKind::AuthenticationFailed => "Check the user and the password",
        _ if error.is_io_error() => "Check that the server is up and can be reached, and rediss:// or `ca` for TLS",
        _ => "Check `url`, `layout`, `queue` and `group`",
    };
    Failure::new(READ, Source::Redis(source.clone()), error, fix)
}
