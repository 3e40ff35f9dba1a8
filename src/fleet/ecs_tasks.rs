//! Standalone ECS tasks, told from all others by their `startedBy` mark.

use std::collections::{BTreeSet, HashMap};

use aws_sdk_ecs::operation::run_task::RunTaskError;
use aws_sdk_ecs::types::{
    self as api, AssignPublicIp, AwsVpcConfiguration, DesiredStatus, NetworkConfiguration, Task, TaskStopCode,
};
use itertools::Itertools;

use super::FleetReading;
use crate::io::aws::ecs::{describe_failure, member};
use crate::io::aws::{Aws, Explain, Quota};
use crate::io::clock::each;
use crate::model::{
    EcsTasks, Failure, FleetState, LaunchType, Lifecycle, Member, Obstacle, Refusal, Result, Time, fingerprint,
    minute_of,
};

/// How long ECS may take to show a start or a stop, in seconds.
const CONSISTENT_AFTER: f64 = 300.0;

/// Starts or stops in one tick: ECS's burst limit. The rest follow at the next.
const MOST_PER_TICK: usize = 100;

/// The most tasks that one call starts.
const BATCH: usize = 10;

/// What this scaler has done that ECS may not show yet.
#[derive(Default)]
pub struct Recent {
    started: HashMap<String, Time>,
    stopped: HashMap<String, Time>,
    /// A minute, and the calls to start tasks that were made in it.
    calls: (Time, usize),
    refusal: Option<Refusal>,
}

pub async fn read(aws: &Aws, fleet: &EcsTasks, recent: &mut Recent, now: Time) -> Result<FleetReading> {
    for changes in [&mut recent.started, &mut recent.stopped] {
        changes.retain(|_, at| (0.0..CONSISTENT_AFTER).contains(&(now - *at)));
    }
    let listed = aws.list_tasks(&fleet.cluster, |list| list.started_by(&fleet.started_by)).await?;
    let mut arns: BTreeSet<_> = listed.into_iter().chain(recent.started.keys().cloned()).collect();
    arns.retain(|arn| !recent.stopped.contains_key(arn));
    let mut tasks = aws.describe_tasks(&fleet.cluster, &Vec::from_iter(arns.iter().cloned())).await?;

    // What remains in `arns` is too new for ECS to describe, and counts as pending.
    for arn in tasks.iter().filter_map(Task::task_arn) {
        arns.remove(arn);
    }
    let refusals = tasks.iter().filter_map(|task| refusal(task, now)).chain(recent.refusal.clone());
    let refusal = refusals.max_by(|a, b| a.at.total_cmp(&b.at));
    let has_ended = |task: &Task| task.desired_status() == Some("STOPPED") || task.stopped_at.is_some();
    tasks.retain(|task| task.started_by() == Some(&fleet.started_by) && !has_ended(task));
    tasks.sort_by_key(|task| (revision(task, fleet), task.last_status() == Some("RUNNING"), task.created_at));
    let pending = arns.into_iter().map(|id| Member { id, weight: 1, ..Member::default() });
    let members: Vec<_> =
        tasks.iter().filter_map(member).map(|task| Member { zone: String::new(), ..task }).chain(pending).collect();
    let (size, serving) =
        (members.len() as u32, members.iter().filter(|member| member.lifecycle == Lifecycle::Serving).count() as u32);
    Ok(FleetReading {
        state: FleetState { desired: size, all: size, serving, starting: size - serving, ..FleetState::default() },
        members,
        refusal,
        definition: Some(fleet.task_definition.0.clone()),
        ..FleetReading::default()
    })
}

/// ECS may accept a task, and then take it back or never start it.
fn refusal(task: &Task, now: Time) -> Option<Refusal> {
    let text = match task.stop_code()? {
        TaskStopCode::SpotInterruption => "SpotInterruption: Spot took back the capacity of a new task",
        TaskStopCode::TaskFailedToStart => task.stopped_reason().unwrap_or("TaskFailedToStart"),
        _ => return None,
    };
    Some(Refusal { at: task.stopping_at.map_or(now, |at| at.as_secs_f64()), text: text.to_owned() })
}

/// `None`, the oldest, for a task of some earlier family.
fn revision(task: &Task, fleet: &EcsTasks) -> Option<u32> {
    let (family, revision) = task.task_definition_arn()?.rsplit('/').next()?.split_once(':')?;
    revision.parse().ok().filter(|_| family == fleet.family())
}

pub async fn last_resize(aws: &Aws, fleet: &EcsTasks) -> Result<Option<Time>> {
    // `startedBy` must be the only filter, so stopped tasks are found by family.
    let (live, stopped) = tokio::try_join!(
        aws.list_tasks(&fleet.cluster, |list| list.started_by(&fleet.started_by)),
        aws.list_tasks(&fleet.cluster, |list| list.family(fleet.family()).desired_status(DesiredStatus::Stopped)),
    )?;
    let tasks = aws.describe_tasks(&fleet.cluster, &[live, stopped].concat()).await?;
    let ours = tasks.iter().filter(|task| task.started_by() == Some(&fleet.started_by));
    let times = ours.flat_map(|task| [task.created_at, task.stopping_at]).flatten();
    Ok(times.map(|time| time.as_secs_f64()).reduce(f64::max))
}

