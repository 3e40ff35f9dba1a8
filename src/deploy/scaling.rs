//! The policies and alarms that act on what the function publishes.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::template::{Template, logical_id, merged, metric};
use crate::config::Config;
use crate::model::{Cluster, EcsService, Fleet, Gauge, Mode, ScaleIn, Scaler, Scales};

/// Short, since the metric counts an instance as soon as it is in service.
const USUAL_WARMUP: f64 = 60.0;

/// Marks a policy on a scalable target that is not the stack's, so that the next template can tell.
const BORROWED: &str = "OnExistingTarget";

fn tracked(config: &Config) -> impl Iterator<Item = &Scaler> {
    config.scalers.iter().filter(|scaler| scaler.is_tracked() && !scaler.shadow)
}

/// The services that get policies, each with the name that one has if the stack also registered the service.
pub fn services(config: &Config) -> Vec<(&EcsService, String)> {
    let tracked = tracked(config).filter(|scaler| scaler.metric.target.is_some());
    let of_scalers = tracked.filter_map(|scaler| match (scaler.fleet()?, &scaler.mode) {
        (Fleet::EcsService(service), Mode::Retarget { retarget, .. }) => Some((service, retarget.policy.clone())),
        (Fleet::EcsService(service), _) => Some((service, logical_id("Policy", &scaler.name))),
        _ => None,
    });
    let of_gauges = config
        .gauges
        .iter()
        .filter_map(|gauge| Some((&gauge.scales.as_ref()?.service, logical_id("AddTasks", &gauge.name))));

    of_scalers.chain(of_gauges).unique_by(|(service, _)| service.resource_id()).collect()
}

/// `registered` has the services that someone else has registered.
pub fn add(template: &mut Template, config: &Config, mut registered: BTreeSet<String>) {
    for scaler in tracked(config) {
        let Some(target) = scaler.metric.target else {
            eprintln!(
                "note: {} gets no policy, since it has neither `target` nor `latency` and `duration`",
                scaler.name
            );
            continue;
        };
        let id = logical_id("Policy", &scaler.name);
        let (target, name) = match &scaler.mode {
            Mode::Retarget { retarget, .. } => (retarget.bound(target), Some(retarget.policy.as_str())),
            _ => (target, None),
        };
        template.retargeted.extend(name.map(|name| (id.clone(), name.to_owned())));
        let mut tracking = json!({
            "TargetValue": target,
            "DisableScaleIn": scaler.scale_in == ScaleIn::Never,
            "CustomizedMetricSpecification": merged(metric(&scaler.metric.series), json!({"Statistic": "Average"})),
        });
        let warmup = scaler.startup.unwrap_or(USUAL_WARMUP).ceil() as u32;
        if let Some(Fleet::EcsService(service)) = scaler.fleet() {
            if registered.insert(service.resource_id()) {
                let max = scaler
                    .bounds
                    .max
                    .map_or_else(|| ask_for_max(template, scaler), |usual| scaler.highest_max(usual).into());
                register(template, service, scaler.bounds.min, max);
            }
            tracking["ScaleOutCooldown"] = warmup.into();
            let rule =
                json!({"PolicyType": "TargetTrackingScaling", "TargetTrackingScalingPolicyConfiguration": tracking});
            service_policy(template, &id, name, service, rule);
        } else if let Some(Fleet::Asg(group)) = scaler.fleet() {
            if config.interval < 60.0 {
                tracking["CustomizedMetricSpecification"]["Period"] = (config.interval as u32).into();
            }
            let policy = json!({
                "AutoScalingGroupName": group,
                "PolicyType": "TargetTrackingScaling",
                "EstimatedInstanceWarmup": warmup,
                "TargetTrackingConfiguration": tracking,
            });
            template.resource(&id, "AWS::AutoScaling::ScalingPolicy", policy);
            if name.is_some() {
                template.unnamed_policies.insert(scaler.name.clone(), id);
            }
        }
    }
    for cluster in config.clusters.iter().filter(|cluster| !cluster.shadow) {
        add_cluster(template, cluster);
    }
    for (gauge, scales) in config.gauges.iter().filter_map(|gauge| Some((gauge, gauge.scales.as_ref()?))) {
        if registered.insert(scales.service.resource_id()) {
            register(template, &scales.service, scales.min, scales.max.into());
        }
        add_gauge(template, gauge, scales);
    }
}

