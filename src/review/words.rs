//! The sentences that the text and the page share.

use super::Review;
use super::promise::Outcome;
use super::saving::{Baseline, Saving};
use crate::hindsight::Method;
use crate::model::{Time, timestamp};
use crate::simulate::percent;

pub fn clock(time: Time) -> String {
    timestamp(time).strftime("%-d %b %Y %H:%M").to_string()
}

pub fn verdict(outcome: Option<Outcome>) -> &'static str {
    outcome.map_or("unknown", |outcome| if outcome.kept { "kept" } else { "missed" })
}

pub fn method(outcome: Outcome) -> &'static str {
    if outcome.tally.method == Method::Measured { "measured" } else { "estimated" }
}

pub fn share(outcome: Outcome) -> String {
    let Outcome { tally, promised, .. } = outcome;
    let failed = tally.failed.filter(|&failed| failed > 0.0);
    let failed = failed.map(|failed| format!(" {failed} were dead-lettered, expired or purged.")).unwrap_or_default();
    let (share, promised, method) = (percent(tally.on_time), percent(promised), method(outcome));
    format!("{share} of {} messages were done on time ({method}), against {promised} promised.{failed}", tally.total)
}

/// Such as "Saved 12.30 USD".
pub fn gain(money: f64, is_predicted: bool) -> String {
    let money = if money.abs() < 0.005 { 0.0 } else { money };
    match (money >= 0.0, is_predicted) {
        (true, false) => format!("Saved {money:.2} USD"),
        (true, true) => format!("Would save {money:.2} USD"),
        (false, false) => format!("Cost {:.2} USD more", -money),
        (false, true) => format!("Would cost {:.2} USD more", -money),
    }
}

pub fn saving(saving: &Saving) -> String {
    let Saving { baseline_workers, workers, scaler_money, .. } = saving;
    let baseline = match saving.against {
        Baseline::Fixed => format!("a fixed fleet of {baseline_workers}"),
        Baseline::Before => format!("{baseline_workers:.1} in the same span before"),
        Baseline::Actual => format!("the {baseline_workers:.1} that ran"),
    };
    let ran = if saving.predicted { "By replay it would run" } else { "It ran" };
    let sizes = format!("{ran} {workers:.1} workers on average, against {baseline}.");
    let sizes = format!("{sizes} That covers the {:.1} hours that were recorded.", saving.minutes as f64 / 60.0);
    saving.workers_money.zip(saving.baseline_money).map_or_else(
        || format!("{sizes} Give each fleet a `price` to see that in money."),
        |(ours, theirs)| {
            format!(
                "{sizes} It comes to {ours:.2} USD for workers and {scaler_money:.2} for the scaler, against {theirs:.2}."
            )
        },
    )
}

/// What is worth saying after the verdict and the saving.
pub fn details(review: &Review) -> Vec<String> {
    let several = review.queues.iter().filter(|_| review.queues.len() > 1);
    let mut lines: Vec<_> =
        several.filter_map(|queue| Some(format!("{}: {}", queue.queue, share(queue.messages?)))).collect();
    let by_minutes = review.on_time.filter(|_| review.messages.is_none());
    lines.extend(by_minutes.map(|share| format!("No message was overdue in {} of the minutes.", percent(share))));
    let predicted = review.prediction.as_ref().map(|prediction| percent(prediction.on_time));
    lines.extend(predicted.map(|share| format!("In the replay, where no job fails, {share} of messages are on time.")));
    lines.extend(review.shadow.as_ref().filter(|_| review.prediction.is_none()).map(|shadow| {
        let (minutes, wanted, actual) = (shadow.minutes, shadow.wanted_minutes, shadow.actual_minutes);
        format!(
            "Over {minutes} minutes in shadow it wanted {wanted:.0} worker-minutes, and the fleet ran {actual:.0}. \
             That is no forecast: it was for the backlog that the real fleet left."
        )
    }));
    lines
        .extend(review.fallback_minutes.map(|minutes| format!("The fallback ran {minutes:.0} of the worker-minutes.")));
    lines.extend(Some(review.unsafe_removals).filter(|&workers| workers > 0.0).map(|workers| {
        format!("{workers} workers were removed while jobs may have been on them. A killed job may not count as late.")
    }));
    lines.extend((review.held_minutes > 0).then(|| format!("Under a hold for {} minutes.", review.held_minutes)));
    let unhealthy = review.unhealthy_minutes.filter(|&minutes| minutes > 0);
    lines.extend(unhealthy.map(|minutes| format!("Unhealthy for {minutes} minutes.")));
    lines
}
