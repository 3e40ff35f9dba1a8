//! What the jobs that may be running stand to lose.

use super::ledger::Ledgers;
use super::unseen::Unseen;
use crate::control::beliefs::{Losses, QueueEstimate};
use crate::control::scale_in::{Risk, measured};
use crate::model::{Basis, QueueState, Scaler, Snapshot};

/// With how jobs that do not show now stand.
pub fn assess(
    scaler: &Scaler,
    seen: &Snapshot,
    (estimates, ledgers): (&[QueueEstimate], &Ledgers),
    unseen: Unseen,
) -> (Risk, Unseen) {
    let mean_job = |queue: &QueueState| {
        let learned = estimates.iter().find(|it| it.group.places.contains(&queue.place)).map(|it| it.pace.proven);
        let timed = || measured(queue.reading.timing, ledgers.minutes(queue.place).unwrap_or(queue.history));
        let settings = &scaler.queues[queue.place];
        // Jobs that run unseen seem to take no time.
        let is_trusted = learned.is_some_and(|it| it.basis != Basis::Wild) && !settings.source.offers().acks_early;
        let stated = settings.duration.filter(|_| !is_trusted);
        learned.map(|it| it.seconds).or_else(timed).into_iter().chain(stated).reduce(f64::max)
    };
    let slow_job = seen
        .queues
        .iter()
        .try_fold(0.0, |slowest: f64, queue| Some(slowest.max(scaler.queues[queue.place].slow_job(mean_job(queue))?)));
    let quickest = seen.queues.iter().filter_map(mean_job).reduce(f64::min).unwrap_or(0.0);
    let risk = Risk {
        slowdown: estimates.iter().map(|queue| queue.slowdown).fold(1.0, f64::max),
        has_killed: estimates.iter().any(|queue| queue.losses == Losses::Seen),
        ..Risk::of(scaler, seen.safeguards, slow_job, seen.counts().running.floor() / scaler.slots)
    };
    (risk, unseen.after(scaler, seen, quickest))
}
