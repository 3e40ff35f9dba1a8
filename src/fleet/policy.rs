//! The scaling policies on a group or a service, in one shape.

use aws_sdk_applicationautoscaling::types::{self as ecs, ScalableDimension, ServiceNamespace};
use aws_sdk_autoscaling::types as ec2;

use crate::io::aws::Explain;
use crate::io::aws::{Aws, Quota};
use crate::model::{Bounds, EcsName, EcsService, Fleet, Series};
use crate::model::{Failure, Result};

#[derive(Debug, Clone)]
pub struct Policy {
    pub name: String,
    pub enabled: bool,
    /// Absent unless it tracks a target.
    pub target: Option<f64>,
    /// Absent unless it tracks one custom metric as published, with no arithmetic.
    pub watches: Option<Watch>,
    original: Original,
}

#[derive(Debug, Clone)]
pub struct Watch {
    pub series: Series,
    pub statistic: String,
    pub unit: Option<String>,
    pub period: f64,
}

#[derive(Debug, Clone)]
enum Original {
    Group(Box<ec2::ScalingPolicy>),
    Service(Box<ecs::ScalingPolicy>),
}

impl Policy {
    pub fn arn(&self) -> Option<&str> {
        match &self.original {
            Original::Group(policy) => policy.policy_arn(),
            Original::Service(policy) => Some(policy.policy_arn()),
        }
    }

    /// In seconds. A service's policy has none.
    pub fn warmup(&self) -> Option<i32> {
        match &self.original {
            Original::Group(policy) => policy.estimated_instance_warmup,
            Original::Service(_) => None,
        }
    }

    /// Of every metric that it tracks, arithmetic included.
    pub fn dimensions(&self) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        match &self.original {
            Original::Group(policy) => {
                let Some(metric) =
                    policy.target_tracking_configuration().and_then(|t| t.customized_metric_specification())
                else {
                    return pairs;
                };
                let of_queries = metric
                    .metrics()
                    .iter()
                    .filter_map(|query| query.metric_stat()?.metric())
                    .flat_map(|m| m.dimensions());
                pairs.extend(
                    metric.dimensions().iter().chain(of_queries).filter_map(|d| d.name.clone().zip(d.value.clone())),
                );
            }
            Original::Service(policy) => {
                let tracking = policy.target_tracking_scaling_policy_configuration();
                let Some(metric) = tracking.and_then(|t| t.customized_metric_specification()) else { return pairs };
                let of_queries = metric
                    .metrics()
                    .iter()
                    .filter_map(|query| query.metric_stat()?.metric())
                    .flat_map(|m| m.dimensions());
                pairs.extend(metric.dimensions().iter().map(|d| (d.name.clone(), d.value.clone())));
                pairs.extend(of_queries.map(|d| (d.name.clone(), d.value.clone())));
            }
        }
        pairs
    }
}

/// The fleet's policies; or with `name`, that one if it exists.
pub async fn list(aws: &Aws, fleet: &Fleet, name: Option<&str>) -> Result<Vec<Policy>> {
    let names = name.map(|name| vec![name.to_owned()]);
    match fleet {
        Fleet::Asg(group) => {
            let request = aws.autoscaling().describe_policies().auto_scaling_group_name(group);
            let pages = request.set_policy_names(names).into_paginator().items();
            let found = aws.paced(Quota::Scaling, || pages.send().try_collect()).await;
            Ok(found.explain("autoscaling:DescribePolicies", fleet)?.into_iter().map(of_group).collect())
        }
        Fleet::EcsService(service) => {
            let request = aws.application_autoscaling().describe_scaling_policies().set_policy_names(names);
            let request = request.service_namespace(ServiceNamespace::Ecs).resource_id(service.resource_id());
            let request = request.scalable_dimension(ScalableDimension::EcsServiceDesiredCount);
            let found = aws.paced(Quota::Scaling, || request.into_paginator().items().send().try_collect()).await;
            let found = found.explain("application-autoscaling:DescribeScalingPolicies", fleet)?;
            Ok(found.into_iter().map(of_service).collect())
        }
        Fleet::EcsTasks(_) => Ok(Vec::new()),
    }
}

