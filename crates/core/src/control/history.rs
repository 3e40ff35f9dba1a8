//! Minutes summed across queues, and when they are worth reading.

use std::collections::BTreeMap;

use super::estimate::Outlook;
use crate::model::{Action, Code, HistoryRequest, Minute, Plan, Scaler, Snapshot, Time};

/// History that ends longer ago than this says nothing about the present, in seconds.
const FRESH: f64 = 360.0;

// How old a read of history may be, in seconds. Each is a little under a whole number of minutes.
const EACH_MINUTE: f64 = 50.0;
const NOW_AND_THEN: f64 = 170.0;
const RARELY: f64 = 890.0;
const BEFORE_IT_PASSES: f64 = 2990.0;

/// Sums the histories of several queues. What one does not know, the sum does not either.
pub fn sum(histories: &[&[Minute]]) -> Vec<Minute> {
    if let [only] = histories {
        return only.to_vec();
    }
    let whole = totals(histories.iter().copied().flatten()).filter(|&(queues, _)| queues == histories.len());
    whole.map(|(_, total)| total).collect()
}

/// Each minute's total, with the number of queues in it.
fn totals<'a>(minutes: impl Iterator<Item = &'a Minute>) -> impl Iterator<Item = (usize, Minute)> {
    let mut by_start: BTreeMap<i64, (usize, Minute)> = BTreeMap::new();
    for minute in minutes {
        let add = |a: Option<f64>, b: Option<f64>| Some(a? + b?);
        let entry = by_start.entry(minute.start as i64).and_modify(|(queues, total)| {
            *queues += 1;
            total.arrived = add(total.arrived, minute.arrived);
            total.received = add(total.received, minute.received);
            total.completed = add(total.completed, minute.completed);
            total.waiting = add(total.waiting, minute.waiting);
            total.running = add(total.running, minute.running);
        });
        entry.or_insert((1, *minute));
    }
    by_start.into_values()
}

pub fn is_fresh(start: Time, now: Time) -> bool {
    now - (start + 60.0) <= FRESH
}

/// The minutes that still describe the present, newest first.
pub fn fresh(history: &[Minute], now: Time) -> impl Iterator<Item = &Minute> + Clone {
    history.iter().rev().take_while(move |minute| is_fresh(minute.start, now))
}

/// History matters most when the fleet is about to change, and not at all while there is neither work nor workers.
pub(super) fn curiosity(scaler: &Scaler, seen: &Snapshot, outlooks: &[Outlook], plan: &Plan) -> Option<HistoryRequest> {
    let fleet = seen.fleet.filter(|_| !outlooks.is_empty())?;
    let says = |codes: &[Code]| plan.reasons.iter().any(|reason| codes.contains(&reason.code));
    let wanted = plan.wanted.filter(|_| scaler.sets_size()).unwrap_or(fleet.desired);
    let (within, urgent) = if wanted > fleet.desired || matches!(plan.action, Some(Action::Retarget(_))) {
        (EACH_MINUTE, true)
    } else if wanted < fleet.desired || plan.departs() || says(&[Code::FirstReading]) {
        (NOW_AND_THEN, true)
    } else if outlooks.iter().any(Outlook::is_troubled) || says(&[Code::Late, Code::Stalled, Code::Reserve]) {
        (EACH_MINUTE, false)
    } else if outlooks.iter().any(|outlook| outlook.slope.is_some()) || says(&[Code::SteadyArrivals]) {
        (NOW_AND_THEN, false)
    } else if outlooks.iter().any(|outlook| outlook.waiting + outlook.busy > 0.0) || !scaler.sets_size() {
        (RARELY, false)
    } else {
        // The calendar must not miss a minute.
        (scaler.on_time().map(|_| BEFORE_IT_PASSES)?, false)
    };
    Some(HistoryRequest { within, urgent })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_knows_only_what_every_queue_knows() {
        let minute =
            |start, arrived, completed| Minute { start, arrived: Some(arrived), completed, ..Minute::default() };
        let total = sum(&[&[minute(0.0, 1.0, Some(1.0)), minute(60.0, 1.0, Some(2.0))], &[minute(60.0, 1.0, None)]]);
        assert_eq!(total, [minute(60.0, 2.0, None)]);
    }
}
