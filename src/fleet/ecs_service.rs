//! An ECS service.

use aws_sdk_ecs::types::{DeploymentRolloutState, Service};

use super::FleetReading;
use crate::io::aws::ecs::{describe_failure, member};
use crate::io::aws::{Aws, Explain, Quota};
use crate::io::clock::each;
use crate::model::{Departures, EcsService, Failure, FleetState, Member, Result, Time};

pub const DESCRIBE: &str = "ecs:DescribeServices";

/// The most services, or tasks to protect, that one call takes.
pub const BATCH: usize = 10;

/// Each in turn. They share a cluster.
pub async fn read(aws: &Aws, batch: &[&EcsService]) -> Result<Vec<Result<FleetReading>>> {
    let (cluster, names) = (&batch[0].cluster, batch.iter().map(|service| service.name.0.clone()).collect());
    let request = aws.ecs().describe_services().cluster(&cluster.0).set_services(Some(names));
    let reply =
        aws.paced(Quota::ServiceReads, || request.send()).await.explain(DESCRIBE, format!("cluster {cluster}"))?;
    let read = |wanted: &&EcsService| {
        let service = find(reply.services(), wanted)?;
        Ok(FleetReading { state: state(wanted, service)?, members: Vec::new(), last_resize: last_resize(service) })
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
    let serving = count(service.running_count)?;
    Ok(FleetState {
        desired: count(service.desired_count)?,
        serving,
        all: serving + count(service.pending_count)?,
        deploying: service.deployments().len() > 1
            || service.task_sets().len() > 1
            || service.deployments().iter().any(|d| d.rollout_state() == Some(&DeploymentRolloutState::InProgress)),
        ..FleetState::default()
    })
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
pub async fn members(aws: &Aws, service: &EcsService) -> Result<Vec<Member>> {
    let arns = aws.list_tasks(&service.cluster, |list| list.service_name(&service.name.0)).await?;
    let mut tasks = aws.describe_tasks(&service.cluster, &arns).await?;
    if tasks.len() < arns.len() {
        return Err(Failure::nonsense("ecs:DescribeTasks", service.resource_id(), "a listed task is missing"));
    }
    tasks.retain(|task| task.desired_status() != Some("STOPPED"));
    tasks.sort_by_key(|task| task.created_at);
    Ok(tasks.iter().filter_map(member).collect())
}

/// A service picks the tasks to stop itself, so it is left only the chosen ones to pick from.
pub async fn carry_out(aws: &Aws, service: &EcsService, size: Option<u32>, departures: &Departures) -> Result<()> {
    if let Some((staying, minutes)) = &departures.protect {
        protect(aws, service, staying, Some(*minutes)).await?;
        protect(aws, service, &departures.remove, None).await?;
    }
    if let Some(size) = size {
        let request = aws.ecs().update_service().cluster(&service.cluster.0).service(&service.name.0);
        let request = request.desired_count(i32::try_from(size).unwrap_or(i32::MAX));
        aws.paced(Quota::ServiceWrites, || request.send()).await.explain("ecs:UpdateService", service.resource_id())?;
    }
    let replaced = if departures.protect.is_none() { &departures.remove[..] } else { &[] };
    aws.stop_tasks(&service.cluster, replaced, "it takes no more jobs").await.into_iter().collect()
}

/// For so many minutes, or not at all.
async fn protect(aws: &Aws, service: &EcsService, tasks: &[String], minutes: Option<u32>) -> Result<()> {
    let (call, resource) = ("ecs:UpdateTaskProtection", service.resource_id());
    let batches = each(tasks.chunks(BATCH), async |batch| {
        let request = aws.ecs().update_task_protection().cluster(&service.cluster.0).set_tasks(Some(batch.to_vec()));
        let request = request.protection_enabled(minutes.is_some()).set_expires_in_minutes(minutes.map(|m| m as i32));
        let reply = aws.paced(Quota::TaskStops, || request.send()).await.explain(call, &resource)?;
        let refusal = reply.failures().first().map(describe_failure);
        refusal.map_or(Ok(()), |cause| Err(Failure::new(call, &resource, cause, "The next tick tries again")))
    });
    batches.await.into_iter().collect()
}
