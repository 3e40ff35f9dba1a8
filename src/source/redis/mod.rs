//! Redis job frameworks, read from outside with read-only commands of bounded cost.

mod bullmq;
mod celery;
mod connection;
pub mod discover;
mod laravel;
mod pager;
mod resque;
mod rq;
mod shared;
mod sidekiq;
mod stream;
mod traces;

use std::rc::Rc;

use redis::{RedisError, RedisResult};

pub use self::connection::Links;
use self::connection::{Endpoint, Link};
use self::shared::Census;
use super::{ReadOptions, Round};
use crate::io::sharing::{Gate, Once};
use crate::io::unusable_url;
use crate::model::{
    Count, Counts, Departures, Due, Failure, Fleet, Layout, Reading, Redis, Result, Source, Stage, Time,
};

pub const READ: &str = "reading keys";
pub const TELL: &str = "quietening workers";

/// Each census may hold a page of large jobs.
const CENSUSES_AT_ONCE: usize = 2;

/// What the queues on one server share, for one round.
#[derive(Default)]
pub struct RoundCache {
    checks: Once<Endpoint, ()>,
    censuses: Once<(Endpoint, Layout, String, [bool; 2]), Rc<Census>>,
    gate: Gate<CENSUSES_AT_ONCE>,
}

/// What a layout is given to read one queue with.
struct QueueRead<'a> {
    link: &'a Link,
    source: &'a Redis,
    options: ReadOptions,
    now: Time,
    endpoint: &'a Endpoint,
    cache: &'a RoundCache,
}

impl QueueRead<'_> {
    fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.source.prefix)
    }

    /// The keys that hold the jobs of all queues are read once for the server.
    async fn census<F: Future<Output = RedisResult<Census>>>(
        &self,
        take: impl FnOnce() -> F,
    ) -> RedisResult<Rc<Census>> {
        let Self { source, options, cache, .. } = self;
        let key =
            (self.endpoint.clone(), source.layout.clone(), source.prefix.clone(), [options.ahead, options.workers]);
        cache.censuses.try_get(key, async || cache.gate.pass(take).await.map(Rc::new)).await
    }

    /// When the jobs of a queue's own sorted set fall due. `per_second` converts a time to a score.
    async fn due(&self, key: &str, per_second: f64) -> RedisResult<Due> {
        if self.options.ahead { pager::due(self.link, key, self.now, per_second).await } else { Ok(Due::default()) }
    }

    /// A census with the totals that Sidekiq and Resque keep alike, and no jobs yet.
    async fn begin_census(&self) -> RedisResult<Census> {
        let (processed, failed, known_queues): (Option<u64>, Option<u64>, _) = tokio::try_join!(
            self.link.get("GET", self.key("stat:processed")),
            self.link.get("GET", self.key("stat:failed")),
            self.link.get("SCARD", self.key("queues")),
        )?;
        Ok(Census { processed: processed.map(|all| (all, failed.unwrap_or(0))), known_queues, ..Census::default() })
    }

    fn age(&self, since: Option<Time>) -> Option<f64> {
        since.map(|since| (self.now - since).max(0.0))
    }
}

pub async fn read(round: &Round<'_>, source: &Redis, options: ReadOptions) -> Result<Reading> {
    let mut reading = with(round, source, READ, async |link, endpoint| {
        let visit = QueueRead { link, source, options, now: round.now, endpoint, cache: &round.redis };
        let check = round.redis.checks.try_get(endpoint.clone(), || link.refuse_stale_replica());
        let ((), reading, needs_scheduler) =
            tokio::try_join!(check, read_layout(&visit), traces::needs_scheduler(&visit))?;
        let is_empty = reading.counts.total(&Stage::ALL) == 0.0 && reading.abandoned + reading.stranded == 0;
        let unknown_queue = (is_empty && traces::is_unknown(&visit).await?).then(|| source.queue.clone());
        let identity = format!("{} {:?} {:?}", endpoint.database(), keys(source), (&source.queue, &source.layout));
        Ok(Reading { identity, needs_scheduler, unknown_queue, ..reading })
    })
    .await?;
    if reading.counts.waiting == Count::Exactly(0) && Source::Redis(source.clone()).offers().age {
        reading.age = Some(0.0);
    }
    Ok(reading)
}

async fn read_layout(visit: &QueueRead<'_>) -> RedisResult<Reading> {
    match &visit.source.layout {
        Layout::List => {
            let waiting = visit.link.get("LLEN", visit.key(&visit.source.queue)).await?;
            Ok(Reading::of(Counts::only_waiting(waiting)))
        }
        Layout::Stream { group } => Box::pin(stream::read(visit, group)).await,
        Layout::Sidekiq => Box::pin(sidekiq::read(visit)).await,
        Layout::Resque => Box::pin(resque::read(visit)).await,
        Layout::Bullmq => Box::pin(bullmq::read(visit)).await,
        Layout::Celery { separator, .. } => Box::pin(celery::read(visit, separator)).await,
        Layout::Rq => Box::pin(rq::read(visit)).await,
        Layout::Laravel => Box::pin(laravel::read(visit)).await,
    }
}

