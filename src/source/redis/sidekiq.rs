//! Sidekiq: a list for each queue; schedules, retries and work in progress are shared by all.

use futures_util::future::try_join_all;
use redis::{Cmd, RedisResult};
use serde::Deserialize;

use super::connection::command;
use super::pager::{self, Budget};
use super::shared::Census;
use super::{Link, QueueRead};
use crate::model::{DAY, Departures, LOOK_AHEAD, Note, NoteKind, Reading, Redis, Time, Worker, WorkerState};

/// Ids are checked for life this many at a time, and live processes read this many at a time.
const IDS_AT_ONCE: usize = 50;
const PROCESSES_AT_ONCE: usize = 10;

/// Before a process's id: a list whose first item says who quietened it, and when. A list needs no other commands
/// than a signal does.
const NOTE: &str = "backlog-scaler:note:";

pub fn keys(queue: &str) -> [String; 5] {
    [&format!("queue:{queue}"), "schedule", "retry", "processes", "queues"].map(str::to_owned)
}

pub async fn read(visit: &QueueRead<'_>) -> RedisResult<Reading> {
    let (link, queue) = (visit.link, &visit.source.queue);
    let list = visit.key(format!("queue:{queue}"));
    // The list comes last: a job that moves meanwhile is on its way there, or is being put back.
    let census = visit.census(|| census(visit)).await?;
    let (listed, oldest, paused): (u64, Option<Vec<u8>>, _) = tokio::try_join!(
        link.get("LLEN", &list),
        link.get("LINDEX", (&list, -1)),
        link.get("SISMEMBER", (visit.key("paused"), queue)),
    )?;
    let share = census.share_of(queue);
    let since = oldest.and_then(|job| enqueued(&job)).into_iter().chain(share.overdue_since);
    Ok(Reading { paused, age: visit.age(since.reduce(f64::min)), ..census.reading(share, listed) })
}

fn enqueued(job: &[u8]) -> Option<Time> {
    #[derive(Deserialize)]
    struct Stamped {
        enqueued_at: f64,
    }
    // Seconds up to version 7, and milliseconds since.
    let stamp = serde_json::from_slice::<Stamped>(job).ok()?.enqueued_at;
    Some(if stamp > 1e11 { stamp / 1000.0 } else { stamp })
}

async fn census(visit: &QueueRead<'_>) -> RedisResult<Census> {
    let (link, now, mut census) = (visit.link, visit.now, visit.begin_census().await?);
    for (set, is_retry) in [(visit.key("schedule"), false), (visit.key("retry"), true)] {
        let ((due, later), (by_then, _)) = tokio::try_join!(link.split(&set, now), link.split(&set, now + LOOK_AHEAD))?;
        let soon = by_then.saturating_sub(due).min(later);
        let ahead = if visit.options.ahead { Budget::AMPLE } else { Budget::MODEST };
        let parts =
            [(0, (0, due), Budget::AMPLE), (2, (due, soon), ahead), (2, (due + soon, later - soon), Budget::MODEST)];
        for (stage, span, mut budget) in parts {
            let note = |job: &[u8], at, stands_for| {
                let Some(portion) = census.portion_of(job) else { return };
                portion.add_scheduled(now, at, stands_for);
                portion.retrying += u64::from(is_retry && at > now);
            };
            census.is_cut[stage] |= !pager::ranks(link, &set, span, &mut budget, note).await?;
        }
    }
    add_processes(visit, &mut census).await?;
    Ok(census)
}