pub async fn carry_out(
    aws: &Aws,
    fleet: &EcsTasks,
    stop: &[String],
    start: usize,
    has_fallback: bool,
    recent: &mut Recent,
    now: Time,
) -> Result<()> {
    let stop = &stop[..stop.len().min(MOST_PER_TICK)];
    let mut unstopped = Vec::new();
    for (arn, result) in stop.iter().zip(aws.stop_tasks(&fleet.cluster, stop, "scaling in").await) {
        match result {
            Ok(()) => _ = recent.stopped.insert(arn.clone(), now),
            Err(failure) => unstopped.push(failure),
        }
    }

    let (start, minute) = (start.min(MOST_PER_TICK), minute_of(now));
    let first_call = if recent.calls.0 == minute { recent.calls.1 } else { 0 };
    recent.calls = (minute, first_call + start.div_ceil(BATCH));
    let launches = each(0..start.div_ceil(BATCH), |call| {
        launch(aws, fleet, (start - call * BATCH).min(BATCH), format!("{}-{}", minute / 60.0, first_call + call))
    });
    let (started, mut unstarted): (Vec<_>, Vec<_>) = launches.await.into_iter().flatten().partition_result();
    recent.started.extend(started.into_iter().map(|arn| (arn, now)));
    if start > 0 {
        // Without the task definition's name, which could be taken for the cause.
        let cause =
            |Failure { what, .. }: &Failure| what.split_once(": ").map_or(&**what, |(_, cause)| cause).to_owned();
        recent.refusal = unstarted.first().map(|failure| Refusal { at: now, text: cause(failure) });
    }
    if has_fallback && recent.refusal.as_ref().is_some_and(|it| it.obstacle() == Obstacle::NoCapacity) {
        unstarted.clear();
    }
    for (call, failures, asked) in [("stopping tasks", unstopped, stop.len()), ("starting tasks", unstarted, start)] {
        if let Some(first) = failures.first() {
            let cause = format!("{} of {asked} failed, first {first}", failures.len());
            return Err(Failure::new(
                call,
                format!("cluster {}", fleet.cluster),
                cause,
                "The next tick tries the rest again",
            ));
        }
    }
    Ok(())
}

/// Each task's ARN, or why it was not started. A duplicate tick in the same minute sends the same token, whatever
/// size it wants, and ECS starts nothing more.
async fn launch(aws: &Aws, fleet: &EcsTasks, count: usize, call: String) -> Vec<Result<String>> {
    let token = format!("{:x}-{call}", fingerprint(fleet));
    let network = AwsVpcConfiguration::builder()
        .set_subnets(Some(fleet.subnets.clone()).filter(|subnets| !subnets.is_empty()))
        .set_security_groups(Some(fleet.security_groups.clone()).filter(|groups| !groups.is_empty()))
        .assign_public_ip(if fleet.public_ip { AssignPublicIp::Enabled } else { AssignPublicIp::Disabled });
    // It builds only if there are subnets.
    let network = network.build().ok().map(|vpc| NetworkConfiguration::builder().awsvpc_configuration(vpc).build());

    let request = aws.ecs().run_task().cluster(&fleet.cluster.0).task_definition(&fleet.task_definition.0);
    let request = request.count(count as i32).started_by(&fleet.started_by).client_token(token);
    let spot = api::CapacityProviderStrategyItem::builder().capacity_provider("FARGATE_SPOT").weight(1).build();
    let request = match fleet.launch_type {
        Some(LaunchType::Ec2) => request.launch_type(api::LaunchType::Ec2),
        Some(LaunchType::Fargate) => request.launch_type(api::LaunchType::Fargate),
        Some(LaunchType::FargateSpot) => request.set_capacity_provider_strategy(Some(Vec::from_iter(spot))),
        None => request,
    };
    let request = request.set_network_configuration(network);
    let reply = aws.pacer.pass(Quota::TaskLaunches, count, || request.send()).await;
    if let Some(RunTaskError::ConflictException(earlier)) =
        reply.as_ref().err().and_then(|error| error.as_service_error())
    {
        return earlier.resource_ids().iter().filter(|id| id.starts_with("arn:")).cloned().map(Ok).collect();
    }
    let reply = match reply.explain("ecs:RunTask", &fleet.task_definition) {
        Ok(reply) => reply,
        Err(failure) => return vec![Err(failure); count],
    };
    let cause = reply.failures().first().map_or("fewer tasks were started".to_owned(), describe_failure);
    let shortfall = Failure::new("ecs:RunTask", &fleet.task_definition, cause, "Check the cluster's room and quotas");
    let started = reply.tasks().iter().filter_map(|task| task.task_arn.clone());
    started.map(Ok).pad_using(count, |_| Err(shortfall.clone())).collect()
}
