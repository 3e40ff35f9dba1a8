//! RQ: a list and its registries for each queue, and a hash for each worker.

use std::collections::{BTreeSet, HashMap};

use futures_util::future::try_join_all;
use redis::{Cmd, RedisResult};

use super::connection::command;
use super::shared::Census;
use super::{Link, QueueRead, moment, pager};
use crate::model::{
    Counts, DAY, Departures, Fleet, Note, NoteKind, Reading, Redis, Time, Timing, Totals, Worker, WorkerState,
    fingerprint,
};

/// Finished jobs that are timed, while their results are kept.
const TIMED: i64 = 50;

/// A worker that shuts down leaves no trace, so each that is told to is noted here, as `TIME HOST FLEET`.
const TOLD: &str = "backlog-scaler:told";

/// A second order to shut down would kill the job. So none is repeated until the first has had this long to show.
const HEARD_WITHIN: u64 = 120;

const AT_ONCE: usize = 200;

pub fn keys(queue: &str) -> [String; 4] {
    [format!("queue:{queue}"), format!("wip:{queue}"), format!("scheduled:{queue}"), "queues".to_owned()]
}

pub async fn read(visit: &QueueRead<'_>) -> RedisResult<Reading> {
    let (link, now) = (visit.link, visit.now);
    let [list, started, scheduled, _] = keys(&visit.source.queue).map(|name| visit.key(name));
    // A started job's score is when it counts as abandoned. The intermediate list holds jobs that are being taken.
    let (listed, oldest, taking, (abandoned, running), (overdue, later), paused, due, timing, (totals, worked)) = tokio::try_join!(
        link.get::<u64>("LLEN", &list),
        link.get::<Option<String>>("LINDEX", (&list, 0)),
        link.get::<u64>("LLEN", format!("{list}:intermediate")),
        link.split(&started, now),
        link.split(&scheduled, now),
        link.get("EXISTS", visit.key("suspended")),
        visit.due(&scheduled, 1.0),
        timing(visit),
        totals(visit),
    )?;
    let since = if let Some(id) = oldest { times(visit, &id, ["enqueued_at"]).await?[0] } else { None };
    let census = if visit.options.workers { Some(visit.census(|| census(visit)).await?) } else { None };
    Ok(Reading {
        abandoned,
        paused,
        age: visit.age(since),
        due,
        totals: totals.map(|totals| Totals {
            shared_with: totals.shared_with.map(|busy| busy.saturating_sub(running)),
            ..totals
        }),
        timing: timing.or(worked),
        // A host is idle only if all of its workers are known.
        workers: census.filter(|census| !census.is_cut[1]).map(|census| census.workers.clone()).unwrap_or_default(),
        ..Reading::of(Counts::exactly([listed + overdue, running.max(taking), later]))
    })
}

async fn fields<const N: usize>(link: &Link, key: &str, names: [&str; N]) -> RedisResult<[Option<String>; N]> {
    let mut values = link.get::<Vec<Option<String>>>("HMGET", (key, &names[..])).await?.into_iter();
    Ok(names.map(|_| values.next().flatten().filter(|value| !value.is_empty())))
}

async fn times<const N: usize>(visit: &QueueRead<'_>, job: &str, names: [&str; N]) -> RedisResult<[Option<Time>; N]> {
    Ok(fields(visit.link, &visit.key(format!("job:{job}")), names).await?.map(|text| moment(&text?)))
}

async fn timing(visit: &QueueRead<'_>) -> RedisResult<Option<Timing>> {
    let finished = visit.key(format!("finished:{}", visit.source.queue));
    let ids: Vec<String> = visit.link.get("ZRANGE", (finished, -TIMED, -1)).await?;
    let times = try_join_all(ids.iter().map(|id| times(visit, id, ["started_at", "ended_at"]))).await?;
    Ok(Timing::of(times.into_iter().filter_map(|[started, ended]| Some(ended? - started?))))
}

