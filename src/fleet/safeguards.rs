//! What stands between a fleet's scale-in and its running jobs.

use aws_sdk_ecs::types::ContainerDefinition;

use super::ecs_service;
use crate::io::aws::{Aws, Explain, Quota};
use crate::model::{Fleet, Result};

/// A group's protected instances need no call of their own.
pub async fn protected_tasks(aws: &Aws, fleet: &Fleet) -> Result<u32> {
    let Fleet::EcsService(service) = fleet else { return Ok(0) };
    let tasks = aws.list_tasks(&service.cluster, |list| list.service_name(&service.name.0)).await?;
    Ok(ecs_service::protections(aws, service, &tasks).await?.len() as u32)
}

/// In seconds. A group's lifecycle hook adds nothing, since its owner may complete it at once.
pub async fn stop_timeout(aws: &Aws, fleet: &Fleet, definition: Option<&str>) -> Result<f64> {
    let Some(definition) = definition else { return Ok(fleet.usual_grace()) };
    let containers = containers(aws, definition).await?;
    // Nothing says which container is the worker.
    let essential = containers.iter().filter(|container| container.essential != Some(false));
    let timeouts = essential.map(|container| container.stop_timeout.map_or(fleet.usual_grace(), f64::from));
    Ok(timeouts.reduce(f64::min).unwrap_or(fleet.usual_grace()))
}

pub async fn containers(aws: &Aws, definition: &str) -> Result<Vec<ContainerDefinition>> {
    let request = aws.ecs().describe_task_definition().task_definition(definition);
    let reply = aws.paced(Quota::TaskReads, || request.send()).await;
    let found = reply.explain("ecs:DescribeTaskDefinition", definition)?.task_definition;
    Ok(found.and_then(|found| found.container_definitions).unwrap_or_default())
}
