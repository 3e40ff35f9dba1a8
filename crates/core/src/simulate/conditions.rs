//! The model world's settings. Times are in seconds from the start of the run.

#[derive(Debug, Clone, Default)]
pub struct Conditions {
    /// Each queue's name and promise. A free slot takes from the first that has a message.
    pub queues: Vec<(String, f64)>,
    pub startup: f64,
    pub concurrency: usize,
    pub min: u32,
    pub max: u32,
    /// A removed worker loses what it has not finished after this long. Without it, it finishes all that it holds.
    pub grace: Option<f64>,
    /// Boots vary by a fifth either way, and any idle worker may get the next message.
    pub is_rough: bool,
    /// What comes before is only history.
    pub scored_from: f64,
    pub mishaps: Mishaps,
}

#[derive(Debug, Clone, Default)]
pub struct Mishaps {
    /// Between these times every job fails.
    pub outage: Option<(f64, f64)>,
    /// The share of messages that always fail, until they are given up on.
    pub poison: f64,
    /// How long after it was taken a failed message is handed out again.
    pub visibility: f64,
    /// Busy slots share the work of this many.
    pub ceiling: Option<f64>,
    /// From then on the oldest worker does nothing, yet stays in service.
    pub dead_worker: Option<f64>,
    /// Messages that each slot holds beyond the one that it is working on.
    pub prefetch: usize,
    /// Half of the fleet is then taken away, and replaced.
    pub spot_loss: Option<f64>,
}

impl Conditions {
    pub fn tightest(&self) -> f64 {
        self.queues.iter().map(|&(_, latency)| latency).fold(f64::MAX, f64::min)
    }
}

impl Mishaps {
    /// Receipts after which a poison message goes to the dead-letter queue.
    pub const ATTEMPTS: u8 = 5;

    /// Spread evenly over the trace, by the golden ratio.
    pub fn is_poison(&self, message: usize) -> bool {
        ((message + 1) as f64 * 0.618_033_988_749_895).fract() < self.poison
    }

    /// The seconds after which an attempt that starts now fails, if it does.
    pub fn fails_after(&self, message: usize, now: f64) -> Option<f64> {
        let is_down = self.outage.is_some_and(|(from, to)| (from..to).contains(&now));
        if is_down { Some(1.0) } else { self.is_poison(message).then_some(2.0) }
    }
}
