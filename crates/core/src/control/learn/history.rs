//! Minutes summed across queues, and which of them still describe the present.

use std::collections::BTreeMap;

use crate::model::{Minute, Time};

/// History shows the first minutes of a change this many seconds after it.
pub const LAG: f64 = 240.0;

/// History that ends longer ago than this says nothing about the present, in seconds.
const FRESH: f64 = 360.0;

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
