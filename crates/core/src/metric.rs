//! Backlog per instance, and the guards on what a tracking policy will make of it.

use crate::model::{Bounds, Code, FleetState, Measure, Reason, Scaler, Term, brief, whole_workers};

/// The work that a value is computed from.
#[derive(Debug, Clone)]
pub struct Work {
    pub backlog: f64,
    /// The workers that stay, since they may hold a job.
    pub kept: Term,
    /// Some job needs a worker's clean-up, or its scheduler, though it is no backlog.
    pub is_abandoned: bool,
}

/// The bounds in force at one tick.
#[derive(Debug, Clone, Copy, Default)]
pub struct EffectiveBounds {
    pub bounds: Bounds,
    /// The maximum is an operator's, and overrides busy workers.
    pub sheds: bool,
    /// The minimum is a schedule's or an operator's, so the fleet's own cannot be counted on to deliver it.
    pub wakes: bool,
    /// The queues themselves can feed no more workers than this.
    pub useful: Option<u32>,
}

pub fn measure(
    scaler: &Scaler,
    work: Work,
    fleet: Option<FleetState>,
    target: Option<f64>,
    limits: EffectiveBounds,
    reasons: &mut Vec<Reason>,
) -> Measure {
    let backlog = work.backlog;
    let Some(fleet) = fleet else {
        reasons.push(Code::Backlog.because(format!("The backlog is {backlog}.")));
        return Measure { backlog, raw: backlog, value: backlog, need: None };
    };
    let workers = scaler.metric.divisor.of(fleet);
    let divisor = f64::from(workers.max(1));
    let share = backlog / scaler.slots / divisor;
    let raw = if scaler.metric.round_up { share.ceil() } else { share };
    let each = if scaler.slots > 1.0 { format!(" of {} slots each", scaler.slots) } else { String::new() };
    let (shown, noun) = (brief(raw), if workers == 1 { "worker" } else { "workers" });
    reasons.push(Code::Backlog.because(format!("A backlog of {backlog} on {workers} {noun}{each} is {shown}.")));

    let Some(target) = target else { return Measure { backlog, raw, value: raw, need: None } };
    let unguarded = whole_workers(raw * divisor / target);
    let need = guard(scaler, work, workers, unguarded, limits, reasons);
    // Half a worker below the need keeps the policy's rounding clear of the edge.
    let value = if need == unguarded { raw } else { (target * (f64::from(need) - 0.5) / divisor).max(0.0) };
    Measure { backlog, raw, value, need: Some(need) }
}

/// Applies bounds, then busy, then wake, so that each overrides those before it.
fn guard(
    scaler: &Scaler,
    work: Work,
    workers: u32,
    need: u32,
    limits: EffectiveBounds,
    reasons: &mut Vec<Reason>,
) -> u32 {
    let mut need = limited(need.max(work.is_abandoned.into()), limits, reasons);
    let floor = work.kept.workers.min(limits.bounds.max.filter(|_| limits.sheds).unwrap_or(u32::MAX));
    if need < floor {
        need = floor;
        reasons.push(work.kept.reason);
    }
    // A policy takes an empty fleet for one worker, and acts only strictly above its target.
    let has_work = work.backlog > 0.0 || work.is_abandoned;
    let is_kept_empty = need == 0 && (limits.sheds || limits.bounds.max != scaler.bounds.max);
    if workers == 0 && (has_work || limits.wakes) && need < 2 && !is_kept_empty {
        need = 2;
        reasons
            .push(Code::Wake.because("A worker is needed and there is none, so the value is raised above the target."));
    }
    need
}

/// An operator's maximum is meant to bind, so reaching it is no trouble.
fn limited(need: u32, limits: EffectiveBounds, reasons: &mut Vec<Reason>) -> u32 {
    let need = limits.useful.filter(|&useful| need > useful).map_or(need, |useful| {
        reasons.push(Code::Limited.because(format!("The queue itself can feed only {useful} workers.")));
        useful
    });
    let need = limits.bounds.max.filter(|_| limits.sheds).map_or(need, |max| need.min(max));
    bounded(need, limits.bounds, reasons)
}

pub fn bounded(need: u32, Bounds { min, max }: Bounds, reasons: &mut Vec<Reason>) -> u32 {
    let floor = min.min(max.unwrap_or(u32::MAX));
    match max {
        Some(max) if need > max => {
            reasons.push(Code::Capped.because(format!("{need} workers are needed, but the maximum is {max}.")));
            max
        }
        _ if need < floor => {
            reasons.push(Code::Minimum.because(format!("The minimum of {floor} workers applies.")));
            floor
        }
        _ => need,
    }
}

#[cfg(test)]
mod tests;
