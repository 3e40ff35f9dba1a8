//! `control: direct`: grow to the largest of the proposals, and shrink only to what there has been work for.
//!
//! Each earlier message was last in line at some earlier tick, and a worker is never removed while
//! there is a message for it, so the rule needs no record of ages. The fleet's size is its memory.

use super::drain::Roll;
use super::estimate::{Outlook, Restraint};
use super::history::fresh;
use super::limit::Proposal;
use super::memory::Memory;
use super::propose::{Setting, Want};
use crate::model::{Code, FleetState, Plan, Reason, ScaleIn, Scaler, Seconds, Snapshot, whole_workers};

/// Demand must have stayed down this long before workers go. SQS's counts take a minute to
/// settle; a little less lets one late tick still count.
const HOLD: f64 = 50.0;

/// An empty minute or two is ordinary, however short the messages.
const SHORTEST_STALL: f64 = 180.0;

/// Fewer workers than this that finish nothing may only be unlucky, so the fleet still grows.
const CREDIBLE_STALL: u32 = 3;

pub(super) fn size(
    scaler: &Scaler,
    seen: &Snapshot,
    fleet: FleetState,
    roll: &Roll,
    outlooks: &[Outlook],
    memory: &mut Memory,
    plan: &mut Plan,
) -> Proposal {
    let outlooks = &without_leavers(outlooks, roll.jobs_leaving());
    let setting = Setting { scaler, now: seen.now, startup: memory.startup.seconds(scaler) };
    let slots = |of: fn(&Outlook) -> f64| outlooks.iter().map(|line| of(line).min(line.most_slots())).sum::<f64>();
    let busy = slots(|line| line.busy);
    // Under when-idle one running message needs the whole fleet, so that it too takes two idle readings to shrink.
    let holds_all = scaler.scale_in == ScaleIn::WhenIdle && busy > 0.0;
    let demand = whole_workers(slots(|line| line.waiting + line.busy) / scaler.slots);
    let demand = demand.max(if holds_all { fleet.desired } else { 0 }).max((seen.abandoned() > 0).into());
    if !seen.is_partial(&scaler.counted) {
        memory.note_demand(seen.now, demand);
        plan.demand = Some(demand);
    }
    let recent = recent_demand(&setting, demand, fleet, outlooks, memory);

    let is_stalled = stall(&setting, seen, outlooks, memory, &mut plan.reasons);
    let probe = probe(&setting, fleet, outlooks, memory);
    let mut growth = vec![probe, wake(seen), setting.reserve(outlooks), setting.expected(outlooks)];
    if !is_stalled || fleet.desired < CREDIBLE_STALL {
        growth.push(setting.backlog(outlooks));
    }
    let growth = growth.into_iter().flatten().max_by_key(|want| want.workers);

    let Want { workers, reason } = match growth {
        Some(want) if want.workers > fleet.desired => want,
        _ if demand >= fleet.desired || is_stalled => keep(fleet, outlooks, &setting, &plan.reasons),
        growth => {
            let shrink = Code::Shrink.because(format!("There is work for only {demand} workers."));
            let booting = booting(&setting, fleet, memory).filter(|_| demand > 0 || growth.is_some());
            let floors = [
                Some(setting.steady(outlooks)),
                booting,
                Some(recent),
                growth,
                Some(Want { workers: demand, reason: shrink }),
            ];
            let floor = floors.into_iter().flatten().reduce(|a, b| if b.workers >= a.workers { b } else { a });
            let floor = floor.unwrap_or_else(|| keep(fleet, outlooks, &setting, &plan.reasons));
            Want { workers: floor.workers.min(fleet.desired), ..floor }
        }
    };
    plan.reasons.push(reason);
    Proposal { workers, busy }
}

/// What a quietened worker still holds needs no other worker.
fn without_leavers<'a>(outlooks: &[Outlook<'a>], jobs_leaving: f64) -> Vec<Outlook<'a>> {
    let busy: f64 = outlooks.iter().map(|line| line.busy).sum();
    let staying = if jobs_leaving > 0.0 { (1.0 - jobs_leaving / busy.max(1.0)).max(0.0) } else { 1.0 };
    outlooks.iter().map(|line| Outlook { busy: line.busy * staying, ..line.clone() }).collect()
}

fn keep(fleet: FleetState, outlooks: &[Outlook], setting: &Setting, reasons: &[Reason]) -> Want {
    let workers = fleet.desired;
    let is_contradicted = reasons.iter().any(|reason| reason.code.is_warning() || reason.code == Code::PartialRead)
        || outlooks.iter().any(|line| line.restraint.is_some() || line.age.is_some_and(|age| age > line.line.latency));
    let is_too_late = |line: &Outlook| {
        line.waiting > 0.0 && setting.startup + line.duration.seconds > line.line.latency && fleet.serving == workers
    };
    let reason = if outlooks.iter().any(is_too_late) && !is_contradicted {
        Code::TooLate
            .because(format!("The {workers} workers will be through the backlog before a new one could start."))
    } else if is_contradicted {
        Code::Keep.because(format!("The fleet stays at {workers} workers."))
    } else {
        Code::Keep.because(format!("{workers} workers keep the promise, and none is spare."))
    };
    Want { workers, reason }
}

