//! Batches of values to CloudWatch.

use aws_sdk_cloudwatch::primitives::DateTime;
use aws_sdk_cloudwatch::types::{MetricDatum, StandardUnit};

use crate::config::Config;
use crate::io::aws::{Aws, Explain, cloudwatch};
use crate::io::clock::{Deadline, each};
use crate::model::{Datum, Failure, Time};

const MOST_DATA: usize = 1000;

/// A call takes 1 MB; the rest is left for the encoding.
const MOST_TEXT_BYTES: usize = 500_000;

fn text_bytes(datum: &Datum) -> usize {
    datum.name.len() + datum.dimensions.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
}

/// Publishes the data of each owner, and returns the owners whose data were refused.
pub async fn publish(
    aws: &Aws,
    Config { namespace, interval, .. }: &Config,
    owners: &[&[Datum]],
    now: Time,
    deadline: Deadline,
) -> Vec<(usize, Failure)> {
    let (call, resource) = ("cloudwatch:PutMetricData", format!("namespace {namespace:?}"));
    let encode = |datum: &Datum| {
        MetricDatum::builder()
            .metric_name(&datum.name)
            .set_dimensions(Some(cloudwatch::dimensions(&datum.dimensions)))
            .value(datum.value)
            .unit(StandardUnit::from(datum.unit))
            .timestamp(DateTime::from_secs(now as i64))
            .storage_resolution(if *interval < 60.0 { 1 } else { 60 })
            .build()
    };
    let refused = each(batches(owners), async |batch| {
        let data = batch.iter().flat_map(|&owner| owners[owner]).map(encode).collect();
        let request = aws.cloudwatch().put_metric_data().namespace(namespace).set_metric_data(Some(data));
        let sent = deadline.limit(call, &resource, async { request.send().await.explain(call, &resource) }).await;
        sent.err().map(|failure| batch.into_iter().map(move |owner| (owner, failure.clone())))
    });
    refused.await.into_iter().flatten().flatten().collect()
}

/// Owners, grouped so that each group's data fit one call.
fn batches(owners: &[&[Datum]]) -> Vec<Vec<usize>> {
    let mut batches: Vec<Vec<usize>> = Vec::new();
    let (mut count, mut bytes) = (0, 0);
    for (owner, data) in owners.iter().enumerate().filter(|(_, data)| !data.is_empty()) {
        let size = data.iter().map(text_bytes).sum::<usize>();
        (count, bytes) = (count + data.len(), bytes + size);
        match batches.last_mut() {
            Some(batch) if count <= MOST_DATA && bytes <= MOST_TEXT_BYTES => batch.push(owner),
            _ => {
                batches.push(vec![owner]);
                (count, bytes) = (data.len(), size);
            }
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Series, dimension};

    #[test]
    fn batches_respect_both_limits() {
        let sizes = |value: &str, per_owner| {
            let data = vec![Datum::new(Series::new("", "", dimension("", value)), 0.0, "Count"); per_owner];
            batches(&vec![&data[..]; 700]).iter().map(Vec::len).collect::<Vec<_>>()
        };
        assert_eq!(sizes("short", 3), [333, 333, 34]);
        assert_eq!(sizes(&"x".repeat(1000), 1), [500, 200]);
    }
}
