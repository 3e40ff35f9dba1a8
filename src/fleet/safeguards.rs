//! What stands between a fleet's scale-in and its running jobs.

use aws_sdk_autoscaling::types::LifecycleHook;
use aws_sdk_ecs::types::ContainerDefinition;

use super::{asg, ecs_service};
use crate::io::aws::{Aws, Explain, Quota};
use crate::model::{EcsTasks, Fleet, GUARD_HOOK, Result, Safeguards};

/// The seconds that a hook waits, unless it says otherwise.
const USUAL_HEARTBEAT: i32 = 3600;

/// But for a group's protected instances, which each reading of it shows.
pub async fn read(aws: &Aws, fleet: &Fleet) -> Result<Safeguards> {
    let none = Safeguards::default();
    Ok(match fleet {
        Fleet::Asg(name) => Safeguards { time_to_finish: hook(aws, name).await?, ..none },
        Fleet::EcsService(service) => {
            let tasks = aws.list_tasks(&service.cluster, |list| list.service_name(&service.name.0)).await?;
            Safeguards { protected: ecs_service::protections(aws, service, &tasks).await?.len() as u32, ..none }
        }
        Fleet::EcsTasks(tasks) => Safeguards { time_to_finish: stop_timeout(aws, tasks).await?, ..none },
    })
}

async fn hook(aws: &Aws, group: &str) -> Result<f64> {
    let hooks = termination_hooks(aws, group).await?;
    // That one may be there without `guard`, which shows itself by protecting busy instances.
    let hooks = hooks.iter().filter(|hook| hook.lifecycle_hook_name() != Some(GUARD_HOOK));
    Ok(hooks.map(|hook| hook.heartbeat_timeout.unwrap_or(USUAL_HEARTBEAT)).max().unwrap_or(0).into())
}

async fn stop_timeout(aws: &Aws, tasks: &EcsTasks) -> Result<f64> {
    let containers = containers(aws, &tasks.task_definition.0).await?;
    // Nothing says which container is the worker.
    let essential = containers.iter().filter(|container| container.essential != Some(false));
    Ok(essential.map(|container| container.stop_timeout.unwrap_or(0)).min().unwrap_or(0).into())
}

pub async fn termination_hooks(aws: &Aws, group: &str) -> Result<Vec<LifecycleHook>> {
    let request = aws.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(group);
    let reply = aws.paced(Quota::Scaling, || request.send()).await;
    let hooks = reply.explain("autoscaling:DescribeLifecycleHooks", asg::label(&[group]))?.lifecycle_hooks;
    let is_at_the_end =
        |hook: &LifecycleHook| hook.lifecycle_transition() == Some("autoscaling:EC2_INSTANCE_TERMINATING");
    Ok(hooks.into_iter().flatten().filter(is_at_the_end).collect())
}

pub async fn containers(aws: &Aws, definition: &str) -> Result<Vec<ContainerDefinition>> {
    let request = aws.ecs().describe_task_definition().task_definition(definition);
    let reply = aws.paced(Quota::TaskReads, || request.send()).await;
    let found = reply.explain("ecs:DescribeTaskDefinition", definition)?.task_definition;
    Ok(found.and_then(|found| found.container_definitions).unwrap_or_default())
}
