//! An EC2 Auto Scaling group.

use std::collections::HashSet;

use aws_config::retry::RetryConfig;
use aws_sdk_autoscaling::types::{
    Activity, AutoScalingGroup, Instance, LifecycleState, ScalingActivityStatusCode as Status, SuspendedProcess,
};

use super::FleetReading;
use crate::io::aws::{Aws, Explain, Quota};
use crate::io::clock::{self, each};
use crate::model::{Failure, FleetState, Lifecycle, Member, Refusal, Result, Time};

pub const DESCRIBE: &str = "autoscaling:DescribeAutoScalingGroups";

/// The most names that one call takes.
pub const BATCH: usize = 50;

/// Each group in turn; its members only if they are wanted.
pub async fn read(aws: &Aws, names: &[&str], with_members: &HashSet<&str>) -> Result<Vec<Result<FleetReading>>> {
    let groups = describe(aws, names).await?;
    let read = |name: &&str| {
        let group = find(&groups, name)?;
        let evens_zones = suspension(group, "AZRebalance").is_none();
        let members =
            group.instances().iter().filter(|_| with_members.contains(name)).filter_map(|it| member(it, evens_zones));
        let protected = group.instances().iter().filter(|it| is_protected(it)).filter_map(weight).sum();
        Ok(FleetReading {
            state: state(name, group)?,
            members: members.collect(),
            protected,
            refusal: suspended_launches(group),
            is_all_spot: is_all_spot(group),
            ..FleetReading::default()
        })
    };
    Ok(names.iter().map(read).collect())
}

fn suspension<'a>(group: &'a AutoScalingGroup, process: &str) -> Option<&'a SuspendedProcess> {
    group.suspended_processes().iter().find(|it| it.process_name() == Some(process))
}

/// AWS suspends them itself after a day of failures, and then records no more attempts.
fn suspended_launches(group: &AutoScalingGroup) -> Option<Refusal> {
    let why = suspension(group, "Launch")?.suspension_reason().unwrap_or("no reason given");
    let text = format!("The group's Launch process is suspended ({why}). Run `aws autoscaling resume-processes`");
    Some(Refusal { at: clock::now(), text })
}

fn is_all_spot(group: &AutoScalingGroup) -> bool {
    let mix = group.mixed_instances_policy().and_then(|policy| policy.instances_distribution());
    mix.is_some_and(|mix| {
        mix.on_demand_percentage_above_base_capacity == Some(0) && mix.on_demand_base_capacity.unwrap_or(0) == 0
    })
}

/// Instances in standby, or past helping, are left out.
fn member(instance: &Instance, evens_zones: bool) -> Option<Member> {
    let lifecycle = match instance.lifecycle_state()? {
        LifecycleState::InService => Lifecycle::Serving,
        LifecycleState::TerminatingWait => Lifecycle::Departing,
        _ => is_pending(instance).then_some(Lifecycle::Starting)?,
    };
    Some(Member {
        id: instance.instance_id.clone()?,
        zone: instance.availability_zone.clone().filter(|_| evens_zones).unwrap_or_default(),
        weight: weight(instance)?,
        lifecycle,
        protected_until: is_protected(instance).then_some(Time::MAX),
        ..Member::default()
    })
}

fn is_pending(instance: &Instance) -> bool {
    instance
        .lifecycle_state()
        .is_some_and(|state| ["Pending", "ReplacingRootVolume"].iter().any(|it| state.as_str().starts_with(it)))
}

pub fn is_protected(instance: &Instance) -> bool {
    instance.protected_from_scale_in == Some(true)
}

pub async fn describe_one(aws: &Aws, name: &str) -> Result<AutoScalingGroup> {
    find(&describe(aws, &[name]).await?, name).cloned()
}

async fn describe(aws: &Aws, names: &[&str]) -> Result<Vec<AutoScalingGroup>> {
    let owned = names.iter().map(|&name| name.to_owned()).collect();
    let request = aws.autoscaling().describe_auto_scaling_groups().set_auto_scaling_group_names(Some(owned));
    let pages = request.max_records(100).into_paginator().items();
    aws.paced(Quota::Scaling, || pages.send().try_collect()).await.explain(DESCRIBE, label(names))
}

/// An unknown group is simply absent from a successful reply.
fn find<'a>(groups: &'a [AutoScalingGroup], name: &str) -> Result<&'a AutoScalingGroup> {
    let group = groups.iter().find(|group| group.auto_scaling_group_name() == Some(name));
    group.ok_or_else(|| Failure::new(DESCRIBE, label(&[name]), "it does not exist", "Check its name and the region"))
}

pub fn state(name: &str, group: &AutoScalingGroup) -> Result<FleetState> {
    let nonsense = |cause| Failure::nonsense(DESCRIBE, label(&[name]), cause);
    let size =
        |size: Option<i32>| size.and_then(|size| u32::try_from(size).ok()).ok_or_else(|| nonsense("a size is invalid"));
    let mut fleet = FleetState {
        desired: size(group.desired_capacity)?,
        min: size(group.min_size)?,
        max: Some(size(group.max_size)?),
        warm: size(group.warm_pool_size).unwrap_or(0),
        ..FleetState::default()
    };
    let in_units = group.desired_capacity_type().is_none_or(|kind| kind == "units");
    // A retained instance is outside the desired size, and stays until someone terminates it.
    let is_counted = |it: &&Instance| it.lifecycle_state().is_none_or(|state| state.as_str() != "Terminating:Retained");
    for instance in group.instances().iter().filter(is_counted) {
        if !in_units && instance.weighted_capacity.is_none() {
            let cause = "it is sized in vCPUs or memory, but gives its instances no weights";
            return Err(Failure::new(DESCRIBE, label(&[name]), cause, "Set its desired capacity type to units"));
        }
        let weight = weight(instance).ok_or_else(|| nonsense("an instance's weight is not from 1 to 999"))?;
        fleet.all += weight;
        fleet.overshoot = fleet.overshoot.max(weight - 1);
        fleet.starting += if is_pending(instance) { weight } else { 0 };
        fleet.serving += if is_in_service(instance) { weight } else { 0 };
    }
    Ok(fleet)
}

