//! When history is worth reading. It matters most when the fleet is about to change, and not at all while there is
//! neither work nor workers.

use super::beliefs::{Beliefs, QueueEstimate};
use crate::model::{Action, HistoryRequest, Plan, ScaleIn, Scaler, Snapshot};

// How old a read of history may be, in seconds. Each is a little under a whole number of minutes.
const EACH_MINUTE: f64 = 50.0;
const NOW_AND_THEN: f64 = 170.0;
const RARELY: f64 = 890.0;
const BEFORE_IT_PASSES: f64 = 2990.0;

pub fn history(scaler: &Scaler, seen: &Snapshot, beliefs: &Beliefs, plan: &Plan) -> Option<HistoryRequest> {
    let fleet = seen.fleet.map(|_| beliefs.fleet.found)?;
    if beliefs.queues.is_empty() {
        // It is needed only to time the jobs, before a busy worker goes.
        let may_matter = seen.in_flight() > 0.0 && (plan.seeks_safeguards || plan.wanted < Some(fleet.serving));
        return (scaler.scale_in == ScaleIn::WhenSafe && may_matter)
            .then_some(HistoryRequest { within: RARELY, urgent: false });
    }
    let wanted = plan.wanted.filter(|_| scaler.sets_size()).unwrap_or(fleet.desired);
    let has_spare = scaler.sets_size() && beliefs.demand.now < fleet.desired;
    let in_flight = seen.in_flight();
    let is_amiss = |queue: &QueueEstimate| queue.pace.is_doubtful() || queue.age > Some(queue.group.latency);
    // Jobs that were said to be short, but have been long, keep the whole fleet until they are seen to be short again.
    let awaits_short_jobs = plan.seeks_safeguards && scaler.slow_job() <= Some(beliefs.risk.grace);

    let (within, urgent) = if wanted > fleet.desired || matches!(plan.action, Some(Action::Retarget(_))) {
        (EACH_MINUTE, true)
    } else if wanted < fleet.desired || plan.departs() || (has_spare && beliefs.demand.recent.is_none()) {
        (NOW_AND_THEN, true)
    } else if beliefs.has_trouble()
        || beliefs.any(is_amiss)
        || beliefs.any(|queue| queue.ahead.reserve.is_some())
        || in_flight > f64::from(fleet.all.max(fleet.desired)) * beliefs.fleet.slots
    {
        (EACH_MINUTE, false)
    } else if awaits_short_jobs
        || beliefs.any(|queue| queue.waiting > 0.0)
        || (has_spare && beliefs.any(|queue| queue.arrivals > 0.0))
    {
        (NOW_AND_THEN, false)
    } else if beliefs.any(|queue| queue.has_work) || !scaler.sets_size() {
        (RARELY, false)
    } else {
        // The calendar must not miss a minute.
        (scaler.on_time().map(|_| BEFORE_IT_PASSES)?, false)
    };
    Some(HistoryRequest { within, urgent })
}
