//! The first stage: from a snapshot and memory to beliefs.

mod account;
mod calendar;
mod curve;
mod demand;
mod fleet;
mod forecast;
mod history;
mod launches;
mod losses;
mod margin;
mod memory;
mod messages;
mod queue;
mod risk;
mod spending;
mod supply;
mod symptoms;
mod throughput;
mod timeline;
mod unseen;
mod workers;

pub use self::account::came_back;
pub use self::history::{LASTING, is_fresh, latest};
pub use self::memory::{Memory, Recalled};
use super::beliefs::Beliefs;
use crate::model::{ScaleIn, Scaler, Snapshot, whole_workers};

pub fn learn<'a>(scaler: &'a Scaler, seen: &Snapshot<'a>, memory: &mut Memory) -> Beliefs<'a> {
    let Memory { watch, workers, groups, unseen, .. } = memory;
    let fleet = watch.estimate(scaler, seen, workers);
    let has_bottleneck = groups.iter().any(|it| it.bottleneck.is_some());
    let estimates = scaler.groups().iter().zip(groups).map(|(group, learned)| {
        let mut of_group = seen.clone();
        of_group.queues.retain(|queue| group.places.contains(&queue.place));
        learned.estimate(scaler, group, &of_group, (&fleet, workers), has_bottleneck)
    });
    let mut queues: Vec<_> = estimates.collect();
    // No more runs than there are slots, and what a worker takes with it as it leaves needs no other.
    let (working, slots) = (
        queues.iter().map(|it| it.working).sum::<f64>(),
        f64::from(fleet.active.serving.max(fleet.active.desired)) * fleet.slots,
    );
    let staying = (seen.in_flight().max(working) - fleet.jobs_leaving).min(working).min(slots);
    queues.iter_mut().filter(|it| it.working > 0.0).for_each(|it| it.working *= staying / working);

    let mut demand = demand::read(&mut memory.demand, scaler, seen, &fleet, &queues);
    let risk = risk::assess(scaler, seen, &queues, unseen);
    demand.now = demand.now.max(unseen.is_taken_within(0.0, seen.now).into());
    let running = if scaler.sets_size() && !queues.is_empty() { staying } else { seen.in_flight() };
    // Where one job keeps the whole fleet, one idle reading is not enough.
    let was_busy = risk.keeps_whole_fleet(scaler) && demand.recent > Some(0);
    let runs_unseen = scaler.scale_in != ScaleIn::Drain && unseen.is_taken_within(risk.job(), seen.now);
    let may_be_busy = was_busy || (runs_unseen && !risk.may_busy_worker_go());
    let busy = whole_workers(running / fleet.slots).max(may_be_busy.into());
    Beliefs { fleet, queues, demand, busy, risk, spending: memory.meter.update(scaler, seen) }
}