/// Every policy in the account, with its fleet.
pub async fn list_all(aws: &Aws) -> Result<Vec<(Fleet, Policy)>> {
    let groups = aws.autoscaling().describe_policies().into_paginator().items().send();
    let services = aws.application_autoscaling().describe_scaling_policies().service_namespace(ServiceNamespace::Ecs);
    let (groups, services) = tokio::join!(groups.try_collect(), services.into_paginator().items().send().try_collect());
    let groups = groups.explain("autoscaling:DescribePolicies", "the account")?.into_iter();
    let services = services.explain("application-autoscaling:DescribeScalingPolicies", "the account")?.into_iter();
    let services = services.filter_map(|policy| {
        let (cluster, name) = policy.resource_id.strip_prefix("service/")?.split_once('/')?;
        let service = EcsService { cluster: EcsName(cluster.to_owned()), name: EcsName(name.to_owned()) };
        Some((Fleet::EcsService(service), of_service(policy)))
    });
    Ok(groups
        .filter_map(|policy| Some((Fleet::Asg(policy.auto_scaling_group_name.clone()?), of_group(policy))))
        .chain(services)
        .collect())
}

/// A service's registration with Application Auto Scaling.
pub struct ScalableTarget {
    pub bounds: Bounds,
    /// Whether its policies are kept from growing it, and from shrinking it.
    pub suspended: [bool; 2],
}

pub async fn scalable_target(aws: &Aws, service: &EcsService) -> Result<Option<ScalableTarget>> {
    let (id, request) = (service.resource_id(), aws.application_autoscaling().describe_scalable_targets());
    let request = request.service_namespace(ServiceNamespace::Ecs).resource_ids(&id);
    let reply = aws
        .paced(Quota::Scaling, || request.send())
        .await
        .explain("application-autoscaling:DescribeScalableTargets", &id)?;
    Ok(reply.scalable_targets().iter().find(|target| target.resource_id == id).map(|target| ScalableTarget {
        bounds: Bounds { min: target.min_capacity.unsigned_abs(), max: Some(target.max_capacity.unsigned_abs()) },
        suspended: target.suspended_state().map_or([false; 2], |state| {
            [state.dynamic_scaling_out_suspended, state.dynamic_scaling_in_suspended].map(|is| is == Some(true))
        }),
    }))
}

/// The named policy, provided that it tracks `series`.
pub async fn tracking(aws: &Aws, fleet: &Fleet, name: &str, series: &Series) -> Result<Policy> {
    let fail = |cause: &str, fix: &str| Failure::new("reading the policy", format!("{name:?} of {fleet}"), cause, fix);
    let policy = list(aws, fleet, Some(name)).await?.into_iter().find(|policy| policy.name == name);
    let policy = policy.ok_or_else(|| fail("it does not exist", "Create it, or correct `retarget.policy`"))?;
    let watched = policy.watches.as_ref().map(|watch| &watch.series);
    if watched != Some(series) || !policy.target.is_some_and(|target| target > 0.0 && target < 1e15) {
        let watched = watched.map_or_else(|| "something else".to_owned(), Series::to_string);
        return Err(fail(
            &format!("it tracks {watched}, not {series}"),
            "Name a target-tracking policy on that metric",
        ));
    }
    Ok(policy)
}

