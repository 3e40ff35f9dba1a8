//! How many messages were done on time.

use serde::Serialize;

use super::jobs::Jobs;
use super::traffic::{SLICE, Traffic, middle};

/// The workers' own count stands for the queue if it has this share of the completions. Their clocks cut the minutes
/// differently, so the two never quite agree.
const COVERED: f64 = 0.95;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// The workers timed each message.
    Measured,
    Estimated,
}

/// Messages that may yet be done on time are left out.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Tally {
    pub method: Method,
    pub total: f64,
    /// From 0 to 1.
    pub on_time: f64,
    /// Those that left the queue unfinished, where it shows that.
    pub failed: Option<f64>,
}

impl Tally {
    /// `None` if no message's fate can be told.
    pub fn estimated(traffic: &Traffic, latency: f64) -> Option<Self> {
        if !traffic.has_flow && traffic.ages.is_empty() {
            return None;
        }
        let (mut total, mut on_time) = (0.0, 0.0);
        let prompt = prompt(traffic, latency);
        let done = if traffic.has_flow { completed(traffic, prompt, latency) } else { prompt };
        for (minute, done) in done.into_iter().enumerate() {
            let is_due = (minute + 1) as f64 * 60.0 + latency <= traffic.end();
            total += if is_due { traffic.arrived[minute] } else { done };
            on_time += done;
        }
        let failed = traffic.failed();
        // A message that failed is not on time, even if it is not due yet. Nor is one that is overdue, whenever it came.
        let total = f64::max(total, on_time + failed + traffic.overdue(latency));
        let failed = traffic.has_flow.then_some(failed.round());
        // No finer than a message.
        let (total, missed) = (total.round(), (total - on_time).round());
        (total > 0.0).then(|| Self { method: Method::Estimated, total, on_time: 1.0 - missed / total, failed })
    }

    /// From what the workers of these queues counted, which is only what they finished. `None` if they missed much.
    pub fn measured(finished: f64, late: f64, queues: &[(&Traffic, f64)]) -> Option<Self> {
        let sum = |each: fn(&Traffic, f64) -> f64| queues.iter().map(|queue| each(queue.0, queue.1)).sum::<f64>();
        let failed = sum(|traffic, _| traffic.failed()).round();
        // What ended after the queue was last counted is among the finished already.
        let unfinished =
            sum(|traffic, latency| (traffic.overdue(latency) - traffic.completed.last().unwrap_or(&0.0)).max(0.0));
        let total = finished + failed + unfinished.round();
        (finished > 0.0 && finished >= COVERED * sum(|traffic, _| traffic.completed.iter().sum())).then(|| Self {
            method: Method::Measured,
            total,
            on_time: (finished - late).max(0.0) / total,
            failed: (!queues.is_empty()).then_some(failed),
        })
    }

    /// Of several queues together.
    pub fn and(self, other: Self) -> Self {
        let total = self.total + other.total;
        Self {
            method: if self.method == other.method { self.method } else { Method::Estimated },
            total,
            on_time: (self.on_time * self.total + other.on_time * other.total) / total,
            failed: self.failed.into_iter().chain(other.failed).reduce(|a, b| a + b),
        }
    }
}

/// Of each minute's arrivals, those whose wait left time for their job.
fn prompt(traffic: &Traffic, latency: f64) -> Vec<f64> {
    let waits = traffic.waits();
    let (jobs, mut prompt) = (Jobs::of(traffic, &waits), vec![0.0; traffic.arrived.len()]);
    for (slice, wait) in waits.into_iter().enumerate() {
        let arrival = middle(slice);
        let (minute, began) = ((arrival / 60.0) as usize, arrival + wait);
        if traffic.troubled.get((began / 60.0) as usize) == Some(&0.0) {
            prompt[minute] += traffic.arrived[minute] * SLICE / 60.0 * jobs.within(began, latency - wait);
        }
    }
    prompt
}

/// Those of `prompt` for which there was a completion before they were due. A job that fails is taken as promptly as
/// any, and shows only here.
fn completed(traffic: &Traffic, prompt: Vec<f64>, latency: f64) -> Vec<f64> {
    let (mut unclaimed, mut next) = (traffic.completed.clone(), 0);
    let claim = |(minute, wanted): (usize, f64)| {
        let (due, mut left) = (minute + (latency / 60.0).ceil() as usize, wanted);
        next = next.max(minute);
        while left > 0.0 && next <= due && next < unclaimed.len() {
            let claimed = left.min(unclaimed[next]);
            (left, unclaimed[next]) = (left - claimed, unclaimed[next] - claimed);
            next += usize::from(unclaimed[next] <= 0.0);
        }
        wanted - left
    };
    prompt.into_iter().enumerate().map(claim).collect()
}