/// What the queue's present workers have done since each started, and how long that took if it was all this queue's.
async fn totals(visit: &QueueRead<'_>) -> RedisResult<(Option<Totals>, Option<Timing>)> {
    let names = ["queues", "state", "successful_job_count", "failed_job_count", "total_working_time"];
    let (keys, _) = pager::members(visit.link, &visit.key(format!("workers:{}", visit.source.queue))).await?;
    let (mut done, mut failed, mut seconds, mut busy, mut is_shared) = (0.0, 0.0, 0.0, 0, false);
    for batch in keys.chunks(AT_ONCE) {
        for [queues, state, counts @ ..] in try_join_all(batch.iter().map(|key| fields(visit.link, key, names))).await?
        {
            let [good, bad, time] = counts.map(|text| text.and_then(|text| text.parse::<f64>().ok()).unwrap_or(0.0));
            (done, failed, seconds) = (done + good, failed + bad, seconds + time);
            busy += u64::from(state.as_deref() == Some("busy"));
            is_shared |= queues.is_some_and(|queues| queues.contains(','));
        }
    }
    let totals = Totals {
        failed: Some(failed as u64),
        completed: Some(done as u64),
        shared_with: is_shared.then_some(busy),
        epoch: fingerprint(&keys),
        ..Totals::default()
    };
    let worked = Timing { messages: done + failed, total_seconds: seconds };
    Ok(((!keys.is_empty()).then_some(totals), Some(worked).filter(|_| seconds > 0.0 && done + failed > 0.0)))
}

async fn census(visit: &QueueRead<'_>) -> RedisResult<Census> {
    let (link, names) = (visit.link, ["hostname", "state", "current_job", "shutdown_requested_date", "death"]);
    let (keys, is_all) = pager::members(link, &visit.key("workers")).await?;
    let notes: HashMap<String, String> = link.get("HGETALL", visit.key(TOLD)).await?;
    let listed = keys.iter().map(|key| key.trim_start_matches(&visit.key("worker:")));
    let ids = Vec::from_iter(listed.chain(notes.keys().map(String::as_str)).collect::<BTreeSet<_>>());
    let mut workers = Vec::new();
    for batch in ids.chunks(AT_ONCE) {
        let read = async |id: &&str| fields(link, &visit.key(format!("worker:{id}")), names).await;
        for (id, [host, state, job, heard, death]) in batch.iter().zip(try_join_all(batch.iter().map(read)).await?) {
            let (note, noted_host) = notes.get(*id).and_then(|text| parse_note(text)).unzip();
            let is_busy = job.is_some() || state.as_deref() == Some("busy");
            let state = if heard.is_some() { WorkerState::Quiet } else { WorkerState::Taking };
            let (host, holds, state) = match (host.filter(|_| death.is_none()), noted_host) {
                (Some(host), _) => (host, is_busy.into(), state),
                // Its hash, with the time of its death, lasts a minute longer than it does.
                (None, Some(host)) => (host, 0, WorkerState::Ended(death.and_then(|at| moment(&at)).unwrap_or(0.0))),
                (None, None) => continue,
            };
            workers.push(Worker { id: (*id).to_owned(), host, holds, state, note });
        }
    }
    Ok(Census { workers, is_cut: [false, !is_all, false], ..Census::default() })
}

/// With the worker's host.
fn parse_note(text: &str) -> Option<(Note, String)> {
    let mut parts = text.splitn(3, ' ');
    let (at, host) = (parts.next()?.parse().ok()?, parts.next()?.to_owned());
    Some((Note { kind: NoteKind::Told, at, fleet: parts.next().map(str::to_owned) }, host))
}

/// The first command claims the right to send the others.
fn shutdown(source: &Redis, id: &str, note: &str) -> [Cmd; 4] {
    let (prefix, told) = (&source.prefix, format!("{}{TOLD}", source.prefix));
    [
        command("SET", (format!("{told}:{id}"), 1, "NX", "EX", HEARD_WITHIN)),
        command("HSET", (&told, id, note)),
        command("EXPIRE", (&told, 7 * DAY as u64)),
        command("PUBLISH", (format!("{prefix}pubsub:{id}"), r#"{"command": "shutdown"}"#)),
    ]
}

fn forgetting(source: &Redis, id: &str) -> Cmd {
    command("HDEL", (format!("{}{TOLD}", source.prefix), id))
}

pub fn rehearsal(source: &Redis) -> Vec<Cmd> {
    shutdown(source, "NAME", "").into_iter().chain([forgetting(source, "NAME")]).collect()
}

pub async fn shut_down(
    link: &Link,
    source: &Redis,
    fleet: &Fleet,
    departures: &Departures,
    now: Time,
) -> RedisResult<()> {
    for id in &departures.quieten {
        let key = format!("{}worker:{id}", source.prefix);
        let [Some(host), None] = fields(link, &key, ["hostname", "shutdown_requested_date"]).await? else { continue };
        let [claim, rest @ ..] = shutdown(source, id, &format!("{} {host} {fleet}", now.floor()));
        if link.run::<Option<String>>(claim).await?.is_some() {
            for command in rest {
                link.run::<()>(command).await?;
            }
        }
    }
    try_join_all(departures.forget.iter().map(|id| link.run::<()>(forgetting(source, id)))).await.map(drop)
}
