//! An EC2 Auto Scaling group.

use std::collections::HashMap;

use aws_sdk_autoscaling::types::{AutoScalingGroup, Instance, LifecycleState, ScalingActivityStatusCode as Status};

use crate::io::aws::Aws;
use crate::io::clock::{Deadline, each};
use crate::model::failure::{Explain, Failure, Result};
use crate::model::observation::{FleetState, Time};

const DESCRIBE: &str = "autoscaling:DescribeAutoScalingGroups";

/// The most names that one call takes.
const BATCH: usize = 50;

pub async fn read_all<'a>(
    aws: &Aws,
    mut names: Vec<&'a str>,
    deadline: Deadline,
) -> HashMap<&'a str, Result<FleetState>> {
    names.sort_unstable();
    names.dedup();
    let batches = each(names.chunks(BATCH), async |batch| {
        let groups = deadline.limit(DESCRIBE, label(batch), describe(aws, batch)).await;
        let read = |name| state(name, find(groups.as_ref().map_err(Clone::clone)?, name)?);
        batch.iter().map(|&name| (name, read(name))).collect::<Vec<_>>()
    });
    batches.await.into_iter().flatten().collect()
}

pub async fn describe_one(aws: &Aws, name: &str) -> Result<AutoScalingGroup> {
    find(&describe(aws, &[name]).await?, name).cloned()
}

async fn describe(aws: &Aws, names: &[&str]) -> Result<Vec<AutoScalingGroup>> {
    let owned = names.iter().map(|&name| name.to_owned()).collect();
    let request = aws.autoscaling().describe_auto_scaling_groups().set_auto_scaling_group_names(Some(owned));
    request.max_records(100).into_paginator().items().send().try_collect().await.explain(DESCRIBE, label(names))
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
        ..FleetState::default()
    };
    let in_units = group.desired_capacity_type().is_none_or(|kind| kind == "units");
    for instance in group.instances() {
        if !in_units && instance.weighted_capacity.is_none() {
            let cause = "it is sized in vCPUs or memory, but gives its instances no weights";
            return Err(Failure::new(DESCRIBE, label(&[name]), cause, "Set its desired capacity type to units"));
        }
        let weight = weight(instance).ok_or_else(|| nonsense("an instance's weight is not from 1 to 999"))?;
        fleet.all += weight;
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

pub async fn last_resize(aws: &Aws, name: &str) -> Result<Option<Time>> {
    let request = aws.autoscaling().describe_scaling_activities().auto_scaling_group_name(name).max_records(20);
    let reply = request.send().await.explain("autoscaling:DescribeScalingActivities", label(&[name]))?;
    // A launch that keeps failing would otherwise keep the cooldown going for ever.
    let real =
        reply.activities().iter().filter(|a| !matches!(a.status_code(), Some(Status::Failed | Status::Cancelled)));
    Ok(real.filter_map(|activity| activity.start_time()).map(|time| time.as_secs_f64()).reduce(f64::max))
}

pub async fn resize(aws: &Aws, name: &str, size: i32) -> Result<()> {
    let request = aws.autoscaling().set_desired_capacity().auto_scaling_group_name(name).desired_capacity(size);
    request.send().await.explain("autoscaling:SetDesiredCapacity", label(&[name])).map(drop)
}

pub fn label(names: &[&str]) -> String {
    match names {
        [name] => format!("group {name:?}"),
        _ => format!("a batch of {} groups", names.len()),
    }
}
