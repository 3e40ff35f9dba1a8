//! An ECS service.

use std::collections::HashMap;

use aws_sdk_ecs::types::{
    AvailabilityZoneRebalancing, DeploymentRolloutState, DeploymentStrategy, Service, ServiceEvent, Task,
};
use itertools::Itertools;

use super::FleetReading;
use crate::io::aws::ecs::{describe_failure, member};
use crate::io::aws::{Aws, Explain, Quota};
use crate::io::clock::{self, each};
use crate::model::{EcsService, Failure, FleetState, Lifecycle, Member, Refusal, Result, Time};

pub const DESCRIBE: &str = "ecs:DescribeServices";

/// The most services, or tasks to protect, that one call takes.
pub const BATCH: usize = 10;

/// ECS's reasons for not changing the protection of a task that has just ended.
const GONE: [&str; 2] = ["MISSING", "TASK_STOPPING_OR_STOPPED"];

/// What the service says about its tasks.
#[derive(Clone, Default)]
pub struct Rollout {
    /// While one deployment replaces others: the task definition of the one, and the ids of the others.
    definition: Option<String>,
    replaced: Vec<String>,
    evens_zones: bool,
}

impl Rollout {
    fn of(service: &Service) -> Self {
        let (primary, replaced): (Vec<_>, Vec<_>) =
            service.deployments().iter().partition(|it| it.status() == Some("PRIMARY"));
        // Under blue/green, linear and canary, the old tasks are the way back, and only ECS knows when they may go.
        let strategy = service.deployment_configuration().and_then(|it| it.strategy());
        let is_rolling = strategy.is_none_or(|strategy| *strategy == DeploymentStrategy::Rolling);
        let primary = primary.first().filter(|_| is_rolling && !replaced.is_empty());
        Self {
            definition: primary.and_then(|primary| primary.task_definition.clone()),
            replaced: replaced.iter().filter(|_| primary.is_some()).filter_map(|it| it.id.clone()).collect(),
            evens_zones: service.availability_zone_rebalancing != Some(AvailabilityZoneRebalancing::Disabled),
        }
    }

    /// A forced deployment keeps the task definition, but a task is started by its deployment's id.
    fn replaces(&self, task: &Task) -> bool {
        task.started_by.as_ref().is_some_and(|id| self.replaced.contains(id))
            || self.definition.as_ref().zip(task.task_definition_arn.as_ref()).is_some_and(|(new, own)| new != own)
    }
}

/// Each in turn. They share a cluster.
pub async fn read(aws: &Aws, batch: &[&EcsService]) -> Result<Vec<Result<FleetReading>>> {
    let (cluster, names) = (&batch[0].cluster, batch.iter().map(|service| service.name.0.clone()).collect());
    let request = aws.ecs().describe_services().cluster(&cluster.0).set_services(Some(names));
    let reply =
        aws.paced(Quota::ServiceReads, || request.send()).await.explain(DESCRIBE, format!("cluster {cluster}"))?;
    let read = |wanted: &&EcsService| {
        let service = find(reply.services(), wanted)?;
        Ok(FleetReading {
            state: state(wanted, service)?,
            last_resize: last_resize(service),
            refusal: refusal(service),
            is_all_spot: is_all_spot(service),
            definition: service.task_definition.clone(),
            rollout: Rollout::of(service),
            ..FleetReading::default()
        })
    };
    Ok(batch.iter().map(read).collect())
}

fn find<'a>(services: &'a [Service], wanted: &EcsService) -> Result<&'a Service> {
    let fail = |cause| Failure::new(DESCRIBE, wanted.resource_id(), cause, "Check its name, cluster and region");
    match services.iter().find(|service| service.service_name() == Some(&wanted.name.0)) {
        Some(service) if service.status() == Some("ACTIVE") => Ok(service),
        Some(service) => Err(fail(format!("it is {}, not ACTIVE", service.status().unwrap_or("without a status")))),
        None => Err(fail("it does not exist".to_owned())),
    }
}

