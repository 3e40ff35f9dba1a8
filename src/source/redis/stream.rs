//! A Redis stream, as one consumer group sees it.

use std::collections::HashMap;

use redis::{ErrorKind, FromRedisValue, RedisResult, Value, cmd};

use super::{Link, Tally, own_key, sample};
use crate::config::Redis;
use crate::control::history::Totals;

pub async fn tally(link: &Link, source: &Redis) -> RedisResult<Tally> {
    let key = own_key(source);
    let groups: Vec<HashMap<String, Value>> = link.get(cmd("XINFO").arg("GROUPS").arg(&key)).await?;
    let group = groups.iter().find(|group| field::<String>(group, "name") == source.group);
    let group = group.ok_or((ErrorKind::Client, "the stream has no such consumer group"))?;
    let (pending, last): (u64, String) = field(group, "pending")
        .zip(field(group, "last-delivered-id"))
        .ok_or((ErrorKind::UnexpectedReturnType, "XINFO GROUPS gave no counts"))?;

    // Redis has no lag before version 7, or after entries were deleted or the group's position was set.
    let lag: Option<u64> = field(group, "lag");
    let waiting = match lag {
        Some(lag) => lag,
        None => {
            let mut range = cmd("XRANGE");
            range.arg(&key).arg(format!("({last}")).arg("+").arg("COUNT").arg(sample::SIZE);
            link.get::<Vec<Value>>(&range).await?.len() as u64
        }
    };
    let unseen = (lag.is_none() && waiting == sample::SIZE)
        .then_some("Redis does not know the group's lag, and more entries wait than can be counted");
    let totals = field::<u64>(group, "entries-read")
        .map(|read| Totals { arrived: lag.map(|lag| read + lag), completed: read.checked_sub(pending) });
    Ok(Tally { totals, unseen, ..Tally::of(waiting, Some(pending), None) })
}

fn field<T: FromRedisValue>(group: &HashMap<String, Value>, name: &str) -> Option<T> {
    T::from_redis_value_ref(group.get(name)?).ok()
}
