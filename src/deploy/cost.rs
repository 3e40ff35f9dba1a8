//! What a configuration costs to run. Every price is here.

use std::collections::HashSet;

use serde::Serialize;

use crate::config::{Config, DurationFrom, Scaler, Source};
use crate::metric;

pub const PRICES_OF: &str = "late 2026 in us-east-1, on x86_64, before the free tier";

const LAMBDA_REQUEST: f64 = 0.20 / 1e6;
const LAMBDA_GB_SECOND: f64 = 0.000_016_666_7;
const METRIC: f64 = 0.30;
const ALARM: f64 = 0.10;
const HIGH_RESOLUTION_ALARM: f64 = 0.30;
const CLOUDWATCH_REQUEST: f64 = 0.01 / 1e3;
const SQS_REQUEST: f64 = 0.40 / 1e6;
const FIFO_REQUEST: f64 = 0.50 / 1e6;
const LOG_MEGABYTE: f64 = (0.50 + 0.03) / 1e3;

const MINUTES: f64 = 30.0 * 24.0 * 60.0;
const GIGABYTES: f64 = 0.125;

/// Assumed, not measured on Lambda: a tick's seconds, and the bytes logged for each entry and each invocation.
const TICK: f64 = 0.2;
const TICK_PER_ENTRY: f64 = 0.005;
const LOG_LINE: f64 = 400.0;
const LAMBDA_LINES: f64 = 600.0;

#[derive(Serialize)]
pub struct Charge {
    pub item: &'static str,
    pub quantity: f64,
    pub usd: f64,
}

pub fn monthly(config: &Config) -> Vec<Charge> {
    let (ticks, entries) = (MINUTES * 60.0 / config.interval, config.entries.len() as f64);
    let (clusters, gauges) = (config.clusters.len() as f64, &config.gauges);
    let sum = |each: &dyn Fn(&Scaler) -> usize| config.scalers.iter().map(each).sum::<usize>() as f64;
    let sources: HashSet<_> = config.scalers.iter().flat_map(|scaler| &scaler.sources).collect();
    let count = |is: &dyn Fn(&Source) -> bool| sources.iter().filter(|source| is(source)).count() as f64;
    let queues = |fifo| count(&|source| matches!(source, Source::Sqs(sqs) if sqs.queue.is_fifo() == fifo));

    // Between the ticks of one invocation the function waits, and is billed.
    let seconds = 60.0 - config.interval + TICK + TICK_PER_ENTRY * entries;
    let metrics = entries + sum(&|scaler| scaler.extras().count());
    let tracking_alarms = |fast| {
        sum(&|scaler| {
            2 * usize::from(scaler.is_tracked() && (metric::policy_period(scaler, config.interval) < 60.0) == fast)
        })
    };
    let gauge_alarms = 2.0 * gauges.iter().filter(|gauge| gauge.scales.is_some()).count() as f64;
    let alarms = 2.0 + tracking_alarms(false) + sum(&|scaler| scaler.health.into()) + clusters + gauge_alarms;
    let each_tick =
        (metrics / 1000.0).ceil() + 2.0 * clusters + count(&|source| matches!(source, Source::Cloudwatch(_)));
    let megabytes = (ticks * entries * LOG_LINE + MINUTES * LAMBDA_LINES) / 1e6;

    let lines = [
        ("Lambda requests", MINUTES, LAMBDA_REQUEST),
        ("Lambda GB-seconds (estimate)", MINUTES * seconds * GIGABYTES, LAMBDA_GB_SECOND),
        ("Custom metrics", metrics, METRIC),
        ("Alarms", alarms, ALARM),
        ("High-resolution alarms", tracking_alarms(true), HIGH_RESOLUTION_ALARM),
        ("CloudWatch requests", ticks * each_tick + MINUTES * sum(&reads_each_minute), CLOUDWATCH_REQUEST),
        ("SQS requests", ticks * queues(false), SQS_REQUEST),
        ("SQS FIFO requests", ticks * queues(true), FIFO_REQUEST),
        ("Log megabytes (estimate)", megabytes, LOG_MEGABYTE),
    ];
    let used = lines.into_iter().filter(|&(_, quantity, _)| quantity > 0.0);
    used.map(|(item, quantity, price)| Charge { item, quantity, usd: quantity * price }).collect()
}

fn reads_each_minute(scaler: &Scaler) -> usize {
    let queues =
        scaler.sources.iter().filter(|source| matches!(source, Source::Sqs(_)) && scaler.reads_queue_history());
    3 * queues.count() + usize::from(scaler.control.learns() && matches!(scaler.duration_from, DurationFrom::Metric(_)))
}
