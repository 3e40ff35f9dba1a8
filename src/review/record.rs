//! Reads what AWS and the scaler itself recorded.

use anyhow::{Context, bail, ensure};

use crate::control::replayed;
use crate::io::Services;
use crate::model::{DurationFrom, Extra, Fleet, Need, Points, QueueGroup, Result, Scaler, Statistic, Time};
use crate::simulate::trace::{self, MOST_MESSAGES, Trace};
use crate::source::sqs;

/// Each minute's values. What nobody recorded is empty.
#[derive(Debug, Default)]
pub struct Recording {
    pub from: Time,
    pub to: Time,
    /// By queue, for those that have a promise.
    pub ages: Vec<(usize, Points)>,
    pub workers: Points,
    /// Those of `workers` that were the fallback's.
    pub fallback: Points,
    pub wanted: Points,
    pub held: Points,
    pub unhealthy: Points,
    pub backlog: Points,
}

pub async fn read(services: &Services, scaler: &Scaler, from: Time, to: Time) -> Result<Recording> {
    let (aws, needs) = (&services.aws, scaler.needs());
    let own = async |extra, statistic| match needs.contains(&Need::Publish(extra)) {
        true => aws.many_minutes(&scaler.series(extra), statistic, from, to).await,
        false => Ok(Points::new()),
    };
    let mut ages = Vec::new();
    for (place, queue) in scaler.queues.iter().enumerate().filter(|(_, queue)| queue.latency.is_some()) {
        ages.push((
            place,
            match queue.source.sqs() {
                Some(queue) => sqs::metric(aws, queue, sqs::AGE, Statistic::Maximum, from, to).await?,
                None => own(Extra::Age(place), Statistic::Maximum).await?,
            },
        ));
    }
    let (mut workers, fallback, wanted, held, unhealthy, backlog) = tokio::try_join!(
        own(Extra::Workers, Statistic::Average),
        own(Extra::Fallback, Statistic::Average),
        own(Extra::Wanted, Statistic::Average),
        own(Extra::Held, Statistic::Maximum),
        own(Extra::Unhealthy, Statistic::Maximum),
        aws.many_minutes(&scaler.metric.series, Statistic::Average, from, to),
    )?;
    // AWS's own count fills the minutes in which the scaler published none.
    if let Some((series, statistic)) = scaler.fleet().and_then(Fleet::size_metric) {
        let theirs = aws.many_minutes(&series, statistic, from, to).await?;
        workers.extend(theirs);
        workers.sort_by(|a, b| a.0.total_cmp(&b.0));
        workers.dedup_by_key(|(start, _)| *start);
    }
    Ok(Recording { from, to, ages, workers, fallback, wanted, held, unhealthy, backlog })
}

/// The scaler's queues as CloudWatch recorded them, with the duration that it would have learned at each minute.
pub async fn replay(services: &Services, scaler: &Scaler, from: Time, to: Time) -> anyhow::Result<Trace> {
    let mut messages = Vec::new();
    for (place, queue) in scaler.queues.iter().enumerate() {
        let guess = queue.duration.context("--from-cloudwatch needs the scaler's `duration` as a first guess")?;
        let Some(source) = queue.source.sqs() else {
            bail!("--from-cloudwatch replays SQS only, not the {}", queue.source)
        };
        if scaler.sources().take(place).any(|earlier| *earlier == queue.source) {
            continue;
        }
        let is_pinned = scaler.groups().iter().any(|group| group.duration_from == DurationFrom::Config);
        let duration_from = if is_pinned { DurationFrom::Config } else { DurationFrom::Queue };
        let group =
            QueueGroup { places: vec![place], label: String::new(), latency: 0.0, guess, longest: None, duration_from };
        let history = sqs::history(&services.aws, source, from, to).await?;
        let duration_at = |minute: usize| replayed(&group, &history[minute.saturating_sub(60)..=minute]).seconds;
        messages.extend(trace::replay(&history, from, place as u16, duration_at)?);
        ensure!(
            messages.len() <= MOST_MESSAGES,
            "that is more than the limit of {MOST_MESSAGES} messages; take less time"
        );
    }
    ensure!(!messages.is_empty(), "CloudWatch shows no messages sent to the queue in that time");
    messages.sort_by(|a, b| a.arrival.total_cmp(&b.arrival));
    Ok(Trace { messages, origin: Some(from) })
}
