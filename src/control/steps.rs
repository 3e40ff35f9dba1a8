//! `control: steps`: a fixed increment at two thresholds of the raw backlog.

use super::Memory;
use crate::config::{Scaler, Seconds, StepRule};
use crate::metric;
use crate::model::observation::{FleetState, Observation};
use crate::model::reason::{Code, Reason};

pub(super) fn size(
    scaler: &Scaler,
    rule: StepRule,
    fleet: FleetState,
    seen: &Observation,
    memory: &Memory,
    reasons: &mut Vec<Reason>,
) -> u32 {
    let backlog = seen.counts.backlog(scaler);
    let StepRule { scale_out_above: high, scale_in_below: low, increment, .. } = rule;
    let last_resize = seen.last_resize.into_iter().chain(memory.last_resize).reduce(f64::max);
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
    let floor = usual.max(u32::from(backlog > 0.0));
    metric::bounded(size, floor, Some(rule.max), reasons)
}
