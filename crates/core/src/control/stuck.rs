//! Whether something has kept spare workers for too long: a deployment, protection, or hosts that cannot be drained.

use super::beliefs::{Beliefs, LEEWAY};
use super::learn::Memory;
use crate::model::{Code, Reason, Scaler, Snapshot, Time};

/// Spare workers may stay for two of the longest jobs, and for this many seconds at least.
const LEAST_PATIENCE: f64 = 2700.0;

const SEE_EVENTS: &str = "See what it waits for in the service's events";

/// Returns since when the fleet has been too large, if it is. `needed` is its size if nothing were in the way.
pub fn check(
    scaler: &Scaler,
    seen: &Snapshot,
    beliefs: &Beliefs,
    memory: &Memory,
    needed: Option<u32>,
) -> (Option<Time>, Option<Reason>) {
    let (Some(fleet), now) = (seen.fleet.map(|_| beliefs.fleet.found), seen.now) else { return (None, None) };
    let patience = LEAST_PATIENCE.max(2.0 * beliefs.longest_job(scaler));
    if let Some(lasts) = fleet.deploying_since.map(|at| now - at).filter(|&lasts| fleet.deploying && lasts >= patience)
    {
        let text = format!(
            "A deployment has lasted {} minutes, and the fleet cannot shrink. {SEE_EVENTS}.",
            (lasts / 60.0).round()
        );
        return (memory.surplus_since, Some(Code::Stuck.because(text)));
    } else if seen.is_partial(&scaler.counted) {
        return (memory.surplus_since, None);
    }
    // Whoever else sizes the fleet knows best, but for a deployment, in which they cannot shrink it.
    let work = || beliefs.workers_for(seen.counts().total(&scaler.counted)).min(fleet.desired);
    let needed = if scaler.writes_size() || fleet.deploying { needed.unwrap_or_else(work) } else { fleet.desired };
    // Each running job may have a worker to itself.
    let most =
        LEEWAY * f64::from(needed.max(fleet.min)).max(seen.counts().running.floor()) + f64::from(fleet.overshoot);
    if f64::from(fleet.serving) <= most {
        return (None, None);
    }
    let since = memory.surplus_since.unwrap_or(now);
    let has_lasted =
        now - since >= patience && memory.least_workers(now - patience, now).is_some_and(|it| f64::from(it) > most);
    let (cause, fix) = match (fleet.deploying, fleet.serving > fleet.desired + fleet.overshoot) {
        (true, _) => ("A deployment", SEE_EVENTS),
        (false, true) => ("Protection", "See who protects them, and whether scaling is suspended"),
        (false, false) => ("Something", "Look for protected, unmatched or never idle workers"),
    };
    let (serving, minutes) = (fleet.serving, ((now - since) / 60.0).round());
    let text = format!("{cause} has kept {serving} workers for {minutes} minutes, where {needed} would do. {fix}.");
    (Some(since), has_lasted.then(|| Code::Stuck.because(text)))
}
