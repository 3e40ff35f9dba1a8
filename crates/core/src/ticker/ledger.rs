//! Turns a broker's successive readings into minutes, since it keeps no history itself.

use std::collections::BTreeMap;

use crate::model::{Minute, Reading, SHORT_JOB, Scaler, Snapshot, Time, Totals, minute_of};

/// Over a longer gap between readings, in seconds, they say nothing of the time between.
const LONGEST_GAP: f64 = 180.0;

/// A usual number of running jobs is the mean of up to this many minutes.
const USUAL_MINUTES: f64 = 30.0;

/// A count that is this many standard deviations from the usual one is a change.
const CHANGE: f64 = 3.0;

/// By queue, for those whose past AWS does not keep.
#[derive(Default)]
pub struct Ledgers(BTreeMap<usize, Ledger>);

#[derive(Default)]
struct Ledger {
    opened: Option<Opening>,
    /// Since then, the running jobs at each tick.
    running: Vec<f64>,
    /// Our running jobs, and those of queues that the scaler does not read but its totals cover.
    ours: Usual,
    strangers: Usual,
    /// Completions in the last minute, as running jobs suggest them.
    presumed: f64,
    minutes: Vec<Minute>,
}

struct Opening {
    at: Time,
    totals: Totals,
    waiting: f64,
    running: f64,
    retrying: u64,
    /// Jobs that were then known to be due. They were foreseen, so they are not counted as arrivals.
    due: Vec<(Time, f64)>,
}

/// A mean of samples that starts afresh when one is no chance.
#[derive(Clone, Copy, Default)]
struct Usual {
    mean: f64,
    minutes: f64,
}

/// One queue's parts of totals that cover all.
#[derive(Clone, Copy)]
struct Shares {
    completed: f64,
    failed: f64,
}

impl Usual {
    fn with(self, sample: f64, minutes: f64) -> Self {
        let has_changed = (sample - self.mean).abs() > CHANGE * (sample.min(self.mean) + 1.0).sqrt();
        let all = if has_changed { minutes } else { (self.minutes + minutes).min(USUAL_MINUTES) };
        Self { mean: self.mean + (sample - self.mean) * minutes / all, minutes: all }
    }
}

impl Ledgers {
    pub fn minutes(&self, place: usize) -> Option<&[Minute]> {
        self.0.get(&place).map(|ledger| &ledger.minutes[..])
    }

    pub fn update(&mut self, scaler: &Scaler, seen: &Snapshot) {
        let kept = seen.queues.iter().filter_map(|queue| {
            let group = scaler.groups().iter().find(|group| group.places.contains(&queue.place));
            let guess = group.map(|it| it.guess).or(scaler.times_for_safety(queue.place).then_some(SHORT_JOB))?;
            let is_read =
                !scaler.queues[queue.place].source.is_sqs() && queue.reading.counts.waiting.number().is_some();
            is_read.then_some((queue.place, queue.reading, guess))
        });
        let kept: Vec<_> = kept.collect();
        let shared_with = |reading: &Reading| reading.totals?.shared_with;
        let shared = || kept.iter().filter(|(_, reading, _)| shared_with(reading).is_some());
        let running: f64 = shared().map(|(_, reading, _)| reading.counts.running.floor()).sum();
        for &(place, reading, _) in &kept {
            let (ledger, ours) = (self.0.entry(place).or_default(), reading.counts.running.floor());
            let strangers = (shared_with(reading).unwrap_or(0) as f64 - (running - ours)).max(0.0);
            ledger.ours = ledger.ours.with(ours, scaler.interval / 60.0);
            ledger.strangers = ledger.strangers.with(strangers, scaler.interval / 60.0);
        }

        // Failures are shared by whose retries have grown, and completions by who usually runs and does not fail.
        let share = |ours: f64, all: f64| (all > 0.0).then_some(ours / all);
        let retries: f64 = shared().map(|(place, reading, _)| self.0[place].new_retries(reading)).sum();
        let sound = |(place, reading, guess): &(usize, &Reading, f64)| {
            let ledger = &self.0[place];
            let failed = share(ledger.new_retries(reading), retries).unwrap_or(0.0) * ledger.new_failures(reading);
            (60.0 * ledger.ours.mean / guess - failed).max(0.0)
        };
        let all_sound: f64 = shared().map(sound).sum();
        let shares = kept.iter().map(|queue @ (place, reading, guess)| {
            let ledger = &self.0[place];
            let completed = share(sound(queue), all_sound + 60.0 * ledger.strangers.mean / guess).unwrap_or(0.0);
            let failed = share(ledger.new_retries(reading), retries).unwrap_or(completed);
            if shared_with(reading).is_some() {
                Shares { completed, failed }
            } else {
                Shares { completed: 1.0, failed: 1.0 }
            }
        });
        for (&(place, reading, guess), shares) in kept.iter().zip(shares.collect::<Vec<_>>()) {
            self.0.entry(place).or_default().record(seen.now, reading, shares, guess, scaler.horizon());
        }
    }
}

