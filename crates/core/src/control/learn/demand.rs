//! How many workers there is work for, and how many there has lately been.

use super::history::{LAG, latest};
use super::timeline::Timeline;
use crate::control::beliefs::{ALIKE, Demand, FleetEstimate, Losses, NEW_PACE, PACE, QueueEstimate};
use crate::model::{Scaler, Snapshot, whole_workers};

/// Stands for a reading that could not be made.
pub const UNKNOWN: f64 = f64::INFINITY;

/// Demand must have stayed down this many seconds before workers go. SQS's counts take a minute to settle; a little
/// less lets one late tick still count.
const HOLD: f64 = 50.0;

/// A first cut among long jobs may kill some. It waits this share of a job's length, in which others end.
const FIRST_CUT_AFTER: f64 = 0.2;

/// Work that has come twice in this many seconds is expected again before a boot would end.
const FREQUENT: f64 = 300.0;

/// Adds this tick to the `readings`.
pub fn read(
    readings: &mut Timeline,
    scaler: &Scaler,
    seen: &Snapshot,
    fleet: &FleetEstimate,
    queues: &[QueueEstimate],
) -> Demand {
    let (now, has_work) = (seen.now, queues.iter().any(|queue| queue.has_work));
    let workers = |slots: f64| whole_workers(slots / fleet.slots).max(has_work.into());
    let needed = |queue| slots_needed(scaler, fleet, queue);
    let lasting = workers(queues.iter().map(|queue| needed(queue).min(slots_after_backlog(queue))).sum());
    let untested = queues.iter().filter(|queue| queue.losses == Losses::Untested);
    let hold = untested.map(|queue| FIRST_CUT_AFTER * queue.pace.proven.seconds).fold(HOLD, f64::max);
    let since = now - hold.max(scaler.cooldown);

    if readings.0.is_empty() {
        // With nothing of its own to look back on, the queues' metrics give the second reading.
        let running = |queue: &QueueEstimate| {
            latest(&queue.history, now - HOLD, 1).first().filter(|it| it.start + 60.0 <= now - HOLD)?.running
        };
        let earlier = queues.iter().map(running).sum::<Option<f64>>();
        readings.0.extend(earlier.map(|slots| (now - HOLD, f64::from(workers(slots)))));
    }
    let current = workers(queues.iter().map(needed).sum());
    let reading = if scaler.cooldown > 0.0 { current } else { lasting };
    let reading = if seen.is_partial(&scaler.counted) { UNKNOWN } else { reading.into() };
    readings.set(now, reading, FREQUENT + now - since);
    let peak = readings.at(now - HOLD).map(|_| readings.since(since).fold(0.0, f64::max));
    Demand {
        now: current,
        recent: peak.filter(|&peak| peak != UNKNOWN).map(|peak| peak as u32),
        was_blind: readings.since(now - HOLD).any(|reading| reading == UNKNOWN),
        is_frequent: readings
            .changes(now - FREQUENT)
            .filter(|&(_, before, after)| before == 0.0 && after.is_normal())
            .count()
            >= 2,
    }
}

/// One for each message. But where the queue runs dry between ticks, a count overstates the work: a fleet that has kept
/// its size then needs only what it is seen to use, or what clears the backlog by the next tick.
fn slots_needed(scaler: &Scaler, fleet: &FleetEstimate, queue: &QueueEstimate) -> f64 {
    let (messages, duration) = (queue.waiting + queue.working, queue.pace.measured);
    let time = NEW_PACE * scaler.interval.min(queue.group.patience(duration) - fleet.startup);
    match queue.completions.filter(|_| queue.waiting > 0.0 && fleet.grown_for > fleet.startup + LAG) {
        Some(completions) => messages.min(duration * (ALIKE * completions).max(messages / time.max(duration))),
        None => messages,
    }
}

/// If the backlog will be gone by the next reading, the slots that there will be work for then. A drop that is
/// foretold needs no second reading.
fn slots_after_backlog(queue: &QueueEstimate) -> f64 {
    let duration = queue.pace.measured;
    let is_ending = queue.waiting > 0.0 && queue.waiting < HOLD * (PACE * queue.working / duration - queue.arrivals);
    if is_ending { (ALIKE * queue.load()).max(queue.working * (1.0 - HOLD / duration)) } else { f64::MAX }
}
