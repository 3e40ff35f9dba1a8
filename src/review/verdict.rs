//! From what was recorded to what it shows, and what it cannot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::promise::{Outcome, outcomes};
use super::record::{Messages, Recording};
use super::saving::{Baseline, Rate, Saving};
use crate::hindsight::{Method, predict};
use crate::io::aws::cloudwatch::MINUTES_KEPT;
use crate::io::clock;
use crate::model::{Extra, Points, Scaler, Time, timestamp};

const OF_MINUTES: &str = "The share is of minutes, not of messages.";
const FROM_FLOW: &str = "The share is estimated from SQS's counts for each minute. `guard --publish` measures it.";
const FROM_AGES: &str = "The share is estimated from arrivals, waits and the learned duration. Failed jobs count \
                         against it only in minutes when the scaler saw the queue's jobs fail or stall.";
const COARSE: &str = "Beyond 15 days CloudWatch keeps periods of five minutes, so those figures are rougher.";
const NO_BASELINE: &str = "The fleet's size in the span before is not known. Name a baseline, as in `--baseline 20`.";

#[derive(Debug, Serialize)]
pub struct Review {
    pub name: String,
    pub minutes: u64,
    /// The verdict.
    pub messages: Option<Outcome>,
    pub saving: Option<Saving>,
    /// In shadow, by replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prediction: Option<Predicted>,
    /// Of the minutes whose age is known, the share in which no message was older than its promise.
    pub on_time: Option<f64>,
    pub queues: Vec<QueueReview>,
    pub late_spells: Vec<Spell>,
    pub worker_minutes: Option<f64>,
    /// Those of `worker_minutes` that were the fallback's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_minutes: Option<f64>,
    pub peak: Option<f64>,
    pub money: Option<f64>,
    /// In shadow: what the scaler would have run, over the minutes in which both that and the fleet are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Comparison>,
    pub held_minutes: usize,
    pub unhealthy_minutes: Option<usize>,
    /// Workers that were removed while jobs may have been on them.
    pub unsafe_removals: f64,
    /// What these figures cannot say.
    pub unknown: Vec<String>,
    #[serde(skip)]
    pub recording: Recording,
    #[serde(skip)]
    pub is_shadow: bool,
}

#[derive(Debug, Serialize)]
pub struct QueueReview {
    pub queue: String,
    pub latency: f64,
    pub messages: Option<Outcome>,
    pub minutes_known: usize,
    pub on_time: Option<f64>,
    pub worst_seconds: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Spell {
    pub queue: String,
    pub from: Timestamp,
    pub to: Timestamp,
    pub minutes: usize,
    pub worst_seconds: f64,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub minutes: usize,
    pub wanted_minutes: f64,
    pub actual_minutes: f64,
    pub wanted_money: Option<f64>,
    pub actual_money: Option<f64>,
}

/// Over the minutes in which the real fleet's size is known.
#[derive(Debug, Serialize)]
pub struct Predicted {
    pub worker_minutes: f64,
    pub money: Option<f64>,
    /// The share of messages, in the worst queue.
    pub on_time: f64,
}

impl Review {
    /// By minutes alone.
    pub fn of(scaler: &Scaler, recording: Recording) -> Self {
        let minutes = ((recording.to - recording.from) / 60.0) as u64;
        let (mut queues, mut late_spells, mut in_time) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (place, ages) in &recording.ages {
            let (queue, latency) = (&scaler.queues[*place].label, scaler.queues[*place].latency.unwrap_or(f64::MAX));
            ages.iter().for_each(|&(start, age)| *in_time.entry(start as i64).or_insert(true) &= age <= latency);
            late_spells.extend(spells(queue, ages, latency));
            let on_time = share(ages.iter().map(|&(_, age)| age <= latency));
            queues.push(QueueReview {
                queue: queue.clone(),
                latency,
                messages: None,
                minutes_known: ages.len(),
                on_time,
                worst_seconds: highest(ages),
            });
        }
        late_spells.sort_by_key(|spell| spell.from);
        let (worker_minutes, fallback_minutes) = (total(&recording.workers), total(&recording.fallback));
        let of_fallback = fallback_minutes.zip(worker_minutes).map_or(0.0, |(dear, all)| dear / all.max(1.0));
        let price = Rate::of(scaler, 1.0, of_fallback).money;
        let money = |minutes: f64| price.map(|price| price * minutes / 60.0);
        let actual: BTreeMap<_, _> =
            recording.workers.iter().map(|&(start, workers)| (start as i64, workers)).collect();
        let both: Vec<_> = recording
            .wanted
            .iter()
            .filter_map(|&(start, wanted)| Some((wanted, *actual.get(&(start as i64))?)))
            .collect();
        let (wanted_minutes, actual_minutes) =
            both.iter().fold((0.0, 0.0), |sum, pair| (sum.0 + pair.0, sum.1 + pair.1));
        let mut review = Self {
            name: scaler.name.clone(),
            minutes,
            messages: None,
            saving: None,
            prediction: None,
            is_shadow: scaler.shadow,
            on_time: share(in_time.into_values()),
            queues,
            late_spells,
            worker_minutes,
            fallback_minutes,
            peak: highest(&recording.workers),
            money: worker_minutes.and_then(money),
            shadow: (scaler.shadow && !both.is_empty()).then(|| Comparison {
                minutes: both.len(),
                wanted_minutes,
                actual_minutes,
                wanted_money: money(wanted_minutes),
                actual_money: money(actual_minutes),
            }),
            held_minutes: recording.held.len(),
            unhealthy_minutes: scaler
                .health
                .then(|| recording.unhealthy.iter().filter(|&&(_, value)| value > 0.0).count()),
            unsafe_removals: total(&recording.unsafe_removals).unwrap_or(0.0),
            unknown: Vec::new(),
            recording,
        };
        review.unknown = review.caveats(scaler);
        review
    }

