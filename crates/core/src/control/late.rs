//! Whether an old message breaks the promise.
//!
//! SQS's age includes messages in flight, so the oldest may be one that failed and is waiting for its retry.

use super::beliefs::QueueEstimate;
use super::learn::{LASTING, came_back, latest};
use crate::model::{Code, HOUR, Minute, QueueState, Reason, Scaler, Seconds, Snapshot};

/// SQS leaves a message out of its age once it has been received this many times.
const RECEIPTS_IN_AGE: f64 = 3.0;

pub fn check(scaler: &Scaler, seen: &Snapshot, queue: &QueueState, estimate: Option<&QueueEstimate>) -> Option<Reason> {
    let (settings, counts) = (&scaler.queues[queue.place], queue.reading.counts);
    let (age, latency) = queue.age.zip(settings.latency).filter(|(age, latency)| age > latency)?;
    if let Some(retry_after) = queue.reading.retry_after.filter(|_| counts.running.floor() > 0.0) {
        let duration = estimate.map(|it| it.pace.measured).or(settings.duration).unwrap_or(0.0);
        let slots = seen.fleet.map_or(f64::MAX, |fleet| f64::from(fleet.serving) * scaler.slots);
        let lately = latest(queue.history, seen.now, queue.history.len().min((age / 60.0).ceil() as usize));
        // The seconds in line: lately, and at its longest in that message's life.
        let in_line = |minute: &Minute| Some(60.0 * minute.waiting? / minute.received?.max(1.0));
        let now = counts.waiting.floor() * duration / slots.min(counts.running.floor()).max(1.0);
        let wait = lately.iter().rev().take(LASTING).filter_map(in_line).fold(now, f64::max);
        let longest_wait = lately.iter().filter_map(in_line).fold(wait, f64::max).min(latency);

        let failed = came_back(lately);
        let has_failures = failed >= Some(1.0) || counts.running.floor() > slots;
        // With no sign of failures it has come back once at most, and a timeout explains an hour at most.
        let round = longest_wait + duration + if has_failures { retry_after } else { retry_after.min(HOUR) };
        let rounds = if has_failures || (failed.is_none() && round < HOUR) { RECEIPTS_IN_AGE } else { 1.0 };
        if wait < latency && age <= 60.0 + rounds * round {
            return None;
        }
    }
    let (source, age, latency) = (&settings.source, Seconds(age), Seconds(latency));
    Some(Code::Late.because(format!("The oldest message of the {source} is {age} old, and the promise is {latency}.")))
}
