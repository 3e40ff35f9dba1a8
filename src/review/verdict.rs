//! From what was recorded to what it shows, and what it cannot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::promise::{Outcome, outcomes};
use super::record::{Rate, Recording};
use crate::hindsight::Method;
use crate::io::aws::cloudwatch::MINUTES_KEPT;
use crate::io::clock;
use crate::model::{Budget, Extra, Points, Scaler, sum, timestamp, value_at};

const FROM_FLOW: &str = "The share is estimated from SQS's counts for each minute. `guard --publish` measures it.";
const FROM_AGES: &str = "The share is estimated from arrivals, waits and the learned duration. Failed jobs count \
                         against it only in minutes when the scaler saw the queue's jobs fail or stall.";
const COARSE: &str = "Beyond 15 days CloudWatch keeps periods of five minutes, so those figures are rougher.";

#[derive(Default, Serialize)]
pub struct Review {
    pub name: String,
    pub minutes: u64,
    /// The verdict.
    pub messages: Option<Outcome>,
    pub saving: Option<Saving>,
    /// The scaler's replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prediction: Option<Predicted>,
    /// The replay of the present policies, where the fleet's size was not recorded.
    pub policy: Option<Predicted>,
    /// Of the minutes whose age is known, the share in which no message was older than its promise.
    pub on_time: Option<f64>,
    pub queues: Vec<QueueReview>,
    pub late_spells: Vec<LatePeriod>,
    pub worker_minutes: Option<f64>,
    /// Those of `worker_minutes` that were the fallback's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback_minutes: Option<f64>,
    pub peak: Option<f64>,
    pub money: Option<f64>,
    /// What the same workers would have cost at the fallback's price.
    pub on_demand_money: Option<f64>,
    pub budget: Option<Spending>,
    /// In shadow: what the scaler would have run, over the minutes in which both that and the fleet are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Comparison>,
    pub held_minutes: usize,
    pub unhealthy_minutes: Option<usize>,
    /// The minutes of each cause, by its code.
    pub troubles: BTreeMap<String, usize>,
    /// Workers that were removed while jobs may have been on them.
    pub unsafe_removals: f64,
    /// What a replay took for granted.
    pub guessed: Vec<String>,
    /// What these figures cannot say.
    pub unknown: Vec<String>,
    #[serde(skip)]
    pub recording: Recording,
    #[serde(skip)]
    pub is_shadow: bool,
}

#[derive(Serialize)]
pub struct QueueReview {
    pub queue: String,
    pub latency: f64,
    pub messages: Option<Outcome>,
    pub minutes_known: usize,
    pub on_time: Option<f64>,
    pub worst_seconds: Option<f64>,
}

#[derive(Serialize)]
pub struct LatePeriod {
    pub queue: String,
    pub from: Timestamp,
    pub to: Timestamp,
    pub minutes: usize,
    pub worst_seconds: f64,
}

#[derive(Default, Serialize)]
pub struct Comparison {
    pub minutes: usize,
    pub wanted_minutes: f64,
    pub actual_minutes: f64,
    pub wanted_money: Option<f64>,
    pub actual_money: Option<f64>,
}

#[derive(Serialize)]
pub struct Spending {
    pub per_day: f64,
    /// By date, in the budget's zone. The first and the last may be partial.
    pub days: BTreeMap<String, f64>,
}

impl Spending {
    /// The function's own sum also has the hours before the span, and the sizes have those that it missed.
    fn of(scaler: &Scaler, budget: &Budget, recording: &Recording) -> Self {
        let date = |at| timestamp(at).to_zoned(budget.zone.clone()).date().to_string();
        let mut days = BTreeMap::<_, f64>::new();
        for (place, &(at, workers)) in recording.workers.iter().enumerate() {
            let rate = Rate::of(scaler, workers, recording.fallback.get(place).map_or(0.0, |point| point.1));
            *days.entry(date(at)).or_default() += rate.money.unwrap_or(0.0) / 60.0;
        }
        for &(at, spent) in &recording.spent {
            let sum = days.entry(date(at)).or_insert(spent);
            *sum = spent.max(*sum);
        }
        Self { per_day: budget.per_day, days }
    }
}

