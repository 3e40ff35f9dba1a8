//! What the worker finished, published each minute.

use std::cell::RefCell;

use aws_sdk_cloudwatch::types::{MetricDatum, StandardUnit, StatisticSet};

use super::log::failed;
use crate::io::aws::{Aws, Explain, cloudwatch};
use crate::io::clock;
use crate::model::{Time, dimension};

/// The messages that were finished since the last were published.
#[derive(Clone, Default)]
pub struct Tally {
    scaler: String,
    namespace: String,
    /// From being sent to being deleted, in seconds.
    latency: Option<f64>,
    finished: f64,
    late: f64,
    /// The sum, the least and the most of the seconds from being received to being deleted.
    seconds: Option<[f64; 3]>,
}

impl Tally {
    pub fn new(scaler: String, namespace: String, latency: Option<f64>) -> Self {
        Self { scaler, namespace, latency, ..Self::default() }
    }

    pub fn add(&mut self, sent: Option<Time>, took: f64) {
        let [sum, least, most] = self.seconds.unwrap_or([0.0, took, took]);
        self.seconds = Some([sum + took, least.min(took), most.max(took)]);
        self.finished += 1.0;
        self.late += f64::from(self.latency.zip(sent).is_some_and(|(latency, sent)| clock::now() - sent > latency));
    }
}

/// A minute in which nothing finished costs no call.
pub async fn publish(aws: &Aws, tally: &RefCell<Tally>) {
    let minute = tally.replace_with(|last| Tally::new(last.scaler.clone(), last.namespace.clone(), last.latency));
    let Some([sum, least, most]) = minute.seconds else { return };
    let dimensions = cloudwatch::dimensions(&dimension("Scaler", &minute.scaler));
    let datum =
        |name: &str, unit| MetricDatum::builder().metric_name(name).set_dimensions(Some(dimensions.clone())).unit(unit);
    let seconds = StatisticSet::builder().sample_count(minute.finished).sum(sum).minimum(least).maximum(most).build();
    let data = [
        Some(datum("Finished", StandardUnit::Count).value(minute.finished)),
        minute.latency.map(|_| datum("Late", StandardUnit::Count).value(minute.late)),
        Some(datum("JobSeconds", StandardUnit::Seconds).statistic_values(seconds)),
    ];
    let data = data.into_iter().flatten().map(|datum| datum.build()).collect();
    let sent = aws.cloudwatch().put_metric_data().namespace(&minute.namespace).set_metric_data(Some(data)).send().await;
    if let Err(failure) = sent.explain("cloudwatch:PutMetricData", format!("namespace {:?}", minute.namespace)) {
        failed(&failure, "A minute is missing from the metrics.");
    }
}
