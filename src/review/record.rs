//! Reads what AWS and the scaler itself recorded.

use std::collections::BTreeMap;

use crate::hindsight::{Flow, Recorded, Traffic};
use crate::io::Services;
use crate::model::{ALERT, Extra, Points, Result, Scaler, Series, Statistic, Time, dimension, sum, value_at};
use crate::source::sqs;

/// Each minute's values. What nobody recorded is empty.
#[derive(Default)]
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
    pub spent: Points,
    pub backlog: Points,
    /// By queue, where it has a promise and its arrivals were recorded.
    pub traffic: Vec<Option<Traffic>>,
    /// The messages that `guard` saw finished, and those of them that were late.
    pub timed: Option<(f64, f64)>,
    /// The minutes of each trouble, by its code. Empty too if they could not be read.
    pub troubles: BTreeMap<String, usize>,
}

/// One scaler's metrics, over one span.
struct Reader<'a> {
    services: &'a Services,
    scaler: &'a Scaler,
    from: Time,
    to: Time,
}

pub async fn read(services: &Services, scaler: &Scaler, from: Time, to: Time) -> Result<Recording> {
    let reader = Reader { services, scaler, from, to };
    let ([workers, fallback], wanted, held, unhealthy, unsafe_removals, spent, backlog, timed) = tokio::try_join!(
        reader.workers(),
        reader.own(Extra::Wanted, Statistic::Average),
        reader.own(Extra::Held, Statistic::Maximum),
        reader.own(Extra::Unhealthy, Statistic::Maximum),
        reader.own(Extra::UnsafeRemovals, Statistic::Sum),
        reader.own(Extra::Spent, Statistic::Maximum),
        reader.minutes(&scaler.metric.series, Statistic::Average),
        reader.timed(),
    )?;
    let (mut ages, mut traffic) = (Vec::new(), vec![None; scaler.queues.len()]);
    for (place, queue) in scaler.queues.iter().enumerate().filter(|(_, queue)| queue.latency.is_some()) {
        let recorded = reader.queue(place).await?;
        traffic[place] = Traffic::of(queue, &recorded);
        ages.push((place, recorded.ages));
    }
    let troubles = if sum(&unhealthy) > 0.0 { reader.troubles().await.unwrap_or_default() } else { BTreeMap::new() };
    Ok(Recording {
        from,
        to,
        ages,
        workers,
        fallback,
        wanted,
        held,
        unhealthy,
        unsafe_removals,
        spent,
        backlog,
        traffic,
        timed,
        troubles,
    })
}

/// The fleet over an equal span, just before. A gap within its record counts as no workers, so that the saving is not
/// overstated.
pub async fn read_before(services: &Services, scaler: &Scaler, from: Time, to: Time) -> Result<Option<Rate>> {
    let [workers, fallback] = Reader { services, scaler, from: from - (to - from), to: from }.workers().await?;
    let minutes = workers.first().zip(workers.last()).map(|(first, last)| (last.0 - first.0) / 60.0 + 1.0);
    Ok(minutes.map(|minutes| Rate::of(scaler, sum(&workers) / minutes, sum(&fallback) / minutes)))
}

