//! What the jobs that may be running stand to lose.

use super::history::{LASTING, latest};
use super::unseen::Unseen;
use crate::control::beliefs::{Losses, QueueEstimate};
use crate::control::scale_in::{Risk, measured};
use crate::model::{Basis, QueueState, Scaler, Snapshot, Time};

pub fn assess(scaler: &Scaler, seen: &Snapshot, estimates: &[QueueEstimate], unseen: &mut Unseen) -> Risk {
    let mean_job = |queue: &QueueState| {
        let learned = estimates.iter().find(|it| it.group.places.contains(&queue.place)).map(|it| it.pace.proven);
        let settings = &scaler.queues[queue.place];
        // Jobs that run unseen seem to take no time.
        let is_trusted = learned.is_some_and(|it| it.basis != Basis::Wild) && !settings.source.offers().acks_early;
        let seconds = learned.map(|it| it.seconds).or_else(|| measured(queue.reading.timing, queue.history));
        seconds.into_iter().chain(settings.duration.filter(|_| !is_trusted)).reduce(f64::max)
    };
    let slower =
        |slowest: f64, queue: &QueueState| Some(slowest.max(scaler.queues[queue.place].slow_job(mean_job(queue))?));
    let slow_job = seen.queues.iter().try_fold(0.0, slower);
    unseen.update(scaler, seen, seen.queues.iter().filter_map(mean_job).reduce(f64::min).unwrap_or(0.0));
    Risk {
        slowdown: estimates.iter().map(|queue| slowdown(queue, seen.now)).fold(1.0, f64::max),
        has_killed: estimates.iter().any(|queue| queue.losses == Losses::Seen),
        ..Risk::of(scaler, seen.safeguards, slow_job, seen.in_flight() / scaler.slots)
    }
}

/// How many times as long as usual the running jobs may take. Behind a bottleneck each new worker makes every job
/// longer, and history shows that only minutes later. So they are set against the slots that completions account for.
fn slowdown(queue: &QueueEstimate, now: Time) -> f64 {
    let (usual, lately) = (queue.pace.proven.seconds, latest(&queue.history, now, LASTING));
    // Jobs that began together end together, so one good minute says little.
    let completed = lately.iter().filter_map(|minute| minute.completed).reduce(f64::min);
    let explained = completed.map_or(queue.working, |jobs| jobs / 60.0 * usual);
    ((queue.working - explained.sqrt()) / explained).max(queue.pace.measured / usual)
}
