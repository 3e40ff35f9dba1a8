//! Reads what AWS and the scaler itself recorded.

use anyhow::{Context, bail, ensure};

use super::saving::Rate;
use crate::control::replayed;
use crate::hindsight::{Flow, Recorded, Traffic};
use crate::io::Services;
use crate::model::{DurationFrom, Extra, Fleet, Need, Points, QueueGroup, Result, Scaler, Statistic, Time};
use crate::model::{Series, dimension};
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
    pub unsafe_removals: Points,
    pub backlog: Points,
}

/// What became of the messages.
pub struct Messages {
    /// By queue, where its arrivals were recorded.
    pub traffic: Vec<Option<Traffic>>,
    /// Those that `guard` saw finished, and those of them that were late.
    pub timed: Option<(f64, f64)>,
}

/// One of the scaler's own metrics, if its settings have it published.
async fn own(
    services: &Services,
    scaler: &Scaler,
    extra: Extra,
    of: Statistic,
    from: Time,
    to: Time,
) -> Result<Points> {
    match scaler.needs().contains(&Need::Publish(extra)) {
        true => services.aws.many_minutes(&scaler.series(extra), of, from, to).await,
        false => Ok(Points::new()),
    }
}

pub async fn read(services: &Services, scaler: &Scaler, from: Time, to: Time) -> Result<Recording> {
    let (aws, own) = (&services.aws, |extra, statistic| own(services, scaler, extra, statistic, from, to));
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
    let (workers, fallback, wanted, held, unhealthy, unsafe_removals, backlog) = tokio::try_join!(
        workers(services, scaler, from, to),
        own(Extra::Fallback, Statistic::Average),
        own(Extra::Wanted, Statistic::Average),
        own(Extra::Held, Statistic::Maximum),
        own(Extra::Unhealthy, Statistic::Maximum),
        own(Extra::UnsafeRemovals, Statistic::Sum),
        aws.many_minutes(&scaler.metric.series, Statistic::Average, from, to),
    )?;
    Ok(Recording { from, to, ages, workers, fallback, wanted, held, unhealthy, unsafe_removals, backlog })
}

async fn workers(services: &Services, scaler: &Scaler, from: Time, to: Time) -> Result<Points> {
    let mut workers = own(services, scaler, Extra::Workers, Statistic::Average, from, to).await?;
    // AWS's own count fills the minutes in which the scaler published none.
    if let Some((series, statistic)) = scaler.fleet().and_then(Fleet::size_metric) {
        workers.extend(services.aws.many_minutes(&series, statistic, from, to).await?);
        workers.sort_by(|a, b| a.0.total_cmp(&b.0));
        workers.dedup_by_key(|(start, _)| *start);
    }
    Ok(workers)
}

/// The fleet over an equal span, just before. A gap within its record counts as no workers: ECS reports nothing then,
/// and so the saving is not overstated.
pub async fn read_before(services: &Services, scaler: &Scaler, from: Time, to: Time) -> Result<Option<Rate>> {
    let (from, to) = (from - (to - from), from);
    let workers = workers(services, scaler, from, to).await?;
    let fallback = own(services, scaler, Extra::Fallback, Statistic::Average, from, to).await?;
    let minutes = workers.first().zip(workers.last()).map(|(first, last)| (last.0 - first.0) / 60.0 + 1.0);
    Ok(minutes.map(|minutes| Rate::of(scaler, sum(&workers) / minutes, sum(&fallback) / minutes)))
}

pub async fn read_messages(services: &Services, scaler: &Scaler, recording: &Recording) -> Result<Messages> {
    let mut traffic = Vec::new();
    for (place, queue) in scaler.queues.iter().enumerate() {
        traffic.push(match recording.ages.iter().find(|(known, _)| *known == place) {
            Some((_, ages)) => {
                let recorded = read_queue(services, scaler, place, recording.from, recording.to).await?;
                Traffic::of(queue, &Recorded { ages: ages.clone(), ..recorded })
            }
            None => None,
        });
    }
    let guards = async |name| {
        let series = Series::new(&scaler.metric.series.namespace, name, dimension("Scaler", &scaler.name));
        services.aws.many_minutes(&series, Statistic::Sum, recording.from, recording.to).await
    };
    let may_be_guarded = scaler.sources().all(|source| source.sqs().is_some());
    let late = if may_be_guarded { guards("Late").await? } else { Points::new() };
    if late.is_empty() {
        return Ok(Messages { traffic, timed: None });
    }
    // Without `--latency`, a guard counts what is finished and not what is late.
    let mut finished = guards("Finished").await?;
    finished.retain(|(start, _)| late.binary_search_by(|point| point.0.total_cmp(start)).is_ok());
    Ok(Messages { traffic, timed: Some((sum(&finished), sum(&late))) })
}

async fn read_queue(services: &Services, scaler: &Scaler, place: usize, from: Time, to: Time) -> Result<Recorded> {
    let own = |extra, statistic| own(services, scaler, extra, statistic, from, to);
    let mut recorded = Recorded::default();
    if let Some(group) = scaler.groups().iter().position(|group| group.places.contains(&place)) {
        recorded.duration = own(Extra::Duration(group), Statistic::Average).await?;
        recorded.troubled = own(Extra::Trouble(group), Statistic::Maximum).await?;
    }
    let Some(queue) = scaler.queues[place].source.sqs() else {
        // The scaler stamps its count of a minute's arrivals at that minute's end.
        let arrived = own(Extra::Arrivals(place), Statistic::Average).await?.into_iter();
        let arrived = arrived.map(|(at, count)| (at - 60.0, count)).filter(|&(at, _)| at >= from).collect();
        return Ok(Recorded { arrived, ..recorded });
    };
    let metric = |name, statistic| sqs::metric(&services.aws, queue, name, statistic, from, to);
    let (arrived, received, completed, waiting, running, delayed) = tokio::try_join!(
        metric(sqs::SENT, Statistic::Sum),
        metric("NumberOfMessagesReceived", Statistic::Sum),
        metric("NumberOfMessagesDeleted", Statistic::Sum),
        metric("ApproximateNumberOfMessagesVisible", Statistic::Average),
        metric("ApproximateNumberOfMessagesNotVisible", Statistic::Average),
        metric("ApproximateNumberOfMessagesDelayed", Statistic::Average),
    )?;
    Ok(Recorded { arrived, flow: Some(Flow { received, completed, waiting, running, delayed }), ..recorded })
}

fn sum(points: &Points) -> f64 {
    points.iter().map(|&(_, value)| value).sum()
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
