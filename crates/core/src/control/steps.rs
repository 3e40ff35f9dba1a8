//! `control: steps`: a fixed increment at two thresholds of the raw backlog.

use super::beliefs::Beliefs;
use crate::metric::EffectiveBounds;
use crate::model::{Code, Scaler, Seconds, Snapshot, StepRule, Term};

pub fn wants(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs) -> Vec<Term> {
    let (backlog, workers) = (seen.counts().total(&scaler.counted), beliefs.size());
    let Some(rule) = seen.steps else {
        return vec![Term::new(workers, Code::Keep, "Without usable steps, the fleet stays as it is.")];
    };
    let StepRule { scale_out_above: high, scale_in_below: low, increment, .. } = rule;
    let cooling = beliefs.fleet.last_resize.map_or(0.0, |at| at + rule.cooldown - seen.now);
    let step = if (low..=high).contains(&backlog) {
        Term::new(workers, Code::Keep, format!("The backlog is between {low} and {high}."))
    } else if cooling > 0.0 {
        Term::new(workers, Code::Cooldown, format!("The next step is {} away.", Seconds(cooling)))
    } else if backlog > high {
        let text = format!("The backlog is above {high}, which adds {increment}.");
        Term::new(workers.saturating_add(increment), Code::Grow, text)
    } else {
        // A drain cannot take part of a weighted instance.
        let step = increment.max(if scaler.exit().is_some() { beliefs.fleet.active.overshoot + 1 } else { 0 });
        Term::new(
            workers.saturating_sub(step),
            Code::Shrink,
            format!("The backlog is below {low}, which removes {step}."),
        )
    };
    let usual = if backlog < low { rule.min } else { rule.desired };
    // A backlog below every threshold would otherwise wait for ever on an empty fleet.
    let min = usual.max(u32::from(backlog > 0.0));
    vec![step, Term::new(min, Code::Minimum, format!("The minimum of {min} workers applies."))]
}

/// A schedule or a hold may have taken the fleet past the rule's maximum, and then only growth stops there.
pub fn cap(scaler: &Scaler, seen: &Snapshot, limits: EffectiveBounds) -> Option<Term> {
    let (max, is_overridden) = (seen.steps?.max, limits.bounds != scaler.bounds || seen.hold.is_some());
    let workers = if is_overridden { max.max(seen.fleet?.desired) } else { max };
    Some(Term::new(workers, Code::Capped, format!("More workers are needed, but the maximum is {max}.")))
}
