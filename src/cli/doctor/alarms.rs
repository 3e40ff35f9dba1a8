//! Whether a scaler's trouble would reach anyone.

use aws_sdk_cloudwatch::operation::describe_alarms::DescribeAlarmsOutput;
use aws_sdk_cloudwatch::types::{AlarmType, Dimension, MetricAlarm};

use super::finding::{Finding, Findings};
use crate::config::Config;
use crate::io::aws::{Aws, Explain};
use crate::model::{Dimensions, Extra, Series};

pub async fn check(aws: &Aws, config: &Config) -> Vec<Finding> {
    let scalers: Vec<_> = config.scalers.iter().filter(|scaler| scaler.health).collect();
    if scalers.is_empty() {
        return Vec::new();
    }
    let request =
        aws.cloudwatch().describe_alarms().alarm_types(AlarmType::MetricAlarm).alarm_types(AlarmType::CompositeAlarm);
    let pages = request.into_paginator().send().try_collect().await;
    let pages = match pages.explain("cloudwatch:DescribeAlarms", "the account") {
        Ok(pages) => pages,
        // The function does not make this call, so it is no error of the deployment.
        Err(failure) => {
            let mut findings = Findings::about("alarms");
            let text = format!("Whether an alarm reaches anyone is unknown: {}", failure.what);
            findings.warning("alarms_unread", text, failure.fix);
            return findings.found;
        }
    };
    let found = scalers.into_iter().flat_map(|scaler| {
        let mut findings = Findings::about(&scaler.name);
        check_watched(&pages, &scaler.series(Extra::Unhealthy), &mut findings);
        findings.found
    });
    found.collect()
}

fn check_watched(pages: &[DescribeAlarmsOutput], series: &Series, findings: &mut Findings) {
    let all = pages.iter().flat_map(DescribeAlarmsOutput::metric_alarms);
    let alarms: Vec<_> = all.filter(|alarm| watches(alarm, series)).collect();
    if alarms.iter().any(|alarm| reaches_someone(alarm, pages)) {
        return;
    }
    let (text, fix) = match alarms.iter().max_by_key(|alarm| alarm.alarm_actions().len()) {
        None => (
            format!("No alarm watches {series}"),
            "Deploy the output of `backlog-scaler stack`, with an SNS topic as AlarmTopicArn.",
        ),
        Some(alarm) if alarm.alarm_actions().is_empty() => (
            format!("The alarm {:?} has no action", name_of(alarm)),
            "Deploy again, with an SNS topic as AlarmTopicArn (in Terraform, alarm_topic_arn).",
        ),
        Some(alarm) => (
            format!("The actions of the alarm {:?} are disabled", name_of(alarm)),
            "Enable them with `aws cloudwatch enable-alarm-actions`.",
        ),
    };
    findings.warning("no_alarm", format!("{text}, so trouble reaches nobody."), fix);
}

/// By itself, in metric math, or in a query over every scaler.
fn watches(alarm: &MetricAlarm, series: &Series) -> bool {
    let is_ours = |namespace: Option<&str>, name: Option<&str>, dimensions: &[Dimension]| {
        let pairs = dimensions.iter().filter_map(|pair| pair.name.clone().zip(pair.value.clone()));
        namespace.zip(name) == Some((&series.namespace, &series.name))
            && pairs.collect::<Dimensions>() == series.dimensions
    };
    let mut metrics = alarm.metrics().iter().filter_map(|query| query.metric_stat()?.metric());
    let mut expressions = alarm.metrics().iter().filter_map(|query| query.expression());
    is_ours(alarm.namespace(), alarm.metric_name(), alarm.dimensions())
        || metrics.any(|metric| is_ours(metric.namespace(), metric.metric_name(), metric.dimensions()))
        || expressions.any(|text| text.contains(&series.namespace) && text.contains(&series.name))
}

/// By its own actions, or by those of a composite alarm that names it.
fn reaches_someone(alarm: &MetricAlarm, pages: &[DescribeAlarmsOutput]) -> bool {
    let acts = |actions: &[String], is_enabled: Option<bool>| !actions.is_empty() && is_enabled != Some(false);
    let names_it = |rule: &str| {
        let mut words = rule.split(['(', ')', '"', '\'']).map(str::trim);
        words.any(|word| word == name_of(alarm) || Some(word) == alarm.alarm_arn())
    };
    let mut composites = pages.iter().flat_map(DescribeAlarmsOutput::composite_alarms);
    acts(alarm.alarm_actions(), alarm.actions_enabled)
        || composites
            .any(|over| over.alarm_rule().is_some_and(names_it) && acts(over.alarm_actions(), over.actions_enabled))
}

fn name_of(alarm: &MetricAlarm) -> &str {
    alarm.alarm_name().unwrap_or_default()
}
