//! How a rule did.

use serde::Serialize;

use crate::model::Scaler;

#[derive(Debug, Default, Serialize)]
pub struct Score {
    /// Of the worst queue.
    pub on_time: f64,
    pub worst_seconds: f64,
    /// Of both fleets.
    pub instance_minutes: f64,
    pub fallback_minutes: f64,
    pub peak: u32,
    pub launches: u64,
    /// Workers that Spot took back.
    pub reclaimed: u64,
    /// Messages that a worker held when it was removed.
    pub interrupted: u64,
    /// Those of them that it did not get to finish.
    pub lost: u64,
    /// Messages that were never finished, since the rule left no worker for them. They count as late.
    pub stranded: u64,
    pub final_capacity: u32,
    /// The share of messages that take longer than their promise, so that no fleet could finish them in time.
    pub impossible: f64,
    pub queues: Vec<QueueScore>,
    /// Those of the `lost` messages that the rule's own scale-in cut short.
    #[serde(skip)]
    pub killed: u64,
    /// Calls that a service refused, for protecting more tasks than its desired count.
    #[serde(skip)]
    pub refusals: u64,
}

impl Score {
    /// Each fleet's minutes at its own price, if every fleet has one.
    pub fn money(&self, scaler: &Scaler) -> Option<f64> {
        let dear = scaler.fallback.as_ref().map_or(Some(0.0), |fallback| fallback.price)?;
        Some((scaler.price? * (self.instance_minutes - self.fallback_minutes) + dear * self.fallback_minutes) / 60.0)
    }
}

#[derive(Debug, Default, Serialize)]
pub struct QueueScore {
    pub queue: String,
    /// Without poison messages.
    pub messages: u64,
    pub on_time: f64,
    pub worst_seconds: f64,
    #[serde(skip)]
    pub in_time: u64,
}

/// The state at one tick, and the worst latency of the messages finished since the last.
#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub at: f64,
    pub backlog: f64,
    pub capacity: f64,
    /// Scaled to the tightest promise.
    pub latency: f64,
    pub has_interrupted: bool,
}