fn ask_for_max(template: &mut Template, scaler: &Scaler) -> Value {
    let about = format!("The most tasks that the policy of {} may run", scaler.name);
    template.parameter(
        &logical_id("MaxTasks", &scaler.name),
        json!({"Type": "Number", "MinValue": 1, "Description": about}),
    )
}

fn target_id(service: &EcsService) -> String {
    logical_id("ScalableTarget", &format!("{}/{}", service.cluster, service.name))
}

fn address(service: &EcsService) -> Value {
    json!({"ServiceNamespace": "ecs", "ResourceId": service.resource_id(), "ScalableDimension": "ecs:service:DesiredCount"})
}

fn register(template: &mut Template, service: &EcsService, min: u32, max: Value) {
    let properties = merged(address(service), json!({"MinCapacity": min, "MaxCapacity": max}));
    template.resource(&target_id(service), "AWS::ApplicationAutoScaling::ScalableTarget", properties);
}

fn service_policy(template: &mut Template, id: &str, name: Option<&str>, service: &EcsService, rule: Value) -> Value {
    let owner = match template.resources.contains_key(&target_id(service)) {
        true => json!({"PolicyName": name.unwrap_or(id), "ScalingTargetId": {"Ref": target_id(service)}}),
        false => merged(
            json!({"PolicyName": name.map_or_else(|| format!("{id}{BORROWED}"), str::to_owned)}),
            address(service),
        ),
    };
    template.resource(id, "AWS::ApplicationAutoScaling::ScalingPolicy", merged(owner, rule))
}

/// Only scale-out is a policy. The function removes hosts itself, after draining them.
fn add_cluster(template: &mut Template, cluster: &Cluster) {
    let add_two = json!({
        "AutoScalingGroupName": cluster.asg,
        "PolicyType": "SimpleScaling",
        "AdjustmentType": "ChangeInCapacity",
        "ScalingAdjustment": 2,
        "Cooldown": "300",
    });
    let policy = template.resource(&logical_id("AddHosts", &cluster.name), "AWS::AutoScaling::ScalingPolicy", add_two);
    let rule = json!({
        "Statistic": "Average",
        "EvaluationPeriods": 2,
        "ComparisonOperator": "GreaterThanThreshold",
        "Threshold": cluster.scale_out_above,
        "AlarmActions": [policy],
    });
    template.alarm(&logical_id("HostsAreBusy", &cluster.name), &cluster.series, rule);
}

/// With no data the service grows toward its maximum and never shrinks: the safe way to be blind.
fn add_gauge(template: &mut Template, gauge: &Gauge, scales: &Scales) {
    for (policy, alarm, bound, percent, comparison, threshold, minutes, missing) in [
        (
            "AddTasks",
            "AppIsBusy",
            "MetricIntervalLowerBound",
            20,
            "GreaterThanThreshold",
            scales.scale_out_above,
            2,
            "breaching",
        ),
        (
            "RemoveTasks",
            "AppIsIdle",
            "MetricIntervalUpperBound",
            -10,
            "LessThanThreshold",
            scales.scale_in_below,
            10,
            "notBreaching",
        ),
    ] {
        let rule = json!({"PolicyType": "StepScaling", "StepScalingPolicyConfiguration": {
            "AdjustmentType": "PercentChangeInCapacity",
            "MinAdjustmentMagnitude": 1,
            "Cooldown": 300,
            "StepAdjustments": [{bound: 0, "ScalingAdjustment": percent}],
        }});
        let policy = service_policy(template, &logical_id(policy, &gauge.name), None, &scales.service, rule);
        let rule = json!({
            "EvaluationPeriods": minutes,
            "ComparisonOperator": comparison,
            "Threshold": threshold,
            "TreatMissingData": missing,
            "AlarmActions": [policy],
        });
        let id = logical_id(alarm, &gauge.name);
        if missing == "breaching" {
            // A step policy acts only on a value, so each minute that has none is given one.
            let filled = json!({"Metrics": [
                {"Id": "published", "ReturnData": false, "MetricStat": {"Metric": metric(&gauge.series), "Period": 60, "Stat": "Average"}},
                {"Id": "filled", "ReturnData": true, "Expression": format!("FILL(published, {})", threshold + 1.0)},
            ]});
            template.resource(&id, "AWS::CloudWatch::Alarm", merged(filled, rule));
        } else {
            template.alarm(&id, &gauge.series, merged(json!({"Statistic": "Average"}), rule));
        }
    }
}
