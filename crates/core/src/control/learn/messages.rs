//! Which of a queue's messages wait, which are worked on, and which are in flight with no worker.

use super::history::{LASTING, latest, least};
use crate::control::beliefs::{FleetEstimate, LEEWAY, QueueEstimate};
use crate::model::{Scaler, Snapshot, Stage, Time};

/// A count that has not gone below some number for this many minutes may never do so.
const RESIDUE_MINUTES: usize = 10;

/// Fills those in, and returns their sum. `has_parked` if history shows messages in flight with no worker.
pub fn sort(
    queue: &mut QueueEstimate,
    scaler: &Scaler,
    seen: &Snapshot,
    fleet: &FleetEstimate,
    has_parked: bool,
) -> f64 {
    let (duration, in_flight, slots) = (queue.pace.proven.seconds, seen.in_flight(), fleet.ready * fleet.slots);
    let queued = scaler.counted.iter().filter(|&&stage| stage != Stage::Running);
    let queued: f64 = queued.map(|&stage| seen.counts().of(stage).floor()).sum();
    let waiting = (queued - residue(queue, seen.now, duration / fleet.slots)).max(0.0);

    // What has stayed in flight for a slow job's length, beyond what the flow explains, is with no worker.
    // But behind a bottleneck, jobs do run for that long.
    let most_running = LEEWAY * queue.arrivals.max(queue.completions.unwrap_or(0.0)) * duration;
    if has_parked && (queue.pace.likely_ceiling.is_none() || queue.completions == Some(0.0)) {
        let minutes = LASTING.max((queue.group.slowest(duration) / 60.0).ceil() as usize);
        let staying = least(latest(&queue.history, seen.now, minutes), |it| it.running).min(in_flight);
        queue.parked = (staying - most_running).max(0.0);
    }
    let running = match seen.counts().running.number() {
        // Where running jobs do not show, a worker that leaves work waiting must be busy.
        None if waiting > 0.0 => slots / scaler.groups().len() as f64,
        _ if queue.parked > slots => in_flight.min(most_running + waiting),
        _ if waiting > 0.0 => in_flight,
        _ => in_flight - queue.parked,
    };
    // While work waits, every slot that is up is busy. Any more in flight are not with those slots.
    queue.working = if waiting > 0.0 { running.min(slots) } else { running };
    (queue.waiting, queue.has_work) = (waiting, queued + in_flight > 0.0);
    queue.limit = frameworks_limit(seen, duration).filter(|&most| waiting + running > most);
    waiting + in_flight.max(running)
}

/// Where finished work does not show, a count that never goes below some number may hold messages that no worker
/// takes. If one worker would start them all in time anyway, they call for no more. Each takes it so many `seconds`.
fn residue(queue: &QueueEstimate, now: Time, seconds: f64) -> f64 {
    let minutes = latest(&queue.history, now, RESIDUE_MINUTES);
    let residue = least(minutes, |minute| minute.waiting.filter(|_| minute.completed.is_none()));
    if residue * seconds <= queue.group.patience(queue.group.guess) { residue } else { 0.0 }
}

/// In slots.
fn frameworks_limit(seen: &Snapshot, duration: f64) -> Option<f64> {
    let limits = seen.queues.iter().map(|queue| {
        let limit = queue.reading.limit?;
        limit.at_once.into_iter().chain(limit.per_second.map(|rate| (rate * duration).max(1.0))).reduce(f64::min)
    });
    limits.sum()
}