fn state(wanted: &EcsService, service: &Service) -> Result<FleetState> {
    let count = |count| {
        u32::try_from(count).map_err(|_| Failure::nonsense(DESCRIBE, wanted.resource_id(), "a count is negative"))
    };
    let (serving, desired) = (count(service.running_count)?, count(service.desired_count)?);
    let healthy_percent = service.deployment_configuration().and_then(|it| it.minimum_healthy_percent).unwrap_or(100);
    let starts = service.deployments().iter().filter_map(|deployment| deployment.created_at);
    Ok(FleetState {
        desired,
        may_stop: desired.saturating_sub(desired.saturating_mul(count(healthy_percent)?).div_ceil(100)),
        deploying_since: starts.map(|at| at.as_secs_f64()).reduce(f64::max),
        restarted_at: restarted_at(service),
        serving,
        starting: count(service.pending_count)?,
        all: serving + count(service.pending_count)?,
        deploying: service.deployments().len() > 1
            || service.task_sets().len() > 1
            || service.deployments().iter().any(|d| d.rollout_state() == Some(&DeploymentRolloutState::InProgress)),
        ..FleetState::default()
    })
}

fn is_all_spot(service: &Service) -> bool {
    let used = service.capacity_provider_strategy().iter().filter(|it| it.weight > 0 || it.base > 0);
    used.map(|it| it.capacity_provider()).eq(["FARGATE_SPOT"])
}

fn refusal(service: &Service) -> Option<Refusal> {
    // An event starts with the service's name, which could be taken for the cause.
    let name = format!("(service {}) ", service.service_name()?);
    let events = service
        .events()
        .iter()
        .filter_map(|it| Some(Refusal { at: it.created_at?.as_secs_f64(), text: it.message()?.replace(&name, "") }));
    let is_refusal = |text: &str| {
        ["unable to place", "unable to consistently start", "failed to launch"].iter().any(|it| text.contains(it))
    };
    let newest = events.clone().filter(|event| is_refusal(&event.text)).max_by(|a, b| a.at.total_cmp(&b.at))?;
    // ECS leaves out repeats of an event for hours, so a refusal stands until the service has had all its tasks.
    let has_ended = events.into_iter().any(|event| event.at > newest.at && event.text.contains("steady state"));
    let stands = !has_ended && service.running_count + service.pending_count < service.desired_count;
    Some(if stands { Refusal { at: clock::now(), ..newest } } else { newest })
}

/// Events come newest first. Once or twice may be a scale-out.
fn restarted_at(service: &Service) -> Option<Time> {
    let says = |event: &&ServiceEvent, words| event.message().is_some_and(|text| text.contains(words));
    let unsteady = service.events().iter().take_while(|event| !says(event, "steady state"));
    let mut starts = unsteady.filter(|event| says(event, "has started") || says(event, "consistently start"));
    let newest = starts.next()?;
    (starts.count() >= 2 || says(&newest, "consistently start")).then_some(newest.created_at?.as_secs_f64())
}

fn last_resize(service: &Service) -> Option<Time> {
    let changes = service.events().iter().filter(|event| {
        let text = event.message().unwrap_or_default();
        (text.contains("has started") || text.contains("has stopped")) && !text.contains("replace")
    });
    let times = changes.map(|event| event.created_at).chain(service.deployments().iter().map(|d| d.updated_at));
    times.flatten().map(|time| time.as_secs_f64()).reduce(f64::max)
}

/// The oldest first.
pub async fn members(aws: &Aws, service: &EcsService, rollout: &Rollout) -> Result<Vec<Member>> {
    let arns = aws.list_tasks(&service.cluster, |list| list.service_name(&service.name.0)).await?;
    let mut tasks = aws.describe_tasks(&service.cluster, &arns).await?;
    if tasks.len() < arns.len() {
        return Err(Failure::nonsense("ecs:DescribeTasks", service.resource_id(), "a listed task is missing"));
    }
    tasks.retain(|task| task.desired_status() != Some("STOPPED"));
    tasks.sort_by_key(|task| task.created_at);
    let described =
        tasks.iter().filter_map(|task| Some(Member { is_outdated: rollout.replaces(task), ..member(task)? }));
    let mut members: Vec<_> = described.collect();
    let running = members.iter().filter(|task| task.lifecycle == Lifecycle::Serving).map(|task| task.id.clone());
    let protections = protections(aws, service, &running.collect_vec()).await?;
    for member in &mut members {
        member.protected_until = protections.get(&member.id).copied();
        member.zone.retain(|_| rollout.evens_zones);
    }
    Ok(members)
}

