//! Sidekiq: a list for each queue; schedules, retries and work in progress are shared by all.

use futures_util::future::try_join_all;
use redis::{RedisResult, cmd};

use super::sample::{self, Share};
use super::{Link, Tally, namespace};
use crate::config::Redis;
use crate::model::observation::Time;

/// A large set is sampled in this many evenly spaced runs.
const RUNS: u64 = 10;

pub fn keys(source: &Redis) -> [String; 5] {
    let prefix = namespace(source, "");
    [&format!("queue:{}", source.queue), "schedule", "retry", "processes", "queues"].map(|key| format!("{prefix}{key}"))
}

pub async fn tally(link: &Link, source: &Redis, now: Time) -> RedisResult<Tally> {
    let [list, schedule, retry, processes, _] = keys(source);
    let (listed, (scheduled, scheduled_later), (retried, retried_later), running, paused): (u64, _, _, _, _) = tokio::try_join!(
        link.get(cmd("LLEN").arg(list)),
        due_and_later(link, &schedule, &source.queue, now),
        due_and_later(link, &retry, &source.queue, now),
        running(link, source, &processes),
        link.get(cmd("SISMEMBER").arg(format!("{}paused", namespace(source, ""))).arg(&source.queue)),
    )?;
    let waiting = listed + scheduled.estimate() + retried.estimate();
    let delayed = scheduled_later.estimate() + retried_later.estimate();
    let unseen = (waiting == 0 && (scheduled.may_hide_some() || retried.may_hide_some())).then_some(sample::UNSEEN);
    Ok(Tally { paused, unseen, ..Tally::of(waiting, Some(running), Some(delayed)) })
}

async fn due_and_later(link: &Link, key: &str, queue: &str, now: Time) -> RedisResult<(Share, Share)> {
    let (due, later) = link.split(key, now).await?;
    tokio::try_join!(share(link, key, queue, 0, due), share(link, key, queue, due, later))
}

/// The queue's share of the `total` members from rank `first` on.
async fn share(link: &Link, key: &str, queue: &str, first: u64, total: u64) -> RedisResult<Share> {
    let (runs, length) = if total > sample::SIZE { (RUNS, sample::SIZE / RUNS) } else { (total.min(1), total) };
    let starts = (0..runs).map(|run| first + run * (total - length) / (RUNS - 1));
    let runs = starts.map(|start| link.get::<Vec<Vec<u8>>>(cmd("ZRANGE").arg(key).arg(start).arg(start + length - 1)));
    Ok(Share::of(total, &try_join_all(runs).await?.concat(), queue))
}

/// The set keeps the ids of dead processes, but their work expires.
async fn running(link: &Link, source: &Redis, processes: &str) -> RedisResult<u64> {
    let prefix = namespace(source, "");
    let ids: Vec<String> = link.get(cmd("SMEMBERS").arg(processes)).await?;
    // Called `workers` up to Sidekiq 6.4.1.
    let hashes = ids.iter().flat_map(|id| ["work", "workers"].map(|name| format!("{prefix}{id}:{name}")));
    let work: Vec<Vec<Vec<u8>>> = link.each("HVALS", hashes).await?;
    Ok(sample::in_queue(work.iter().flatten(), &source.queue))
}
