//! Which frameworks keep queues on a server, going by the names of its keys. Only commands look; the function never does.

use std::collections::BTreeSet;

use redis::RedisResult;
use serde::Deserialize;

use super::{Link, READ, pager, survey, with};
use crate::model::{Layout, Redis, Result};
use crate::source::Round;

/// Calls of `SCAN`, each of which passes about a thousand keys.
const MOST_PAGES: usize = 1000;

const BINDING: &str = "_kombu.binding.";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Discovered {
    /// As `layout` names it.
    pub layout: &'static str,
    /// Exactly what stands before the framework's keys.
    pub prefix: String,
    pub queue: String,
}

/// The queues of every framework on the server of `source`, and whether all its keys were seen.
pub async fn everything(round: &Round<'_>, source: &Redis) -> Result<(BTreeSet<Discovered>, bool)> {
    with(round, source, READ, async |link, _| {
        let (keys, is_all) = telling_keys(link).await?;
        let mut found = BTreeSet::new();
        for key in &keys {
            found.extend(shown_by(link, key).await?);
        }
        Ok((found, is_all))
    })
    .await
}

/// What a live worker process says of itself.
#[derive(Deserialize)]
pub struct Process {
    pub hostname: String,
    pub concurrency: u32,
    pub queues: Vec<String>,
}

/// Only Sidekiq, RQ and Resque list theirs.
pub async fn processes(round: &Round<'_>, source: &Redis, layout: &str, prefix: &str) -> Result<Vec<Process>> {
    let single = |host: &str, queues: &str| Process {
        hostname: host.to_owned(),
        concurrency: 1,
        queues: queues.split(',').map(str::to_owned).collect(),
    };
    with(round, source, READ, async |link, _| {
        let register = match layout {
            "sidekiq" => "processes",
            "rq" | "resque" => "workers",
            _ => return Ok(Vec::new()),
        };
        let mut found = Vec::new();
        for id in pager::members(link, &format!("{prefix}{register}")).await?.0 {
            let field = async |key, name| link.get::<Option<String>>("HGET", (key, name)).await;
            found.extend(match (layout, &Vec::from_iter(id.splitn(3, ':'))[..]) {
                ("resque", [host, _, queues]) => Some(single(host, queues)),
                ("rq", _) => field(id.clone(), "hostname")
                    .await?
                    .zip(field(id.clone(), "queues").await?)
                    .map(|it| single(&it.0, &it.1)),
                _ => field(format!("{prefix}{id}"), "info").await?.and_then(|info| serde_json::from_str(&info).ok()),
            });
        }
        Ok(found)
    })
    .await
}

/// The queues that the framework of `source` keeps beside it.
pub async fn siblings(round: &Round<'_>, source: &Redis) -> Result<Vec<String>> {
    let layout = match source.layout {
        Layout::Sidekiq | Layout::Resque | Layout::Rq => return Ok(survey(round, source).await?.1),
        Layout::List | Layout::Stream { .. } => return Ok(Vec::new()),
        // A scan sees one node.
        _ if source.cluster => return Ok(Vec::new()),
        Layout::Bullmq => "bullmq",
        Layout::Celery { .. } => "celery",
        Layout::Laravel => "laravel",
    };
    let found = everything(round, source).await?.0.into_iter();
    Ok(found.filter(|it| it.layout == layout && it.prefix == source.prefix).map(|it| it.queue).collect())
}

async fn telling_keys(link: &Link) -> RedisResult<(BTreeSet<String>, bool)> {
    let is_telling = |key: &String| {
        key.ends_with("queues") || key.ends_with(":meta") || key.contains(BINDING) || key.contains("queues:")
    };
    // The usual registers are found however many other keys there are.
    let (mut keys, mut cursor) = (BTreeSet::from(["queues", "resque:queues", "rq:queues"].map(str::to_owned)), 0);
    for _ in 0..MOST_PAGES {
        let (next, page): (u64, Vec<Vec<u8>>) = link.get("SCAN", (cursor, "COUNT", 1000)).await?;
        keys.extend(page.into_iter().filter_map(|key| String::from_utf8(key).ok()).filter(is_telling));
        cursor = next;
        if cursor == 0 {
            break;
        }
    }
    Ok((keys, cursor == 0))
}

/// An application's own keys may be named alike, so each needs its type, or a second key, to count.
async fn shown_by(link: &Link, key: &str) -> RedisResult<Vec<Discovered>> {
    let one = |layout, prefix: &str, queue: &str| Discovered { layout, prefix: prefix.into(), queue: queue.into() };

    let kind: String = link.get("TYPE", key).await?;
    if let (Some((prefix, _)), "set") = (key.split_once(BINDING), kind.as_str()) {
        let (bindings, _) = pager::members(link, key).await?;
        let queues = bindings.iter().filter_map(|binding| Some(binding.rsplit_once("\x06\x16")?.1));
        let is_work = |queue: &&str| !queue.is_empty() && !queue.ends_with(".pidbox") && !queue.starts_with("celeryev");
        return Ok(queues.filter(is_work).map(|queue| one("celery", prefix, queue)).collect());
    }
    if let (Some(prefix), "set") = (key.strip_suffix("queues"), kind.as_str())
        && (prefix.is_empty() || prefix.ends_with(':'))
    {
        let (names, list) = (pager::members(link, key).await?.0, format!("{prefix}queue:"));
        if names.iter().all(|name| name.starts_with(&list)) {
            return Ok(names.iter().map(|name| one("rq", prefix, &name[list.len()..])).collect());
        }
        let traces = ["stat:processed", "processes", "workers", "schedule"].map(|name| format!("{prefix}{name}"));
        let is_used = link.any_exists(names.iter().map(|name| format!("{list}{name}")).chain(traces)).await?;
        let layout = if prefix.contains("resque") { "resque" } else { "sidekiq" };
        return Ok(names.iter().filter(|_| is_used).map(|name| one(layout, prefix, name)).collect());
    }
    if let (Some(stem), "hash") = (key.strip_suffix(":meta"), kind.as_str())
        && let Some(colon) = stem.rfind(':')
        && (link.any_exists([format!("{stem}:id"), format!("{stem}:events")]).await?
            || link.get("HEXISTS", (key, "opts.maxLenEvents")).await?)
    {
        return Ok(vec![one("bullmq", &stem[..=colon], &stem[colon + 1..])]);
    }
    // Each waiting job of Laravel's has an item in `:notify`.
    let laravel = key.split_once("queues:").and_then(|(prefix, rest)| Some((prefix, rest.rsplit_once(':')?)));
    Ok(match (laravel, kind.as_str()) {
        (Some((prefix, (queue, "notify"))), "list") | (Some((prefix, (queue, "reserved" | "delayed"))), "zset") => {
            vec![one("laravel", prefix, queue)]
        }
        _ => Vec::new(),
    })
}
