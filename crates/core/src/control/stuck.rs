//! Whether something has kept spare workers for too long: a deployment, protection, or hosts that cannot be drained.

use super::beliefs::{Beliefs, LEEWAY};
use super::scale_in::cost_of_spare;
use crate::model::{Code, Reason, ScaleIn, Scaler, Snapshot, Time};

/// Spare workers may stay for two of the longest jobs, and for this many seconds at least.
const LEAST_PATIENCE: f64 = 2700.0;

const SEE_EVENTS: &str = "See what it waits for in the service's events";

/// `surplus_since` is since when the fleet has been too large. `needed` is its size if nothing were in the way.
pub fn check(
    scaler: &Scaler,
    seen: &Snapshot,
    beliefs: &Beliefs,
    needed: Option<u32>,
    surplus_since: &mut Option<Time>,
) -> Option<Reason> {
    let (fleet, now) = (seen.fleet.map(|_| beliefs.fleet.found)?, seen.now);
    let patience = LEAST_PATIENCE.max(2.0 * beliefs.longest_job(scaler));
    if let Some(lasts) = fleet.deploying_since.map(|at| now - at).filter(|&lasts| fleet.deploying && lasts >= patience)
    {
        let text = format!(
            "A deployment has lasted {} minutes, and the fleet cannot shrink. {SEE_EVENTS}.",
            (lasts / 60.0).round()
        );
        return Some(Code::Stuck.because(text));
    } else if seen.is_partial(&scaler.counted) {
        return None;
    }
    let (risk, running) = (beliefs.risk, seen.in_flight());
    let is_exposed = scaler.scale_in == ScaleIn::WhenSafe && beliefs.busy > 0 && !risk.may_busy_worker_go();
    let work = || beliefs.workers_for(seen.counts().total(&scaler.counted)).min(fleet.desired);
    // Whoever else sizes the fleet knows best, unless something keeps them from shrinking it.
    let is_ours = scaler.writes_size() || fleet.deploying || (is_exposed && !scaler.shadow);
    let needed = if is_ours { needed.unwrap_or_else(work) } else { fleet.desired }.max(fleet.min);
    // Each running job may have a worker to itself.
    let occupied = if is_exposed { beliefs.busy.into() } else { running };
    let most = LEEWAY * f64::from(needed).max(occupied) + f64::from(fleet.overshoot);
    if f64::from(fleet.serving) <= most {
        *surplus_since = None;
        return None;
    }
    let since = *surplus_since.get_or_insert(now);
    // A deployment that keeps idle workers does not wait for their jobs.
    let has_lasted = now - since >= if fleet.deploying { LEAST_PATIENCE } else { patience };
    let (serving, minutes) = (fleet.serving, ((now - since) / 60.0).round());
    let cost = cost_of_spare(scaler, serving - needed.max(beliefs.busy).min(serving));
    let (cause, fix) = match (fleet.deploying, fleet.serving > fleet.desired + fleet.overshoot) {
        (true, _) => ("A deployment", format!("{SEE_EVENTS}.")),
        (false, true) => ("Protection", "See who protects them, and whether scaling is suspended.".to_owned()),
        _ if is_exposed => ("The risk of killing a job", risk.cure(scaler)),
        _ => ("Something", "Look for protected, unmatched or never idle workers.".to_owned()),
    };
    if has_lasted {
        let text = format!("{cause} has kept {serving} workers for {minutes} minutes, where {needed} would do.");
        Some(Code::Stuck.because(format!("{text} {cost} {fix}")))
    } else {
        let text = format!("The fleet cannot shrink while any job runs, since {}.", risk.grounds());
        is_exposed.then(|| Code::CannotShrink.because(format!("{text} {cost} {fix}")))
    }
}
