//! The values that a scaler publishes: its backlog metric, and what it will want to read back.

use super::beliefs::{Beliefs, Trouble};
use crate::metric::{self, EffectiveBounds, Work};
use crate::model::{Basis, Bounds, Code, Extra, Measure, Plan, Reason, Scaler, Snapshot};

/// Absent where too little is known to publish it.
pub fn backlog_metric(
    scaler: &Scaler,
    seen: &Snapshot,
    beliefs: &Beliefs,
    target: Option<f64>,
    limits: EffectiveBounds,
) -> (Option<Measure>, Vec<Reason>) {
    let (counts, mut reasons) = (seen.counts(), Vec::new());
    let is_fixed = limits.sheds && Some(limits.bounds.min) == limits.bounds.max && target.is_some();
    if counts.waiting.number().is_none() && !is_fixed {
        return (None, reasons);
    }
    let backlog = counts.total(&scaler.counted);
    let is_abandoned = seen.abandoned() > 0 || seen.needs_scheduler();
    let kept = beliefs.risk.kept(scaler, beliefs.busy, scaler.metric.divisor.of(beliefs.fleet.found));
    let work = Work { backlog, kept, is_abandoned };
    let measure = metric::measure(scaler, work, seen.fleet.map(|_| beliefs.fleet.found), target, limits, &mut reasons);
    // With no target, nobody here knows what is growth; a count that was only cut short is at least no false 0.
    let is_growth = target.map_or(!seen.has_failed_read() && backlog > 0.0, |target| measure.value > target);
    let is_partial = seen.is_partial(&scaler.counted);
    if is_partial {
        let why = seen.queues.iter().find_map(|queue| queue.reading.doubt).unwrap_or("a read failed");
        let text =
            format!("Part of the backlog is unknown ({why}), so it counts only where the rest calls for growth.");
        reasons.push(Code::PartialRead.because(text));
    }
    ((!is_partial || is_growth || is_fixed).then_some(measure), reasons)
}

/// What a tracking policy will make of the metric. It cannot exceed the fleet's own maximum, so that is only reported.
pub fn tracked(seen: &Snapshot, measure: Option<Measure>) -> Plan {
    let (wanted, mut reasons) = (measure.and_then(|measure| measure.need), Vec::new());
    if let Some((need, fleet)) = wanted.zip(seen.fleet) {
        metric::bounded(need, Bounds { min: 0, max: fleet.max }, &mut reasons);
    }
    Plan { wanted, reasons, ..Plan::default() }
}

pub fn extras(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, has_recalled: bool) -> Vec<(Extra, f64)> {
    let fleet = &beliefs.fleet;
    let mut extras = vec![
        (Extra::Workers, seen.fleet.map(|_| fleet.found.all.into())),
        (Extra::Fallback, seen.fallback.map(|it| it.state.all.into())),
        (Extra::Held, seen.hold.and(seen.fleet).map(|_| 1.0)),
        (Extra::Startup, fleet.is_startup_learned.then_some(fleet.startup)),
        (Extra::Concurrency, (fleet.slots != scaler.slots).then_some(fleet.slots)),
        // A sum that began afresh would overwrite what is still to be read back.
        (Extra::Spent, beliefs.spending.filter(|_| has_recalled).map(|money| money.spent)),
        (Extra::Untaken, beliefs.untaken().map(|workers| workers * fleet.slots)),
    ];
    for (index, queue) in beliefs.queues.iter().enumerate() {
        // A guess would overwrite what is still to be read back.
        let duration = queue.pace.proven;
        let may_publish = duration.basis != Basis::Guess || has_recalled || !scaler.recalls(Extra::Duration(index));
        extras.push((Extra::Duration(index), may_publish.then_some(duration.seconds)));
        // A trouble that is only remembered is not published, lest it outlive its cause.
        extras.extend(queue.trouble.filter(|_| queue.is_measured).map(|trouble| match trouble {
            Trouble::Saturated(slots) => (Extra::Ceiling(index), Some(slots)),
            Trouble::Failing => (Extra::Trouble(index), Some(1.0)),
            Trouble::Stalled => (Extra::Trouble(index), Some(2.0)),
        }));
    }
    for queue in &seen.queues {
        extras.extend([
            (Extra::Age(queue.place), queue.age),
            (Extra::Arrivals(queue.place), queue.history.last().and_then(|minute| minute.arrived)),
        ]);
    }
    extras.into_iter().filter_map(|(extra, value)| Some((extra, value?))).collect()
}
