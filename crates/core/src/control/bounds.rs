//! The scaler's minimum and maximum, as schedules and then a hold change them.

use super::beliefs::{FleetEstimate, lead};
use crate::metric::EffectiveBounds;
use crate::model::{
    Bounds, Code, HoldKind, Reason, Scaler, Snapshot, policy_period, policy_reaction, timestamp, whole_workers,
};

pub fn in_force(scaler: &Scaler, seen: &Snapshot, estimate: &FleetEstimate) -> (EffectiveBounds, Vec<Reason>) {
    let Some(fleet) = seen.fleet.map(|_| estimate.found) else { return Default::default() };
    let (mut bounds, mut reasons) = scheduled(scaler, seen, estimate.startup);
    let mut sheds = false;
    if let Some(kind) = seen.hold_kind() {
        let (min, max) = match kind {
            HoldKind::Freeze => (Some(fleet.desired), Some(fleet.desired)),
            HoldKind::Between { min, max } => (min, max),
        };
        let min = min.unwrap_or(bounds.min.min(max.unwrap_or(u32::MAX)));
        (bounds, sheds) = (Bounds { min, max: max.or(bounds.max.map(|usual| usual.max(min))) }, max.is_some());
        let is_powerless = !scaler.sets_size() && scaler.metric.target.is_none();
        let caveat = if is_powerless { " Without a `target`, no value is known that would get there." } else { "" };
        reasons.push(match seen.hold {
            Some(hold) => Code::Hold.because(format!("The fleet is {hold}.{caveat}")),
            None => Code::HoldsUnread
                .because(format!("It may be under a hold that cannot be read, so the fleet keeps its size.{caveat}")),
        });
    }
    // `direct` weighs each queue's limit itself.
    let at_once = seen.queues.iter().map(|queue| queue.reading.limit?.at_once).sum::<Option<f64>>();
    let useful = at_once.filter(|_| !scaler.mode.is_direct()).map(|slots| whole_workers(slots / scaler.slots));
    (EffectiveBounds { bounds, sheds, wakes: bounds.min > scaler.bounds.min, useful }, reasons)
}

fn scheduled(scaler: &Scaler, seen: &Snapshot, startup: f64) -> (Bounds, Vec<Reason>) {
    let reaction =
        if scaler.sets_size() { 0.0 } else { policy_reaction(policy_period(scaler.fleet(), scaler.interval)) };
    let (mut min, mut maxima, mut reasons) = (scaler.bounds.min, Vec::new(), Vec::new());
    for schedule in &scaler.schedules {
        let Some(start) = schedule.spell(seen.now, lead(startup, scaler) + reaction) else { continue };
        // Room is made ahead of time, but none is taken away.
        let is_wider = |max: &u32| scaler.bounds.max.is_some_and(|usual| *max >= usual);
        let max = schedule.max.filter(|max| start <= seen.now || is_wider(max));
        min = min.max(schedule.min.unwrap_or(0));
        maxima.extend(max);
        let parts = [schedule.min.map(|min| format!("at least {min}")), max.map(|max| format!("at most {max}"))];
        if let Some(what) = parts.into_iter().flatten().reduce(|least, most| format!("{least} and {most}")) {
            let (from, to) = (timestamp(start), timestamp(start + schedule.lasts));
            reasons.push(Code::Schedule.because(format!("A schedule has {what} workers ready from {from} to {to}.")));
        }
    }
    (Bounds { min, max: maxima.into_iter().min().or(scaler.bounds.max) }, reasons)
}