/// A write replaces the whole policy, so everything but the target is sent back as it was read.
pub async fn retarget(aws: &Aws, policy: &Policy, target: f64) -> Result<()> {
    let resource = format!("policy {:?}", policy.name);
    match policy.original.clone() {
        Original::Group(mut policy) => {
            policy.target_tracking_configuration.iter_mut().for_each(|tracking| tracking.target_value = Some(target));
            aws.autoscaling()
                .put_scaling_policy()
                .set_auto_scaling_group_name(policy.auto_scaling_group_name)
                .set_policy_name(policy.policy_name)
                .set_policy_type(policy.policy_type)
                .set_enabled(policy.enabled)
                .set_estimated_instance_warmup(policy.estimated_instance_warmup)
                .set_target_tracking_configuration(policy.target_tracking_configuration)
                .send()
                .await
                .explain("autoscaling:PutScalingPolicy", resource)
                .map(drop)
        }
        Original::Service(mut policy) => {
            let mut tracking = policy.target_tracking_scaling_policy_configuration.take();
            tracking.iter_mut().for_each(|tracking| tracking.target_value = target);
            aws.application_autoscaling()
                .put_scaling_policy()
                .service_namespace(policy.service_namespace)
                .resource_id(policy.resource_id)
                .scalable_dimension(policy.scalable_dimension)
                .policy_name(policy.policy_name)
                .policy_type(policy.policy_type)
                .set_target_tracking_scaling_policy_configuration(tracking)
                .send()
                .await
                .explain("application-autoscaling:PutScalingPolicy", resource)
                .map(drop)
        }
    }
}

fn of_group(policy: ec2::ScalingPolicy) -> Policy {
    let tracking = policy.target_tracking_configuration();
    let watch = |metric: &ec2::CustomizedMetricSpecification| {
        let series = |namespace, name, dimensions: &[ec2::MetricDimension]| {
            let pairs = dimensions.iter().filter_map(|d| d.name.clone().zip(d.value.clone()));
            Series::new(namespace, name, pairs.collect())
        };
        let (series, statistic, unit, period) = match metric.metrics() {
            [] => {
                let series = series(metric.namespace()?, metric.metric_name()?, metric.dimensions());
                (series, metric.statistic()?.as_str(), metric.unit(), metric.period)
            }
            [query] => {
                let (stat, inner) = query.metric_stat().and_then(|stat| Some((stat, stat.metric()?)))?;
                let series = series(inner.namespace()?, inner.metric_name()?, inner.dimensions());
                (series, stat.stat()?, stat.unit(), stat.period.or(query.period))
            }
            _ => return None,
        };
        let period = period.map_or(60.0, f64::from);
        Some(Watch { series, statistic: statistic.to_owned(), unit: unit.map(str::to_owned), period })
    };
    Policy {
        name: policy.policy_name.clone().unwrap_or_default(),
        enabled: policy.enabled.unwrap_or(true),
        target: tracking.and_then(|tracking| tracking.target_value),
        watches: tracking.and_then(|tracking| tracking.customized_metric_specification()).and_then(watch),
        original: Original::Group(Box::new(policy)),
    }
}

fn of_service(policy: ecs::ScalingPolicy) -> Policy {
    let tracking = policy.target_tracking_scaling_policy_configuration();
    let watch = |metric: &ecs::CustomizedMetricSpecification| {
        let (series, statistic, unit) = match metric.metrics() {
            [] => {
                let pairs = metric.dimensions().iter().map(|d| (d.name.clone(), d.value.clone())).collect();
                let series = Series::new(metric.namespace()?, metric.metric_name()?, pairs);
                (series, metric.statistic()?.as_str(), metric.unit())
            }
            [query] => {
                let (stat, inner) = query.metric_stat().and_then(|stat| Some((stat, stat.metric()?)))?;
                let pairs = inner.dimensions().iter().map(|d| (d.name.clone(), d.value.clone())).collect();
                (Series::new(inner.namespace()?, inner.metric_name()?, pairs), stat.stat(), stat.unit())
            }
            _ => return None,
        };
        Some(Watch { series, statistic: statistic.to_owned(), unit: unit.map(str::to_owned), period: 60.0 })
    };
    Policy {
        name: policy.policy_name.clone(),
        enabled: true,
        target: tracking.map(|tracking| tracking.target_value),
        watches: tracking.and_then(|tracking| tracking.customized_metric_specification()).and_then(watch),
        original: Original::Service(Box::new(policy)),
    }
}
