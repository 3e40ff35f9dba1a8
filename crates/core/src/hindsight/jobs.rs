//! How long jobs took: a mean for each minute, and one log-normal spread around it.

use super::traffic::{SLICE, Traffic, middle, sum};

/// A mean is taken over at least this many completions and minutes, since the count in flight is only a sample.
const STRETCH: (f64, usize) = (200.0, 30);

/// Failed messages stay in flight without being worked on, so a mean needs this share of receipts to have succeeded.
const SOUND: f64 = 0.98;

/// Jobs are stalled if none ends in the time in which this many should.
const STALL: f64 = 20.0;

/// Standard deviations of a duration's logarithm. With the usual one, a job in a hundred takes over twice the mean.
const SPREADS: [f64; 12] = [0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0, 1.2, 1.5];
const USUAL_SPREAD: f64 = 0.32;

/// A job in a hundred is this many standard deviations above the median.
const RARE: f64 = 2.33;

/// The spread is fitted to about this many minutes.
const FITTED: usize = 600;

pub struct Jobs {
    /// By minute.
    pub means: Vec<f64>,
    pub spread: f64,
}

impl Jobs {
    pub fn of(traffic: &Traffic, waits: &[f64]) -> Self {
        let (means, is_sound): (Vec<_>, Vec<_>) = means(traffic).into_iter().unzip();
        let telling: Vec<_> = (0..traffic.ages.len()).filter(|&at| is_sound[at] && traffic.running[at] > 0.0).collect();
        let mut jobs = Self { spread: stated_spread(traffic, &means), means };
        if telling.is_empty() {
            return jobs;
        }
        // SQS's age includes running jobs, so it shows how far the slowest outlast the mean.
        let misfits = SPREADS.map(|spread| {
            jobs.spread = spread;
            let minutes = telling.iter().step_by(telling.len().div_ceil(FITTED));
            let miss = |&at: &usize| (jobs.likely_age(traffic, waits, at) - traffic.ages[at]).abs();
            (minutes.map(miss).sum::<f64>(), spread)
        });
        let best = misfits.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
        Self { spread: best.map_or(USUAL_SPREAD, |(_, spread)| spread), ..jobs }
    }

    /// The share of the jobs that began `at` that take no longer than `seconds`.
    pub fn within(&self, at: f64, seconds: f64) -> f64 {
        if seconds <= 0.0 {
            return 0.0;
        }
        let mean = self.means[((at / 60.0) as usize).min(self.means.len() - 1)];
        let deviations = ((seconds / mean).ln() / self.spread + self.spread / 2.0).min(10.0);
        // Within 0.0002 of the normal distribution.
        1.0 / (1.0 + (-1.5976 * deviations - 0.070_566 * deviations.powi(3)).exp())
    }

    /// The age that the oldest unfinished message is as likely to exceed as not, given how many there were.
    fn likely_age(&self, traffic: &Traffic, waits: &[f64], minute: usize) -> f64 {
        let now = traffic.counted_at(minute);
        let earliest = now - 2.0 * traffic.ages[minute] - 10.0 * self.means[minute];
        let unfinished: Vec<_> = ((earliest / SLICE) as usize..(now / SLICE).round() as usize)
            .map(|slice| {
                let arrival = middle(slice);
                let began = arrival + waits[slice];
                (now - arrival, traffic.arrived[(arrival / 60.0) as usize] * (1.0 - self.within(began, now - began)))
            })
            .collect();
        let share_older = 1.0 - 0.5f64.powf(1.0 / (traffic.waiting[minute] + traffic.running[minute]));
        let mut older = share_older * unfinished.iter().map(|(_, count)| count).sum::<f64>();
        let oldest = unfinished.into_iter().find(|(_, count)| {
            older -= count;
            older <= 0.0
        });
        oldest.map_or(0.0, |(age, _)| age)
    }
}

impl Traffic {
    /// In seconds.
    pub fn mean_job(&self) -> f64 {
        means(self).iter().map(|mean| mean.0).sum::<f64>() / self.arrived.len() as f64
    }

    /// False where the records cannot tell how long jobs took, so that `duration` stands in.
    pub fn shows_jobs(&self) -> bool {
        means(self).iter().any(|mean| mean.1)
    }

    pub fn in_flight_minutes(&self) -> f64 {
        sum(&self.running)
    }
}

/// For each minute, whether it is in a stall. What is in flight then says nothing of a job's usual length.
fn stalls(traffic: &Traffic) -> Vec<bool> {
    let pace = sum(&traffic.completed) / sum(&traffic.running);
    let minutes: Vec<_> = traffic.completed.iter().zip(&traffic.running).collect();
    let runs = minutes.chunk_by(|a, b| *a.0 == 0.0 && *b.0 == 0.0).flat_map(|run| {
        let expected = pace * run.iter().map(|minute| minute.1).sum::<f64>();
        std::iter::repeat_n(*run[0].0 == 0.0 && expected > STALL, run.len())
    });
    runs.collect()
}

/// For each minute, time in flight over completions (Little's law), and whether its own stretch could tell that.
fn means(traffic: &Traffic) -> Vec<(f64, bool)> {
    let (mut stretches, mut from, minutes) = (Vec::new(), 0, traffic.arrived.len());
    let (mut completed, stalls) = (0.0, stalls(traffic));
    for to in 1..=minutes {
        completed += traffic.completed[to - 1];
        if to == minutes || (completed >= STRETCH.0 && to - from >= STRETCH.1 && minutes - to >= STRETCH.1) {
            let (received, running) = (sum(&traffic.received[from..to]), sum(&traffic.running[from..to]));
            let ended = received - traffic.running[to - 1];
            let is_sound =
                completed > 0.0 && running > 0.0 && completed >= SOUND * ended && !stalls[from..to].contains(&true);
            stretches.push((from..to, is_sound.then_some((running * 60.0, completed))));
            (from, completed) = (to, 0.0);
        }
    }
    let overall = stretches.iter().filter_map(|stretch| stretch.1).reduce(|a, b| (a.0 + b.0, a.1 + b.1));
    let each = stretches.into_iter().flat_map(|(minutes, own)| {
        let mean = own.or(overall).map(|(seconds, completed)| seconds / completed);
        minutes.map(move |minute| (mean.unwrap_or(traffic.believed[minute]), own.is_some()))
    });
    each.collect()
}

fn stated_spread(traffic: &Traffic, means: &[f64]) -> f64 {
    let mean = sum(means) / means.len() as f64;
    let from_longest = |longest: f64| RARE - (RARE * RARE - 2.0 * (longest / mean).ln()).max(0.0).sqrt();
    traffic.longest.map_or(USUAL_SPREAD, from_longest).clamp(SPREADS[0], SPREADS[SPREADS.len() - 1])
}