    pub fn with_verdict(mut self, scaler: &Scaler, messages: &Messages) -> Self {
        let (whole, each) = outcomes(scaler, messages);
        self.messages = whole;
        self.unknown.retain(|caveat| caveat != OF_MINUTES);
        let promised = scaler.queues.iter().filter(|queue| queue.latency.is_some());
        for ((review, outcome), queue) in self.queues.iter_mut().zip(each).zip(promised) {
            review.messages = outcome;
            let source = &queue.source;
            let is_recorded = source.sqs().is_some() || scaler.extras().any(|it| matches!(it, Extra::Arrivals(_)));
            self.unknown.extend(match outcome.map(|outcome| (outcome.tally.method, outcome.tally.failed)) {
                None if !source.offers().age => None,
                None if is_recorded => Some(format!("Too little was recorded of the {source} to judge its messages.")),
                None => Some(format!("A verdict on the {source} needs its arrivals, which `on_time` has published.")),
                Some((Method::Measured, _)) => None,
                Some((Method::Estimated, Some(_))) => Some(FROM_FLOW.to_owned()),
                Some((Method::Estimated, None)) => Some(FROM_AGES.to_owned()),
            });
        }
        let is_coarse = self.recording.from < clock::now() - MINUTES_KEPT;
        self.unknown.extend(is_coarse.then(|| COARSE.to_owned()));
        self.unknown.dedup();
        self
    }

    /// Against `fixed` workers; or else, in shadow, the real fleet; or else `before`. `own_cost` is for an hour.
    pub fn with_saving(
        mut self,
        scaler: &Scaler,
        messages: &Messages,
        fixed: Option<u32>,
        before: Option<Rate>,
        own_cost: f64,
    ) -> Self {
        let workers = &self.recording.workers;
        let Some((&(first, _), &(last, _))) = workers.first().zip(workers.last()) else { return self };
        let mean = |minutes: Option<f64>| minutes.unwrap_or(0.0) / workers.len() as f64;
        let actual = Rate::of(scaler, mean(self.worker_minutes), mean(self.fallback_minutes));
        let (ours, usual) = match scaler.shadow.then(|| predict(scaler, &messages.traffic, first, last + 60.0)) {
            None => (actual, before.map(|before| (Baseline::Before, before))),
            Some(Ok(prediction)) => {
                let (ours, minutes) = (Rate::of(scaler, prediction.workers, 0.0), workers.len() as f64);
                let money = ours.money.map(|money| money * minutes / 60.0);
                self.prediction =
                    Some(Predicted { worker_minutes: ours.workers * minutes, money, on_time: prediction.on_time });
                self.unknown
                    .extend(scaler.fallback.as_ref().map(|_| "The replay never needs the fallback.".to_owned()));
                (ours, Some((Baseline::Actual, actual)))
            }
            Some(Err(why)) => {
                self.unknown.push(format!("There is no prediction, since {why}."));
                return self;
            }
        };
        let baseline = fixed.map(|workers| (Baseline::Fixed, Rate::of(scaler, workers.into(), 0.0))).or(usual);
        self.saving = baseline.map(|baseline| Saving::of(scaler, baseline, ours, workers.len(), own_cost));
        self.unknown.extend(baseline.is_none().then(|| NO_BASELINE.to_owned()));
        self
    }

