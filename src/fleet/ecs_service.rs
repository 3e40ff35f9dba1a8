//! An ECS service.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use aws_sdk_ecs::types::{DeploymentRolloutState, Service};

use crate::config::EcsService;
use crate::io::aws::Aws;
use crate::io::clock::{Deadline, each};
use crate::model::failure::{Explain, Failure, Result};
use crate::model::observation::{FleetState, Time};

const DESCRIBE: &str = "ecs:DescribeServices";

/// The most names that one call takes.
const BATCH: usize = 10;

pub async fn read_all<'a>(
    aws: &Aws,
    services: Vec<&'a EcsService>,
    deadline: Deadline,
) -> HashMap<&'a EcsService, Result<FleetState>> {
    let mut by_cluster: BTreeMap<&str, Vec<&EcsService>> = BTreeMap::new();
    for service in services {
        by_cluster.entry(&service.cluster.0).or_default().push(service);
    }
    let batches = by_cluster.iter().flat_map(|(cluster, services)| services.chunks(BATCH).map(move |b| (cluster, b)));
    let batches = each(batches, async |(cluster, batch)| {
        let found = deadline.limit(DESCRIBE, format!("cluster {cluster}"), describe(aws, cluster, batch)).await;
        let read = |wanted| state(wanted, find(found.as_ref().map_err(Clone::clone)?, wanted)?);
        batch.iter().map(|&wanted| (wanted, read(wanted))).collect::<Vec<_>>()
    });
    batches.await.into_iter().flatten().collect()
}

async fn describe(aws: &Aws, cluster: &str, services: &[&EcsService]) -> Result<Vec<Service>> {
    let names: BTreeSet<_> = services.iter().map(|service| service.name.0.clone()).collect();
    let request = aws.ecs().describe_services().cluster(cluster).set_services(Some(names.into_iter().collect()));
    Ok(request.send().await.explain(DESCRIBE, format!("cluster {cluster}"))?.services.unwrap_or_default())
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

pub async fn last_resize(aws: &Aws, wanted: &EcsService) -> Result<Option<Time>> {
    let services = describe(aws, &wanted.cluster.0, &[wanted]).await?;
    let service = find(&services, wanted)?;
    let changes = service.events().iter().filter(|event| {
        event.message().is_some_and(|text| text.contains("has started") || text.contains("has stopped"))
    });
    let times = changes.map(|event| event.created_at).chain(service.deployments().iter().map(|d| d.updated_at));
    Ok(times.flatten().map(|time| time.as_secs_f64()).reduce(f64::max))
}

pub async fn resize(aws: &Aws, service: &EcsService, size: i32) -> Result<()> {
    let request = aws.ecs().update_service().cluster(&service.cluster.0).service(&service.name.0).desired_count(size);
    request.send().await.explain("ecs:UpdateService", service.resource_id()).map(drop)
}