fn recent_demand(setting: &Setting, demand: u32, fleet: FleetState, outlooks: &[Outlook], memory: &mut Memory) -> Want {
    let (scaler, since) = (setting.scaler, setting.now - HOLD);
    if !memory.has_demand_by(since) {
        // With nothing of its own to look back on, the queues' metrics give the second reading.
        let earlier = outlooks.iter().map(|line| {
            let mut minutes = fresh(&line.history, setting.now).filter(|minute| minute.start + 60.0 <= since);
            minutes.find_map(|minute| minute.running)
        });
        earlier
            .sum::<Option<f64>>()
            .inspect(|running| memory.note_demand(since, whole_workers(running / scaler.slots)));
    }
    match memory.peak_demand(since) {
        Some(peak) => {
            // Where some may be late, half of the spare workers go on the first low reading.
            let spare = f64::from(peak.min(fleet.desired).saturating_sub(demand));
            let workers = peak.min(fleet.desired) - (spare * setting.slack() / 2.0) as u32;
            let text = format!("There was work for {peak} workers a moment ago.");
            Want { workers, reason: Code::RecentDemand.because(text) }
        }
        None => Want {
            workers: u32::MAX,
            reason: Code::FirstReading.because("One low reading is not enough to shrink on."),
        },
    }
}

/// AWS removes the oldest workers first, so shrinking now would leave only those that cannot work yet.
fn booting(setting: &Setting, fleet: FleetState, memory: &Memory) -> Option<Want> {
    let (least, _) = memory.sizes.range(setting.now - setting.startup, setting.now)?;
    let reason = || Code::RecentDemand.because("Workers that were ordered a moment ago are still starting.");
    (least < fleet.desired).then(|| Want { workers: fleet.desired, reason: reason() })
}

fn wake(seen: &Snapshot) -> Option<Want> {
    let reason = || Code::Grow.because("Only a worker's clean-up hands abandoned jobs out again.");
    (seen.abandoned() > 0).then(|| Want { workers: 1, reason: reason() })
}

fn nil_for(outlook: &Outlook) -> f64 {
    (2.0 * outlook.line.slowest(outlook.duration.seconds)).max(SHORTEST_STALL)
}

/// True if workers are up and work is waiting, yet no line is getting anything done.
fn stall(setting: &Setting, seen: &Snapshot, outlooks: &[Outlook], memory: &Memory, reasons: &mut Vec<Reason>) -> bool {
    let Setting { scaler, now, startup } = *setting;
    let shows_none_running =
        scaler.sources().all(|source| source.offers().running) && seen.counts().running.number() == Some(0);
    let is_stalled = |(line, lore): (&Outlook, &super::estimate::Lore)| {
        let is_untouched = lore.progress.unmoved_since.is_some_and(|since| now - since >= startup + SHORTEST_STALL);
        let is_failing = matches!(line.restraint, Some(Restraint::Failing(_)));
        let is_nil = lore.progress.is_stalled(&line.history, now, startup, nil_for(line));
        !is_failing && (is_nil || shows_none_running && (is_untouched || lore.progress.probes > 0))
    };
    let active = outlooks.iter().zip(&memory.lore).filter(|(line, _)| line.waiting + line.busy > 0.0);
    let Some((first, _)) = active.clone().next().filter(|_| active.clone().all(is_stalled)) else { return false };
    reasons.push(Code::Stalled.because(format!(
        "Workers are up, yet nothing has completed for {}; more would hardly help. Check the workers.",
        Seconds(if shows_none_running { SHORTEST_STALL } else { nil_for(first) })
    )));
    true
}

/// One more worker for work that has not moved, in case those that are up are dead. Each waits twice as long.
fn probe(setting: &Setting, fleet: FleetState, outlooks: &[Outlook], memory: &mut Memory) -> Option<Want> {
    let mut want = None;
    for (rank, (line, lore)) in outlooks.iter().zip(&mut memory.lore).enumerate() {
        let Some(since) = lore.progress.unmoved_since.filter(|_| line.most_slots() == f64::MAX) else { continue };
        let patience = if line.busy > 0.0 { nil_for(line) } else { SHORTEST_STALL };
        let patience = patience.max(if rank > 0 { line.line.latency / 2.0 } else { 0.0 });
        let is_due = setting.now - since >= setting.startup + patience * 2f64.powf(lore.progress.probes.into());
        if is_due {
            lore.progress.probes += 1;
            lore.progress.unmoved_since = Some(setting.now);
        }
        if is_due || (lore.progress.probes > 0 && want.is_none()) {
            let text = format!("Waiting work has not moved for {}, so one more worker is tried.", Seconds(patience));
            want =
                Some(Want { workers: fleet.desired.saturating_add(is_due.into()), reason: Code::Probe.because(text) });
        }
    }
    want
}
