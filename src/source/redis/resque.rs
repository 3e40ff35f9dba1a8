//! Resque, with resque-scheduler's list of jobs for each second.

use futures_util::future::try_join_all;
use redis::{RedisResult, cmd};

use super::sample::{self, Share};
use super::{Link, Tally, namespace};
use crate::config::Redis;
use crate::model::observation::Time;

pub fn keys(source: &Redis) -> [String; 4] {
    let prefix = namespace(source, "resque");
    [&format!("queue:{}", source.queue), "workers", "delayed_queue_schedule", "queues"]
        .map(|key| format!("{prefix}{key}"))
}

pub async fn tally(link: &Link, source: &Redis, now: Time) -> RedisResult<Tally> {
    let [list, workers, schedule, _] = keys(source);
    let prefix = namespace(source, "resque");
    let (listed, workers, (due, later)): (u64, Vec<String>, _) = tokio::try_join!(
        link.get(cmd("LLEN").arg(list)),
        link.get(cmd("SMEMBERS").arg(workers)),
        link.split(&schedule, now),
    )?;
    let (work, due, later): (Vec<Option<Vec<u8>>>, _, _) = tokio::try_join!(
        link.each("GET", workers.iter().map(|id| format!("{prefix}worker:{id}"))),
        share(link, source, &schedule, 0, due),
        share(link, source, &schedule, due, later),
    )?;
    let waiting = listed + due.estimate();
    let running = sample::in_queue(work.iter().flatten(), &source.queue);
    let unseen = (waiting == 0 && due.may_hide_some()).then_some(sample::UNSEEN);
    Ok(Tally { unseen, ..Tally::of(waiting, Some(running), Some(later.estimate())) })
}

/// The queue's share of the jobs in the `seconds` timestamps from rank `first` on.
async fn share(link: &Link, source: &Redis, schedule: &str, first: u64, seconds: u64) -> RedisResult<Share> {
    let taken = seconds.min(sample::SIZE);
    if taken == 0 {
        return Ok(Share::default());
    }
    let stamps: Vec<String> = link.get(cmd("ZRANGE").arg(schedule).arg(first).arg(first + taken - 1)).await?;
    let lists: Vec<_> = stamps.iter().map(|stamp| format!("{}delayed:{stamp}", namespace(source, "resque"))).collect();
    let lengths: Vec<u64> = link.each("LLEN", lists.clone()).await?;
    let jobs: u64 = lengths.iter().sum();
    let heads = lists.iter().zip(lengths).filter(|&(_, length)| length > 0).map(|(list, length)| {
        let quota = (length * sample::SIZE).div_ceil(jobs).min(length);
        link.get::<Vec<Vec<u8>>>(cmd("LRANGE").arg(list).arg(0).arg(quota - 1))
    });
    Ok(Share::of(jobs * seconds / taken, &try_join_all(heads).await?.concat(), &source.queue))
}
