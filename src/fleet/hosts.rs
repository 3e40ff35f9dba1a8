//! The EC2 hosts under an ECS cluster: read them, drain one, terminate it.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;

use aws_sdk_autoscaling::types::AutoScalingGroup;
use aws_sdk_ecs::types::{self as api, Attribute, ContainerInstance, ContainerInstanceStatus, DesiredStatus};
use itertools::Itertools;

use super::asg;
use crate::control::hosts::{ClusterState, FRESH, Host, Mark, Owner, Resources, Step, Task, Utilization};
use crate::io::aws::ecs::describe_failure;
use crate::io::aws::{Aws, Explain, Quota};
use crate::model::{Cluster, Failure, Result, Series, Statistic, Time, dimension, value_at};

/// The attribute that tells our drains from an operator's.
const MARK: &str = "backlog-scaler.drain";

pub async fn load(aws: &Aws, cluster: &Cluster, now: Time) -> Result<Vec<Utilization>> {
    let read = async |name| {
        let series = Series::new("AWS/ECS", name, dimension("ClusterName", &cluster.cluster.0));
        aws.minutes(&series, Statistic::Average, now - cluster.low_for - FRESH, now).await
    };
    let (cpu, memory) = tokio::try_join!(read("CPUUtilization"), read("MemoryUtilization"))?;
    Ok(cpu
        .iter()
        .filter_map(|&(start, cpu)| Some(Utilization { start, cpu, memory: value_at(&memory, start)? }))
        .collect())
}

/// The cluster without its load or its tasks.
pub async fn read(aws: &Aws, cluster: &Cluster) -> Result<ClusterState> {
    let (group, registered) =
        tokio::try_join!(asg::describe_one(aws, &cluster.asg), container_instances(aws, cluster))?;
    let fleet = asg::state(&cluster.asg, &group)?;
    let hosts: Vec<_> = registered.iter().filter_map(|instance| host(&group, instance)).collect();
    let is_ours =
        |instance: &ContainerInstance| hosts.iter().any(|host| instance.ec2_instance_id() == Some(&host.instance));
    if group.tags().iter().any(|tag| tag.key() == Some("AmazonECSManaged"))
        || registered.iter().any(|instance| instance.capacity_provider_name.is_some() && is_ours(instance))
    {
        let fix = "Remove it from `clusters`, or from the capacity provider";
        return Err(Failure::new("managing hosts", asg::label(&[&cluster.asg]), "a capacity provider manages it", fix));
    }
    let settled =
        fleet.serving == fleet.all && fleet.serving >= fleet.desired && hosts.len() == group.instances().len();
    Ok(ClusterState { load: Vec::new(), hosts, desired: fleet.desired, min: fleet.min, settled })
}

async fn container_instances(aws: &Aws, cluster: &Cluster) -> Result<Vec<ContainerInstance>> {
    let name = &cluster.cluster.0;
    let listing = aws.ecs().list_container_instances().cluster(name).into_paginator().items().send();
    let arns =
        aws.paced(Quota::TaskReads, || listing.try_collect()).await.explain("ecs:ListContainerInstances", cluster)?;
    let (call, mut instances) = ("ecs:DescribeContainerInstances", Vec::new());
    for batch in arns.chunks(100) {
        let request =
            aws.ecs().describe_container_instances().cluster(name).set_container_instances(Some(batch.to_vec()));
        let reply = aws.paced(Quota::TaskReads, || request.send()).await.explain(call, cluster)?;
        refuse_partial(call, cluster, reply.failures())?;
        instances.extend(reply.container_instances.unwrap_or_default());
    }
    Ok(instances)
}

fn host(group: &AutoScalingGroup, registered: &ContainerInstance) -> Option<Host> {
    let id = registered.ec2_instance_id()?;
    let instance = group.instances().iter().find(|instance| instance.instance_id() == Some(id))?;
    let free = |name| {
        let resource = registered.remaining_resources().iter().find(|resource| resource.name() == Some(name));
        resource.map_or(0, |resource| resource.integer_value.max(0) as u32)
    };
    let mark = registered.attributes().iter().find(|attribute| attribute.name() == MARK).and_then(Attribute::value);
    Some(Host {
        instance: id.to_owned(),
        arn: registered.container_instance_arn()?.to_owned(),
        zone: instance.availability_zone()?.to_owned(),
        weight: asg::weight(instance)?,
        registered: registered.registered_at().map_or(f64::MAX, |time| time.as_secs_f64()),
        in_service: asg::is_in_service(instance),
        protected: asg::is_protected(instance),
        connected: registered.agent_connected && registered.status() == Some("ACTIVE"),
        draining: registered.status() == Some("DRAINING"),
        mark: mark.and_then(|text| match text.split_once('-')? {
            ("draining", time) => time.parse().ok().map(Mark::Draining),
            ("undone", time) => time.parse().ok().map(Mark::Undone),
            _ => None,
        }),
        free: Resources { cpu: free("CPU"), memory: free("MEMORY") },
        tasks: None,
    })
}

