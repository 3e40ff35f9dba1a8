//! What one scaler has read from CloudWatch. Reads cost money and quota, so each is made only when it can matter.

use std::collections::HashMap;

use futures_util::future::try_join_all;

use super::context::Tick;
use crate::control::{Memory, Recalled, is_fresh};
use crate::io::aws::cloudwatch::READ;
use crate::model::{DAY, Extra, Minute, Need, Reading, Result, Scaler, Sqs, Statistic, Time, Timing, minute_of};
use crate::source::sqs;

/// The seconds between reads of an age: while messages wait or are old, and otherwise.
const AGE_EVERY: f64 = 50.0;
const AGE_WHEN_CALM: f64 = 290.0;

/// An age only adds to a decision, so it is not waited for longer than this.
const AGE_PATIENCE: f64 = 1.5;

/// So many failed reads of an age in a row are an error, since `late` is off meanwhile.
const AGE_TRIES: u32 = 3;

#[derive(Default)]
pub struct Past {
    /// By queue.
    minutes: HashMap<usize, Vec<Minute>>,
    pub timings: Vec<Timing>,
    ages: HashMap<usize, Age>,
    /// The last tick at which it had room to read history.
    pub served_at: Time,
}

#[derive(Default, Clone, Copy)]
struct Age {
    /// The last that was known, and of when.
    known: Option<(Time, f64)>,
    read_at: Time,
    failures_in_a_row: u32,
}

impl Past {
    pub fn minutes(&self, place: usize) -> &[Minute] {
        self.minutes.get(&place).map_or(&[], Vec::as_slice)
    }

    pub fn reads(needs: &[Need]) -> usize {
        let reads = needs.iter().map(|need| match need {
            Need::History(..) => sqs::HISTORY_READS,
            Need::Timings(_) => 1,
            _ => 0,
        });
        reads.sum()
    }

    pub async fn read(&mut self, tick: &Tick<'_>, scaler: &Scaler, needs: &[Need<'_>]) -> Result<()> {
        let (aws, from) = (&tick.services.aws, tick.now - scaler.horizon());
        let queues = needs.iter().filter_map(|need| need.try_as_history());
        let minutes = try_join_all(
            queues.map(async |(place, queue)| Ok((place, sqs::history(aws, queue, from, tick.now).await?))),
        );
        let timed = needs.iter().filter_map(|need| need.try_as_timings());
        let timings = try_join_all(timed.map(|series| aws.timings(series, from, tick.now)));
        let read = async { tokio::try_join!(minutes, timings) };
        let (minutes, timings) = tick.read_by.limit(READ, "the queue's metrics", read).await?;
        (self.minutes, self.timings) = (minutes.into_iter().collect(), timings.concat());
        Ok(())
    }

    pub fn age(&self, place: usize, now: Time) -> Option<f64> {
        self.ages.get(&place)?.known.filter(|&(at, _)| is_fresh(at, now)).map(|(_, seconds)| seconds)
    }

    /// Reads the age of the oldest message, if it can have reached half the promise. A slow or failed read is
    /// made again soon, so only a refusal or a run of failures is an error. That is then tried, and reported, at each tick.
    pub async fn update_age(
        &mut self,
        tick: &Tick<'_>,
        place: usize,
        queue: &Sqs,
        reading: &Reading,
        latency: f64,
    ) -> Result<()> {
        let (age, now, counts) = (self.ages.entry(place).or_default(), tick.now, reading.counts);
        if counts.waiting.number().zip(counts.running.number()) == Some((0, 0)) {
            age.known = Some((now, 0.0));
        }
        let may_matter = age.known.is_none_or(|(at, seconds)| seconds + now - at > latency / 2.0);
        let is_waiting = counts.waiting.floor() > 0.0;
        let is_old = age.known.is_some_and(|(_, seconds)| seconds > latency / 2.0);
        let every = if is_waiting || is_old { AGE_EVERY } else { AGE_WHEN_CALM };
        if !may_matter || (0.0..every).contains(&(now - age.read_at)) || !tick.allowance.take(1, is_waiting) {
            return Ok(());
        }
        let read = sqs::metric(&tick.services.aws, queue, sqs::AGE, Statistic::Maximum, now - 600.0, now);
        let read = tick.read_by.within(AGE_PATIENCE).limit(READ, "", read).await;
        age.failures_in_a_row = if read.is_ok() { 0 } else { age.failures_in_a_row + 1 };
        let points = match read {
            Err(failure) if failure.denied || age.failures_in_a_row >= AGE_TRIES => return Err(failure),
            read => read.unwrap_or_default(),
        };
        age.read_at = now;
        // A point from before the queue was last seen empty is of a message that has gone.
        let newest = points.last().copied();
        age.known = newest.filter(|&(at, _)| age.known.is_none_or(|(known, _)| at >= known)).or(age.known);
        Ok(())
    }
}

pub fn recall_reads(needs: &[Need]) -> usize {
    let reads = needs.iter().map(|need| match need {
        Need::Recall(_) => 1,
        Need::Calendar(_) => (Memory::CALENDAR / DAY).ceil() as usize,
        _ => 0,
    });
    reads.sum()
}

/// What the scaler published before its memory was lost.
pub async fn recall(tick: &Tick<'_>, scaler: &Scaler, needs: &[Need<'_>]) -> Result<Recalled> {
    let (aws, now, mut recalled) = (&tick.services.aws, tick.now, Recalled::default());
    let read = async {
        for need in needs {
            match *need {
                Need::Recall(extra) => {
                    let from = scaler.recalls_from(extra, now);
                    let points = aws.minutes(&scaler.series(extra), Statistic::Maximum, from, now).await?;
                    recalled.extras.push((extra, points));
                }
                Need::Calendar(place) => {
                    let (from, to) = (now - Memory::CALENDAR, minute_of(now) - 120.0);
                    let points = match scaler.queues[place].source.sqs() {
                        Some(queue) => sqs::metric(aws, queue, sqs::SENT, Statistic::Sum, from, to).await,
                        None => {
                            aws.minutes(&scaler.series(Extra::Arrivals(place)), Statistic::Maximum, from, now).await
                        }
                    };
                    recalled.arrivals.push((place, points?));
                }
                _ => {}
            }
        }
        Ok(())
    };
    tick.read_by.limit(READ, "the scaler's own metrics", read).await?;
    Ok(recalled)
}
