//! `control: steps`: a fixed increment at two thresholds of the raw backlog.

use super::Memory;
use super::limit::Proposal;
use crate::metric;
use crate::model::{Bounds, Code, FleetState, Reason, Scaler, Seconds, Snapshot, StepRule};

/// Without a usable rule the fleet stays as it is.
pub(super) fn size(
    scaler: &Scaler,
    seen: &Snapshot,
    rule: Option<StepRule>,
    fleet: FleetState,
    memory: &Memory,
    reasons: &mut Vec<Reason>,
) -> Proposal {
    let counts = seen.counts();
    let (backlog, busy) = (counts.total(&scaler.counted), counts.running.floor());
    let Some(rule) = rule else { return Proposal { workers: fleet.desired, busy } };
    let StepRule { scale_out_above: high, scale_in_below: low, increment, .. } = rule;
    // The fleet's own record also holds replacements, so it serves only for the time before the scaler was watching.
    let last_resize =
        memory.last_resize.or(seen.last_resize.filter(|&at| at <= memory.watching_since + scaler.interval));
    let cooling = last_resize.map_or(0.0, |at| at + rule.cooldown - seen.now);

    let (size, reason) = if (low..=high).contains(&backlog) {
        (fleet.desired, Code::Keep.because(format!("The backlog is between {low} and {high}.")))
    } else if cooling > 0.0 {
        (fleet.desired, Code::Cooldown.because(format!("The next step is {} away.", Seconds(cooling))))
    } else if backlog > high {
        let text = format!("The backlog is above {high}, which adds {increment}.");
        (fleet.desired.saturating_add(increment), Code::Grow.because(text))
    } else {
        let text = format!("The backlog is below {low}, which removes {increment}.");
        (fleet.desired.saturating_sub(increment), Code::Shrink.because(text))
    };
    reasons.push(reason);

    let usual = if backlog < low { rule.min } else { rule.desired };
    // A backlog below every threshold would otherwise wait for ever on an empty fleet.
    let min = usual.max(u32::from(backlog > 0.0 || seen.abandoned() > 0));
    // A schedule's or a hold's bounds are applied next, and may pass the rule's.
    let max = (!reasons.iter().any(|reason| matches!(reason.code, Code::Schedule | Code::Hold))
        || size > fleet.desired)
        .then_some(rule.max);
    Proposal { workers: metric::bounded(size, Bounds { min, max }, reasons), busy }
}
