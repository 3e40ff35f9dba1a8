//! Many metrics in one call, by GetMetricData. It has no free tier, so only commands use it.

use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{Metric, MetricDataQuery, MetricStat, StatusCode};

use super::cloudwatch::dimensions;
use super::{Aws, Explain};
use crate::model::{Failure, Points, Result, Series, Statistic, Time, minute_of};

const READ: &str = "cloudwatch:GetMetricData";
const MOST_QUERIES: usize = 500;

impl Aws {
    /// For each metric in turn, the value of each minute that has one, oldest first.
    pub async fn minutes_of_each(&self, metrics: &[(Series, Statistic)], from: Time, to: Time) -> Result<Vec<Points>> {
        let mut all = vec![Points::new(); metrics.len()];
        let queries: Vec<_> = metrics.iter().enumerate().map(query).collect();
        for batch in queries.chunks(MOST_QUERIES) {
            let request = self.cloudwatch().get_metric_data().set_metric_data_queries(Some(batch.to_vec()));
            let request = request.start_time(DateTime::from_secs_f64(minute_of(from)));
            let mut pages = request.end_time(DateTime::from_secs_f64(to.ceil())).into_paginator().send();
            while let Some(page) = pages.try_next().await.explain(READ, "the metrics")? {
                for result in page.metric_data_results() {
                    if let Some(code @ (StatusCode::Forbidden | StatusCode::InternalError)) = result.status_code() {
                        return Err(Failure::new(READ, "the metrics", code, "Try again, and check the permission"));
                    }
                    let place = result.id().and_then(|id| id.strip_prefix('m')?.parse::<usize>().ok());
                    if let Some(points) = place.and_then(|place| all.get_mut(place)) {
                        let starts = result.timestamps().iter().map(|time| minute_of(time.as_secs_f64()));
                        points.extend(starts.zip(result.values().iter().copied()));
                    }
                }
            }
        }
        for points in &mut all {
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        Ok(all)
    }
}

fn query((place, (series, statistic)): (usize, &(Series, Statistic))) -> MetricDataQuery {
    let metric = Metric::builder().namespace(&series.namespace).metric_name(&series.name);
    let metric = metric.set_dimensions(Some(dimensions(&series.dimensions))).build();
    // The variants are spelled as CloudWatch spells them.
    let stat = MetricStat::builder().metric(metric).period(60).stat(format!("{statistic:?}")).build();
    MetricDataQuery::builder().id(format!("m{place}")).metric_stat(stat).build()
}
