//! Jobs that run unseen. Some sources never show them, and some workers acknowledge a message before they work on it.

use crate::model::{Count, QueueState, Scaler, Snapshot, Time};

#[derive(Debug, Clone, Copy, Default)]
pub struct Unseen {
    /// When work was last taken out of sight. Absent until that has been read back, or watched for.
    pub taken_at: Option<Time>,
    /// Of the last tick.
    waiting: f64,
    received: Option<u64>,
}

impl Unseen {
    pub fn recall(&mut self, taken_at: Option<Time>) {
        self.taken_at = Some(taken_at.unwrap_or(0.0).max(self.taken_at.unwrap_or(0.0)));
    }

    /// `mean_job` is in seconds.
    pub fn update(&mut self, scaler: &Scaler, seen: &Snapshot, mean_job: f64) {
        let hides = |queue: &&QueueState| {
            queue.reading.counts.running == Count::NotOffered || scaler.queues[queue.place].source.offers().acks_early
        };
        let hidden: Vec<_> = seen.queues.iter().filter(hides).map(|queue| queue.reading).collect();
        let received = hidden.iter().filter_map(|it| it.totals?.received).reduce(u64::saturating_add);
        let (waiting, running) = (seen.waiting(), seen.in_flight());

        let has_work = hidden.iter().any(|it| it.counts.waiting.floor() + it.counts.running.floor() > 0.0);
        let has_received = self.received.zip(received).is_some_and(|(before, now)| now != before);
        // On any source: messages that waited a tick ago are gone, though no job is that quick.
        let has_vanished = waiting + running < self.waiting && mean_job > 2.0 * scaler.interval;
        let may_have_missed_some = self.taken_at.is_none() && !hidden.is_empty() && scaler.slowest().is_some();
        let is_taken = has_work || has_received || (has_vanished && !seen.has_failed_read()) || may_have_missed_some;
        let taken_at = match seen.fleet {
            Some(fleet) if fleet.all == 0 => 0.0,
            _ if is_taken => seen.now,
            _ => self.taken_at.unwrap_or(0.0),
        };
        *self = Self { taken_at: Some(taken_at), waiting, received };
    }

    pub fn is_taken_within(self, seconds: f64, now: Time) -> bool {
        self.taken_at.is_some_and(|at| now - at <= seconds)
    }
}
