//! Celery: a list for each priority, and one hash of all the messages that workers hold.

use std::collections::{HashMap, HashSet};

use futures_util::future::try_join_all;
use itertools::Itertools;
use redis::RedisResult;
use serde::Deserialize;

use super::pager::{self, Budget};
use super::shared::Census;
use super::{QueueRead, moment};
use crate::model::{Layout, Reading, Redis, Time};

/// The message, its exchange and its routing key.
#[derive(Deserialize)]
struct Held(Envelope, Option<String>, Option<String>);

#[derive(Deserialize)]
struct Envelope {
    headers: Option<Headers>,
}

#[derive(Deserialize)]
struct Headers {
    eta: Option<String>,
}

impl Envelope {
    fn eta(&self) -> Option<Time> {
        moment(self.headers.as_ref()?.eta.as_ref()?)
    }
}

pub fn lists(source: &Redis) -> Vec<String> {
    let Layout::Celery { separator, priority_steps } = &source.layout else { return Vec::new() };
    let steps = priority_steps.iter().filter(|&&step| step > 0);
    steps.map(|step| format!("{}{separator}{step}", source.queue)).chain([source.queue.clone()]).collect()
}

pub async fn read(visit: &QueueRead<'_>, separator: &str) -> RedisResult<Reading> {
    let (link, now) = (visit.link, visit.now);
    let census = visit.census(|| census(visit, separator)).await?;
    let lists: Vec<_> = lists(visit.source).iter().map(|list| visit.key(list)).collect();
    let lengths: Vec<u64> = link.each("LLEN", lists.clone()).await?;

    // A worker that stops hands back the tasks that it was keeping for later, at the end that is taken first.
    let (mut share, mut budget) = (census.share_of(&visit.source.queue), Budget::MODEST);
    let mut listed: u64 = lengths.iter().sum();
    for (list, &length) in lists.iter().zip(&lengths) {
        let note = |job: &[u8]| {
            let eta = serde_json::from_slice::<Envelope>(job).ok().and_then(|message| message.eta());
            if let Some(eta) = eta.filter(|&eta| eta > now) {
                share.add_scheduled(now, eta, 1.0);
                listed = listed.saturating_sub(1);
            }
        };
        pager::tail(link, list, length, &mut budget, note).await?;
    }
    let abandoned =
        share.taken.iter().filter(|&taken| now - taken > visit.options.abandoned_after as f64).count() as u64;
    share.running -= abandoned;
    Ok(Reading { abandoned, ..census.reading(share, listed) })
}

async fn census(visit: &QueueRead<'_>, separator: &str) -> RedisResult<Census> {
    let (link, now) = (visit.link, visit.now);
    let (mut census, mut budget, mut cursor) = (Census::default(), Budget::AMPLE, 0);
    let (mut tags, mut routes) = (HashSet::new(), HashMap::new());
    while let Some(length) = budget.page() {
        let (next, mut page): (u64, Vec<(String, Vec<u8>)>) =
            link.get("HSCAN", (visit.key("unacked"), cursor, "COUNT", length)).await?;
        budget.spend(page.iter().map(|(_, json)| json.len()));
        page.retain(|(tag, _)| tags.insert(tag.clone()));
        let taken = page.iter().map(|(tag, _)| link.get::<Option<f64>>("ZSCORE", (visit.key("unacked_index"), tag)));
        for ((_, json), taken) in page.iter().zip(try_join_all(taken).await?) {
            let Ok(Held(message, exchange, key)) = serde_json::from_slice(json) else { continue };
            let route = (exchange.unwrap_or_default(), key.unwrap_or_default());
            if !routes.contains_key(&route) {
                routes.insert(route.clone(), queues_of(visit, &route.0, &route.1, separator).await?);
            }
            for queue in &routes[&route] {
                let portion = census.queues.entry(queue.clone()).or_default();
                // Workers keep tasks with a countdown in memory until they are due.
                match message.eta() {
                    Some(eta) if eta > now => portion.add_scheduled(now, eta, 1.0),
                    eta => {
                        portion.running += 1;
                        portion.taken.extend(taken.map(|taken| taken.max(eta.unwrap_or(0.0))));
                    }
                }
            }
        }
        cursor = next;
        if cursor == 0 {
            return Ok(census);
        }
    }
    Ok(Census { is_cut: [false, true, true], ..census })
}

/// A binding is a routing key, a pattern and a queue. Without one, the routing key is the queue's name.
async fn queues_of(visit: &QueueRead<'_>, exchange: &str, key: &str, separator: &str) -> RedisResult<Vec<String>> {
    let (bindings, _) = pager::members(visit.link, &visit.key(format!("_kombu.binding.{exchange}"))).await?;
    let words: Vec<_> = key.split('.').collect();
    let bound = bindings.iter().filter_map(|binding| {
        let ((bound_key, rest), queue) = binding.split_once(separator).zip(binding.rsplit(separator).next())?;
        let is_topic = !rest.starts_with(separator);
        (bound_key == key || is_topic && fits(&bound_key.split('.').collect_vec(), &words)).then(|| queue.to_owned())
    });
    let queues = bound.unique().collect_vec();
    Ok(if queues.is_empty() { vec![key.to_owned()] } else { queues })
}

/// In a topic, `*` stands for one word and `#` for any number.
fn fits(topic: &[&str], words: &[&str]) -> bool {
    match (topic, words) {
        (["#", rest @ ..], _) => (0..=words.len()).any(|skipped| fits(rest, &words[skipped..])),
        ([first, rest @ ..], [word, more @ ..]) => (*first == "*" || first == word) && fits(rest, more),
        _ => topic.is_empty() && words.is_empty(),
    }
}