/// The tasks that have not yet STOPPED, by their host's ARN: on `only` that host, or on all.
/// `ours` holds the `startedBy` marks of the scalers whose tasks may be moved.
pub async fn tasks(
    aws: &Aws,
    cluster: &Cluster,
    only: Option<&str>,
    ours: &[String],
) -> Result<HashMap<String, Vec<Task>>> {
    // A task that is told to stop goes on running, but moves to the second list. In this order none slips between.
    let mut arns = BTreeSet::new();
    for status in [DesiredStatus::Running, DesiredStatus::Stopped] {
        let host = only.map(str::to_owned);
        arns.extend(
            aws.list_tasks(&cluster.cluster, |list| list.set_container_instance(host).desired_status(status)).await?,
        );
    }
    let described = aws.describe_tasks(&cluster.cluster, &Vec::from_iter(arns.iter().cloned())).await?;
    if described.len() < arns.len() {
        return Err(Failure::nonsense("ecs:DescribeTasks", cluster, "a listed task is missing"));
    }
    let has_stopped = |task: &api::Task| [task.last_status(), task.desired_status()] == [Some("STOPPED"); 2];
    let live = described.iter().filter(|task| !has_stopped(task)).map(|found| {
        let host = only.or(found.container_instance_arn()).unwrap_or_default();
        (host.to_owned(), task(found, ours))
    });
    Ok(live.into_group_map())
}

fn task(task: &api::Task, ours: &[String]) -> Task {
    let number = |text: Option<&str>| text?.parse::<u32>().ok().filter(|&number| number > 0);
    let containers = task.containers().iter();
    let cpu = containers.clone().filter_map(|container| number(container.cpu())).sum();
    let memory = containers.filter_map(|c| number(c.memory_reservation()).or(number(c.memory()))).sum();
    Task {
        arn: task.task_arn().unwrap_or_default().to_owned(),
        owner: if task.group().is_some_and(|group| group.starts_with("service:")) {
            Owner::Service
        } else if ours.iter().any(|mark| task.started_by() == Some(mark)) {
            Owner::Scaler
        } else {
            Owner::Nobody
        },
        needs: Resources { cpu: number(task.cpu()).unwrap_or(cpu), memory: number(task.memory()).unwrap_or(memory) },
        stopping: task.desired_status() == Some("STOPPED"),
    }
}

pub async fn take(aws: &Aws, cluster: &Cluster, step: &Step, now: Time) -> Result<()> {
    match step {
        // The mark goes on first and comes off last, so that no drain of ours is ever left unowned.
        Step::Drain(host) => {
            mark(aws, cluster, host, format!("draining-{}", now.floor())).await?;
            set_status(aws, cluster, host, ContainerInstanceStatus::Draining).await
        }
        Step::Undo(host) => {
            set_status(aws, cluster, host, ContainerInstanceStatus::Active).await?;
            mark(aws, cluster, host, format!("undone-{}", now.floor())).await
        }
        Step::StopTasks(arns) => {
            aws.stop_tasks(&cluster.cluster, arns, "its host is draining").await.into_iter().collect()
        }
        Step::Terminate(instance) => asg::terminate(aws, instance, true).await,
    }
}

async fn mark(aws: &Aws, cluster: &Cluster, host: &str, value: String) -> Result<()> {
    let call = "ecs:PutAttributes";
    let attribute = Attribute::builder().name(MARK).value(value).target_id(host).build();
    let attribute = attribute.map_err(|error| Failure::nonsense(call, host, error))?;
    let request = aws.ecs().put_attributes().cluster(&cluster.cluster.0).attributes(attribute);
    request.send().await.explain(call, host).map(drop)
}

async fn set_status(aws: &Aws, cluster: &Cluster, host: &str, status: ContainerInstanceStatus) -> Result<()> {
    let call = "ecs:UpdateContainerInstancesState";
    let request = aws.ecs().update_container_instances_state().cluster(&cluster.cluster.0).container_instances(host);
    refuse_partial(call, host, request.status(status).send().await.explain(call, host)?.failures())
}

fn refuse_partial(call: &str, resource: impl Display, failures: &[api::Failure]) -> Result<()> {
    failures.first().map_or(Ok(()), |failure| Err(Failure::nonsense(call, resource, describe_failure(failure))))
}
