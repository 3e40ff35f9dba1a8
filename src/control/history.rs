//! A queue's past, minute by minute: built from a broker's counters, and summed across sources.

use std::collections::BTreeMap;

use crate::model::observation::{Minute, Time};

/// A broker's running totals, where it keeps them.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub arrived: Option<u64>,
    pub completed: Option<u64>,
}

/// Turns successive totals into minutes, for brokers that keep no history themselves.
#[derive(Debug, Default)]
pub struct Ledger {
    previous: Option<(Time, Totals)>,
    /// Messages in flight at each tick since `previous`.
    running: Vec<f64>,
    minutes: Vec<Minute>,
}

impl Ledger {
    pub fn record(&mut self, now: Time, totals: Totals, running: f64, horizon: f64) {
        let (then, before) = *self.previous.get_or_insert((now, totals));
        let start = (now / 60.0).floor() * 60.0 - 60.0;
        let elapsed = now - then;
        self.running.push(running);
        if (0.0..55.0).contains(&elapsed) || self.minutes.last().is_some_and(|last| last.start == start) {
            return;
        }
        // Over a long gap the samples say nothing; a total that fell means that the broker restarted.
        if (0.0..=180.0).contains(&elapsed) {
            let rate = |new: Option<u64>, old: Option<u64>| Some(new?.checked_sub(old?)? as f64 * 60.0 / elapsed);
            self.minutes.push(Minute {
                start,
                arrived: rate(totals.arrived, before.arrived),
                completed: rate(totals.completed, before.completed),
                running: Some(self.running.iter().sum::<f64>() / self.running.len() as f64),
            });
        }
        self.minutes.retain(|minute| (0.0..=horizon).contains(&(now - minute.start)));
        self.running.clear();
        self.previous = Some((now, totals));
    }

    pub fn minutes(&self) -> &[Minute] {
        &self.minutes
    }
}

/// Sums the histories of a scaler's sources. What one source does not know, the sum does not either.
pub fn sum(histories: &[&[Minute]]) -> Vec<Minute> {
    totals(histories.iter().copied().flatten())
        .filter(|&(sources, _)| sources == histories.len())
        .map(|(_, total)| total)
        .collect()
}

/// As [`sum`], but a minute that a source lacks altogether counts as empty.
pub fn sum_of_known(histories: &[Vec<Minute>]) -> Vec<Minute> {
    totals(histories.iter().flatten()).map(|(_, total)| total).collect()
}

/// Each minute's total, with the number of sources in it.
fn totals<'a>(minutes: impl Iterator<Item = &'a Minute>) -> impl Iterator<Item = (usize, Minute)> {
    let mut by_start: BTreeMap<i64, (usize, Minute)> = BTreeMap::new();
    for minute in minutes {
        let add = |a: Option<f64>, b: Option<f64>| Some(a? + b?);
        let entry = by_start.entry(minute.start as i64).and_modify(|(sources, total)| {
            *sources += 1;
            total.arrived = add(total.arrived, minute.arrived);
            total.completed = add(total.completed, minute.completed);
            total.running = add(total.running, minute.running);
        });
        entry.or_insert((1, *minute));
    }
    by_start.into_values()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn totals_become_rates_and_a_restart_becomes_unknown() {
        let mut ledger = Ledger::default();
        for (now, completed) in [(600.0, 100), (630.0, 110), (660.0, 124), (720.0, 3)] {
            ledger.record(now, Totals { arrived: None, completed: Some(completed) }, 4.0, 3600.0);
        }
        let minute = |start, completed| Minute { start, arrived: None, completed, running: Some(4.0) };
        assert_eq!(ledger.minutes(), [minute(600.0, Some(24.0)), minute(660.0, None)]);
    }

    #[test]
    fn a_sum_knows_only_what_every_source_knows() {
        let minute = |start, completed| Minute { start, arrived: Some(1.0), completed, running: None };
        let total = sum(&[&[minute(0.0, Some(1.0)), minute(60.0, Some(2.0))], &[minute(60.0, None)]]);
        assert_eq!(total, [Minute { start: 60.0, arrived: Some(2.0), completed: None, running: None }]);
    }
}