    /// The longest, in order of time, and how many others there are.
    pub fn longest_spells(&self, most: usize) -> (Vec<&Spell>, usize) {
        let mut spells: Vec<_> = self.late_spells.iter().collect();
        spells.sort_by_key(|spell| std::cmp::Reverse(spell.minutes));
        let shorter = spells.split_off(spells.len().min(most)).len();
        spells.sort_by_key(|spell| spell.from);
        (spells, shorter)
    }

    fn caveats(&self, scaler: &Scaler) -> Vec<String> {
        let mut caveats = Vec::new();
        // The last minutes have not reached CloudWatch.
        let missing = |known: usize| Some(self.minutes.saturating_sub(known as u64)).filter(|&missing| missing > 3);
        for queue in &scaler.queues {
            let (source, known) = (&queue.source, self.queues.iter().find(|known| known.queue == queue.label));
            caveats.extend(match known {
                None => Some(format!("The {source} has no `latency`, so there is no promise to check.")),
                Some(_) if !source.offers().age => {
                    Some(format!("The {source} shows no age, so its promise cannot be checked."))
                }
                Some(known) => missing(known.minutes_known)
                    .map(|n| format!("No age of the {source} was recorded for {n} minutes.")),
            });
        }
        caveats.extend(self.on_time.map(|_| OF_MINUTES.to_owned()));
        if let Some(minutes) = missing(self.recording.workers.len()).filter(|_| scaler.fleet().is_some()) {
            let fix = if scaler.extras().any(|extra| extra == Extra::Workers) {
                ""
            } else {
                " A group needs its group metrics turned on."
            };
            caveats.push(format!(
                "The fleet's size was not recorded for {minutes} minutes, which cost nothing here.{fix}"
            ));
        }
        if self.worker_minutes.is_some() && self.money.is_none() && scaler.price.is_some() {
            caveats.push("The fallback has no `price`, so the cost is not known.".to_owned());
        }
        caveats.extend(scaler.shadow.then(|| "In shadow, the promise and the cost are the real fleet's.".to_owned()));
        caveats
    }
}

fn share(minutes: impl Iterator<Item = bool>) -> Option<f64> {
    let (kept, all) = minutes.fold((0.0, 0.0), |(kept, all), is_kept| (kept + f64::from(is_kept), all + 1.0));
    (all > 0.0).then(|| kept / all)
}

fn total(points: &[(Time, f64)]) -> Option<f64> {
    points.iter().map(|&(_, value)| value).reduce(|a, b| a + b)
}

fn highest(points: &[(Time, f64)]) -> Option<f64> {
    points.iter().map(|&(_, value)| value).reduce(f64::max)
}

fn spells(queue: &str, ages: &Points, latency: f64) -> Vec<Spell> {
    let late: Points = ages.iter().copied().filter(|&(_, age)| age > latency).collect();
    let spells = late.chunk_by(|a, b| b.0 - a.0 == 60.0).map(|spell| Spell {
        queue: queue.to_owned(),
        from: timestamp(spell[0].0),
        to: timestamp(spell[spell.len() - 1].0 + 60.0),
        minutes: spell.len(),
        worst_seconds: highest(spell).unwrap_or(0.0),
    });
    spells.collect()
}