/// The set keeps the ids of dead processes, but their keys expire.
async fn add_processes(visit: &QueueRead<'_>, census: &mut Census) -> RedisResult<()> {
    let (ids, is_all) = pager::members(visit.link, &visit.key("processes")).await?;
    // The work was called `workers` up to Sidekiq 6.4.1.
    let keys = |id: &String| ["", ":work", ":workers"].map(|suffix| visit.key(format!("{id}{suffix}")));
    let (mut batches, mut live): (Vec<_>, Vec<_>) = (ids.chunks(IDS_AT_ONCE).collect(), Vec::new());
    while !batches.is_empty() {
        let round = batches.split_off(batches.len().saturating_sub(IDS_AT_ONCE));
        let exists = |ids: &&[String]| visit.link.get::<u64>("EXISTS", ids.iter().flat_map(keys).collect::<Vec<_>>());
        for (ids, found) in round.iter().zip(try_join_all(round.iter().map(exists)).await?) {
            match (found, ids.len()) {
                (0, _) => {}
                (found, length) if found as usize * 2 >= length => live.extend(*ids),
                (_, length) => batches.extend(ids.chunks(length.div_ceil(2))),
            }
        }
    }
    for batch in live.chunks(PROCESSES_AT_ONCE) {
        let processes = try_join_all(batch.iter().map(async |id| {
            let [own, work, older] = keys(id);
            tokio::try_join!(worker(visit, id, own), visit.link.each::<Vec<Vec<u8>>>("HVALS", [work, older]))
        }));
        for (worker, work) in processes.await? {
            let work = work.concat();
            work.iter().for_each(|job| _ = census.portion_of(job).map(|portion| portion.running += 1));
            census.workers.extend(worker.map(|worker| Worker { holds: worker.holds.max(work.len() as u32), ..worker }));
        }
    }
    census.is_cut[1] = !is_all;
    Ok(())
}

async fn worker(visit: &QueueRead<'_>, id: &str, key: String) -> RedisResult<Option<Worker>> {
    #[derive(Deserialize)]
    struct Info {
        hostname: String,
    }
    if !visit.options.workers {
        return Ok(None);
    }
    type Fields = (Option<String>, Option<u32>, Option<String>);
    let ((info, busy, quiet), signals, note): (Fields, u64, Option<String>) = tokio::try_join!(
        visit.link.get("HMGET", (&key, &["info", "busy", "quiet"])),
        visit.link.get("LLEN", format!("{key}-signals")),
        visit.link.get("LINDEX", (visit.key(format!("{NOTE}{id}")), 0)),
    )?;
    let host = info.and_then(|info| serde_json::from_str::<Info>(&info).ok()).map(|info| info.hostname);
    let state = match quiet.as_deref() {
        Some("true" | "1") => WorkerState::Quiet,
        _ if signals > 0 => WorkerState::Signalled,
        _ => WorkerState::Taking,
    };
    let host = host.unwrap_or_else(|| id.split(':').next().unwrap_or_default().to_owned());
    Ok(busy.map(|holds| Worker { id: id.to_owned(), host, holds, state, note: note.as_deref().and_then(parse_note) }))
}

fn parse_note(text: &str) -> Option<Note> {
    let (word, at) = text.split_once(' ')?;
    Some(Note { kind: word.parse().ok()?, at: at.parse().ok()?, fleet: None })
}

/// Each list expires, in case the process has died.
fn push(key: String, item: &str, seconds: f64) -> [Cmd; 2] {
    [command("LPUSH", (&key, item)), command("EXPIRE", (&key, seconds as u64))]
}

fn noting(source: &Redis, id: &str, kind: NoteKind, now: Time) -> [Cmd; 2] {
    push(format!("{}{NOTE}{id}", source.prefix), &format!("{kind} {}", now.floor()), DAY)
}

/// A process looks for signals at each heartbeat. If the note fails, it passes for one that someone else quietened.
pub fn quietening(source: &Redis, id: &str, now: Time) -> Vec<Cmd> {
    [push(format!("{}{id}-signals", source.prefix), "TSTP", 60.0), noting(source, id, NoteKind::Told, now)].concat()
}

pub async fn quieten(link: &Link, source: &Redis, departures: &Departures, now: Time) -> RedisResult<()> {
    let told = departures.quieten.iter().flat_map(|id| quietening(source, id, now));
    for command in told.chain(departures.found.iter().flat_map(|id| noting(source, id, NoteKind::Found, now))) {
        link.run::<()>(command).await?;
    }
    Ok(())
}
