//! The sentences that the text and the page share.

use itertools::Itertools;

use super::promise::Outcome;
use super::saving::Total;
use super::verdict::{Baseline, Review, Saving, Spending};
use crate::hindsight::Method;
use crate::model::{Seconds, Time, timestamp};
use crate::simulate::percent;

/// So many late spells of each scaler are listed. JSON has all.
const MOST_SPELLS: usize = 10;

pub fn clock(time: Time) -> String {
    timestamp(time).strftime("%-d %b %Y %H:%M").to_string()
}

pub fn verdict(outcome: Option<Outcome>) -> &'static str {
    outcome.map_or("unknown", |outcome| if outcome.kept { "kept" } else { "missed" })
}

pub fn share(outcome: Outcome) -> String {
    let Outcome { tally, promised, .. } = outcome;
    let failed = tally.failed.filter(|&failed| failed > 0.0);
    let failed = failed.map(|failed| format!(" {failed} were dead-lettered, expired or purged.")).unwrap_or_default();
    let method = if tally.method == Method::Measured { "measured" } else { "estimated" };
    let (share, promised) = (percent(tally.on_time), percent(promised));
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

/// For each total, a headline and what it covers.
pub fn totals(reviews: &[Review]) -> impl Iterator<Item = (String, String)> {
    Total::of(reviews).into_iter().map(|Total { scalers, baseline_money, money, predicted }| {
        let mut scope = format!("Scalers covered: {scalers} of {}, net of their own cost.", reviews.len());
        if baseline_money > 0.0 {
            scope =
                format!("That is {:.0} % of {baseline_money:.2} USD. {scope}", 100.0 * money.abs() / baseline_money);
        }
        (gain(money, predicted), scope)
    })
}

/// What is unknown is a dash.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

pub fn cell(number: Option<f64>, decimals: usize) -> String {
    or_dash(number.map(|number| format!("{number:.decimals$}")))
}

/// With its header. An estimate sets today beside the replay.
pub fn table(reviews: &[Review], is_estimate: bool) -> Vec<Vec<String>> {
    let header = match is_estimate {
        true => "NAME,TODAY IS,ON TIME,WORKERS,COST,ON TIME AFTER,WORKERS AFTER,COST AFTER,SAVING",
        false => "NAME,PROMISE,ON TIME,WORKER-MINUTES,PEAK,COST,SAVING",
    };
    let rows = reviews.iter().map(|review| {
        let saving = review.saving.as_ref();
        let of_saving = |number: fn(&Saving) -> Option<f64>, decimals| cell(saving.and_then(number), decimals);
        let (on_time, gain) =
            (or_dash(review.messages.map(|it| percent(it.tally.on_time))), of_saving(|it| it.money, 2));
        if !is_estimate {
            let name = format!("{}{}", review.name, if review.is_shadow { " (shadow)" } else { "" });
            let (minutes, peak, money) = (cell(review.worker_minutes, 0), cell(review.peak, 0), cell(review.money, 2));
            return vec![name, verdict(review.messages).to_owned(), on_time, minutes, peak, money, gain];
        }
        let today = saving.map_or("unknown", |saving| match saving.against {
            Baseline::Policy => "replayed",
            Baseline::Fixed => "fixed",
            _ => "recorded",
        });
        let after = review.prediction.as_ref();
        vec![
            review.name.clone(),
            today.to_owned(),
            on_time,
            of_saving(|it| Some(it.baseline_workers), 1),
            of_saving(|it| it.baseline_money, 2),
            or_dash(after.map(|it| percent(it.on_time))),
            cell(saving.map(|it| it.workers).or(after.map(|it| it.worker_minutes / review.minutes as f64)), 1),
            cell(after.and_then(|it| it.money), 2),
            gain,
        ]
    });
    [header.split(',').map(str::to_owned).collect()].into_iter().chain(rows).collect()
}

/// What was guessed, and what is unknown. Each sentence comes once, with the scalers that it holds for unless it is all.
pub fn notes(reviews: &[Review]) -> [(&'static str, Vec<String>); 2] {
    let gather = |of: fn(&Review) -> &Vec<String>| {
        let mut lines = Vec::new();
        for sentence in reviews.iter().flat_map(of).sorted().dedup() {
            let names = Vec::from_iter(reviews.iter().filter(|it| of(it).contains(sentence)).map(|it| &*it.name));
            lines.push(if names.len() == reviews.len() {
                sentence.clone()
            } else {
                format!("{sentence} ({})", names.join(", "))
            });
        }
        lines
    };
    [("What was guessed", gather(|it| &it.guessed)), ("What the records do not show", gather(|it| &it.unknown))]
}

pub fn saving(saving: &Saving) -> String {
    let Saving { baseline_workers, workers, scaler_money, .. } = saving;
    let baseline = match saving.against {
        Baseline::Fixed => format!("a fixed fleet of {baseline_workers}"),
        Baseline::Before => format!("{baseline_workers:.1} in the same span before"),
        Baseline::Actual => format!("the {baseline_workers:.1} that ran"),
        Baseline::Policy => format!("{baseline_workers:.1} by a replay of today's policies"),
    };
    let ran = if saving.predicted { "By replay it would run" } else { "It ran" };
    let sizes = format!("{ran} {workers:.1} workers on average, against {baseline}.");
    let sizes = format!("{sizes} That covers {:.1} hours.", saving.minutes as f64 / 60.0);
    match saving.workers_money.zip(saving.baseline_money) {
        Some((ours, theirs)) => format!(
            "{sizes} It comes to {ours:.2} USD for workers and {scaler_money:.2} for the scaler, against {theirs:.2}."
        ),
        None => format!("{sizes} Give each fleet a `price` to see that in money."),
    }
}

/// What is worth saying after the verdict and the saving.
pub fn details(review: &Review) -> Vec<String> {
    let several = review.queues.iter().filter(|_| review.queues.len() > 1);
    let mut lines: Vec<_> =
        several.filter_map(|queue| Some(format!("{}: {}", queue.queue, share(queue.messages?)))).collect();
    let by_minutes = review.on_time.filter(|_| review.messages.is_none());
    lines.extend(by_minutes.map(|share| format!("No message was overdue in {} of the minutes.", percent(share))));
    for (replay, whose) in [(&review.prediction, "the scaler"), (&review.policy, "today's policies")] {
        lines.extend(
            replay
                .as_ref()
                .map(|it| format!("In the replay of {whose}, {} of messages are on time.", percent(it.on_time))),
        );
    }
    lines.extend(review.shadow.as_ref().filter(|_| review.prediction.is_none()).map(|shadow| {
        let (minutes, wanted, actual) = (shadow.minutes, shadow.wanted_minutes, shadow.actual_minutes);
        format!(
            "Over {minutes} minutes in shadow it wanted {wanted:.0} worker-minutes, and the fleet ran {actual:.0}. \
             That is not a forecast, since the scaler sized for the backlog that the real fleet left."
        )
    }));
    lines
        .extend(review.fallback_minutes.map(|minutes| format!("The fallback ran {minutes:.0} of the worker-minutes.")));
    lines.extend(review.on_demand_money.zip(review.money).map(|(dear, paid)| {
        format!("{} against the same workers on On-Demand, at {dear:.2}.", gain(dear - paid, false))
    }));
    lines.extend(review.budget.as_ref().and_then(|Spending { per_day, days }| {
        let (date, most) = days.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let (reached, all) = (days.values().filter(|spent| *spent >= per_day).count(), days.len());
        Some(format!("The dearest day, {date}, cost {most:.2} of a budget of {per_day}. {reached} of {all} days reached the budget."))
    }));
    if review.unsafe_removals > 0.0 {
        lines.push(format!(
            "{} workers were removed while jobs may have been on them. A killed job may not count as late.",
            review.unsafe_removals
        ));
    }
    if review.held_minutes > 0 {
        lines.push(format!("A hold was in force for {} min.", review.held_minutes));
    }
    if let Some(minutes @ 1..) = review.unhealthy_minutes {
        let causes = review.troubles.iter().map(|(code, minutes)| format!("`{code}` for {minutes}")).join(", ");
        let no_cause = "no cause was found. That needs cloudwatch:ListMetrics, within two weeks";
        lines.push(format!("Unhealthy for {minutes} minutes: {}.", if causes.is_empty() { no_cause } else { &causes }));
    }
    let longest = review.late_spells.iter().sorted_by_key(|spell| std::cmp::Reverse(spell.minutes)).take(MOST_SPELLS);
    let shorter = review.late_spells.len() - longest.len();
    lines.extend(longest.sorted_by_key(|spell| spell.from).map(|spell| {
        let (from, worst) = (clock(spell.from.as_second() as f64), Seconds(spell.worst_seconds));
        format!("Late from {from} for {} min: {}, up to {worst}.", spell.minutes, spell.queue)
    }));
    if shorter > 0 {
        lines.push(format!("{shorter} shorter spells are not listed."));
    }
    lines
}