/// Until when each of these tasks is protected, if it is.
pub async fn protections(aws: &Aws, service: &EcsService, tasks: &[String]) -> Result<HashMap<String, Time>> {
    let batches = each(tasks.chunks(BATCH), async |batch| {
        let request = aws.ecs().get_task_protection().cluster(&service.cluster.0).set_tasks(Some(batch.to_vec()));
        let reply = aws.paced(Quota::TaskReads, || request.send()).await;
        Ok(reply.explain("ecs:GetTaskProtection", service.resource_id())?.protected_tasks.unwrap_or_default())
    });
    let protected = batches.await.into_iter().flatten_ok().filter_ok(|task| task.protection_enabled);
    protected
        .filter_map_ok(|it| Some((it.task_arn?, it.expiration_date.map_or(Time::MAX, |at| at.as_secs_f64()))))
        .collect()
}

/// With a lower count, ECS stops the tasks that were left unprotected. Otherwise they are stopped here, and replaced.
pub async fn carry_out(aws: &Aws, service: &EcsService, desired: u32, size: u32, leaving: &[String]) -> Result<()> {
    if size != desired {
        let request = aws.ecs().update_service().cluster(&service.cluster.0).service(&service.name.0);
        let request = request.desired_count(i32::try_from(size).unwrap_or(i32::MAX));
        aws.paced(Quota::ServiceWrites, || request.send()).await.explain("ecs:UpdateService", service.resource_id())?;
    }
    let replaced = if size >= desired { leaving } else { &[] };
    aws.stop_tasks(&service.cluster, replaced, "it holds no job").await.into_iter().collect()
}

/// For so many seconds, or not at all.
pub async fn protect(aws: &Aws, service: &EcsService, tasks: &[String], seconds: Option<f64>) -> Result<()> {
    let (call, resource) = ("ecs:UpdateTaskProtection", service.resource_id());
    let batches = each(tasks.chunks(BATCH), async |batch| {
        let request = aws.ecs().update_task_protection().cluster(&service.cluster.0).set_tasks(Some(batch.to_vec()));
        let minutes = seconds.map(|seconds| (seconds / 60.0) as i32);
        let request = request.protection_enabled(minutes.is_some()).set_expires_in_minutes(minutes);
        let reply = aws.paced(Quota::TaskStops, || request.send()).await.explain(call, &resource)?;
        let refusal = reply.failures().iter().find(|failure| !GONE.contains(&failure.reason().unwrap_or_default()));
        refusal
            .map_or(Ok(()), |it| Err(Failure::new(call, &resource, describe_failure(it), "The next tick tries again")))
    });
    batches.await.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use aws_sdk_ecs::types::{Deployment, DeploymentConfiguration};

    use super::*;

    #[test]
    fn only_a_rolling_deployment_has_outdated_tasks() {
        for (strategy, is_outdated) in [("ROLLING", true), ("BLUE_GREEN", false), ("LINEAR", false), ("CANARY", false)]
        {
            let deployment = |id, status| Deployment::builder().id(id).task_definition(id).status(status).build();
            let service = Service::builder()
                .deployment_configuration(DeploymentConfiguration::builder().strategy(strategy.into()).build())
                .deployments(deployment("green", "PRIMARY"))
                .deployments(deployment("blue", "ACTIVE"));
            let blue = Task::builder().started_by("blue").task_definition_arn("blue").build();
            assert_eq!(Rollout::of(&service.build()).replaces(&blue), is_outdated, "{strategy}");
        }
    }
}
