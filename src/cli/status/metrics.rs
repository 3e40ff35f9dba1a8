//! Ticks as far as the metrics show them: numbers without reasons.

use std::collections::{BTreeSet, HashMap};

use super::tick::{Subject, Tick};
use crate::io::aws::Aws;
use crate::model::{Code, Extra, Points, Result, Scaler, Series, Sqs, Statistic, Time, sum};
use crate::source::sqs;
use crate::tick::QueueAge;

pub const CAVEAT: &str = "Where the reason is `?`, the numbers come from the function's metrics and from AWS's own, \
                          to the minute, and workers may include those just ordered. Only the log has the reasons.";

/// AWS's own metrics trail the function's by up to this many seconds.
const LAG: f64 = 300.0;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Figure {
    Value,
    Own(Extra),
    /// These are AWS's. A number is a queue's place.
    FleetSize,
    Waiting(usize),
    Running(usize),
    Age(usize),
}

/// Adds a tick for each minute, after those already known, in which a subject published anything.
pub async fn read(aws: &Aws, mut subjects: Vec<&mut Subject<'_>>, from: Time, to: Time) -> Result<()> {
    let asked: Vec<_> = subjects.iter().map(|subject| metrics_of(subject, aws.region())).collect();
    let metrics: Vec<_> = asked.iter().flatten().map(|(_, metric)| metric.clone()).collect();
    let mut answers = aws.minutes_of_each(&metrics, from, to).await?.into_iter();
    for (subject, asked) in subjects.iter_mut().zip(asked) {
        let record: HashMap<_, _> = asked.into_iter().map(|(figure, _)| figure).zip(&mut answers).collect();
        let own = record.iter().filter(|(figure, _)| matches!(figure, Figure::Value | Figure::Own(_)));
        let minutes: BTreeSet<_> = own.flat_map(|(_, points)| points).map(|&(start, _)| start as u64).collect();
        for start in minutes.into_iter().map(|start| start as f64) {
            if !subject.has_ticked_since(start) {
                subject.add(tick(subject.scaler, &record, start));
            }
        }
    }
    Ok(())
}

pub async fn count_unsafe_removals(aws: &Aws, subjects: &mut [Subject<'_>], from: Time, to: Time) -> Result<()> {
    let series = |subject: &Subject| {
        let scaler = subject.scaler.filter(|scaler| scaler.publishes(Extra::UnsafeRemovals))?;
        Some((scaler.series(Extra::UnsafeRemovals), Statistic::Sum))
    };
    let (counted, metrics): (Vec<_>, Vec<_>) =
        subjects.iter_mut().filter_map(|it| series(it).map(|series| (it, series))).unzip();
    for (subject, points) in counted.into_iter().zip(aws.minutes_of_each(&metrics, from, to).await?) {
        subject.unsafe_removals = sum(&points);
    }
    Ok(())
}

fn metrics_of(subject: &Subject, region: &str) -> Vec<(Figure, (Series, Statistic))> {
    let highest = |figure, series| (figure, (series, Statistic::Maximum));
    let mut metrics = vec![highest(Figure::Value, subject.series.clone())];
    let Some(scaler) = subject.scaler else { return metrics };
    let is_shown = |extra: &Extra| {
        use Extra::*;
        matches!(extra, Workers | Wanted | Unhealthy | Held | Fallback | Spent | Age(_))
    };
    metrics.extend(scaler.extras().filter(is_shown).map(|extra| highest(Figure::Own(extra), scaler.series(extra))));
    if !scaler.publishes(Extra::Workers) {
        metrics.extend(scaler.fleet().and_then(|fleet| Some((Figure::FleetSize, fleet.size_metric()?))));
    }
    for (place, source) in scaler.sources().enumerate() {
        // A queue elsewhere has its metrics there, and one here may bear its name.
        let is_here = |it: &&Sqs| it.role.is_none() && it.queue.region.as_ref().is_none_or(|its| its == region);
        let Some(queue) = source.sqs().filter(is_here) else { continue };
        metrics.extend([
            highest(Figure::Waiting(place), queue.series("ApproximateNumberOfMessagesVisible")),
            highest(Figure::Running(place), queue.series("ApproximateNumberOfMessagesNotVisible")),
            highest(Figure::Age(place), queue.series(sqs::AGE)),
        ]);
    }
    metrics
}

fn tick(scaler: Option<&Scaler>, record: &HashMap<Figure, Points>, at: Time) -> Tick {
    let value = |figure: Figure| {
        let lag = if matches!(figure, Figure::Value | Figure::Own(_)) { 0.0 } else { LAG };
        record.get(&figure)?.iter().rfind(|(start, _)| (at - lag..=at).contains(start)).map(|&(_, value)| value)
    };
    let bare = Tick { at, value: value(Figure::Value), ..Tick::default() };
    let Some(scaler) = scaler else { return bare };
    let count = |figure| value(figure).map(|value| value as u64);
    let places = || 0..scaler.queues.len();
    let ages = || {
        let age = |place| value(Figure::Own(Extra::Age(place))).or(value(Figure::Age(place)));
        places().filter_map(move |place| Some((place, age(place)?)))
    };
    let pressed = QueueAge::most_pressed(scaler, ages());
    let fallback_workers = count(Figure::Own(Extra::Fallback));
    let both = count(Figure::Own(Extra::Workers)).or(count(Figure::FleetSize));
    Tick {
        is_unhealthy: count(Figure::Own(Extra::Unhealthy)) > Some(0),
        waiting: places().map(|place| count(Figure::Waiting(place))).sum(),
        running: places().map(|place| count(Figure::Running(place))).sum(),
        oldest_seconds: ages().map(|(_, age)| age).reduce(f64::max),
        age: pressed.as_ref().map(|pressed| pressed.age),
        promise: pressed.as_ref().map(|pressed| pressed.promise),
        queue: pressed.map(|pressed| pressed.queue),
        workers: both.map(|both| both.saturating_sub(fallback_workers.unwrap_or(0))),
        wanted: count(Figure::Own(Extra::Wanted)),
        fallback_workers,
        spent: value(Figure::Own(Extra::Spent)),
        codes: Vec::from_iter(value(Figure::Own(Extra::Held)).map(|_| Code::Hold.name())),
        ..bare
    }
}
