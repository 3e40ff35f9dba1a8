//! From what was recorded to what it shows, and what it cannot.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::record::Recording;
use crate::model::{Points, Scaler, Time, timestamp};

#[derive(Debug, Serialize)]
pub struct Review {
    pub name: String,
    pub minutes: u64,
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
    /// What these figures cannot say.
    pub unknown: Vec<String>,
    #[serde(skip)]
    pub recording: Recording,
}

#[derive(Debug, Serialize)]
pub struct QueueReview {
    pub queue: String,
    pub latency: f64,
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

impl Review {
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
                minutes_known: ages.len(),
                on_time,
                worst_seconds: highest(ages),
            });
        }
        late_spells.sort_by_key(|spell| spell.from);
        let (worker_minutes, fallback_minutes) = (total(&recording.workers), total(&recording.fallback));
        let price = mean_price(scaler, fallback_minutes.zip(worker_minutes));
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
            unknown: Vec::new(),
            recording,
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
            caveats.extend(match known {
                None => Some(format!("The {source} has no `latency`, so there is no promise to check.")),
                Some(_) if !source.offers().age => {
                    Some(format!("The {source} shows no age, so its promise cannot be checked."))
                }
                Some(known) => missing(known.minutes_known)
                    .map(|n| format!("No age of the {source} was recorded for {n} minutes.")),
            });
        }
        if self.on_time.is_some() {
            let (is_sqs, is_other) =
                (|s: &crate::model::Source| s.sqs().is_some(), |s: &crate::model::Source| s.sqs().is_none());
            caveats.push("The share is of minutes, not of messages.".to_owned());
            let parked =
                "SQS's age includes messages that wait for a retry, and leaves out those received three times.";
            caveats.extend(scaler.sources().any(is_sqs).then(|| parked.to_owned()));
            let waiting = "A broker's age is of the oldest waiting job, so the time that it then runs is not seen.";
            caveats.extend(scaler.sources().any(is_other).then(|| waiting.to_owned()));
        }
        if let Some(minutes) = missing(self.recording.workers.len()).filter(|_| scaler.fleet().is_some()) {
            let fix = if scaler.extras().any(|extra| extra == crate::model::Extra::Workers) {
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
        if scaler.shadow {
            let open_loop =
                "In shadow the promise is the real fleet's, and what was wanted is for the backlog that it left.";
            caveats.push(self.shadow.as_ref().map_or("No wanted capacity was recorded.", |_| open_loop).to_owned());
        }
        caveats
    }
}

fn share(minutes: impl Iterator<Item = bool>) -> Option<f64> {
    let (kept, all) = minutes.fold((0.0, 0.0), |(kept, all), is_kept| (kept + f64::from(is_kept), all + 1.0));
    (all > 0.0).then(|| kept / all)
}

/// Of a worker for an hour, given the fallback's worker-minutes and those of both fleets.
fn mean_price(scaler: &Scaler, minutes: Option<(f64, f64)>) -> Option<f64> {
    let Some((of_fallback, of_both)) = minutes.filter(|&(of_fallback, _)| of_fallback > 0.0) else {
        return scaler.price;
    };
    let share = (of_fallback / of_both).min(1.0);
    Some((1.0 - share) * scaler.price? + share * scaler.fallback.as_ref()?.price?)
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
