//! Collections read a page at a time, within a budget. Nothing says beforehand how large their jobs are.

use std::collections::BTreeSet;

use futures_util::TryFutureExt;
use futures_util::future::try_join_all;
use redis::RedisResult;

use super::Link;
use crate::model::{Due, LOOK_AHEAD, Time};

/// A page is sized to hold about this much, going by the largest job so far.
const PAGE_BYTES: u64 = 1 << 20;
const LONGEST_PAGE: u64 = 100;

/// Names are small, so far more are read than jobs.
const MOST_NAMES: usize = 100_000;

pub struct Budget {
    jobs: u64,
    bytes: u64,
    page: u64,
    largest: u64,
}

impl Budget {
    /// For what decides a fleet's size.
    pub const AMPLE: Self = Self { jobs: 25_000, bytes: 16 << 20, page: 4, largest: 1 };

    pub const MODEST: Self = Self { jobs: 1000, bytes: 2 << 20, ..Self::AMPLE };

    /// How many jobs to ask for next; `None` once it is spent.
    pub fn page(&self) -> Option<u64> {
        (self.jobs > 0 && self.bytes > 0).then_some(self.page.min(self.jobs))
    }

    /// How many more can be read, going by the largest so far.
    pub fn reach(&self) -> u64 {
        self.jobs.min(self.bytes / self.largest)
    }

    pub fn spend(&mut self, sizes: impl IntoIterator<Item = usize>) {
        for size in sizes {
            self.jobs = self.jobs.saturating_sub(1);
            self.bytes = self.bytes.saturating_sub(size as u64);
            self.largest = self.largest.max(size as u64);
        }
        self.page = (2 * self.page).min(PAGE_BYTES / self.largest).clamp(1, LONGEST_PAGE);
    }
}

/// Visits `total` members of a sorted set from rank `first`, with each one's score and the number that it stands
/// for. If they do not all fit the budget, the pages are spread evenly. Returns whether all were seen.
pub async fn ranks(
    link: &Link,
    key: &str,
    (first, total): (u64, u64),
    budget: &mut Budget,
    mut visit: impl FnMut(&[u8], f64, f64),
) -> RedisResult<bool> {
    let (mut done, mut is_all) = (0, true);
    while done < total {
        let Some(length) = budget.page().map(|length| length.min(total - done)) else { return Ok(false) };
        let page: Vec<(Vec<u8>, f64)> =
            link.get("ZRANGE", (key, first + done, first + done + length - 1, "WITHSCORES")).await?;
        budget.spend(page.iter().map(|(job, _)| job.len()));
        let left = total - done - length;
        let skipped = (left.saturating_sub(budget.reach()) * length / (budget.reach() + length)).min(left);
        for (job, score) in &page {
            visit(job, *score, (length + skipped) as f64 / length as f64);
        }
        (done, is_all) = (done + length + skipped, is_all && skipped == 0);
    }
    Ok(is_all)
}

/// Visits the last `length` items of a list, from its end. Returns how many it saw.
pub async fn tail(
    link: &Link,
    key: &str,
    length: u64,
    budget: &mut Budget,
    mut visit: impl FnMut(&[u8]),
) -> RedisResult<u64> {
    let mut seen = 0;
    while let Some(page) = budget.page().map(|page| page.min(length - seen) as i64).filter(|&page| page > 0) {
        let last = -1 - seen as i64;
        let items: Vec<Vec<u8>> = link.get("LRANGE", (key, last - page + 1, last)).await?;
        budget.spend(items.iter().map(Vec::len));
        for item in &items {
            visit(item);
        }
        seen += page as u64;
    }
    Ok(seen)
}

/// The names in a set, and whether they are all.
pub async fn members(link: &Link, key: &str) -> RedisResult<(Vec<String>, bool)> {
    let (mut cursor, mut names) = (0, BTreeSet::new());
    loop {
        let page: (u64, Vec<String>) = link.get("SSCAN", (key, cursor, "COUNT", 1000)).await?;
        cursor = page.0;
        names.extend(page.1);
        if cursor == 0 || names.len() >= MOST_NAMES {
            return Ok((names.into_iter().collect(), cursor == 0));
        }
    }
}

/// Counts a sorted set's members by when they fall due, without reading any.
pub async fn due(link: &Link, key: &str, now: Time, per_second: f64) -> RedisResult<Due> {
    let count =
        |from: Time, to: Time| link.get::<u64>("ZCOUNT", (key, format!("({}", from * per_second), to * per_second));
    let (mut found, mut length) = (vec![(now, 0)], LOOK_AHEAD);
    // Each pass looks closer, only where something was found.
    for parts in [1, 30, 6] {
        length /= f64::from(parts);
        let starts = found.iter().flat_map(|&(from, _)| (0..parts).map(move |n| from + f64::from(n) * length));
        found = try_join_all(starts.map(|from| count(from, from + length).map_ok(move |jobs| (from, jobs)))).await?;
        found.retain(|&(_, jobs)| jobs > 0);
    }
    let mut due = Due::default();
    for (from, jobs) in found {
        due.add(now, from, jobs as f64);
    }
    Ok(due)
}