pub async fn tell(round: &Round<'_>, source: &Redis, fleet: &Fleet, departures: &Departures) -> Result<()> {
    with(round, source, TELL, async |link, _| match source.layout {
        Layout::Sidekiq => sidekiq::quieten(link, source, departures, round.now).await,
        Layout::Rq => rq::shut_down(link, source, fleet, departures, round.now).await,
        _ => Ok(()),
    })
    .await
}

/// Tries the commands that [`tell`] needs, in a transaction that is then discarded.
pub async fn may_tell(round: &Round<'_>, source: &Redis) -> Result<()> {
    let commands = match source.layout {
        Layout::Sidekiq => sidekiq::quietening(source, "HOST:PID:NONCE", round.now),
        Layout::Rq => rq::rehearsal(source),
        _ => return Ok(()),
    };
    with(round, source, TELL, async |_, endpoint| endpoint.rehearse(&commands).await).await
}

/// Keys of which at least one exists while the framework uses this queue.
pub fn keys(source: &Redis) -> Vec<String> {
    let queue = &source.queue;
    let names = match &source.layout {
        Layout::List | Layout::Stream { .. } => vec![queue.clone()],
        Layout::Sidekiq => sidekiq::keys(queue).into(),
        Layout::Resque => resque::keys(queue).into(),
        Layout::Bullmq => bullmq::keys(queue).into(),
        Layout::Celery { .. } => [celery::lists(source), vec![format!("_kombu.binding.{queue}")]].concat(),
        Layout::Rq => rq::keys(queue).into(),
        Layout::Laravel => laravel::keys(queue).concat(),
    };
    names.iter().map(|name| format!("{}{name}", source.prefix)).collect()
}

/// A wrong name, prefix or database looks just like an empty queue. So: whether any of its keys exists, and the
/// queues that the framework knows of, where it lists them.
pub async fn survey(round: &Round<'_>, source: &Redis) -> Result<(bool, Vec<String>)> {
    with(round, source, READ, async |link, _| {
        let exists = link.any_exists(keys(source)).await?;
        let mut known = Vec::new();
        if matches!(source.layout, Layout::Sidekiq | Layout::Resque | Layout::Rq) {
            known = pager::members(link, &format!("{}queues", source.prefix)).await?.0;
        }
        let own_key = format!("{}queue:", source.prefix);
        Ok((exists, known.iter().map(|name| name.trim_start_matches(&own_key).to_owned()).collect()))
    })
    .await
}

async fn with<T>(
    round: &Round<'_>,
    source: &Redis,
    call: &str,
    work: impl AsyncFn(&Link, &Endpoint) -> RedisResult<T>,
) -> Result<T> {
    let login = round.services.login(&source.server).await?;
    source.check_url(&login.url).map_err(|unusable| unusable_url(&source.server, unusable))?;
    let endpoint = Endpoint { login, is_cluster: source.cluster };
    let done = round.connections.redis.with(&endpoint, round.deadline, async |link| work(link, &endpoint).await).await;
    done.map_err(|error| explain(call, source, &error))
}

fn explain(call: &str, source: &Redis, error: &RedisError) -> Failure {
    let fix = match error.code() {
        Some("WRONGTYPE") => "A key has the wrong type: check `layout`, `queue` and `prefix`",
        Some("NOAUTH" | "WRONGPASS") => "Check the user and the password",
        Some("NOPERM") if call == TELL => "Allow this user the writes that `scale_in: drain` needs",
        Some("NOPERM") => "Allow this user the reads, as in `ACL SETUSER name ~* +@read +select`",
        Some("MOVED") => "Set `cluster: true`",
        Some("READONLY") => "`scale_in: drain` needs the primary",
        _ if error.to_string().contains(connection::STALE) => "Wait for it to catch up, or point `url` at the primary",
        _ if error.kind() == redis::ErrorKind::AuthenticationFailed => "Check the user and the password",
        _ if error.is_io_error() => "Check that the server is up and can be reached, and rediss:// or `ca` for TLS",
        _ => "Check `url`, `layout`, `queue` and `group`",
    };
    Failure::new(call, source, error, fix)
}

/// ISO 8601, as Python and Ruby write it. UTC unless it says otherwise.
fn moment(text: &str) -> Option<Time> {
    let exact = text.parse::<jiff::Timestamp>().or_else(|_| format!("{text}Z").parse());
    Some(exact.ok()?.as_duration().as_secs_f64())
}
