//! The scaling policies on a group or a service, in one shape.

use std::ops::Range;

use aws_sdk_applicationautoscaling::types::{self as ecs, ScalableDimension, ServiceNamespace};
use aws_sdk_autoscaling::types as ec2;
use aws_sdk_cloudwatch::types::MetricAlarm;

use crate::io::aws::{Aws, Explain, Quota};
use crate::model::{Bounds, Dimensions, EcsName, EcsService, Failure, Fleet, Result, Series};

#[derive(Clone)]
pub struct Policy {
    pub name: String,
    pub arn: String,
    pub enabled: bool,
    /// Absent unless it tracks a target.
    pub target: Option<f64>,
    /// Absent unless it tracks one custom metric as published, with no arithmetic.
    pub watches: Option<Watch>,
    /// What it tracks. A predefined metric has only a name.
    pub metrics: Metrics,
    /// Of a step or simple policy: each adjustment, with the distances from its alarm's threshold at which it is made.
    pub steps: Vec<(Range<f64>, f64)>,
    /// As AWS spells it, such as `ChangeInCapacity`.
    pub adjustment: String,
    /// In seconds. Only a group's policy has a warm-up.
    pub warmup: Option<i32>,
    pub cooldown: Option<i32>,
    original: Original,
}

#[derive(Clone)]
pub struct Watch {
    pub series: Series,
    pub statistic: String,
    pub unit: Option<String>,
    pub period: f64,
}

/// Those that a policy or an alarm watches, and any arithmetic on them.
#[derive(Clone, Default)]
pub struct Metrics {
    pub series: Vec<Series>,
    pub expressions: String,
}

#[derive(Clone)]
enum Original {
    Group(Box<ec2::ScalingPolicy>),
    Service(Box<ecs::ScalingPolicy>),
}

// The three SDKs name these fields alike, but share no trait, and differ in which are optional.
fn text<'a>(field: impl Into<Option<&'a str>>) -> String {
    field.into().unwrap_or_default().to_owned()
}

macro_rules! series {
    ($metric:expr) => {{
        let dimensions = $metric.dimensions().iter().map(|it| (text(it.name()), text(it.value())));
        Series::new(&text($metric.namespace()), &text($metric.metric_name()), dimensions.collect())
    }};
}

macro_rules! metrics {
    ($watcher:expr) => {{
        let queries = $watcher.metrics().iter().filter_map(|query| query.metric_stat()?.metric());
        let own = $watcher.metric_name().map(|_| series!($watcher));
        let expressions = $watcher.metrics().iter().filter_map(|query| query.expression()).collect();
        Metrics { series: queries.map(|it| series!(it)).chain(own).collect(), expressions }
    }};
}

/// What both kinds have.
macro_rules! policy {
    ($policy:ident, $kind:ident, $tracking:expr, $stepping:expr) => {{
        let custom = $tracking.and_then(|it| it.customized_metric_specification());
        let watch = custom.and_then(|it| match it.metrics() {
            [] => Some((series!(it), it.statistic()?.to_string(), it.unit())),
            [query] => query.metric_stat().and_then(|it| Some((series!(it.metric()?), text(it.stat()), it.unit()))),
            _ => None,
        });
        let steps = $stepping.into_iter().flat_map(|it| it.step_adjustments()).filter_map(|it| {
            let (from, to) = (it.metric_interval_lower_bound, it.metric_interval_upper_bound);
            Some((from.unwrap_or(f64::MIN)..to.unwrap_or(f64::MAX), Option::<i32>::from(it.scaling_adjustment)?.into()))
        });
        Policy {
            name: text($policy.policy_name()),
            arn: text($policy.policy_arn()),
            enabled: true,
            target: $tracking.and_then(|it| it.target_value.into()),
            watches: watch.map(|(series, statistic, unit)| Watch {
                series,
                statistic,
                unit: unit.map(text),
                period: 60.0,
            }),
            metrics: custom.map(|it| metrics!(it)).unwrap_or_default(),
            steps: steps.collect(),
            adjustment: $stepping.and_then(|it| it.adjustment_type()).map(ToString::to_string).unwrap_or_default(),
            warmup: None,
            cooldown: $stepping.and_then(|it| it.cooldown),
            original: Original::$kind(Box::new($policy.clone())),
        }
    }};
}

impl Metrics {
    pub fn of(alarm: &MetricAlarm) -> Self {
        metrics!(alarm)
    }
}

impl Policy {
    /// Those that set it off.
    pub fn alarms<'a>(&'a self, all: &'a [MetricAlarm]) -> impl Iterator<Item = &'a MetricAlarm> {
        all.iter().filter(|alarm| alarm.alarm_actions().contains(&self.arn))
    }

    fn tracking_predefined(mut self, name: Option<&str>) -> Self {
        self.metrics.series.extend(name.map(|name| Series::new("", name, Dimensions::new())));
        self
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
    let mut ours = policy!(policy, Group, tracking, Some(&policy));
    (ours.enabled, ours.warmup) = (policy.enabled != Some(false), policy.estimated_instance_warmup);
    ours.steps.extend(policy.scaling_adjustment.map(|by| (f64::MIN..f64::MAX, by.into())));
    if let Some((watch, metric)) =
        ours.watches.as_mut().zip(tracking.and_then(|it| it.customized_metric_specification()))
    {
        let period =
            metric.metrics().first().map_or(metric.period, |query| query.metric_stat()?.period.or(query.period));
        watch.period = period.map_or(60.0, f64::from);
    }
    ours.tracking_predefined(
        tracking.and_then(|it| Some(it.predefined_metric_specification()?.predefined_metric_type()?.as_str())),
    )
}

fn of_service(policy: ecs::ScalingPolicy) -> Policy {
    let tracking = policy.target_tracking_scaling_policy_configuration();
    let predefined =
        tracking.and_then(|it| Some(it.predefined_metric_specification()?.predefined_metric_type().as_str()));
    policy!(policy, Service, tracking, policy.step_scaling_policy_configuration()).tracking_predefined(predefined)
}
