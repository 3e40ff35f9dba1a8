//! Whether a scaler's trouble would reach anyone.

use aws_sdk_cloudwatch::types::{CompositeAlarm, MetricAlarm};

use super::finding::{Finding, Findings};
use crate::config::Config;
use crate::fleet::policy::Metrics;
use crate::io::aws::Aws;
use crate::model::{Extra, Series};

pub async fn check(aws: &Aws, config: &Config) -> Vec<Finding> {
    let scalers: Vec<_> = config.scalers.iter().filter(|scaler| scaler.health).collect();
    if scalers.is_empty() {
        return Vec::new();
    }
    let (plain, composites) = match aws.alarms().await {
        Ok(alarms) => alarms,
        // The function does not make this call, so it is no error of the deployment.
        Err(failure) => {
            let mut findings = Findings::about("alarms");
            let text = format!("The alarms could not be checked: {}", failure.what);
            findings.warning("alarms_unread", text, failure.fix);
            return findings.found;
        }
    };
    let found = scalers.into_iter().flat_map(|scaler| {
        let mut findings = Findings::about(&scaler.name);
        check_watched(&plain, &composites, &scaler.series(Extra::Unhealthy), &mut findings);
        findings.found
    });
    found.collect()
}

fn check_watched(all: &[MetricAlarm], composites: &[CompositeAlarm], series: &Series, findings: &mut Findings) {
    let alarms: Vec<_> = all.iter().filter(|alarm| watches(alarm, series)).collect();
    if alarms.iter().any(|alarm| reaches_someone(alarm, composites)) {
        return;
    }
    let (text, fix) = match alarms.iter().max_by_key(|alarm| alarm.alarm_actions().len()) {
        None => (
            format!("No alarm watches {series}"),
            "Deploy the output of `backlog-scaler stack`, with an SNS topic as AlarmTopicArn.",
        ),
        Some(alarm) if alarm.alarm_actions().is_empty() => (
            format!("The alarm {:?} has no action", name_of(alarm)),
            "Deploy again, with an SNS topic as AlarmTopicArn (alarm_topic_arn in Terraform, alarmTopic in the CDK).",
        ),
        Some(alarm) => (
            format!("The actions of the alarm {:?} are disabled", name_of(alarm)),
            "Enable them with `aws cloudwatch enable-alarm-actions`.",
        ),
    };
    findings.warning("no_alarm", format!("{text}, so nobody is notified of trouble."), fix);
}

/// By itself, in metric math, or in a query over every scaler.
fn watches(alarm: &MetricAlarm, series: &Series) -> bool {
    let Metrics { series: watched, expressions } = Metrics::of(alarm);
    watched.contains(series) || (expressions.contains(&series.namespace) && expressions.contains(&series.name))
}

/// By its own actions, or by those of a composite alarm that names it.
fn reaches_someone(alarm: &MetricAlarm, composites: &[CompositeAlarm]) -> bool {
    let acts = |actions: &[String], is_enabled: Option<bool>| !actions.is_empty() && is_enabled != Some(false);
    let names_it = |rule: &str| {
        let mut words = rule.split(['(', ')', '"', '\'']).map(str::trim);
        words.any(|word| word == name_of(alarm) || Some(word) == alarm.alarm_arn())
    };
    acts(alarm.alarm_actions(), alarm.actions_enabled)
        || composites
            .iter()
            .any(|over| over.alarm_rule().is_some_and(names_it) && acts(over.alarm_actions(), over.actions_enabled))
}

fn name_of(alarm: &MetricAlarm) -> &str {
    alarm.alarm_name().unwrap_or_default()
}
