//! Laravel: a list, a set of reservations and a set of delayed jobs for each queue.

use futures_util::future::try_join_all;
use redis::RedisResult;
use serde::Deserialize;

use super::QueueRead;
use crate::model::{Counts, Due, Reading, Time};

#[derive(Deserialize)]
struct Payload {
    #[serde(rename = "createdAt")]
    created: Time,
    #[serde(default)]
    attempts: u32,
    delay: Option<f64>,
}

/// From version 13.5, on a cluster, the name is wrapped in braces. During an upgrade both forms hold jobs.
pub fn keys(queue: &str) -> Vec<[String; 3]> {
    let names = [queue.to_owned()].into_iter().chain((!queue.contains('{')).then(|| format!("{{{queue}}}")));
    names.map(|name| ["", ":reserved", ":delayed"].map(|suffix| format!("queues:{name}{suffix}"))).collect()
}

pub async fn read(visit: &QueueRead<'_>) -> RedisResult<Reading> {
    let forms = try_join_all(keys(&visit.source.queue).into_iter().map(|keys| read_form(visit, keys))).await?;
    let mut due = Due::default();
    for &(at, jobs) in forms.iter().flat_map(|form| &form.due.0) {
        due.add(visit.now, at, jobs);
    }
    let age = forms.iter().filter_map(|form| form.age).reduce(f64::max);
    let abandoned = forms.iter().map(|form| form.abandoned).sum();
    Ok(Reading { abandoned, age, due, ..Reading::of(forms.iter().map(|form| form.counts).sum()) })
}

async fn read_form(visit: &QueueRead<'_>, keys: [String; 3]) -> RedisResult<Reading> {
    let (link, [list, reserved, delayed]) = (visit.link, keys.map(|name| visit.key(name)));
    // A reservation expires whether or not its worker is alive, so a job may still run for as long as any does.
    let lost = visit.now - visit.options.longest_job as f64;
    let (listed, oldest, (abandoned, running), (overdue, later), due) = tokio::try_join!(
        link.get::<u64>("LLEN", &list),
        link.get::<Option<Vec<u8>>>("LINDEX", (&list, 0)),
        link.split(&reserved, lost),
        link.split(&delayed, visit.now),
        visit.due(&delayed, 1.0),
    )?;
    // A job carries only its time of creation, which says nothing of how long a retry has waited.
    let oldest = oldest.and_then(|job| serde_json::from_slice::<Payload>(&job).ok()).filter(|job| job.attempts == 0);
    let age = visit.age(oldest.map(|job| job.created + job.delay.unwrap_or(0.0)));
    Ok(Reading { abandoned, age, due, ..Reading::of(Counts::exactly([listed + overdue, running, later])) })
}
