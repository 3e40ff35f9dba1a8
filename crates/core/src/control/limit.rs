//! What every mode must respect, in one fixed order: bounds, doubt, busy workers, a hold, and the fleet's own bounds.

use super::estimate::lead;
use crate::metric::{self, EffectiveBounds};
use crate::model::{
    Bounds, Code, Context, FleetState, HoldKind, Mode, Reason, Scaler, Snapshot, policy_period, timestamp,
    whole_workers,
};

/// A size that a mode would like.
#[derive(Debug, Clone, Copy)]
pub struct Proposal {
    pub workers: u32,
    /// Slots that are at work, and must not be taken away.
    pub busy: f64,
}

/// The scaler's bounds, as schedules and then a hold change them.
pub fn frame(scaler: &Scaler, seen: &Snapshot, startup: f64, reasons: &mut Vec<Reason>) -> EffectiveBounds {
    let Some(fleet) = seen.fleet else { return EffectiveBounds::default() };
    let mut bounds = scheduled(scaler, seen, startup, reasons);
    let mut sheds = false;
    if let Some(hold) = seen.hold {
        let (min, max) = match hold.kind {
            HoldKind::Freeze => (Some(fleet.desired), Some(fleet.desired)),
            HoldKind::Between { min, max } => (min, max),
        };
        let min = min.unwrap_or(bounds.min.min(max.unwrap_or(u32::MAX)));
        (bounds, sheds) = (Bounds { min, max: max.or(bounds.max.map(|usual| usual.max(min))) }, max.is_some());
        let is_powerless = !scaler.sets_size() && scaler.metric.target.is_none();
        let caveat = if is_powerless { " Without a `target`, no value is known that would get there." } else { "" };
        reasons.push(Code::Hold.because(format!("The fleet is {hold}.{caveat}")));
    }
    // `direct` weighs each line's limit itself.
    let at_once = seen.queues.iter().map(|queue| queue.reading.limit?.at_once).sum::<Option<f64>>();
    let useful = at_once
        .filter(|_| !matches!(scaler.mode, Mode::Direct { .. }))
        .map(|slots| whole_workers(slots / scaler.slots));
    EffectiveBounds { bounds, sheds, wakes: bounds.min > scaler.bounds.min, useful }
}

fn scheduled(scaler: &Scaler, seen: &Snapshot, startup: f64, reasons: &mut Vec<Reason>) -> Bounds {
    // A policy's alarm takes three periods and a half more to act.
    let reaction = if scaler.sets_size() { 0.0 } else { 3.5 * policy_period(scaler.fleet(), scaler.interval) };
    let (mut min, mut maxima) = (scaler.bounds.min, Vec::new());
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
    Bounds { min, max: maxima.into_iter().min().or(scaler.bounds.max) }
}

pub fn settle(
    scaler: &Scaler,
    seen: &Snapshot,
    fleet: FleetState,
    frame: EffectiveBounds,
    proposal: Proposal,
    reasons: &mut Vec<Reason>,
) -> u32 {
    let max = frame.bounds.max.into_iter().chain(fleet.max).min();
    let bounds = Bounds { min: frame.bounds.min.max(fleet.min), max };
    let mut size = metric::limited(proposal.workers, EffectiveBounds { bounds, ..frame }, reasons);
    if let Some(doubt) = doubt(scaler, seen, fleet).filter(|_| size < fleet.desired) {
        reasons.push(doubt);
        size = fleet.desired;
    }
    size = metric::held(scaler, proposal.busy, fleet.desired, size, reasons);
    if frame.sheds {
        size = size.min(max.unwrap_or(u32::MAX));
    }
    // A group refuses any size outside its own bounds.
    size.max(fleet.min).min(fleet.max.unwrap_or(u32::MAX))
}

/// Why the fleet may not shrink at this tick.
pub fn doubt(scaler: &Scaler, seen: &Snapshot, fleet: FleetState) -> Option<Reason> {
    let (code, why) = if seen.has_failed_read() || seen.context == Context::Unreadable {
        (Code::PartialRead, "A read failed")
    } else if seen.is_partial(&scaler.counted) {
        (Code::PartialRead, "There may be more work than was counted")
    } else if seen.context == Context::Deferred {
        (Code::Deferred, "Its history waits its turn within CloudWatch's quota")
    } else if fleet.deploying {
        (Code::Deploying, "A deployment is under way")
    } else {
        return None;
    };
    Some(code.because(format!("{why}, so the fleet does not shrink.")))
}
