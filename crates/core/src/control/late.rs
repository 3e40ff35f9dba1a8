//! Whether an old message breaks the promise.
//!
//! SQS's age includes messages in flight, so the oldest may be one that failed and is waiting for its retry.

use super::beliefs::{QueueEstimate, Trouble};
use super::learn::{fresh, passage};
use crate::model::{Code, HOUR, QueueState, Reason, Scaler, Seconds, Snapshot};

/// SQS leaves a message out of its age once it has been received this many times.
const RECEIPTS_IN_AGE: f64 = 3.0;

pub fn check(scaler: &Scaler, seen: &Snapshot, queue: &QueueState, estimate: Option<&QueueEstimate>) -> Option<Reason> {
    let settings = &scaler.queues[queue.place];
    let (age, latency) = queue.age.zip(settings.latency).filter(|(age, latency)| age > latency)?;
    if let Some(retry_after) = queue.reading.retry_after.filter(|_| queue.reading.counts.running.floor() > 0.0) {
        let duration = estimate.map(|it| it.pace.proven.seconds).or(settings.duration).unwrap_or(0.0);
        let oldest = Oldest { age, latency, duration, retry_after };
        if oldest.is_retry_by_history(seen, queue) || oldest.is_retry_by_counts(scaler, seen, queue, estimate) {
            return None;
        }
    }
    let (source, age, latency) = (&settings.source, Seconds(age), Seconds(latency));
    Some(Code::Late.because(format!("The oldest message of the {source} is {age} old, and the promise is {latency}.")))
}

/// In seconds.
struct Oldest {
    age: f64,
    latency: f64,
    duration: f64,
    retry_after: f64,
}

impl Oldest {
    /// No message stood in line for long enough to be late, so this one grew old in flight.
    fn is_retry_by_history(&self, seen: &Snapshot, queue: &QueueState) -> bool {
        passage(queue.history, seen.now, self.age).is_some_and(|passage| {
            let rounds = if passage.has_failures { RECEIPTS_IN_AGE } else { 1.0 };
            passage.longest_wait < self.latency
                && self.age <= 60.0 + rounds * self.round(passage.longest_wait, passage.has_failures)
        })
    }

    /// The line as it stands is a rough guide to the line as it was, so it must be well within the promise.
    fn is_retry_by_counts(
        &self,
        scaler: &Scaler,
        seen: &Snapshot,
        queue: &QueueState,
        estimate: Option<&QueueEstimate>,
    ) -> bool {
        let (waiting, in_flight) = (queue.reading.counts.waiting.floor(), queue.reading.counts.running.floor());
        let slots = seen.fleet.map_or(in_flight, |fleet| f64::from(fleet.serving) * scaler.slots);
        let wait = waiting * self.duration / slots.min(in_flight).max(1.0);
        let has_parked = estimate.is_some_and(|it| it.parked > 0.0) || in_flight > slots;
        let round = self.round(wait, has_parked);
        // One job that holds up a queue by itself has not come back at all.
        let is_flowing = |it: &QueueEstimate| {
            fresh(&it.history, seen.now).filter_map(|minute| minute.completed).reduce(f64::max) != Some(0.0)
        };
        let rounds =
            if has_parked || (round < HOUR && estimate.is_none_or(is_flowing)) { RECEIPTS_IN_AGE } else { 1.0 };
        let is_slowed =
            estimate.is_some_and(|it| it.pace.is_doubtful() || matches!(it.pace.trouble, Some(Trouble::Saturated(_))));
        !is_slowed && wait < self.latency / 2.0 && self.age <= 60.0 + rounds * round
    }

    /// One time through the line, a worker and the visibility timeout. With no sign of failures, an hour of that at most.
    fn round(&self, wait: f64, has_failures: bool) -> f64 {
        wait + self.duration + if has_failures { self.retry_after } else { self.retry_after.min(HOUR) }
    }
}
