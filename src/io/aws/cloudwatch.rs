//! Reading metrics, by GetMetricStatistics: unlike GetMetricData, it has a free tier.

use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{
    self as api, AlarmType, CompositeAlarm, Datapoint, Dimension, DimensionFilter, MetricAlarm, StandardUnit,
};

use super::{Aws, Explain, Quota};
use crate::io::clock;
use crate::model::{DAY, Dimensions, Failure, Latest, Points, Result, Series, Statistic, Time, Timing, minute_of};

pub const READ: &str = "cloudwatch:GetMetricStatistics";

/// Nothing that is counted or timed here comes near this.
const ABSURD: f64 = 1e15;

/// In seconds.
const SETTLES: f64 = 120.0;

/// CloudWatch keeps single minutes for 15 days, less here the time that a long read may take. Then it keeps periods
/// of five, until they are `KEPT` old.
pub const MINUTES_KEPT: f64 = 15.0 * DAY - 1800.0;
pub const KEPT: f64 = 63.0 * DAY;
const COARSE: f64 = 300.0;

/// Of one call.
const MOST_POINTS: f64 = 1440.0;

pub fn dimensions(pairs: &Dimensions) -> Vec<Dimension> {
    pairs.iter().map(|(name, value)| Dimension::builder().name(name).value(value).build()).collect()
}

/// A metric with no value for this long has gone quiet, in seconds.
const QUIET: f64 = 600.0;

impl Aws {
    async fn periods(
        &self,
        series: &Series,
        statistic: Statistic,
        period: f64,
        from: Time,
        to: Time,
    ) -> Result<Points> {
        let value = match statistic {
            Statistic::Maximum => Datapoint::maximum,
            Statistic::Minimum => Datapoint::minimum,
            Statistic::Average => Datapoint::average,
            Statistic::Sum => Datapoint::sum,
            Statistic::SampleCount => Datapoint::sample_count,
        };
        // The variants are spelled as CloudWatch spells them.
        let asked = format!("{statistic:?}").as_str().into();
        let points = self.datapoints(series, vec![asked], period, from, to).await?;
        points.iter().map(|(start, point)| Ok((*start, sound(series, value(point))?))).collect()
    }

    /// The value of each minute from `from` until `to` that has one, oldest first. One call returns a day. Where single
    /// minutes are no longer kept, each has the value of its period, or its part of a sum.
    pub async fn minutes(&self, series: &Series, statistic: Statistic, from: Time, to: Time) -> Result<Points> {
        let (mut points, mut from) = (Points::new(), minute_of(from));
        let coarse_until = (to.min(clock::now() - MINUTES_KEPT) / COARSE).ceil() * COARSE;
        let parts = if matches!(statistic, Statistic::Sum | Statistic::SampleCount) { COARSE / 60.0 } else { 1.0 };
        while from < coarse_until {
            let first = (from / COARSE).floor() * COARSE;
            let until = coarse_until.min(first + MOST_POINTS * COARSE);
            for (start, value) in self.periods(series, statistic, COARSE, first, until).await? {
                let minutes = (0..COARSE as u32).step_by(60).map(|second| start + f64::from(second));
                points.extend(minutes.filter(|at| (from..to).contains(at)).map(|at| (at, value / parts)));
            }
            from = until;
        }
        while from < to {
            points.extend(self.periods(series, statistic, 60.0, from, to.min(from + DAY)).await?);
            from += DAY;
        }
        Ok(points)
    }

    /// The same, for a metric that may have no values at all. One call tells that for any number of days.
    pub async fn minutes_if_any(&self, series: &Series, statistic: Statistic, from: Time, to: Time) -> Result<Points> {
        if to - from > 2.0 * DAY && self.periods(series, statistic, DAY, from - COARSE, to + DAY).await?.is_empty() {
            return Ok(Points::new());
        }
        self.minutes(series, statistic, from, to).await
    }

    /// True if it has no value from the last ten minutes.
    pub async fn is_quiet(&self, series: &Series) -> Result<bool> {
        let now = clock::now();
        Ok(self.minutes(series, Statistic::Maximum, now - QUIET, now).await?.is_empty())
    }

