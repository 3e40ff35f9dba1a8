//! BullMQ: every key belongs to one queue.

use redis::{RedisResult, cmd};

use super::{Link, Tally, namespace};
use crate::config::Redis;
use crate::model::observation::Time;

/// A delayed job's score is its time in milliseconds times this, plus a sequence number.
const SCORES_PER_MILLISECOND: f64 = 4096.0;

pub fn keys(source: &Redis) -> [String; 5] {
    let prefix = namespace(source, "bull");
    ["wait", "prioritized", "active", "delayed", "meta"].map(|key| format!("{prefix}{}:{key}", source.queue))
}

pub async fn tally(link: &Link, source: &Redis, now: Time) -> RedisResult<Tally> {
    let [wait, prioritized, active, delayed, meta] = keys(source);
    let last_due = ((now * 1000.0).floor() + 1.0) * SCORES_PER_MILLISECOND - 1.0;
    let (listed, last, prioritized, active, (due, later), paused): (u64, Option<String>, u64, _, _, _) = tokio::try_join!(
        link.get(cmd("LLEN").arg(&wait)),
        link.get(cmd("LINDEX").arg(&wait).arg(-1)),
        link.get(cmd("ZCARD").arg(prioritized)),
        link.get(cmd("LLEN").arg(active)),
        link.split(&delayed, last_due),
        link.get(cmd("HEXISTS").arg(meta).arg("paused")),
    )?;
    // Before version 5 the list may end in a marker that is no job.
    let marker = u64::from(last.is_some_and(|id| id.starts_with("0:")));
    Ok(Tally { paused, ..Tally::of(listed.saturating_sub(marker) + prioritized + due, Some(active), Some(later)) })
}
