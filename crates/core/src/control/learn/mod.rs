//! The first stage: from a snapshot and memory to beliefs and new memory.

mod account;
mod ahead;
mod backoff;
mod baseline;
mod calendar;
mod crowding;
mod demand;
mod duration;
mod evidence;
mod failure;
mod fleet;
mod history;
mod launches;
mod ledger;
mod losses;
mod margin;
mod memory;
mod observed;
mod pace;
mod progress;
mod queue;
mod risk;
mod sizes;
mod slots;
mod spending;
mod startup;
mod supply;
mod unseen;

pub use self::account::passage;
use self::account::{Capacity, WholeFleet};
pub use self::duration::{explain, replayed};
pub use self::evidence::LASTING;
pub use self::history::{fresh, is_fresh};
pub use self::memory::{Memory, Recalled, TargetCheck};
use self::observed::Observed;
use super::beliefs::Beliefs;
use super::scale_in::Risk;
use crate::model::{QueueGroup, QueueState, ScaleIn, Scaler, Snapshot, whole_workers};

pub fn learn<'a>(scaler: &'a Scaler, seen: &Snapshot<'a>, memory: &Memory) -> (Beliefs<'a>, Memory) {
    let (now, mut memory) = (seen.now, memory.resumed(scaler, seen.now));
    memory.ledgers = memory.ledgers.seeing(scaler, seen);
    let queues_of = |group: &QueueGroup| -> Vec<_> {
        let queues = seen.queues.iter().filter(|queue| group.places.contains(&queue.place));
        queues.map(|it| QueueState { history: memory.ledgers.minutes(it.place).unwrap_or(it.history), ..*it }).collect()
    };
    let history_of = |group| history::sum(&queues_of(group).iter().map(|queue| queue.history).collect::<Vec<_>>());
    let histories: Vec<_> = scaler.groups().iter().map(history_of).collect();
    let (fleet, of_fleet) = fleet::estimate(scaler, seen, &histories, &memory.fleet);

    let (is_shared, is_untaken) = (scaler.groups().len() > 1, of_fleet.intake.untaken.is_some());
    let delay = memory.ledgers.delay(scaler.interval);
    let capacity = Capacity { sizes: &of_fleet.sizes, slots: fleet.slots, startup: fleet.startup, is_shared, delay };
    let durations = scaler.groups().iter().zip(&memory.groups).map(|(it, last)| last.pace.duration.unwrap_or(it.guess));
    let whole_fleet = is_shared.then(|| WholeFleet::of(&histories, &durations.collect::<Vec<_>>(), capacity));
    let groups = scaler.groups().iter().zip(histories).zip(std::mem::take(&mut memory.groups));
    let estimates = groups.map(|((group, history), last)| {
        let (entries, queues) = (account::entries(&history, Some(capacity)), queues_of(group));
        let (timings, all_running) = (seen.timings, seen.counts().running.floor());
        let observed = Observed {
            scaler,
            group,
            now,
            queues,
            timings,
            history,
            entries,
            whole_fleet: whole_fleet.as_ref(),
            fleet: &fleet,
            grace: Risk::of(scaler, seen.safeguards, None, 0.0).grace,
            all_running,
            is_untaken,
        };
        queue::estimate(observed, &of_fleet.sizes, last)
    });
    let (queues, groups): (Vec<_>, _) = estimates.unzip();
    let (demand, recent_demand, readings) = memory.demand.seeing(scaler, seen, &fleet, &queues);

    let untaken = of_fleet.intake.untaken.filter(|_| queues.iter().any(|queue| queue.pace.trouble.is_none()));
    let (purse, spent) = spending::seeing(scaler, seen, memory.spent).unzip();
    let was_blind = readings.has_gap();
    let abandoned = seen.abandoned();
    let (risk, unseen) = risk::assess(scaler, seen, (&queues, &memory.ledgers), memory.unseen);
    let working = queues.iter().map(|queue| queue.working).reduce(|a, b| a + b).filter(|_| scaler.sets_size());
    // Where one job keeps the whole fleet, one idle reading is not enough.
    let was_busy = risk.keeps_whole_fleet(scaler) && recent_demand > Some(0);
    let runs_unseen = scaler.scale_in != ScaleIn::Drain && unseen.is_taken_within(risk.job(), now);
    let busy = whole_workers(working.unwrap_or(seen.counts().running.floor()) / fleet.slots);
    let busy = busy.max((was_busy || (runs_unseen && !risk.may_busy_worker_go())).into());
    let demand = demand.max((unseen.taken_at == Some(now)).into());
    let beliefs = Beliefs {
        fleet,
        queues,
        demand,
        recent_demand,
        busy,
        risk,
        was_blind,
        abandoned,
        untaken,
        purse,
        is_trying: false,
    };
    let is_held_back = beliefs.has_trouble() || beliefs.any(|queue| queue.pace.tried.is_some() && queue.waiting > 0.0);
    let troubled_since = is_held_back.then(|| memory.troubled_since.unwrap_or(now));
    let began = troubled_since.and_then(|since| backoff::try_under_way(since, now, beliefs.fleet.startup));
    // A task that dies has answered its try.
    let is_trying = began.is_some_and(|at| !beliefs.fleet.is_crashing || of_fleet.launches.launched_at < at);
    (memory.fleet, memory.groups, memory.demand, memory.troubled_since) = (of_fleet, groups, readings, troubled_since);
    (Beliefs { is_trying, ..beliefs }, Memory { spent, unseen, ..memory })
}