impl Ledger {
    /// Retries that merely stay as many are still being tried, so they count for a little.
    fn new_retries(&self, reading: &Reading) -> f64 {
        let before = self.opened.as_ref().map_or(0, |opened| opened.retrying);
        reading.retrying.saturating_sub(before) as f64 + reading.retrying as f64 / USUAL_MINUTES
    }

    /// Of all the queues in its totals, since its last minute.
    fn new_failures(&self, reading: &Reading) -> f64 {
        let rise = || reading.totals?.failed?.checked_sub(self.opened.as_ref()?.totals.failed?);
        rise().unwrap_or(0) as f64
    }

    fn record(&mut self, now: Time, reading: &Reading, shares: Shares, guess: f64, horizon: f64) {
        let (waiting, running) = (reading.counts.waiting.floor(), reading.counts.running.floor());
        let (start, totals) = (minute_of(now) - 60.0, reading.totals.unwrap_or_default());
        self.running.push(running);
        let elapsed = self.opened.as_ref().map_or(f64::MAX, |opened| now - opened.at);
        if (0.0..55.0).contains(&elapsed) || self.minutes.last().is_some_and(|last| last.start == start) {
            return;
        }
        let samples = std::mem::take(&mut self.running);
        let mean = samples.iter().sum::<f64>() / samples.len() as f64;
        let shown = reading.counts.running.number().map(|_| mean);
        let mut minute = Minute { start, waiting: Some(waiting), running: shown, ..Minute::default() };

        if let Some(opened) = self.opened.as_ref().filter(|_| (0.0..=LONGEST_GAP).contains(&elapsed)) {
            let each_minute = 60.0 / elapsed;
            // A total that fell means that the broker restarted.
            let rise = |of: fn(Totals) -> Option<u64>| {
                let rise =
                    of(totals)?.checked_sub(of(opened.totals)?).filter(|_| totals.epoch == opened.totals.epoch)?;
                Some(rise as f64 * each_minute)
            };
            let begun = (running - opened.running) * each_minute;
            let growth = (waiting - opened.waiting) * each_minute + begun;
            let (arrived, completed) = (rise(|totals| totals.arrived), rise(|totals| totals.completed));
            let failed = rise(|totals| totals.failed).map(|failed| failed * shares.failed);
            // What is not counted follows from what is: arrivals less departures make the backlog grow.
            minute.completed = (completed.map(|completed| completed * shares.completed))
                .or(reading.per_minute)
                .or(arrived.map(|arrived| (arrived - growth).max(0.0)));
            // Where no finished work shows, running jobs stand for it; but beside a backlog they may be stuck or crowded.
            self.presumed = (mean * 60.0 / guess).min(if waiting > 0.0 { self.presumed + 1.0 } else { f64::MAX });
            let left = minute.completed.unwrap_or(self.presumed) + failed.unwrap_or(0.0);
            minute.received = rise(|totals| totals.received).or(failed.map(|_| (left + begun).max(0.0)));
            let foreseen: f64 = opened.due.iter().filter(|&&(at, _)| at <= now).map(|&(_, jobs)| jobs).sum();
            let retried =
                (failed.unwrap_or(0.0) - (reading.retrying as f64 - opened.retrying as f64) * each_minute).max(0.0);
            let unforeseen = arrived.unwrap_or(left + growth) - (foreseen * each_minute).max(retried);
            minute.arrived = Some(unforeseen.max(0.0));
        }
        self.minutes.retain(|known| known.start < start && now - known.start <= horizon);
        self.minutes.push(minute);
        let due = reading.due.0.iter().copied().take_while(|&(at, _)| at <= now + LONGEST_GAP).collect();
        self.opened = Some(Opening { at: now, totals, waiting, running, retrying: reading.retrying, due });
    }
}
