//! A queue's arrivals over the last day, its spikes over the last two weeks, and which of those repeat.

use std::collections::BTreeMap;

use crate::model::{DAY, HOUR, Time};

/// Shortest first.
const PERIODS: [(f64, &str); 3] = [(HOUR, "hours"), (DAY, "days"), (7.0 * DAY, "weeks")];

/// Of the last three periods, this many must agree. So one spike is no pattern, and two misses end one.
const QUORUM: usize = 2;

/// A spike that is over this many times the next largest is a freak.
const FREAK: f64 = 1.5;

/// Minutes that are kept one by one.
const KEPT: usize = 25 * 60;

/// A spike stands out from the median of this many minutes before it,
const USUAL_OF: usize = 15;
/// by this many standard deviations of chance arrivals, and is at least double.
const STANDS_OUT: f64 = 5.0;

#[derive(Debug, Clone, Default)]
pub struct Calendar {
    /// The start of the minute after the last in `counts`.
    end: Time,
    /// Arrivals in each minute, less any spike that came as expected.
    counts: Vec<f32>,
    /// Each spike's minute, and its arrivals beyond the usual.
    spikes: Vec<(Time, f64)>,
}

/// A spike that is expected to come again.
#[derive(Debug, Clone, Copy)]
pub struct Repeat {
    pub at: Time,
    pub messages: f64,
    pub seen: usize,
    pub periods: &'static str,
}

impl Calendar {
    pub const SPAN: f64 = 14.0 * DAY + 2.0 * HOUR;

    /// Points for the same minute are summed.
    pub fn of(points: impl Iterator<Item = (Time, f64)>) -> Self {
        let mut minutes = BTreeMap::new();
        points.for_each(|(start, arrived)| *minutes.entry(start as i64).or_insert(0.0) += arrived);
        Self::default().with(minutes.into_iter().map(|(start, arrived)| (start as f64, arrived)))
    }

    pub fn with(mut self, minutes: impl Iterator<Item = (Time, f64)>) -> Self {
        minutes.for_each(|(start, arrived)| self.add(start, arrived));
        self
    }

    /// Minutes come in order. One that is skipped had no arrivals.
    fn add(&mut self, start: Time, mut arrived: f64) {
        if !self.counts.is_empty() {
            if start < self.end {
                return;
            }
            let skipped = ((start - self.end) / 60.0) as usize;
            self.counts.resize(self.counts.len() + skipped.min(KEPT), 0.0);
        }
        let usual = median(&self.counts[self.counts.len().saturating_sub(USUAL_OF)..]);
        let excess = arrived - usual;
        if !self.counts.is_empty() && excess > usual.max(STANDS_OUT * (usual + 1.0).sqrt()) {
            // Where one earlier spike agrees, the next will be expected: no margin need be kept for its like.
            if PERIODS.iter().any(|(period, _)| self.spike_near(start - period).is_some()) || self.beat(start).is_some()
            {
                arrived = usual;
            }
            self.spikes.retain(|&(at, _)| start - at <= Self::SPAN);
            self.spikes.push((start, excess));
        }
        self.counts.push(arrived as f32);
        if self.counts.len() > KEPT + 60 {
            self.counts.drain(..self.counts.len() - KEPT);
        }
        self.end = start + 60.0;
    }

    /// Oldest first, without the spikes that repeat.
    pub fn counts(&self) -> &[f32] {
        &self.counts
    }

    /// Those that are expected in the minutes that start between two times.
    pub fn repeats(&self, from: Time, to: Time) -> impl Iterator<Item = Repeat> {
        let minutes = (from / 60.0).ceil() as i64..=(to / 60.0).floor() as i64;
        let by_the_clock = |at| (0..PERIODS.len()).find_map(|rank| self.repeat(at, rank));
        minutes.map(|minute| minute as f64 * 60.0).filter_map(move |at| by_the_clock(at).or_else(|| self.beat(at)))
    }

    /// Spikes of any other period, such as a quarter of an hour, are expected after three that were evenly spaced.
    fn beat(&self, at: Time) -> Option<Repeat> {
        let mut runs = self.spikes.chunk_by(|a, b| b.0 - a.0 <= 60.0).rev().skip_while(|run| run[0].0 + 120.0 >= at);
        let [last, middle, first] = [runs.next()?, runs.next()?, runs.next()?];
        let gap = last[0].0 - middle[0].0;
        let is_even = gap >= 60.0 * USUAL_OF as f64 / 2.0 && (middle[0].0 - first[0].0 - gap).abs() <= 60.0;
        let &(_, messages) = last.iter().find(|&&(then, _)| is_even && then + gap == at)?;
        let before = self.spike_near(at - 2.0 * gap)?.1;
        Some(Repeat {
            at,
            messages: messages.max(before).min(FREAK * messages.min(before)),
            seen: 3,
            periods: "intervals",
        })
    }

    fn repeat(&self, at: Time, rank: usize) -> Option<Repeat> {
        let (period, periods) = PERIODS[rank];
        // An hourly batch that has stopped was also there yesterday. So a day counts only if what led up to its
        // spike has happened again.
        let leads_up_alike = |then: &Time| {
            let mut shorter = PERIODS[..rank].iter().map(|(shorter, _)| shorter);
            shorter.all(|shorter| self.spike_near(then - shorter).is_none() || self.spike_near(at - shorter).is_some())
        };
        let earlier = (1..=3).map(|back| at - f64::from(back) * period).filter(leads_up_alike);
        let mut spikes: Vec<_> =
            earlier.filter_map(|then| self.spike_near(then).map(|spike| (spike.0 == then, spike.1))).collect();
        spikes.sort_by(|a, b| b.1.total_cmp(&a.1));
        let seen = spikes.len();
        // The largest, unless it is a freak.
        (seen >= QUORUM && spikes.iter().any(|&(is_on_the_minute, _)| is_on_the_minute)).then(|| Repeat {
            at,
            messages: spikes[0].1.min(FREAK * spikes[1].1),
            seen,
            periods,
        })
    }

    /// The largest within a minute of `time`.
    fn spike_near(&self, time: Time) -> Option<(Time, f64)> {
        let from = self.spikes.partition_point(|&(at, _)| at < time - 60.0);
        self.spikes[from..].iter().take_while(|&&(at, _)| at <= time + 60.0).max_by(|a, b| a.1.total_cmp(&b.1)).copied()
    }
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
    fn expected(period: f64, comings: std::ops::Range<u32>, until: u32) -> Vec<u32> {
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
        assert_eq!(expected(HOUR, 5..6, 200), [0; 0]);
        assert_eq!(expected(HOUR, 1..4, 200), [3, 4, 5]);
        assert_eq!(expected(HOUR, 1..400, 600).last(), Some(&401), "though days and weeks agreed too");
        assert_eq!(expected(DAY, 1..17, 32).last(), Some(&18));
        assert_eq!(expected(7.0 * DAY, 1..3, 6), [3, 4]);
    }
}
