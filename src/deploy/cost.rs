//! What a configuration costs to run. Every price is here.

use std::collections::HashSet;

use serde::Serialize;

use crate::config::Config;
use crate::model::{Extra, Need, Scaler, Source, policy_period};
use crate::source::sqs::HISTORY_READS;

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
const NAT_HOUR: f64 = 0.045;

/// Of the month that a bill is for.
pub const HOURS: f64 = 30.0 * 24.0;
const MINUTES: f64 = HOURS * 60.0;
const GIGABYTES: f64 = 0.125;

/// Assumed, not measured on Lambda: a tick's seconds, the bytes logged for each entry and each invocation, and the
/// hours between cold starts.
const TICK: f64 = 0.2;
const TICK_PER_ENTRY: f64 = 0.005;
const LOG_LINE: f64 = 400.0;
const LAMBDA_LINES: f64 = 600.0;
const HOURS_WARM: f64 = 2.0;

/// With nothing waiting, a scaler reads its history once in this many minutes, and an age once in this many.
const STEADY_HISTORY: f64 = 15.0;
const STEADY_AGE: f64 = 5.0;

/// Calls for two weeks of arrivals.
const CALENDAR_READS: f64 = 15.0;

#[derive(Serialize)]
pub struct Charge {
    pub item: &'static str,
    pub quantity: f64,
    pub usd: f64,
}

#[derive(Serialize)]
pub struct Bill {
    pub prices: &'static str,
    /// For a month in which nothing waits, and `startup` proves right.
    pub lines: Vec<Charge>,
    pub usd: f64,
    /// If every fleet changed size, and had every kind of metric and an alert for each queue, all month.
    pub busiest_usd: f64,
    /// A function in a VPC reaches AWS through a NAT gateway or endpoints. Most VPCs already pay for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nat_usd: Option<f64>,
}

pub fn monthly(config: &Config) -> Bill {
    let total = |lines: &[Charge]| lines.iter().map(|line| line.usd).sum();
    let lines = charges(config, false);
    let has_server = config.sources().any(|source| source.server().is_some());
    Bill {
        prices: PRICES_OF,
        usd: total(&lines),
        busiest_usd: total(&charges(config, true)),
        nat_usd: has_server.then_some(HOURS * NAT_HOUR),
        lines,
    }
}

fn charges(config: &Config, is_busiest: bool) -> Vec<Charge> {
    let (ticks, entries) = (MINUTES * 60.0 / config.interval, config.entries.len() as f64);
    let (clusters, gauges) = (config.clusters.len() as f64, &config.gauges);
    let sum = |each: &dyn Fn(&Scaler) -> f64| config.scalers.iter().map(each).sum::<f64>();
    let sources: HashSet<_> = config.sources().collect();
    let count = |is: &dyn Fn(&Source) -> bool| sources.iter().filter(|source| is(source)).count() as f64;
    let queues = |fifo| count(&|source| source.sqs().is_some_and(|sqs| sqs.queue.is_fifo() == fifo));

    // Between the ticks of one invocation the function waits, and is billed.
    let seconds = 60.0 - config.interval + TICK + TICK_PER_ENTRY * entries;
    // A metric is billed by the hours in which it is published.
    let is_billed = |scaler: &Scaler, extra: &Extra| match extra {
        Extra::Held => is_busiest && config.hold_parameter(scaler).is_some(),
        Extra::Ceiling(_) | Extra::Trouble(_) | Extra::Untaken | Extra::Concurrency | Extra::UnsafeRemovals => {
            is_busiest
        }
        Extra::Startup => is_busiest || scaler.assumes_startup,
        _ => true,
    };
    // The alarm that names troubles is billed as one alarm for each alert that it finds.
    let alerts = sum(&|scaler| if is_busiest && scaler.health { scaler.queues.len() as f64 } else { 0.0 });
    let metrics =
        entries + alerts + sum(&|scaler| scaler.extras().filter(|extra| is_billed(scaler, extra)).count() as f64);
    let tracking_alarms = |fast| {
        sum(&|scaler| {
            2.0 * f64::from(scaler.is_tracked() && (policy_period(scaler.fleet(), config.interval) < 60.0) == fast)
        })
    };
    let gauge_alarms = 2.0 * gauges.iter().filter(|gauge| gauge.scales.is_some()).count() as f64;
    let alarms = 2.0 + tracking_alarms(false) + sum(&|scaler| scaler.health.into()) + alerts + clusters + gauge_alarms;
    let each_tick =
        (metrics / 1000.0).ceil() + 2.0 * clusters + count(&|source| source.is_cloudwatch() || source.is_msk());
    let megabytes = (ticks * entries * LOG_LINE + MINUTES * LAMBDA_LINES) / 1e6;

    let lines = [
        ("Lambda requests", MINUTES, LAMBDA_REQUEST),
        ("Lambda GB-seconds (estimate)", MINUTES * seconds * GIGABYTES, LAMBDA_GB_SECOND),
        ("Custom metrics", metrics, METRIC),
        ("Alarms", alarms, ALARM),
        ("High-resolution alarms", tracking_alarms(true), HIGH_RESOLUTION_ALARM),
        ("CloudWatch requests", ticks * each_tick + sum(&|scaler| reads(scaler, is_busiest)), CLOUDWATCH_REQUEST),
        ("SQS requests", ticks * queues(false), SQS_REQUEST),
        ("SQS FIFO requests", ticks * queues(true), FIFO_REQUEST),
        ("Log megabytes (estimate)", megabytes, LOG_MEGABYTE),
    ];
    let used = lines.into_iter().filter(|&(_, quantity, _)| quantity > 0.0);
    used.map(|(item, quantity, price)| Charge { item, quantity, usd: quantity * price }).collect()
}

/// Of CloudWatch, in a month.
fn reads(scaler: &Scaler, is_busiest: bool) -> f64 {
    // Spare workers follow the load closely.
    let every = |steady| if is_busiest || scaler.on_time().is_some() { MINUTES } else { MINUTES / steady };
    let reads = scaler.needs().into_iter().map(|need| match need {
        Need::History(..) => HISTORY_READS as f64 * every(STEADY_HISTORY),
        Need::Timings(_) => every(STEADY_HISTORY),
        Need::Age(..) => every(STEADY_AGE),
        Need::Recall(_) => HOURS / HOURS_WARM,
        Need::Calendar(_) => CALENDAR_READS * HOURS / HOURS_WARM,
        _ => 0.0,
    });
    reads.sum()
}
