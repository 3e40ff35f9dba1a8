//! Reading metrics, by GetMetricStatistics: unlike GetMetricData, it has a free tier.

use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{self as api, Datapoint, Dimension, StandardUnit};

use super::Aws;
use crate::config::{Dimensions, Latest, Series, Statistic};
use crate::io::clock::minute_of;
use crate::model::failure::{Explain, Failure, Result};
use crate::model::observation::{Time, Timing};

pub const READ: &str = "cloudwatch:GetMetricStatistics";

/// Nothing that is counted or timed here comes near this.
const ABSURD: f64 = 1e15;

pub fn dimensions(pairs: &Dimensions) -> Vec<Dimension> {
    pairs.iter().map(|(name, value)| Dimension::builder().name(name).value(value).build()).collect()
}

impl Aws {
    /// The value of each minute from `from` until `to` that has one, oldest first.
    pub async fn minutes(
        &self,
        series: &Series,
        statistic: Statistic,
        from: Time,
        to: Time,
    ) -> Result<Vec<(Time, f64)>> {
        let (asked, value): (_, fn(&Datapoint) -> Option<f64>) = match statistic {
            Statistic::Maximum => (api::Statistic::Maximum, Datapoint::maximum),
            Statistic::Minimum => (api::Statistic::Minimum, Datapoint::minimum),
            Statistic::Average => (api::Statistic::Average, Datapoint::average),
            Statistic::Sum => (api::Statistic::Sum, Datapoint::sum),
        };
        let points = self.datapoints(series, vec![asked], from, to).await?;
        points.iter().map(|(start, point)| Ok((*start, sound(series, value(point))?))).collect()
    }

    pub async fn latest(&self, metric: &Latest, now: Time) -> Result<f64> {
        let (series, max_age) = (metric.series(), metric.max_age());
        let minutes = self.minutes(&series, metric.statistic, now - max_age.0, now).await?;
        // The current minute's sum is still growing.
        let whole = |(start, _): &&(Time, f64)| metric.statistic != Statistic::Sum || start + 60.0 <= now;
        minutes.iter().rfind(whole).map(|&(_, value)| value).ok_or_else(|| {
            let fix = "Check its publisher, its dimensions and `max_age`";
            Failure::new(READ, &series, format!("it has no value from the last {max_age}"), fix)
        })
    }

    /// Durations as workers published them, oldest first.
    pub async fn timings(&self, series: &Series, from: Time, to: Time) -> Result<Vec<Timing>> {
        let points = self.datapoints(series, vec![api::Statistic::SampleCount, api::Statistic::Sum], from, to).await?;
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
        from: Time,
        to: Time,
    ) -> Result<Vec<(Time, Datapoint)>> {
        let (from, to) = (minute_of(from), to.ceil());
        let request = self.cloudwatch().get_metric_statistics().namespace(&series.namespace).metric_name(&series.name);
        let request =
            request.set_dimensions(Some(dimensions(&series.dimensions))).set_statistics(Some(statistics)).period(60);
        let request = request.start_time(DateTime::from_secs_f64(from)).end_time(DateTime::from_secs_f64(to));
        let points = Box::pin(request.send()).await.explain(READ, series)?.datapoints.unwrap_or_default();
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
