//! One gauge's part in a tick.

use super::context::Tick;
use super::report::Outcome;
use crate::io::aws::cloudwatch;
use crate::model::{Code, Datum, Fallback, Gauge, brief};
use crate::source::new_relic;

pub async fn run(tick: &Tick<'_>, gauge: &Gauge) -> Outcome {
    let mut outcome = Outcome::new(&gauge.name);
    // A hanging New Relic must leave time for the fallback.
    let patience = if gauge.fallback.is_some() { tick.read_by.halfway() } else { tick.read_by };
    let read = new_relic::read(tick.services, &gauge.new_relic);
    let (busy, reason) = match patience.limit(new_relic::READ, &gauge.new_relic, read).await {
        Ok(busy) => (busy, Code::NewRelic.because(format!("New Relic says {} % busy.", brief(busy)))),
        Err(failure) => {
            let Some(Fallback { metric, full_at }) = &gauge.fallback else {
                return Outcome::failed(&gauge.name, failure);
            };
            let read = tick.services.aws.latest(metric, tick.now);
            let Some(value) = outcome.keep(tick.read_by.limit(cloudwatch::READ, &metric.series, read).await) else {
                outcome.errors.insert(0, failure);
                return outcome;
            };
            let (metric, busy) = (&metric.series.name, value / full_at * 100.0);
            (busy, Code::Fallback.because(format!("The fallback {metric} gives {} % busy. {failure}", brief(busy))))
        }
    };
    outcome.reasons.push(reason);
    outcome.metrics.push(Datum::new(gauge.series.clone(), busy, "Percent"));
    outcome
}
