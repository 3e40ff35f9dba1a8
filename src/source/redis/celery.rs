//! Celery: a list for each priority, and one hash of all the messages that workers hold.

use redis::{RedisResult, cmd};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::sample::{self, Share};
use super::{Link, Tally, bare_prefix, own_key};
use crate::config::Redis;
use crate::model::observation::Time;

/// The message, its exchange and its routing key.
#[derive(Deserialize)]
struct Held(Message, IgnoredAny, String);

#[derive(Deserialize)]
struct Message {
    headers: Option<Headers>,
}

#[derive(Deserialize)]
struct Headers {
    eta: Option<String>,
}

fn lists(source: &Redis) -> Vec<String> {
    let (list, separator) = (own_key(source), source.separator.as_deref().unwrap_or("\x06\x16"));
    let steps = source.priority_steps.as_deref().unwrap_or(&[3, 6, 9]).iter().filter(|&&step| step > 0);
    steps.map(|step| format!("{list}{separator}{step}")).chain([list.clone()]).collect()
}

pub fn keys(source: &Redis) -> Vec<String> {
    [lists(source), vec![format!("{}_kombu.binding.{}", bare_prefix(source), source.queue)]].concat()
}

pub async fn tally(link: &Link, source: &Redis, now: Time) -> RedisResult<Tally> {
    let unacked = format!("{}unacked", bare_prefix(source));
    let (lengths, total): (Vec<u64>, u64) =
        tokio::try_join!(link.each("LLEN", lists(source)), link.get(cmd("HLEN").arg(&unacked)))?;
    let held: Vec<(Vec<u8>, Vec<u8>)> =
        link.get(cmd("HRANDFIELD").arg(&unacked).arg(sample::SIZE).arg("WITHVALUES")).await?;

    let parsed = held.iter().filter_map(|(_, json)| serde_json::from_slice::<Held>(json).ok());
    let ours = parsed.filter(|Held(_, _, routing_key)| *routing_key == source.queue);
    // Workers keep tasks with a countdown in memory until they are due.
    let (later, running): (Vec<_>, Vec<_>) = ours.partition(|Held(message, ..)| {
        let eta = message.headers.as_ref().and_then(|headers| headers.eta.as_ref()?.parse::<jiff::Timestamp>().ok());
        eta.is_some_and(|eta| eta.as_second() as f64 > now)
    });
    let estimate = |ours: &[Held]| Share { total, read: held.len() as u64, ours: ours.len() as u64 }.estimate();
    Ok(Tally::of(lengths.iter().sum(), Some(estimate(&running)), Some(estimate(&later))))
}
