//! Laravel: a list, a set of reservations and a set of delayed jobs for each queue.

use redis::{RedisResult, cmd};

use super::{Link, Tally, bare_prefix};
use crate::config::Redis;
use crate::model::observation::Time;

pub fn keys(source: &Redis) -> [String; 3] {
    ["", ":reserved", ":delayed"].map(|suffix| format!("{}queues:{}{suffix}", bare_prefix(source), source.queue))
}

pub async fn tally(link: &Link, source: &Redis, now: Time) -> RedisResult<Tally> {
    let [list, reserved, delayed] = keys(source);
    // A job whose reservation has expired is work to be done again.
    let (listed, (expired, running), (due, later)): (u64, _, _) =
        tokio::try_join!(link.get(cmd("LLEN").arg(list)), link.split(&reserved, now), link.split(&delayed, now))?;
    Ok(Tally::of(listed + expired + due, Some(running), Some(later)))
}
