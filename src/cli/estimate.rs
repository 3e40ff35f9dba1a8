//! `estimate`: the report that each scaler would have had, with today's policies where no size was recorded.

use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use aws_sdk_cloudwatch::types::MetricAlarm;
use clap::Args;
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::Account;
use super::init::today::{self, Today, signal};
use super::report::ReportCommand;
use crate::config;
use crate::fleet::policy::{self, Metrics};
use crate::hindsight::Rival;
use crate::io::Services;
use crate::model::{Scaler, Statistic};
use crate::review::{BaselineInputs, Recording};
use crate::simulate::rivals::{Policy, Signal, Stepping, Tracking};

/// AWS's default for a cooldown or a warm-up, in seconds.
const USUAL_PAUSE: f64 = 300.0;

/// Estimate what the scalers would have saved, before any is deployed
#[derive(Args)]
#[command(mut_arg("since", |since| since.default_value("7d")), after_help = "Examples:
  backlog-scaler init > scalers.yaml
  backlog-scaler estimate --config scalers.yaml --price 0.05 --html estimate.html")]
pub struct Estimate {
    #[command(flatten)]
    report: ReportCommand,
    /// Of one worker for an hour, for the scalers that have no `price`
    #[arg(long, value_name = "USD")]
    price: Option<f64>,
}

impl Estimate {
    pub async fn execute(self, account: &Account) -> Result<ExitCode> {
        ensure!(self.price.is_none_or(|price| (0.0..1e9).contains(&price)), "--price must be a number from 0 up");
        let alarms = OnceCell::new();
        let compare = async |services: &Services, scaler: &mut Scaler, recording: &Recording| {
            let mut guessed = Vec::from_iter(scaler.price.is_none().then(|| match self.price {
                Some(price) => format!("A worker costs {price} an hour, as --price says."),
                None => "No money is counted without a `price`. Set one, or give --price.".to_owned(),
            }));
            scaler.price = scaler.price.or(self.price);
            let rival = async {
                let today = today::read(services, scaler.fleet().context("the scaler has no fleet")?).await?;
                scaler.grace.get_or_insert(today.grace);
                if 2.0 * 60.0 * recording.workers.len() as f64 >= recording.to - recording.from {
                    return Ok(None);
                }
                let (alarms, _) = alarms.get_or_try_init(|| services.aws.alarms()).await?;
                rival(&today, alarms).map(Some)
            };
            let rival = rival.await.inspect_err(|why| guessed.push(format!("Today's scaling is not replayed: {why}")));
            let (rival, read) = rival.ok().flatten().unzip();
            guessed.extend(read.into_iter().flatten());
            Ok(BaselineInputs { rival, guessed, ..BaselineInputs::default() })
        };
        self.report.review(account, true, compare).await
    }
}

/// The fleet's policies as the simulator runs them, and how they were read.
fn rival(today: &Today, alarms: &[MetricAlarm]) -> Result<(Rival, Vec<String>)> {
    ensure!(!today.has_moving_bounds, "its scheduled actions do not set minimums at fixed times of the same days.");
    let schedules: Vec<_> = today.schedules.iter().map(|keys| config::schedule(keys)).try_collect()?;
    let (mut policies, mut guessed) = (Vec::new(), Vec::new());
    for policy in today.policies.iter().filter(|policy| policy.enabled) {
        let models = match policy.target {
            Some(target) => vec![(policy.metrics.clone(), Policy::Tracking(Tracking::new(target, 60.0)))],
            None if policy.steps.is_empty() => bail!("the policy {:?} has no target and no steps.", policy.name),
            None => {
                let alarms = policy.alarms(alarms).filter(|alarm| alarm.actions_enabled != Some(false));
                alarms.map(|alarm| (Metrics::of(alarm), Policy::Stepping(steps(today, policy, alarm)))).collect()
            }
        };
        for (metrics, model) in models {
            let names = metrics.series.iter().map(|series| &series.name).join(" and ");
            let signal = signal(&metrics)
                .with_context(|| format!("a policy follows {names}, which the replay does not have."))?;
            let what = match signal {
                Signal { waiting: true, running: true, .. } => "the messages that wait or run",
                Signal { waiting: true, .. } => "the messages that wait",
                Signal { running: true, .. } => "the messages that run",
                _ => "the age of the oldest message",
            };
            let each = if signal.per_worker { ", for each worker" } else { "" };
            guessed.push(format!(
                "Today's policy on {names} is modelled from AWS's documentation, as following {what}{each}."
            ));
            policies.push((signal, model));
        }
    }
    let (mut min, max) = (today.bounds.min, today.bounds.max.unwrap_or(today.size));
    if policies.is_empty() {
        ensure!(schedules.is_empty(), "only scheduled actions size the fleet.");
        min = today.size;
        guessed.push("No policy sizes the fleet, so it is taken to have had its present size throughout.".to_owned());
    }
    Ok((Rival { policies, min, max: max.max(min), schedules }, guessed))
}

fn steps(today: &Today, policy: &policy::Policy, alarm: &MetricAlarm) -> Stepping {
    let query = alarm.metrics().iter().find_map(|query| query.metric_stat());
    let statistic = alarm.statistic().map(|it| it.as_str()).or(query.and_then(|it| it.stat()));
    let minutes = |seconds: Option<i32>, otherwise: f64| (seconds.map_or(otherwise, f64::from) / 60.0).ceil() as usize;
    // A group's step policy has a warm-up and no cooldown. Any other has one pause for both.
    let has_cooldown = !today.fleet.is_asg() || policy.steps[0].0 == (f64::MIN..f64::MAX);
    Stepping {
        threshold: alarm.threshold.unwrap_or(f64::NAN),
        breaches: match alarm.comparison_operator().map_or("", |it| it.as_str()) {
            "GreaterThanThreshold" => f64::gt,
            "GreaterThanOrEqualToThreshold" => f64::ge,
            "LessThanThreshold" => f64::lt,
            _ => f64::le,
        },
        period: minutes(alarm.period.or(query.and_then(|it| it.period)), 60.0).max(1),
        periods: alarm.datapoints_to_alarm.or(alarm.evaluation_periods).unwrap_or(1) as usize,
        statistic: statistic
            .and_then(|name| serde_json::from_value(name.to_lowercase().into()).ok())
            .unwrap_or(Statistic::Average),
        steps: policy.steps.clone(),
        adjust: match policy.adjustment.as_str() {
            "ExactCapacity" => |_, size| size,
            // Rounded towards zero, but to one worker at least.
            "PercentChangeInCapacity" => {
                |size, by| size + (size * by / 100.0).trunc().abs().max(by.abs().min(1.0)).copysign(by)
            }
            _ => |size, by| size + by,
        },
        warmup: minutes(policy.warmup.or(policy.cooldown), today.warmup.unwrap_or(USUAL_PAUSE)),
        cooldown: minutes(policy.cooldown, if has_cooldown { USUAL_PAUSE } else { 0.0 }),
        past: Vec::new(),
    }
}