impl Reader<'_> {
    async fn minutes(&self, series: &Series, statistic: Statistic) -> Result<Points> {
        self.services.aws.minutes_if_any(series, statistic, self.from, self.to).await
    }

    /// One of the scaler's own metrics, if its settings have it published.
    async fn own(&self, extra: Extra, statistic: Statistic) -> Result<Points> {
        match self.scaler.publishes(extra) {
            true => self.minutes(&self.scaler.series(extra), statistic).await,
            false => Ok(Points::new()),
        }
    }

    fn series(&self, name: &str) -> Series {
        Series::new(&self.scaler.metric.series.namespace, name, dimension("Scaler", &self.scaler.name))
    }

    /// Of both fleets, and of the fallback. AWS's own count comes first: the scaler's may include what never came.
    async fn workers(&self) -> Result<[Points; 2]> {
        let mut minutes = BTreeMap::<i64, [f64; 2]>::new();
        let mut note = |points: Points, write: &dyn Fn(&mut [f64; 2], f64)| {
            for (at, workers) in points {
                write(minutes.entry(at as i64).or_default(), workers);
            }
        };
        note(self.own(Extra::Workers, Statistic::Average).await?, &|sizes, both| sizes[0] = both);
        note(self.own(Extra::Fallback, Statistic::Average).await?, &|sizes, own| {
            *sizes = [(sizes[0] - own).max(0.0), own]
        });
        for (side, fleet) in self.scaler.fleets().enumerate() {
            let Some((series, statistic)) = fleet.size_metric() else { continue };
            let counted = self.minutes(&series, statistic).await?;
            match counted.first().zip(counted.last()) {
                // ECS reports nothing of a service that has no tasks.
                Some((first, last)) if statistic == Statistic::SampleCount => {
                    let all = (first.0 as i64..last.0 as i64).step_by(60).map(|at| (at as f64, 0.0));
                    note(all.chain(counted.clone()).collect(), &|sizes, tasks| sizes[side] = tasks);
                }
                // Where a group has weights, this is in their units.
                Some(_) => {
                    let units =
                        self.minutes(&Series { name: "GroupInServiceCapacity".into(), ..series }, statistic).await?;
                    note([counted, units].concat(), &|sizes, workers| sizes[side] = workers);
                }
                None => {}
            }
        }
        let both = minutes.iter().map(|(&at, sizes)| (at as f64, sizes[0] + sizes[1])).collect();
        let fallback = minutes.iter().filter(|_| self.scaler.fallback.is_some());
        Ok([both, fallback.map(|(&at, sizes)| (at as f64, sizes[1])).collect()])
    }

    async fn timed(&self) -> Result<Option<(f64, f64)>> {
        let late = self.minutes(&self.series("Late"), Statistic::Sum).await?;
        if late.is_empty() || !self.scaler.is_on_sqs() {
            return Ok(None);
        }
        // Without `--latency`, a guard counts what is finished and not what is late.
        let mut finished = self.minutes(&self.series("Finished"), Statistic::Sum).await?;
        finished.retain(|(start, _)| value_at(&late, *start).is_some());
        Ok(Some((sum(&finished), sum(&late))))
    }

    async fn troubles(&self) -> Result<BTreeMap<String, usize>> {
        let mut troubles = BTreeMap::new();
        for series in self.services.aws.series_with_more_dimensions(&self.series(ALERT)).await? {
            let minutes = self.minutes(&series, Statistic::Maximum).await?.len();
            if let Some(code) = series.dimensions.get("Reason").filter(|_| minutes > 0) {
                // Several queues may have it at once.
                let most = troubles.entry(code.clone()).or_default();
                *most = minutes.max(*most);
            }
        }
        Ok(troubles)
    }

    async fn queue(&self, place: usize) -> Result<Recorded> {
        let mut recorded = Recorded::default();
        if let Some(group) = self.scaler.groups().iter().position(|group| group.places.contains(&place)) {
            recorded.duration = self.own(Extra::Duration(group), Statistic::Average).await?;
            recorded.troubled = self.own(Extra::Trouble(group), Statistic::Maximum).await?;
        }
        let Some(queue) = self.scaler.queues[place].source.sqs() else {
            // The scaler stamps its count of a minute's arrivals at that minute's end.
            let arrived = self.own(Extra::Arrivals(place), Statistic::Average).await?.into_iter();
            let arrived = arrived.map(|(at, count)| (at - 60.0, count)).filter(|&(at, _)| at >= self.from).collect();
            return Ok(Recorded { arrived, ages: self.own(Extra::Age(place), Statistic::Maximum).await?, ..recorded });
        };
        let metric = |name, statistic| sqs::metric(&self.services.aws, queue, name, statistic, self.from, self.to);
        let (ages, arrived, received, completed, waiting, running, delayed) = tokio::try_join!(
            metric(sqs::AGE, Statistic::Maximum),
            metric(sqs::SENT, Statistic::Sum),
            metric("NumberOfMessagesReceived", Statistic::Sum),
            metric("NumberOfMessagesDeleted", Statistic::Sum),
            metric("ApproximateNumberOfMessagesVisible", Statistic::Average),
            metric("ApproximateNumberOfMessagesNotVisible", Statistic::Average),
            metric("ApproximateNumberOfMessagesDelayed", Statistic::Average),
        )?;
        Ok(Recorded { arrived, ages, flow: Some(Flow { received, completed, waiting, running, delayed }), ..recorded })
    }
}

/// A fleet's mean size, and what it costs in an hour.
#[derive(Clone, Copy)]
pub struct Rate {
    pub workers: f64,
    pub money: Option<f64>,
}

impl Rate {
    /// `fallback` of the `workers` are the fallback's.
    pub fn of(scaler: &Scaler, workers: f64, fallback: f64) -> Self {
        let fallback = fallback.min(workers);
        let dear = if fallback > 0.0 { scaler.fallback.as_ref().and_then(|it| it.price) } else { Some(0.0) };
        Self { workers, money: scaler.price.zip(dear).map(|(own, dear)| own * (workers - fallback) + dear * fallback) }
    }
}
