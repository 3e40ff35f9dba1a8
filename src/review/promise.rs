//! The share of messages done on time, against the share promised.

use serde::Serialize;

use super::record::Recording;
use crate::hindsight::Tally;
use crate::model::Scaler;

/// Without `on_time`, this share counts as keeping the promise, as it does in `simulate`.
const USUAL_SHARE: f64 = 0.99;

#[derive(Clone, Copy, Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub tally: Tally,
    pub promised: f64,
    pub kept: bool,
}

/// Of the whole scaler, and of each of its queues that has a promise. A busy queue cannot make up for another.
pub fn outcomes(scaler: &Scaler, recording: &Recording) -> (Option<Outcome>, Vec<Option<Outcome>>) {
    let promised = scaler.on_time().unwrap_or(USUAL_SHARE);
    let judge = |tally: Tally| Outcome { tally, promised, kept: tally.on_time >= promised - 1e-9 };
    let queues: Vec<_> = (scaler.queues.iter().zip(&recording.traffic))
        .filter_map(|(queue, traffic)| Some(traffic.as_ref().zip(Some(queue.latency?))))
        .collect();
    let known: Vec<_> = queues.iter().flatten().copied().collect();
    let measured = recording.timed.and_then(|(finished, late)| Tally::measured(finished, late, &known));
    // Workers count for the scaler, not for each queue.
    let tally = |queue: &Option<_>| {
        let estimated = || queue.and_then(|(traffic, latency)| Tally::estimated(traffic, latency));
        measured.filter(|_| queues.len() == 1).or_else(estimated)
    };
    let each: Vec<_> = queues.iter().map(|queue| tally(queue).map(judge)).collect();
    let whole = measured.or_else(|| each.iter().flatten().map(|queue| queue.tally).reduce(Tally::and)).map(judge);
    let whole = whole.map(|whole| Outcome { kept: whole.kept && each.iter().flatten().all(|it| it.kept), ..whole });
    // SQS records nothing of a queue that is idle. Any other queue with no record may have broken the promise.
    let has_unseen = (scaler.queues.iter().zip(&recording.traffic))
        .any(|(queue, traffic)| queue.latency.is_some() && traffic.is_none() && !queue.source.is_sqs());
    (whole.filter(|whole| !(whole.kept && has_unseen)), each)
}
