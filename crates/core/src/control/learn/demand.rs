//! How many workers there is work for, and how many there has lately been.

use super::evidence::ALIKE;
use super::history::{fresh, is_fresh};
use crate::control::beliefs::{FleetEstimate, Losses, PACE, QueueEstimate};
use crate::model::{Scaler, Snapshot, Time, whole_workers};

/// Demand must have stayed down this many seconds before workers go. SQS's counts take a minute to settle; a little
/// less lets one late tick still count.
const HOLD: f64 = 50.0;

/// Before a first cut among long jobs, it must have stayed down for this share of a job. Jobs that began together end
/// within that of each other, and AWS removes the oldest workers first.
const HOLD_FOR_LONG_JOBS: f64 = 0.2;

/// Readings, oldest first.
#[derive(Debug, Clone, Default)]
pub struct Demand(Vec<(Time, u32)>);

impl Demand {
    pub const UNKNOWN: u32 = u32::MAX;

    pub fn with(mut self, at: Time, workers: u32) -> Self {
        self.0.insert(self.0.partition_point(|&(earlier, _)| earlier <= at), (at, workers));
        self
    }

    /// One of the readings that a shrink would rest on could not be made.
    pub fn has_gap(&self) -> bool {
        self.0.iter().any(|&(_, workers)| workers == Self::UNKNOWN)
    }

    /// The demand now, and the highest of late if the readings go back far enough.
    pub fn seeing(
        mut self,
        scaler: &Scaler,
        seen: &Snapshot,
        fleet: &FleetEstimate,
        queues: &[QueueEstimate],
    ) -> (u32, Option<u32>, Self) {
        let workers = |of: fn(&QueueEstimate) -> f64| whole_workers(queues.iter().map(of).sum::<f64>() / fleet.slots);
        let demand = workers(|queue| queue.waiting + queue.working);
        // Neither a tick that could not see nor a reading from long ago is a second low reading.
        self.0.retain(|&(at, _)| is_fresh(at, seen.now - longest_hold(queues)));
        self = self.with(seen.now, if seen.is_partial(&scaler.counted) { Self::UNKNOWN } else { workers(lasting) });

        let since = seen.now - longest_hold(queues);
        let reaches = |readings: &Self| readings.0.first().is_some_and(|&(at, _)| at <= since);
        if !reaches(&self) {
            // With nothing of its own to look back on, the queues' metrics give the second reading.
            let earlier = |queue: &QueueEstimate| {
                fresh(&queue.history, seen.now).filter(|it| it.start + 60.0 <= since).find_map(|it| it.running)
            };
            if let Some(running) = queues.iter().map(earlier).sum::<Option<f64>>() {
                self = self.with(since, whole_workers(running / fleet.slots));
            }
        }
        self.0.retain(|&(at, _)| at <= seen.now);
        self.0.drain(..self.0.partition_point(|&(at, _)| at <= since).saturating_sub(1));
        let peak = self.0.iter().map(|&(_, workers)| workers).max();
        (demand, peak.filter(|&peak| reaches(&self) && peak != Self::UNKNOWN), self)
    }
}

fn longest_hold(queues: &[QueueEstimate]) -> f64 {
    let untested = queues.iter().filter(|queue| queue.losses == Losses::Untested);
    untested.map(|queue| HOLD_FOR_LONG_JOBS * queue.pace.proven.seconds).fold(HOLD, f64::max)
}

/// The slots that there will still be work for at the next reading. A drop that this one foretells needs no second.
fn lasting(queue: &QueueEstimate) -> f64 {
    let (all, duration) = (queue.waiting + queue.working, queue.pace.measured);
    let left = queue.waiting + HOLD * (queue.arrivals - PACE * queue.working / duration);
    let is_ending = queue.waiting > 0.0 && left < 0.0;
    if is_ending { (ALIKE * queue.load).max(queue.working * (1.0 - HOLD / duration)).min(all) } else { all }
}