impl Review {
    pub fn of(scaler: &Scaler, mut recording: Recording) -> Self {
        let (messages, outcomes) = outcomes(scaler, &recording);
        let (mut queues, mut late_spells, mut in_time) = (Vec::new(), Vec::new(), BTreeMap::new());
        for ((place, ages), messages) in recording.ages.iter().zip(outcomes) {
            let (queue, latency) = (&scaler.queues[*place].label, scaler.queues[*place].latency.unwrap_or(f64::MAX));
            for &(start, age) in ages {
                *in_time.entry(start as i64).or_insert(true) &= age <= latency;
            }
            late_spells.extend(spells(queue, ages, latency));
            let (on_time, worst_seconds) = (share(ages.iter().map(|&(_, age)| age <= latency)), highest(ages));
            queues.push(QueueReview {
                queue: queue.clone(),
                latency,
                messages,
                minutes_known: ages.len(),
                on_time,
                worst_seconds,
            });
        }
        late_spells.sort_by_key(|spell| spell.from);
        let total = |points: &Points| points.first().map(|_| sum(points));
        let (worker_minutes, fallback_minutes) = (total(&recording.workers), total(&recording.fallback));
        let price = Rate::of(scaler, 1.0, sum(&recording.fallback) / sum(&recording.workers).max(1.0)).money;
        let money = |minutes: f64| price.map(|price| price * minutes / 60.0);
        let mut shadow = Comparison::default();
        for &(start, wanted) in &recording.wanted {
            let Some(actual) = value_at(&recording.workers, start) else { continue };
            shadow.minutes += 1;
            shadow.wanted_minutes += wanted;
            shadow.actual_minutes += actual;
        }
        (shadow.wanted_money, shadow.actual_money) = (money(shadow.wanted_minutes), money(shadow.actual_minutes));
        let mut review = Self {
            name: scaler.name.clone(),
            minutes: ((recording.to - recording.from) / 60.0) as u64,
            messages,
            is_shadow: scaler.shadow,
            on_time: share(in_time.into_values()),
            queues,
            late_spells,
            worker_minutes,
            fallback_minutes,
            peak: highest(&recording.workers),
            money: worker_minutes.and_then(money),
            on_demand_money: scaler.fallback.as_ref().and_then(|it| Some(it.price? * worker_minutes? / 60.0)),
            budget: scaler.budget.as_ref().map(|budget| Spending::of(scaler, budget, &recording)),
            shadow: (scaler.shadow && shadow.minutes > 0).then_some(shadow),
            held_minutes: recording.held.len(),
            unhealthy_minutes: scaler.health.then(|| sum(&recording.unhealthy) as usize),
            troubles: std::mem::take(&mut recording.troubles),
            unsafe_removals: sum(&recording.unsafe_removals),
            recording,
            ..Self::default()
        };
        review.unknown = review.caveats(scaler);
        review
    }

    fn caveats(&self, scaler: &Scaler) -> Vec<String> {
        let mut caveats = Vec::new();
        // The last minutes have not reached CloudWatch.
        let missing = |known: usize| Some(self.minutes.saturating_sub(known as u64)).filter(|&missing| missing > 3);
        for queue in &scaler.queues {
            let (source, known) = (&queue.source, self.queues.iter().find(|known| known.queue == queue.label));
            let Some(known) = known.filter(|_| source.offers().age) else {
                let why = known.map_or(
                    "has no `latency`, so there is no promise to check",
                    |_| "shows no age, so its promise cannot be checked",
                );
                caveats.push(format!("The {source} {why}."));
                continue;
            };
            caveats.extend(
                missing(known.minutes_known).map(|n| format!("No age of the {source} was recorded for {n} minutes.")),
            );
            let is_recorded = source.is_sqs() || scaler.extras().any(|it| matches!(it, Extra::Arrivals(_)));
            caveats.extend(match known.messages.map(|outcome| (outcome.tally.method, outcome.tally.failed)) {
                None if is_recorded => Some(format!("Too little was recorded of the {source} to judge its messages.")),
                None => Some(format!("A verdict on the {source} needs its arrivals. Set `on_time` to record them.")),
                Some((Method::Measured, _)) => None,
                Some((Method::Estimated, failed)) => Some(failed.map_or(FROM_AGES, |_| FROM_FLOW).to_owned()),
            });
        }
        if self.recording.from < clock::now() - MINUTES_KEPT {
            caveats.push(COARSE.to_owned());
        }
        if let Some(minutes) = missing(self.recording.workers.len()).filter(|_| scaler.fleet().is_some()) {
            caveats.push(format!("The fleet's size was not recorded for {minutes} minutes. For an Auto Scaling group, turn on group metrics."));
        }
        if self.worker_minutes.is_some() && self.money.is_none() {
            let unpriced = if scaler.price.is_some() { "fallback" } else { "scaler" };
            caveats.push(format!("The {unpriced} has no `price`, so the cost is not known."));
        }
        caveats
    }
}

fn share(minutes: impl Iterator<Item = bool>) -> Option<f64> {
    let (kept, all) = minutes.fold((0.0, 0.0), |(kept, all), is_kept| (kept + f64::from(is_kept), all + 1.0));
    (all > 0.0).then(|| kept / all)
}

fn highest(points: &[(f64, f64)]) -> Option<f64> {
    points.iter().map(|&(_, value)| value).reduce(f64::max)
}

fn spells(queue: &str, ages: &Points, latency: f64) -> Vec<LatePeriod> {
    let late: Points = ages.iter().copied().filter(|&(_, age)| age > latency).collect();
    let spells = late.chunk_by(|a, b| b.0 - a.0 == 60.0).map(|spell| LatePeriod {
        queue: queue.to_owned(),
        from: timestamp(spell[0].0),
        to: timestamp(spell[spell.len() - 1].0 + 60.0),
        minutes: spell.len(),
        worst_seconds: highest(spell).unwrap_or(0.0),
    });
    spells.collect()
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// `--baseline`.
    Fixed,
    /// The fleet over an equal span, just before.
    Before,
    /// The fleet as it ran.
    Actual,
    /// The fleet's present policies, by replay.
    Policy,
}

/// A replay's result.
#[derive(Serialize)]
pub struct Predicted {
    pub worker_minutes: f64,
    pub money: Option<f64>,
    /// The share of messages, in the worst queue.
    pub on_time: f64,
    #[serde(skip)]
    pub sizes: Points,
}

#[derive(Serialize)]
pub struct Saving {
    pub against: Baseline,
    /// By replay.
    pub predicted: bool,
    /// Those in which the fleet's size is known. The rest count on neither side.
    pub minutes: usize,
    pub baseline_workers: f64,
    pub workers: f64,
    pub baseline_money: Option<f64>,
    pub workers_money: Option<f64>,
    /// Its part of what the function, its metrics and its alarms cost, in USD.
    pub scaler_money: f64,
    /// Net of that. Negative for a loss.
    pub money: Option<f64>,
}
