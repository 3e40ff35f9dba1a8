//! What the worker finished, published each minute.

use std::cell::{Cell, RefCell};

use aws_sdk_cloudwatch::types::{MetricDatum, StandardUnit, StatisticSet};

use super::Flags;
use super::log::failed;
use crate::io::aws::{Aws, Explain, cloudwatch};
use crate::io::clock;
use crate::model::{Time, dimension};

/// The messages that were finished since the last were published.
#[derive(Default)]
pub struct Tally {
    /// From being received to being deleted.
    seconds: RefCell<Vec<f64>>,
    late: Cell<f64>,
}

impl Tally {
    pub fn add(&self, sent: Option<Time>, took: f64, flags: &Flags) {
        let is_late = flags.latency.zip(sent).is_some_and(|(latency, sent)| clock::now() - sent > latency.0);
        self.late.update(|late| late + f64::from(is_late));
        self.seconds.borrow_mut().push(took);
    }

    /// A minute in which nothing finished costs no call.
    pub async fn publish(&self, aws: &Aws, Flags { publish, namespace, latency, .. }: &Flags) {
        let (mut seconds, late) = (self.seconds.take(), self.late.take());
        seconds.sort_by(f64::total_cmp);
        let (Some(scaler), Some(&least), Some(&most)) = (publish, seconds.first(), seconds.last()) else { return };
        let (finished, sum) = (seconds.len() as f64, seconds.iter().sum());
        let dimensions = Some(cloudwatch::dimensions(&dimension("Scaler", scaler)));
        let datum = |name, unit| MetricDatum::builder().metric_name(name).set_dimensions(dimensions.clone()).unit(unit);
        let seconds = StatisticSet::builder().sample_count(finished).sum(sum).minimum(least).maximum(most).build();
        let mut request = (aws.cloudwatch().put_metric_data().namespace(namespace))
            .metric_data(datum("Finished", StandardUnit::Count).value(finished).build())
            .metric_data(datum("JobSeconds", StandardUnit::Seconds).statistic_values(seconds).build());
        if latency.is_some() {
            request = request.metric_data(datum("Late", StandardUnit::Count).value(late).build());
        }
        if let Err(failure) = request.send().await.explain("cloudwatch:PutMetricData", namespace) {
            failed(&failure, "A minute is missing from the metrics.");
        }
    }
}
