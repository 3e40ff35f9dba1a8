//! Turns a broker's successive readings into minutes, since it keeps no history itself.

use crate::model::{Minute, QueueGroup, Reading, Scaler, Time, Totals, minute_of};

/// Over a longer gap between readings, in seconds, they say nothing of the time between.
const LONGEST_GAP: f64 = 180.0;

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    opened: Option<Opening>,
    /// Since then, at each tick: our running jobs, and those of other queues in the same totals.
    running: Vec<(f64, f64)>,
    minutes: Vec<Minute>,
}

#[derive(Debug, Clone)]
struct Opening {
    at: Time,
    totals: Totals,
    backlog: f64,
    /// Jobs that were then known to be due. They were foreseen, so they are not counted as arrivals.
    due: Vec<(Time, f64)>,
}

impl Ledger {
    pub fn record(&mut self, scaler: &Scaler, line: &QueueGroup, now: Time, reading: &Reading) {
        let Some(waiting) = reading.counts.waiting.number().map(|waiting| waiting as f64) else { return };
        let (running, totals) = (reading.counts.running.floor(), reading.totals.unwrap_or_default());
        let start = minute_of(now) - 60.0;
        self.running.push((running, totals.shared_with.unwrap_or(0) as f64));
        let elapsed = self.opened.as_ref().map_or(f64::MAX, |opened| now - opened.at);
        if (0.0..55.0).contains(&elapsed) || self.minutes.last().is_some_and(|last| last.start == start) {
            return;
        }
        let samples = std::mem::take(&mut self.running);
        let mean = |of: fn(&(f64, f64)) -> f64| samples.iter().map(of).sum::<f64>() / samples.len() as f64;
        let (ours, theirs) = (mean(|sample| sample.0), mean(|sample| sample.1));
        let shown = reading.counts.running.number().map(|_| ours);
        let mut minute = Minute { start, waiting: Some(waiting), running: shown, ..Minute::default() };

        if let Some(opened) = self.opened.as_ref().filter(|_| (0.0..=LONGEST_GAP).contains(&elapsed)) {
            let share = totals.shared_with.map_or(1.0, |_| share(scaler, line, ours, theirs));
            // A total that fell means that the broker restarted.
            let rise = |new: Option<u64>, old: Option<u64>| {
                let rise = new?.checked_sub(old?).filter(|_| totals.epoch == opened.totals.epoch)?;
                Some(rise as f64 * share * 60.0 / elapsed)
            };
            let growth = (waiting + running - opened.backlog) * 60.0 / elapsed;
            let (arrived, completed) =
                (rise(totals.arrived, opened.totals.arrived), rise(totals.completed, opened.totals.completed));
            // What is not counted follows from what is: arrivals less departures make the backlog grow.
            minute.completed = completed.or(reading.per_minute).or(arrived.map(|arrived| (arrived - growth).max(0.0)));
            minute.received = rise(totals.received, opened.totals.received);
            let left = minute.received.or(minute.completed).unwrap_or(ours * 60.0 / line.guess);
            let foreseen: f64 = opened.due.iter().filter(|&&(at, _)| at <= now).map(|&(_, jobs)| jobs).sum();
            minute.arrived = Some((arrived.unwrap_or(left + growth) - foreseen * 60.0 / elapsed).max(0.0));
        }
        self.minutes.retain(|known| known.start < start && now - known.start <= line.horizon());
        self.minutes.push(minute);
        let due = reading.due.0.iter().copied().take_while(|&(at, _)| at <= now + LONGEST_GAP).collect();
        self.opened = Some(Opening { at: now, totals, backlog: waiting + running, due });
    }

    pub fn minutes(&self) -> &[Minute] {
        &self.minutes
    }
}

/// One queue's part of totals that cover all, judged by who is running and how long each is said to take.
fn share(scaler: &Scaler, line: &QueueGroup, ours: f64, theirs: f64) -> f64 {
    let others = scaler.groups().iter().filter(|other| other.places != line.places).map(|other| other.guess);
    let (ours, theirs) = (ours / line.guess, theirs / others.reduce(f64::max).unwrap_or(line.guess));
    if ours > 0.0 { ours / (ours + theirs) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::scaler;
    use crate::model::Counts;

    #[test]
    fn totals_become_rates_and_a_restart_becomes_unknown() {
        let scaler = scaler("control: direct; latency: 300; duration: 10; scale_in: never");
        let mut ledger = Ledger::default();
        for (now, waiting, completed) in [(600.0, 0, 100), (630.0, 0, 110), (660.0, 6, 124), (720.0, 6, 3)] {
            let totals = Some(Totals { completed: Some(completed), ..Totals::default() });
            let reading = Reading { totals, ..Reading::of(Counts::exactly([waiting, 4, 0])) };
            ledger.record(&scaler, &scaler.groups()[0], now, &reading);
        }
        let rates: Vec<_> = ledger.minutes().iter().map(|minute| (minute.start, minute.completed)).collect();
        assert_eq!(rates, [(540.0, None), (600.0, Some(24.0)), (660.0, None)]);
        assert_eq!(ledger.minutes()[1].arrived, Some(30.0));
    }
}
