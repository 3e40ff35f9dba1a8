//! One gauge's part in a tick.

use futures_util::future::OptionFuture;

use super::context::Tick;
use super::report::Outcome;
use crate::io::aws::cloudwatch;
use crate::model::{Code, Datum, Gauge, brief};
use crate::source::new_relic;

pub async fn run(tick: &Tick<'_>, gauge: &Gauge) -> Outcome {
    let mut outcome = Outcome::new(&gauge.name);
    // A hanging New Relic must leave time for the fallback.
    let patience = if gauge.fallback.is_some() { tick.read_by.halfway() } else { tick.read_by };
    let read = new_relic::read(tick.services, &gauge.new_relic);
    let (busy, reason) = match patience.limit(new_relic::READ, new_relic::label(&gauge.new_relic), read).await {
        Ok(busy) => (busy, Code::NewRelic.because(format!("New Relic says {} % busy.", brief(busy)))),
        Err(failure) => {
            let fallback = OptionFuture::from(gauge.fallback.as_ref().map(async |fallback| {
                let read = tick.services.aws.latest(&fallback.metric, tick.now);
                let value = tick.read_by.limit(cloudwatch::READ, &fallback.metric.series, read).await?;
                Ok((&fallback.metric.series.name, value / fallback.full_at * 100.0))
            }));
            let Some((metric, busy)) = fallback.await.and_then(|read| outcome.keep(read)) else {
                outcome.errors.insert(0, failure);
                return outcome;
            };
            (busy, Code::Fallback.because(format!("The fallback {metric} gives {} % busy. {failure}", brief(busy))))
        }
    };
    outcome.reasons.push(reason);
    outcome.metrics.push(Datum::new(gauge.series.clone(), busy, "Percent"));
    outcome
}
