//! A queue's arrivals over the last day, its spikes over the last two weeks, and which of those repeat.

use std::collections::BTreeMap;

use crate::model::{DAY, HOUR, Time};

/// Shortest first.
const PERIODS: [f64; 3] = [HOUR, DAY, 7.0 * DAY];

/// A spike that is over this many times the next largest is a freak.
const FREAK: f64 = 1.5;

/// Minutes that are kept one by one.
const KEPT: usize = 1500;

/// A spike stands out from the median of this many minutes before it,
const USUAL_OF: usize = 15;
/// by this many standard deviations of chance arrivals, and is at least double.
const STANDS_OUT: f64 = 5.0;

#[derive(Debug, Clone, Default)]
pub struct Calendar {
    /// The start of the minute after the last in `counts`.
    end: Time,
    /// Arrivals in each minute, less any spike that came as expected.
    pub counts: Vec<f32>,
    /// Each spike's minute, and its arrivals beyond the usual.
    spikes: Vec<(Time, f64)>,
}

impl Calendar {
    pub const SPAN: f64 = 14.0 * DAY + 2.0 * HOUR;

    /// Points for the same minute are summed.
    pub fn extend(&mut self, points: impl Iterator<Item = (Time, f64)>) {
        let mut minutes = BTreeMap::new();
        for (start, arrived) in points.filter(|&(start, _)| start >= self.end) {
            *minutes.entry(start as i64).or_insert(0.0) += arrived;
        }
        minutes.into_iter().for_each(|(start, arrived)| self.add(start as f64, arrived));
    }

    /// Minutes come in order. One that is skipped had no arrivals.
    fn add(&mut self, start: Time, mut arrived: f64) {
        if !self.counts.is_empty() {
            let skipped = ((start - self.end) / 60.0) as usize;
            self.counts.resize(self.counts.len() + skipped.min(KEPT), 0.0);
        }
        let usual = median(&self.counts[self.counts.len().saturating_sub(USUAL_OF)..]);
        let excess = arrived - usual;
        if !self.counts.is_empty() && excess > usual.max(STANDS_OUT * (usual + 1.0).sqrt()) {
            // Where one earlier spike agrees, the next will be expected: no margin need be kept for its like.
            if PERIODS.iter().any(|period| self.spike_near(start - period).is_some()) || self.beat(start).is_some() {
                arrived = usual;
            }
            self.spikes.retain(|&(at, _)| start - at <= Self::SPAN);
            self.spikes.push((start, excess));
        }
        self.counts.push(arrived as f32);
        self.counts.drain(..self.counts.len().saturating_sub(KEPT));
        self.end = start + 60.0;
    }

    /// The spikes that are expected in the minutes that start between two times: when, and how many messages.
    pub fn repeats(&self, from: Time, to: Time) -> impl Iterator<Item = (Time, f64)> {
        let minutes = ((from / 60.0).ceil() as i64..=(to / 60.0) as i64).map(|minute| minute as f64 * 60.0);
        let by_the_clock = |at| (0..PERIODS.len()).find_map(|rank| self.repeat(at, rank));
        minutes.filter_map(move |at| Some((at, by_the_clock(at).or_else(|| self.beat(at))?)))
    }

    /// Spikes of any other period, such as a quarter of an hour, are expected after three that were evenly spaced.
    fn beat(&self, at: Time) -> Option<f64> {
        let mut runs = self.spikes.chunk_by(|a, b| b.0 - a.0 <= 60.0).rev().skip_while(|run| run[0].0 + 120.0 >= at);
        let [last, middle, first] = [runs.next()?, runs.next()?, runs.next()?];
        let gap = last[0].0 - middle[0].0;
        let is_even = gap >= 60.0 * USUAL_OF as f64 / 2.0 && (middle[0].0 - first[0].0 - gap).abs() <= 60.0;
        let &(_, messages) = last.iter().find(|&&(then, _)| is_even && then + gap == at)?;
        likely_size(vec![messages, self.spike_near(at - 2.0 * gap)?.1])
    }

    /// From the last three periods.
    fn repeat(&self, at: Time, rank: usize) -> Option<f64> {
        // An hourly batch that has stopped was also there yesterday. So a day counts only if what led up to its
        // spike has happened again.
        let leads_up_alike = |then: &Time| {
            let is_alike =
                |shorter| self.spike_near(then - shorter).is_none() || self.spike_near(at - shorter).is_some();
            PERIODS[..rank].iter().all(is_alike)
        };
        let mut earlier = [1.0, 2.0, 3.0].map(|back| at - back * PERIODS[rank]).into_iter().filter(leads_up_alike);
        let sizes = earlier.clone().filter_map(|then| Some(self.spike_near(then)?.1)).collect();
        // A spike of the minute before or after does not make this one a spike too.
        likely_size(sizes).filter(|_| earlier.any(|then| self.spike_near(then).is_some_and(|spike| spike.0 == then)))
    }

    /// The largest within a minute of `time`.
    fn spike_near(&self, time: Time) -> Option<(Time, f64)> {
        let from = self.spikes.partition_point(|&(at, _)| at < time - 60.0);
        self.spikes[from..].iter().take_while(|&&(at, _)| at <= time + 60.0).max_by(|a, b| a.1.total_cmp(&b.1)).copied()
    }
}

/// The largest of some earlier spikes, unless it is a freak. One alone is no pattern.
fn likely_size(mut sizes: Vec<f64>) -> Option<f64> {
    sizes.sort_by(f64::total_cmp);
    Some(sizes.pop()?.min(FREAK * sizes.pop()?))
}

fn median(counts: &[f32]) -> f64 {
    let mut counts = counts.to_vec();
    counts.sort_by(f32::total_cmp);
    counts.get(counts.len() / 2).map_or(0.0, |&count| count.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The times, in periods, at which a spike is expected when each of `comings` has brought one.
    fn foreseen(period: f64, comings: std::ops::Range<u32>, until: u32) -> Vec<u32> {
        let (mut calendar, mut found) = (Calendar::default(), Vec::new());
        for minute in 0..=(f64::from(until) * period / 60.0) as u32 {
            let now = f64::from(minute) * 60.0;
            let turn = (now % period == 0.0).then_some((now / period) as u32);
            found.extend(calendar.repeats(now, now).map(|_| turn.unwrap()));
            calendar.add(now, if turn.is_some_and(|turn| comings.contains(&turn)) { 300.0 } else { 5.0 });
        }
        found
    }

    #[test]
    fn one_spike_is_no_pattern_and_one_that_stops_is_forgotten_within_three_periods() {
        assert_eq!(foreseen(HOUR, 5..6, 200), [0; 0]);
        assert_eq!(foreseen(HOUR, 1..4, 200), [3, 4, 5]);
        assert_eq!(foreseen(HOUR, 1..400, 600).last(), Some(&401), "though days and weeks agreed too");
        assert_eq!(foreseen(DAY, 1..17, 32).last(), Some(&18));
        assert_eq!(foreseen(7.0 * DAY, 1..3, 6), [3, 4]);
    }
}
