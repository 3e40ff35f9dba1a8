//! BullMQ: every key belongs to one queue.

use std::collections::HashSet;

use futures_util::future::try_join_all;
use redis::RedisResult;
use serde_json::Value;

use super::QueueRead;
use crate::model::{Counts, HOUR, Limit, Reading, Time, Timing, Totals};

/// A delayed job's score is its time in milliseconds times this, plus a sequence number.
const SCORES_PER_MILLISECOND: f64 = 4096.0;

/// Completed jobs that are timed, if the queue keeps them.
const TIMED: u64 = 100;

/// Active jobs that are checked for their lock, the oldest first. The rest count as running.
const MOST_LOCKS: i64 = 5000;

pub fn keys(queue: &str) -> [String; 5] {
    ["wait", "prioritized", "active", "delayed", "meta"].map(|key| format!("{queue}:{key}"))
}

fn key(visit: &QueueRead, name: &str) -> String {
    visit.key(format!("{}:{name}", visit.source.queue))
}

pub async fn read(visit: &QueueRead<'_>) -> RedisResult<Reading> {
    type Meta = (Option<String>, Option<f64>, Option<f64>, Option<f64>);
    let link = visit.link;
    let [wait, prioritized, active_list, delayed, meta] = keys(&visit.source.queue).map(|name| visit.key(name));
    let last_due = ((visit.now * 1000.0).floor() + 1.0) * SCORES_PER_MILLISECOND - 1.0;
    let (listed, last, prioritized, active, (overdue, later), meta, added, parents, due, timing) = tokio::try_join!(
        link.get::<u64>("LLEN", &wait),
        link.get::<Option<String>>("LINDEX", (&wait, -1)),
        link.get::<u64>("ZCARD", prioritized),
        link.get::<u64>("LLEN", &active_list),
        link.split(&delayed, last_due),
        link.get::<Meta>("HMGET", (meta, &["paused", "concurrency", "max", "duration"])),
        link.get::<Option<u64>>("GET", key(visit, "id")),
        link.get::<u64>("ZCARD", key(visit, "waiting-children")),
        visit.due(&delayed, 1000.0 * SCORES_PER_MILLISECOND),
        timing(visit),
    )?;
    let (paused, at_once, most, milliseconds) = meta;
    let per_second = most.zip(milliseconds).map(|(most, milliseconds)| most * 1000.0 / milliseconds.max(1.0));
    // Before version 5 the list may end in a marker that is no job.
    let is_marker = last.as_ref().is_some_and(|id| id.starts_with("0:"));
    let waiting = listed.saturating_sub(is_marker.into()) + prioritized + overdue;
    // Every job takes an id, so those that are in none of these keys have finished.
    let completed = added.and_then(|added| added.checked_sub(waiting + active + later + parents));
    let since = if let Some(id) = last.filter(|_| !is_marker) { waiting_since(visit, &id).await? } else { None };
    let abandoned = if active > 0 { stalled(visit, &active_list).await?.min(active) } else { 0 };
    Ok(Reading {
        abandoned,
        paused: paused.is_some(),
        limit: at_once.or(per_second).map(|_| Limit { at_once, per_second }),
        age: visit.age(since),
        due,
        totals: completed.map(|_| Totals { completed, ..Totals::default() }),
        timing,
        ..Reading::of(Counts::exactly([waiting, active - abandoned, later]))
    })
}

/// A live worker keeps renewing its job's lock. Another worker's check hands out the jobs that have lost theirs.
async fn stalled(visit: &QueueRead<'_>, active: &str) -> RedisResult<u64> {
    let oldest = || visit.link.get::<Vec<String>>("LRANGE", (active, -MOST_LOCKS, -1));
    let ids = oldest().await?;
    let locks = visit.link.each::<bool>("EXISTS", ids.iter().map(|id| key(visit, &format!("{id}:lock")))).await?;
    let unlocked: HashSet<_> = ids.iter().zip(locks).filter(|(_, is_locked)| !is_locked).map(|(id, _)| id).collect();
    if unlocked.is_empty() {
        return Ok(0);
    }
    // A job that has finished meanwhile has no lock either.
    Ok(oldest().await?.iter().filter(|id| unlocked.contains(id)).count() as u64)
}

/// A job carries only its time of creation, which is not when it began to wait if it was delayed, retried or a parent.
async fn waiting_since(visit: &QueueRead<'_>, id: &str) -> RedisResult<Option<Time>> {
    let job = key(visit, id);
    type Fields = (Option<f64>, Option<String>, Option<String>);
    let ((created, options, started), has_children): (Fields, bool) = tokio::try_join!(
        visit.link.get("HMGET", (&job, &["timestamp", "opts", "processedOn"])),
        visit.link.get("EXISTS", format!("{job}:processed")),
    )?;
    let options: Value = options.and_then(|options| serde_json::from_str(&options).ok()).unwrap_or_default();
    let delay = options["delay"].as_f64().unwrap_or(0.0);
    Ok(created.filter(|_| started.is_none() && !has_children).map(|created| (created + delay) / 1000.0))
}

async fn timing(visit: &QueueRead<'_>) -> RedisResult<Option<Timing>> {
    let newest = (key(visit, "completed"), "+inf", (visit.now - HOUR) * 1000.0, "LIMIT", 0, TIMED);
    let ids: Vec<String> = visit.link.get("ZREVRANGEBYSCORE", newest).await?;
    let times = |id: &String| {
        visit.link.get::<(Option<f64>, Option<f64>)>("HMGET", (key(visit, id), &["processedOn", "finishedOn"]))
    };
    let times = try_join_all(ids.iter().map(times)).await?;
    Ok(Timing::of(times.into_iter().filter_map(|(started, finished)| Some((finished? - started?) / 1000.0))))
}