pub fn weight(instance: &Instance) -> Option<u32> {
    instance.weighted_capacity().map_or(Some(1), |text| text.parse().ok()).filter(|weight| (1..=999).contains(weight))
}

pub fn is_in_service(instance: &Instance) -> bool {
    instance.lifecycle_state() == Some(&LifecycleState::InService)
}

async fn activities(aws: &Aws, name: &str) -> Result<Vec<Activity>> {
    let request = aws.autoscaling().describe_scaling_activities().auto_scaling_group_name(name).max_records(20);
    let reply = aws.paced(Quota::Scaling, || request.send()).await;
    Ok(reply.explain("autoscaling:DescribeScalingActivities", label(&[name]))?.activities.unwrap_or_default())
}

/// The newest launch that failed.
pub async fn refusal(aws: &Aws, name: &str) -> Result<Option<Refusal>> {
    let failed = activities(aws, name).await?.into_iter().filter(|activity| {
        let description = activity.description().unwrap_or_default();
        match activity.status_code() {
            Some(Status::Failed) => !description.starts_with("Terminating"),
            // So is a scale-in that meets only protected instances.
            Some(Status::Cancelled) => description.starts_with("Launching"),
            _ => false,
        }
    });
    let refusal =
        |it: Activity| Some(Refusal { at: it.end_time.or(it.start_time)?.as_secs_f64(), text: it.status_message? });
    Ok(failed.filter_map(refusal).max_by(|a, b| a.at.total_cmp(&b.at)))
}

pub async fn last_resize(aws: &Aws, name: &str) -> Result<Option<Time>> {
    let activities = activities(aws, name).await?;
    // Replacements, and a launch that keeps failing, would otherwise keep the cooldown going for ever.
    let real = activities.iter().filter(|activity| {
        let is_resize = |cause: &str| cause.contains("desired capacity") || cause.contains("user request");
        !matches!(activity.status_code(), Some(Status::Failed | Status::Cancelled))
            && activity.cause().filter(|cause| !cause.is_empty()).is_none_or(is_resize)
    });
    Ok(real.filter_map(|activity| activity.start_time()).map(|time| time.as_secs_f64()).reduce(f64::max))
}

pub async fn resize(aws: &Aws, name: &str, size: u32) -> Result<()> {
    let size = i32::try_from(size).unwrap_or(i32::MAX);
    let request = aws.autoscaling().set_desired_capacity().auto_scaling_group_name(name).desired_capacity(size);
    let reply = aws.paced(Quota::Scaling, || request.send()).await;
    reply.explain("autoscaling:SetDesiredCapacity", label(&[name])).map(drop)
}

/// Goes from `desired` to `size` by ending these instances. Lowering the capacity itself would let AWS pick others.
pub async fn remove(aws: &Aws, name: &str, leaving: Vec<&Member>, mut desired: u32, size: u32) -> Result<()> {
    let leaving = leaving.into_iter().map(|member| {
        let lowers = desired.checked_sub(member.weight).is_some_and(|lower| lower >= size);
        desired -= if lowers { member.weight } else { 0 };
        (member, lowers)
    });
    let ended = each(leaving, |(member, lowers)| terminate(aws, &member.id, lowers)).await;
    // A weight may be more than there is to take off. The rest follows, but only once the instance is on its way out.
    if size > desired || (size < desired && ended.iter().all(Result::is_ok)) {
        resize(aws, name, size).await?;
    }
    ended.into_iter().collect()
}

pub async fn terminate(aws: &Aws, instance: &str, lowers_capacity: bool) -> Result<()> {
    // The call has no idempotency token, so it is never retried without reading again.
    let once = aws_sdk_autoscaling::Config::builder().retry_config(RetryConfig::disabled());
    let request = aws.autoscaling().terminate_instance_in_auto_scaling_group().instance_id(instance);
    let request = request.should_decrement_desired_capacity(lowers_capacity).customize().config_override(once);
    let reply = aws.paced(Quota::Scaling, || request.send()).await;
    reply.explain("autoscaling:TerminateInstanceInAutoScalingGroup", instance).map(drop)
}

pub fn label(names: &[&str]) -> String {
    match names {
        [name] => format!("group {name:?}"),
        _ => format!("a batch of {} groups", names.len()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suspended_launches_are_a_refusal_that_names_the_suspension() {
        let refusal = |process| {
            let suspended = SuspendedProcess::builder().process_name(process).suspension_reason("Administrative");
            suspended_launches(&AutoScalingGroup::builder().suspended_processes(suspended.build()).build())
        };
        assert!(refusal("Launch").unwrap().text.contains("Launch process is suspended (Administrative)"));
        assert_eq!(refusal("AZRebalance"), None);
    }
}
