//! A Redis stream, as one consumer group sees it.

use std::collections::HashMap;

use redis::{ErrorKind, FromRedisValue, RedisResult, Value};

use super::pager::Budget;
use super::{QueueRead, ReadOptions};
use crate::model::{Count, Counts, Reading, Totals};

/// Pending entries that are checked for how long they have been held.
const MOST_PENDING: u64 = 20_000;

const UNSEEN: &str = "Redis does not know the group's lag, and more entries wait than can be counted";

pub async fn read(visit: &QueueRead<'_>, name: &str) -> RedisResult<Reading> {
    let (link, key) = (visit.link, visit.key(&visit.source.queue));
    let groups: Vec<HashMap<String, Value>> = link.get("XINFO", ("GROUPS", &key)).await?;
    let group = groups.iter().find(|group| field::<String>(group, "name").as_deref() == Some(name));
    let group = group.ok_or((ErrorKind::Client, "the stream has no such consumer group"))?;
    let (pending, last): (u64, String) = field(group, "pending")
        .zip(field(group, "last-delivered-id"))
        .ok_or((ErrorKind::UnexpectedReturnType, "XINFO GROUPS gave no counts"))?;

    // The lag is missing before version 7 and after deletions, and includes entries that were trimmed away unread.
    // So it serves only for more entries than can be counted.
    let lag: Option<u64> = field(group, "lag");
    let (seen, first, is_all) = undelivered(visit, &key, last).await?;
    let waiting = match lag.filter(|_| !is_all) {
        Some(lag) => Count::Exactly(lag.min(link.get("XLEN", &key).await?).max(seen)),
        None => Count::of(seen, is_all),
    };
    let held_for = async |seconds: u64| -> RedisResult<u64> {
        let held = (&key, name, "IDLE", seconds * 1000, "-", "+", MOST_PENDING);
        Ok(link.get::<Vec<Value>>("XPENDING", held).await?.len() as u64)
    };
    // Only a consumer that claims idle entries rescues them, and many never do.
    let ReadOptions { abandoned_after, rescue_within, .. } = visit.options;
    let orphans = if pending > 0 { held_for(abandoned_after).await?.min(pending) } else { 0 };
    let stranded = if orphans > 0 { held_for(abandoned_after + rescue_within).await?.min(orphans) } else { 0 };
    let added =
        first.and_then(|id| id.split('-').next()?.parse::<f64>().ok()).map(|milliseconds| milliseconds / 1000.0);
    Ok(Reading {
        doubt: waiting.may_be_higher().then_some(UNSEEN),
        abandoned: orphans - stranded,
        stranded,
        // An id that the producer chose may be no time at all.
        age: visit.age(added.filter(|&added| added > 1e9 && added < visit.now + 60.0)),
        totals: field::<u64>(group, "entries-read").map(|read| Totals {
            arrived: lag.map(|lag| read + lag),
            received: Some(read),
            completed: read.checked_sub(pending),
            ..Totals::default()
        }),
        ..Reading::of(Counts { waiting, running: Count::Exactly(pending - orphans), delayed: Count::NotOffered })
    })
}

/// How many entries follow `last`, the id of the first, and whether those are all.
async fn undelivered(visit: &QueueRead<'_>, key: &str, mut last: String) -> RedisResult<(u64, Option<String>, bool)> {
    let (mut budget, mut seen, mut first) = (Budget::MODEST, 0, None);
    while let Some(length) = budget.page() {
        let page: Vec<Value> = visit.link.get("XRANGE", (key, format!("({last}"), "+", "COUNT", length)).await?;
        let page = page.into_iter().map(<(String, Vec<Vec<u8>>)>::from_redis_value).collect::<Result<Vec<_>, _>>()?;
        budget.spend(page.iter().map(|(_, fields)| fields.iter().map(Vec::len).sum()));
        seen += page.len() as u64;
        first = first.or(page.first().map(|(id, _)| id.clone()));
        match page.last() {
            Some((id, _)) if page.len() as u64 == length => last = id.clone(),
            _ => return Ok((seen, first, true)),
        }
    }
    Ok((seen, first, false))
}

fn field<T: FromRedisValue>(group: &HashMap<String, Value>, name: &str) -> Option<T> {
    T::from_redis_value_ref(group.get(name)?).ok()
}
