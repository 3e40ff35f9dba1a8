//! Resque, with resque-scheduler's list of jobs for each second.

use futures_util::future::try_join_all;
use redis::RedisResult;

use super::pager::{self, Budget};
use super::shared::Census;
use super::{QueueRead, moment};
use crate::model::{Reading, Worker};

/// Resque itself takes a worker for dead after this many seconds without a heartbeat.
const DEAD_AFTER: f64 = 300.0;

/// Scheduled seconds that are read, of those that are due and of those that are not.
const MOST_SECONDS: u64 = 1000;

const AT_ONCE: usize = 50;

pub fn keys(queue: &str) -> [String; 4] {
    [&format!("queue:{queue}"), "workers", "delayed_queue_schedule", "queues"].map(str::to_owned)
}

pub async fn read(visit: &QueueRead<'_>) -> RedisResult<Reading> {
    let (link, queue) = (visit.link, &visit.source.queue);
    let census = visit.census(|| census(visit)).await?;
    let (listed, pause): (u64, Option<String>) = tokio::try_join!(
        link.get("LLEN", visit.key(format!("queue:{queue}"))),
        link.get("GET", visit.key("pause-all-workers")),
    )?;
    let paused = pause.is_some_and(|pause| pause.trim().eq_ignore_ascii_case("true"));
    // Workers prune the dead only as they start, so one that is already up never will.
    let share = census.share_of(queue);
    let stranded =
        share.orphaned.iter().filter(|&at| visit.now - at > visit.options.rescue_within as f64).count() as u64;
    let abandoned = share.orphaned.len() as u64 - stranded;
    Ok(Reading { paused, abandoned, stranded, ..census.reading(share, listed) })
}

async fn census(visit: &QueueRead<'_>) -> RedisResult<Census> {
    let schedule = visit.key("delayed_queue_schedule");
    let (mut census, (due, later)) = tokio::try_join!(visit.begin_census(), visit.link.split(&schedule, visit.now))?;
    let ahead = if visit.options.ahead { Budget::AMPLE } else { Budget::MODEST };
    census.is_cut[0] = !add_scheduled(visit, &schedule, (0, due), Budget::AMPLE, &mut census).await?;
    census.is_cut[2] = !add_scheduled(visit, &schedule, (due, later), ahead, &mut census).await?;
    census.is_cut[1] = !add_workers(visit, &mut census).await?;
    Ok(census)
}

/// Returns whether all were seen.
async fn add_scheduled(
    visit: &QueueRead<'_>,
    schedule: &str,
    (first, seconds): (u64, u64),
    mut budget: Budget,
    census: &mut Census,
) -> RedisResult<bool> {
    let (link, taken) = (visit.link, seconds.min(MOST_SECONDS));
    if taken == 0 {
        return Ok(true);
    }
    let stamps: Vec<(String, f64)> = link.get("ZRANGE", (schedule, first, first + taken - 1, "WITHSCORES")).await?;
    let list = |stamp: &str| visit.key(format!("delayed:{stamp}"));
    let lengths: Vec<u64> = link.each("LLEN", stamps.iter().map(|(stamp, _)| list(stamp))).await?;
    for ((stamp, at), length) in stamps.iter().zip(lengths) {
        let note = |job: &[u8]| _ = census.portion_of(job).map(|portion| portion.add_scheduled(visit.now, *at, 1.0));
        if pager::tail(link, &list(stamp), length, &mut budget, note).await? < length {
            return Ok(false);
        }
    }
    Ok(taken == seconds)
}

/// A worker that was killed stays listed, with its job, until another starts and prunes it.
async fn add_workers(visit: &QueueRead<'_>, census: &mut Census) -> RedisResult<bool> {
    let (link, mut budget) = (visit.link, Budget::AMPLE);
    let (ids, is_all) = pager::members(link, &visit.key("workers")).await?;
    for batch in ids.chunks(AT_ONCE) {
        if budget.page().is_none() {
            return Ok(false);
        }
        let work = batch.iter().map(|id| link.get::<Option<Vec<u8>>>("GET", visit.key(format!("worker:{id}"))));
        let (work, beats): (_, Vec<Option<String>>) =
            tokio::try_join!(try_join_all(work), link.get("HMGET", (visit.key("workers:heartbeat"), batch)))?;
        budget.spend(work.iter().flatten().map(Vec::len));
        for ((id, job), beat) in batch.iter().zip(work).zip(beats) {
            let died = beat.and_then(|beat| Some(moment(&beat)? + DEAD_AFTER)).filter(|&died| died < visit.now);
            if let Some(portion) = job.as_ref().and_then(|job| census.portion_of(job)) {
                portion.orphaned.extend(died);
                portion.running += u64::from(died.is_none());
            }
            if visit.options.workers && died.is_none() {
                let host = id.split(':').next().unwrap_or_default().to_owned();
                census.workers.push(Worker { id: id.clone(), host, holds: job.is_some().into(), ..Worker::default() });
            }
        }
    }
    Ok(is_all)
}