    pub async fn latest(&self, metric: &Latest, now: Time) -> Result<f64> {
        let Latest { series, statistic, max_age } = metric;
        let minutes = self.minutes(series, *statistic, now - max_age.0, now).await?;
        // The current minute's sum is still growing, and AWS's own services go on adding to theirs for two more.
        let settles = if series.namespace.starts_with("AWS/") { SETTLES.min(max_age.0 - 120.0).max(0.0) } else { 0.0 };
        let whole = |(start, _): &&(Time, f64)| *statistic != Statistic::Sum || start + 60.0 + settles <= now;
        minutes.iter().rfind(whole).map(|&(_, value)| value).ok_or_else(|| {
            let fix = "Check its publisher, its dimensions and `max_age`";
            Failure::new(READ, series, format!("it has no value from the last {max_age}"), fix)
        })
    }

    /// Every alarm in the region.
    pub async fn alarms(&self) -> Result<(Vec<MetricAlarm>, Vec<CompositeAlarm>)> {
        let request = self.cloudwatch().describe_alarms().alarm_types(AlarmType::MetricAlarm);
        let pages = request.alarm_types(AlarmType::CompositeAlarm).into_paginator().send().try_collect().await;
        let pages = pages.explain("cloudwatch:DescribeAlarms", "the account")?;
        let plain = pages.iter().flat_map(|page| page.metric_alarms()).cloned().collect();
        Ok((plain, pages.iter().flat_map(|page| page.composite_alarms()).cloned().collect()))
    }

    /// The metrics of this one's name that have its dimensions among theirs, and a value from the last two weeks.
    pub async fn series_with_more_dimensions(&self, series: &Series) -> Result<Vec<Series>> {
        let filters =
            series.dimensions.iter().map(|(name, value)| DimensionFilter::builder().name(name).value(value).build());
        let request = self.cloudwatch().list_metrics().namespace(&series.namespace).metric_name(&series.name);
        let pages = request.set_dimensions(Some(filters.collect())).into_paginator().send().try_collect().await;
        let pages = pages.explain("cloudwatch:ListMetrics", series)?;
        let found = pages.iter().flat_map(|page| page.metrics()).map(|metric| {
            let pairs = metric.dimensions().iter().filter_map(|it| it.name.clone().zip(it.value.clone()));
            Series { dimensions: pairs.collect(), ..series.clone() }
        });
        Ok(found.collect())
    }

    /// Durations as workers published them, oldest first.
    pub async fn timings(&self, series: &Series, from: Time, to: Time) -> Result<Vec<Timing>> {
        let points =
            self.datapoints(series, vec![api::Statistic::SampleCount, api::Statistic::Sum], 60.0, from, to).await?;
        let timing = |point: &Datapoint| {
            let per_second = match point.unit() {
                Some(StandardUnit::Milliseconds) => 1e3,
                Some(StandardUnit::Microseconds) => 1e6,
                _ => 1.0,
            };
            let total_seconds = sound(series, point.sum())? / per_second;
            Ok(Timing { messages: sound(series, point.sample_count())?, total_seconds })
        };
        points.iter().map(|(_, point)| timing(point)).collect()
    }

    async fn datapoints(
        &self,
        series: &Series,
        statistics: Vec<api::Statistic>,
        period: f64,
        from: Time,
        to: Time,
    ) -> Result<Vec<(Time, Datapoint)>> {
        let (from, to) = (minute_of(from), to.ceil());
        let request = self.cloudwatch().get_metric_statistics().namespace(&series.namespace).metric_name(&series.name);
        let request = request
            .set_dimensions(Some(dimensions(&series.dimensions)))
            .set_statistics(Some(statistics))
            .period(period as i32);
        let request = request.start_time(DateTime::from_secs_f64(from)).end_time(DateTime::from_secs_f64(to));
        let points = self
            .paced(Quota::MetricReads, || request.send())
            .await
            .explain(READ, series)?
            .datapoints
            .unwrap_or_default();
        let dated = points.into_iter().filter_map(|point| Some((minute_of(point.timestamp?.as_secs_f64()), point)));
        let mut points: Vec<_> = dated.filter(|(start, _)| (from..to).contains(start)).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(points)
    }
}

fn sound(series: &Series, value: Option<f64>) -> Result<f64> {
    let usable = value.filter(|value| (0.0..ABSURD).contains(value));
    usable.ok_or_else(|| Failure::nonsense(READ, series, format!("{value:?} is no count or duration")))
}
