//! RQ: a list and its registries for each queue.

use redis::{RedisResult, cmd};

use super::{Link, Tally, namespace};
use crate::config::Redis;
use crate::model::observation::Time;

pub fn keys(source: &Redis) -> [String; 4] {
    let (prefix, queue) = (namespace(source, "rq"), &source.queue);
    let key = |kind| format!("{prefix}{kind}:{queue}");
    [key("queue"), key("wip"), key("scheduled"), format!("{prefix}queues")]
}

pub async fn tally(link: &Link, source: &Redis, now: Time) -> RedisResult<Tally> {
    let [list, started, scheduled, _] = keys(source);
    // A started job's score is when it counts as abandoned.
    let (listed, (_, running), (due, later), paused): (u64, _, _, _) = tokio::try_join!(
        link.get(cmd("LLEN").arg(list)),
        link.split(&started, now),
        link.split(&scheduled, now),
        link.get(cmd("EXISTS").arg(format!("{}suspended", namespace(source, "rq")))),
    )?;
    Ok(Tally { paused, ..Tally::of(listed + due, Some(running), Some(later)) })
}
