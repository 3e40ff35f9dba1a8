//! What the scaler saved against a baseline, or by replay what it would have.

use serde::Serialize;

use super::record::Rate;
use super::verdict::{Baseline, Predicted, Review, Saving};
use crate::hindsight::{Prediction, Rival, predict};
use crate::model::{Scaler, brief, sum};

const NO_BASELINE: &str = "There is no fleet size to compare with. Name one, as in `--baseline 20`.";

/// What a scaler is set beside. The first that is there counts: `fixed`, `rival`, the real fleet in a replay, `before`.
#[derive(Default)]
pub struct BaselineInputs {
    pub fixed: Option<u32>,
    pub rival: Option<Rival>,
    pub before: Option<Rate>,
    /// The scaler has not run the fleet, so its own side is a replay.
    pub replays: bool,
    /// Its part of what the function costs, for an hour.
    pub own_cost: f64,
    pub guessed: Vec<String>,
}

/// Of the scalers whose saving is known in money.
#[derive(Serialize)]
pub struct Total {
    pub predicted: bool,
    pub scalers: usize,
    pub baseline_money: f64,
    pub money: f64,
}

impl Total {
    /// What was saved, and what would have been, where there is any.
    pub fn of(reviews: &[Review]) -> Vec<Self> {
        let totals = [false, true].map(|predicted| {
            let savings = reviews.iter().filter_map(|it| it.saving.as_ref()).filter(|it| it.predicted == predicted);
            let (theirs, saved): (Vec<_>, Vec<_>) = savings.filter_map(|it| it.baseline_money.zip(it.money)).unzip();
            Self { predicted, scalers: saved.len(), baseline_money: theirs.iter().sum(), money: saved.iter().sum() }
        });
        totals.into_iter().filter(|total| total.scalers > 0).collect()
    }
}

impl Review {
    pub fn with_saving(mut self, scaler: &Scaler, inputs: BaselineInputs) -> Self {
        let BaselineInputs { fixed, rival, before, replays, own_cost, guessed } = inputs;
        let (recording, workers) = (&self.recording, &self.recording.workers);
        let (span, minutes) = match workers.first().zip(workers.last()).filter(|_| rival.is_none()) {
            Some((first, last)) => ((first.0, last.0 + 60.0), workers.len()),
            None => ((recording.from, recording.to), self.minutes as usize),
        };
        let hours = minutes as f64 / 60.0;
        let actual = self
            .worker_minutes
            .map(|all| Rate::of(scaler, all / minutes as f64, sum(&recording.fallback) / minutes as f64));
        let (mut ours, mut usual) = (actual, before.map(|before| (Baseline::Before, before)));
        if replays {
            let replay = |rival| {
                let Prediction { workers, on_time, mut sizes } = predict(scaler, &recording.traffic, span, rival)?;
                for size in &mut sizes {
                    size.0 += span.0 - recording.from;
                }
                let rate = Rate::of(scaler, workers, 0.0);
                let (worker_minutes, money) = (workers * minutes as f64, rate.money.map(|money| money * hours));
                anyhow::Ok((rate, Predicted { worker_minutes, money, on_time, sizes }))
            };
            let replayed =
                replay(None).inspect_err(|why| self.unknown.push(format!("There is no replay, since {why}.")));
            let theirs;
            (ours, self.prediction) = replayed.ok().unzip();
            (theirs, self.policy) = ours.and(rival.as_ref()).and_then(|rival| replay(Some(rival)).ok()).unzip();
            usual = theirs.map(|rate| (Baseline::Policy, rate)).or(actual.map(|rate| (Baseline::Actual, rate)));
            self.guessed = ours.map(|_| [guessed, self.guesses(scaler)].concat()).unwrap_or_default();
        }
        let Some(ours) = ours else { return self };
        // A fleet that is always there cannot be bought on Spot.
        let on_demand = |workers| Rate::of(scaler, workers, if scaler.fallback.is_some() { workers } else { 0.0 });
        let Some((against, baseline)) = fixed.map(|it| (Baseline::Fixed, on_demand(it.into()))).or(usual) else {
            self.unknown.push(NO_BASELINE.to_owned());
            return self;
        };
        let [baseline_money, workers_money] = [baseline, ours].map(|rate| rate.money.map(|money| money * hours));
        self.saving = Some(Saving {
            against,
            predicted: replays,
            minutes,
            baseline_workers: baseline.workers,
            workers: ours.workers,
            baseline_money,
            workers_money,
            scaler_money: own_cost * hours,
            money: baseline_money.zip(workers_money).map(|(theirs, ours)| theirs - ours - own_cost * hours),
        });
        self
    }

    /// What the replay takes for granted.
    fn guesses(&self, scaler: &Scaler) -> Vec<String> {
        let mut guesses = vec![
            "In the replay, each minute's messages arrive at random moments, no job fails, and no launch is refused."
                .to_owned(),
            "The replay takes `startup` and `concurrency` from the file, or their defaults.".to_owned(),
        ];
        let mut in_flight = 0.0;
        for (queue, traffic) in scaler.queues.iter().zip(&self.recording.traffic) {
            let Some(traffic) = traffic.as_ref().filter(|_| queue.source.is_sqs()) else { continue };
            in_flight += traffic.in_flight_minutes();
            let text =
                "SQS's counts do not show how long jobs took, so `duration` stands in. Many retries can cause that.";
            if !traffic.shows_jobs() {
                guesses.push(text.to_owned());
            }
        }
        let held = self.worker_minutes.filter(|_| self.policy.is_none()).map(|minutes| brief(in_flight / minutes));
        if let Some(held) = held
            && held > 1.1 * scaler.slots
        {
            guesses.push(format!("Each worker held {held} messages on average, which is more than `concurrency`. So the replay runs too many workers."));
        }
        guesses
    }
}
